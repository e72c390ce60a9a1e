/* The shortest chain from a root to an object of a collected heap. */
// not in musl: the checks do not run on musl
#include "cases/common.h"
#include <tidemark.h>
#include <tidemark_malloc.h>

static void **head;
static __thread void *volatile local;
static volatile uintptr_t last, lost;

NOINLINE void build(void) {
    void **node = head = gc_malloc(32);
    for (int i = 0; i < 100; i++) {
        node = node[1] = gc_malloc(32);
        if (i == 97) head[2] = node;
    }
    last = ~(uintptr_t)node;
    local = gc_malloc(8);
    lost = ~(uintptr_t)gc_malloc(8);
}

NOINLINE long chain_to_hidden(volatile uintptr_t *hidden, gc_chain_link *chain, size_t capacity) {
    return gc_why_alive((void *)~*hidden, chain, capacity);
}

int main(void) {
    build();
    scrub();
    /* The links hold pointers too, so they lie where no root leads. */
    gc_chain_link *chain = gc_malloc_atomic(8 * sizeof *chain);
    CHECK(chain_to_hidden(&lost, NULL, 0) == 0);
    chain[3].block = NULL;
    CHECK(chain_to_hidden(&last, chain, 3) == 4 && !chain[3].block);
    CHECK(!strcmp(chain[0].root, "static data") && chain[0].pointer_at == &head && chain[0].block == head);
    CHECK(!chain[1].root && chain[1].pointer_at == &head[2] && chain[1].size >= 32);
    CHECK(gc_why_alive((char *)local + 3, chain, 8) == 1);
    CHECK(!strcmp(chain[0].root, "thread-locals") && chain[0].thread == getpid());

    void *volatile mine = gc_malloc(8);
    CHECK(gc_why_alive(mine, chain, 8) == 1 && chain[0].thread == getpid());
    CHECK(gc_why_alive(&head, chain, 8) == -1);
    return 0;
}
