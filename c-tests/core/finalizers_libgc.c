/* libgc's ordered finalizers keep their order in automatic collections, which trace their referents in bulk. */
// env: TIDEMARK_VERIFY=1
// link: shared
#include "check.h"

#include <gc.h>

enum { LINKS = 3 };
typedef struct node { struct node *next; int rank; } node;
static int finalized;
static GC_word last_collection;

static void finalize(void *object, void *) {
    CHECK(((node *)object)->rank == finalized++ && GC_get_gc_no() > last_collection);
    last_collection = GC_get_gc_no();
}

APART void drop_a_chain(void) {
    node *first = 0;
    for (int rank = LINKS; rank--;) {
        node *link = GC_malloc(sizeof *link);
        *link = (node){first, rank};
        GC_register_finalizer(first = link, finalize, 0, 0, 0);
    }
}

int main(void) {
    drop_a_chain();
    while (finalized < LINKS) {
        scrub(), USE(GC_malloc(1000));
        CHECK(GC_get_gc_no() < 200);
    }
}
