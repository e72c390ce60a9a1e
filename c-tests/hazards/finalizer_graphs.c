/* Checks finalizers: chains run in order, unordered cycles run, each runs once, and a revived object stays whole. */
// link: shared
#include "hazard.h"

enum { PAIRS = 200 };
struct node { struct node *next; long id, *payload; };
static int ran[4 * PAIRS];
static struct node *volatile revived[4 * PAIRS];

static void finalize(void *obj, void *unused) {
    struct node *n = obj;
    CHECK(!ran[n->id]++, "finalizer %ld ran twice", n->id);
    if (n->id < 2 * PAIRS && n->id % 2) CHECK(ran[n->id - 1], "node %ld was finalized before its owner", n->id);
    CHECK(*n->payload == ~n->id, "node %ld reached its finalizer damaged", n->id);
    if (n->id >= 2 * PAIRS) revived[n->id] = n;
    MUST(GC_MALLOC(5000)); /* finalizers may allocate */
}

static struct node *node(long id) {
    struct node *n = GC_NEW(struct node);
    MUST(n && (n->payload = GC_MALLOC(HZ_WORDS * sizeof(long))));
    n->id = id;
    *n->payload = ~id;
    (id < 2 * PAIRS ? GC_register_finalizer : GC_register_finalizer_no_order)(n, finalize, 0, 0, 0);
    return n;
}

HZ_FN void pair(long id) {
    struct node *a = node(id), *b = node(id + 1);
    a->next = b;
    if (id >= 2 * PAIRS) b->next = a;
}

int main(void) {
    int chained = 0, cyclic = 0;
    GC_INIT();
    for (long id = 0; id < 4 * PAIRS; id += 2) pair(id);
    for (int i = 0; i < 3; i++) hz_collect(), GC_invoke_finalizers();
    for (long id = 0; id < 4 * PAIRS; id++) {
        *(id < 2 * PAIRS ? &chained : &cyclic) += ran[id];
        if (revived[id]) CHECK(*revived[id]->payload == ~id, "revived node %ld was damaged", id);
    }
    hz_end(chained >= 390 && cyclic >= 390 ? 0 : HZ_FAILED, "finalized %d/400 in chains, %d/400 in cycles", chained, cyclic);
}
