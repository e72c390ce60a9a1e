/* Loses 300 MB with a live block in every page, and stays small. Past the budget, all that is reachable stays. */
// modes: offload
// native: an emulator keeps the mappings to itself
// env: TIDEMARK_KEEP_LOST=16M
#include "offload.h"

struct node { struct node *next; char *text; long number; char rest[72]; };
static struct node *volatile first, *volatile last;

int main(void) {
    enum { NODES = 100000 };
    first = last = calloc(1, sizeof *first);
    for (long i = 1; i < NODES; i++) {
        /* Only the oldest node is a root for the others, so the list leads from the disk into the heap. */
        struct node *node = calloc(1, sizeof *node);
        node->number = i;
        if (i % 100 == 0) node->text = filled(3000);
        last = last->next = node;
        for (int j = 0; j < 26; j++) USE(filled(sizeof *node));
    }
    CHECK(peak_megabytes() <= 120);
    /* A block that only a node on disk points to, since after it moved. */
    struct node *old = first;
    while (!is_on_disk(old)) for (int i = 0; i < 100; i++) old = old->next;
    old->next->text = REVEAL(hidden_block(3000));
    scrub();
    lose(80, 3000);
    long count = 0;
    for (struct node *node = first; node; node = node->next)
        CHECK(node->number == count++ && (!node->text || intact(node->text, 3000)));
    CHECK(count == NODES);
    FINISH();
}
