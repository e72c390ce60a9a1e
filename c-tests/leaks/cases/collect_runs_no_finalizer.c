/* No finalizer runs inside malloc, whose caller may hold any lock: not on a new thread, nor under libgc's interface. */
// modes: collect
// link: malloc
#include "common.h"
#include <pthread.h>
#include <tidemark.h>

void GC_init(void);

static int ran;
static void count(void *, void *) { ran++; }

static void *lose_blocks(void *unused) {
    for (int i = 0; i < 200000; i++) USE(malloc(200));
    return unused;
}

int main(void) {
    GC_init();
    for (int i = 0; i < 1000; i++) CHECK(!gc_set_finalizer(gc_malloc(32), count, 0));
    lose_blocks(0);
    pthread_t thread;
    CHECK(!pthread_create(&thread, 0, lose_blocks, 0) && !pthread_join(thread, 0));
    CHECK(ran == 0 && gc_run_finalizers() > 900);
    FINISH();
}
