/* With no mode named, not even a collection that is asked for takes a block away,
   and such a block keeps the collected objects that it points to. */
// modes: plain
// link: malloc
#include "common.h"
#include <tidemark.h>

static volatile uintptr_t hidden;

NOINLINE void hide(void) {
    void **block = filled(200);
    block[20] = memset(gc_malloc(88), 0x5a, 88);
    hidden = ~(uintptr_t)block;
}

int main(void) {
    hide();
    scrub();
    gc_collect();
    for (int i = 0; i < 100000; i++) memset(gc_malloc(88), 0, 88);
    churn();
    CHECK(intact((void *)~hidden, 160) && intact(((void **)~hidden)[20], 88));
    FINISH();
}
