/* Pauses as the program itself sees them. A ring of messages is overwritten
 * beside a large live graph, and the clock is read after every message.
 *
 * Usage: pause [LIVE_MB]   (default 256)
 *
 * The messages add up to four times the live size (1 GB at least), so several
 * collections fall in the measured part. The gaps are reported on stderr. */
#include "workloads/common.h"
#include <time.h>

enum {
    RING = 8192, MESSAGE_BYTES = 1000, NODE_BYTES = 64, PER_CHUNK = 4095,
    WRITE_EVERY = 64,    /* messages per write to the old graph */
    BINS = 100000,       /* the histogram has bins of 100 ns, up to 10 ms */
    BIN_NS = 100
};

struct node {
    struct node *edges[2];
    uint64_t fields[5];
};

struct message {
    uint64_t *body;
    uint64_t sequence;
};

static uint64_t now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * UINT64_C(1000000000) + t.tv_nsec;
}

static struct node *pick(struct node ***chunks, uint32_t nodes, uint64_t *rng)
{
    uint32_t i = random_below(rng, nodes);
    return chunks[i / PER_CHUNK][i % PER_CHUNK];
}

/* Each node points to its predecessor and to a random earlier node. */
static struct node ***build_graph(uint32_t nodes, uint64_t *rng)
{
    struct node ***chunks = alloc((nodes / PER_CHUNK + 1) * sizeof *chunks);
    struct node *previous = NULL;
    for (uint32_t i = 0; i < nodes; i++) {
        if (i % PER_CHUNK == 0)
            chunks[i / PER_CHUNK] = alloc(PER_CHUNK * sizeof **chunks);
        struct node *n = chunks[i / PER_CHUNK][i % PER_CHUNK] = alloc(sizeof *n);
        n->edges[0] = previous;
        n->edges[1] = pick(chunks, i + 1, rng);
        n->fields[0] = tagged(*rng);
        previous = n;
    }
    return chunks;
}

static double percentile_us(const uint32_t *histogram, long total, double fraction)
{
    long seen = 0;
    int bin = 0;
    while (bin < BINS - 1 && (seen += histogram[bin]) < total * fraction)
        bin++;
    return (bin + 1) * BIN_NS / 1e3;
}

int main(int argc, char **argv)
{
    long live_mb = start(argc, argv, 256), over_1ms = 0;
    long steps = (live_mb < 256 ? 256 : live_mb) * 4096;
    uint32_t nodes = (live_mb << 20) / (NODE_BYTES + sizeof(void *));
    uint64_t rng = 7, sum = 0, longest = 0;
    uint32_t *histogram = checked(calloc(BINS, sizeof *histogram));
    struct node ***graph = build_graph(nodes, &rng);
    struct message **ring = alloc(RING * sizeof *ring);

    uint64_t began = now_ns(), last = began;
    for (long i = 0; i < steps; i++) {
        struct message *m = alloc(sizeof *m), *old = ring[i % RING];
        m->body = memset(alloc_atomic(MESSAGE_BYTES), (int)i, MESSAGE_BYTES);
        m->sequence = tagged(i);
        ring[i % RING] = m;
        if (old)
            sum = mix(sum, old->sequence + old->body[0]);
        if (i % WRITE_EVERY == 0) {
            struct node *from = pick(graph, nodes, &rng);
            from->edges[1] = pick(graph, nodes, &rng);
        }

        uint64_t now = now_ns(), gap = now - last;
        last = now;
        histogram[gap / BIN_NS < BINS ? gap / BIN_NS : BINS - 1]++;
        over_1ms += gap > 1000000;
        if (gap > longest)
            longest = gap;
    }

    for (uint32_t i = 0; i < nodes; i++)
        sum = mix(sum, graph[i / PER_CHUNK][i % PER_CHUNK]->fields[0]);
    fprintf(stderr, "max_ms=%.2f p99.9_us=%.1f over_1ms=%ld loop_s=%.2f\n", longest / 1e6,
            percentile_us(histogram, steps, 0.999), over_1ms, (last - began) / 1e9);
    return finish("pause", sum);
}
