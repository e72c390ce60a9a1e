/* The stress of movers.h, on tidemark.h. Slices mark while the other threads run. */
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always TIDEMARK_MARKERS=3
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1 TIDEMARK_MARKERS=2
// env: TIDEMARK_VERIFY=1 TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1 TIDEMARK_MARKERS=2
// args: 24
// link: shared
#include "movers.h"

static void make_places(void) {
    table = gc_calloc(TABLE, sizeof *table);
    for (int i = 0; i < CELLS; i++) gc_write(&cells[i], gc_malloc(56));
}

static token *allocate_token(void) { return gc_malloc(sizeof(token)); }
static void *hide(token *held) { return gc_weak_new(held); }
static token *reveal(void *weak) { return gc_weak_get(weak); }
