/* Asking why an object is alive follows libgc's rules, and leaves them in force. */
// link: shared
// not in musl: the checks do not run on musl
#include <gc.h>
#include <stdint.h>
#include <stdio.h>

long gc_why_alive(const void *address, void *chain, size_t capacity);

enum { MANY = 100, SIZE = 256 };
static char *volatile inside[MANY];
static void *volatile held;
static GC_hidden_pointer links[MANY];

static __attribute__((noinline)) void build(void) {
    for (int i = 0; i < MANY; i++) {
        char *object = GC_MALLOC(SIZE);
        inside[i] = object + SIZE / 2;
        links[i] = GC_HIDE_POINTER(object);
        GC_general_register_disappearing_link((void **)&links[i], object);
    }
}

int main(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    held = GC_MALLOC(SIZE);
    build();
    if (gc_why_alive(held, NULL, 0) != 1) return puts("no chain to a held object"), 1;
    GC_gcollect();
    int kept = 0;
    for (int i = 0; i < MANY; i++) kept += links[i] != 0;
    if (kept > MANY / 2) return printf("interior pointers keep %d objects\n", kept), 1;
    return 0;
}
