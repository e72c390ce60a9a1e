/* A ring of three equal nodes. One of them, any one, counts as the direct leak. */
// leaks: 1 48 2 96 build_ring
#include "common.h"

struct node { struct node *next; long payload[5]; };

NOINLINE void build_ring(void) {
    struct node *a = calloc(1, sizeof *a), *b = calloc(1, sizeof *b), *c = calloc(1, sizeof *c);
    a->next = b; b->next = c; c->next = a;
    USE(a);
}

int main(void) {
    build_ring();
    FINISH();
}
