/* The stress of movers.h, with libgc's batches, typed objects, mark procedures, root hook and lock. */
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_VERIFY=1 GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1 TIDEMARK_MARKERS=2
// args: 16
// link: shared
#include "movers.h"

#include <gc.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>

/* Writes to these places dirty no page of the heap. */
enum { FOREIGN = CELLS / 8 };
static place *behind_handles, *pushed;
static void *handles[FOREIGN];

/* A handle's second word names the place outside the heap that it stands for. */
static struct GC_ms_entry *mark_handle(GC_word *handle, struct GC_ms_entry *top, struct GC_ms_entry *limit, GC_word) {
    void **foreign = (void **)handle[1];
    return foreign ? GC_MARK_AND_PUSH(*foreign, top, limit, foreign) : top;
}

static void push_roots(void) { GC_push_all(pushed, pushed + FOREIGN); }

static void make_places(void) {
    GC_INIT();
    GC_descr first_word = GC_make_descriptor((GC_word[]){1}, 1);
    int handle_kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_handle), 0), 0, 1);
    behind_handles = unscanned(FOREIGN * sizeof(place)), pushed = unscanned(FOREIGN * sizeof(place));
    GC_set_push_other_roots(push_roots);
    table = GC_malloc_uncollectable(TABLE * sizeof *table);
    for (int i = 0; i < CELLS; i++) {
        if (i % 8 == 0) ((place **)(handles[i / 8] = GC_generic_malloc(16, handle_kind)))[1] = cells[i] = &behind_handles[i / 8];
        else if (i % 8 == 1) cells[i] = &pushed[i / 8];
        else cells[i] = i % 2 ? GC_malloc_explicitly_typed(56, first_word) : GC_malloc(56);
    }
    USE(handles);
}

static token *allocate_token(void) {
    static __thread void *batch;
    if (!batch) CHECK((batch = GC_malloc_many(sizeof(token))));
    void *taken = batch;
    batch = GC_NEXT(taken);
    return taken;
}

static void *hide(token *held) {
    GC_hidden_pointer *link = GC_malloc(sizeof *link);
    *link = GC_HIDE_POINTER(held);
    CHECK(GC_general_register_disappearing_link((void **)link, held) == GC_SUCCESS);
    return link;
}

static void *read_link(void *link) { return *(GC_hidden_pointer *)link ? GC_REVEAL_POINTER(*(GC_hidden_pointer *)link) : 0; }
static token *reveal(void *weak) { return GC_call_with_alloc_lock(read_link, weak); }
