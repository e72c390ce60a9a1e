/* A list of 1000 nodes loses its head: one direct leak, 999 indirect. */
// leaks: 1 32 999 31968 build_list
#include "common.h"

struct node { struct node *next; long payload[3]; };

NOINLINE void build_list(void) {
    struct node *head = NULL;
    for (int i = 0; i < 1000; i++) {
        struct node *n = calloc(1, sizeof *n);
        n->next = head;
        head = n;
    }
    USE(head);
}

int main(void) {
    build_list();
    FINISH();
}
