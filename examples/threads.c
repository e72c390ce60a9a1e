/* Four threads push to one lock-free stack and pop from it. None of them registers with the collector.
 *
 * With free, this stack would need hazard pointers or epochs: a thread may still be reading a node that another
 * has popped. A collector keeps that node, and so also rules out the ABA problem.
 *
 *     cc examples/threads.c -pthread -Iinclude target/release/libtidemark.a -o threads && ./threads
 */
// env:
// env: TIDEMARK_VERIFY=1
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tidemark.h>

enum { THREADS = 4, PUSHES = 250000 };

struct node {
    struct node *below;
    long value;
};

static struct node *_Atomic top;
static atomic_long popped_total;

static void push(long value) {
    struct node *node = gc_malloc(sizeof *node);
    if (!node) abort();
    *node = (struct node){top, value};
    while (!atomic_compare_exchange_weak(&top, &node->below, node)) {}
}

/* The stack is never empty here, since each thread pushes before it pops. */
static long pop(void) {
    struct node *node = top;
    while (!atomic_compare_exchange_weak(&top, &node, node->below)) {}
    return node->value;
}

static void *work(void *unused) {
    long total = 0;
    for (long value = 1; value <= PUSHES; value++) {
        push(value);
        total += pop();
    }
    popped_total += total;
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, NULL) != 0) return 1;
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    printf("%lu nodes, %lu collections, a peak heap of %.1f MB\n", stats.allocations, stats.collections,
           stats.peak_heap_bytes / 1e6);
    return popped_total == (long)THREADS * PUSHES * (PUSHES + 1) / 2 ? 0 : 1;
}
