/* Asking why an object is alive follows libgc's rules, and leaves them in force. */
// link: shared
// not in musl: the checks do not run on musl
#include <gc.h>
#include <gc/gc_mark.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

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

/* Only the hook tells the collector of this memory, as with the stack of a suspended fiber. */
static void **suspended;
static void push_suspended(void) { GC_push_all_eager(suspended, suspended + 1); }

static int is_held_through_the_hook(void) {
    struct { const void *block; size_t size; const void *pointer_at; const char *root; int thread; } first;
    suspended = calloc(1, sizeof *suspended);
    GC_set_push_other_roots(push_suspended);
    *suspended = GC_MALLOC(SIZE);
    return gc_why_alive(*suspended, &first, 1) == 1 && first.pointer_at == suspended;
}

int main(void) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    held = GC_MALLOC(SIZE);
    build();
    if (gc_why_alive(held, NULL, 0) != 1) return puts("no chain to a held object"), 1;
    if (!is_held_through_the_hook()) return puts("no chain from the roots that the hook pushes"), 1;
    GC_gcollect();
    int kept = 0;
    for (int i = 0; i < MANY; i++) kept += links[i] != 0;
    if (kept > MANY / 2) return printf("interior pointers keep %d objects\n", kept), 1;
    return 0;
}
