/* Handles with finalizers, each watched through a disappearing link.
 * Stresses: the finalizer and weak-link tables.
 *
 * When a dead handle is finalized is up to the collector, so that stays out of
 * the checksum. The program fails if a live handle is finalized or loses its
 * link, or if fewer than 99% of the dead ones are finalized in the end. */
#include "common.h"

enum { LIVE = 20000, OPEN = 1, DROPPED, FINALIZED };

struct handle {
    uint64_t *buffer;
    uint64_t id;
    int state;
};

/* Allocated pointer-free, so that it does not keep its target alive. */
struct weak {
    void *target;
};

static struct handle *handles[LIVE];
static struct weak *watchers[2 * LIVE]; /* these outlive their handles */
static long finalized;

static void finalize(void *object, void *unused)
{
    struct handle *h = object;
    (void)unused;
    if (h->state != DROPPED || h->buffer[0] != h->id)
        fail("finalized a live, damaged or already finalized handle");
    h->state = FINALIZED;
    finalized++;
}

static void open_handle(long i)
{
    struct handle *h = alloc(sizeof *h);
    h->buffer = alloc_atomic(56);
    h->buffer[0] = h->id = tagged(i);
    h->state = OPEN;
    GC_REGISTER_FINALIZER(h, finalize, NULL, NULL, NULL);

    struct weak *w = alloc_atomic(sizeof *w);
    w->target = h;
    if (GC_GENERAL_REGISTER_DISAPPEARING_LINK(&w->target, h) != GC_SUCCESS)
        fail("could not register a link");
    handles[i % LIVE] = h;
    watchers[i % (2 * LIVE)] = w;
}

static uint64_t drop_handle(long i)
{
    struct handle *h = handles[i % LIVE];
    if (watchers[i % (2 * LIVE)]->target != h)
        fail("the link to a live handle was cleared");
    uint64_t digest = h->buffer[0] + h->state;
    h->state = DROPPED;
    handles[i % LIVE] = NULL;
    return digest;
}

int main(int argc, char **argv)
{
    long steps = 2000000 * start(argc, argv, 1), cleared = 0;
    uint64_t sum = 0;

    for (long i = 0; i < steps + LIVE; i++) {
        if (i >= LIVE)
            sum = mix(sum, drop_handle(i - LIVE));
        if (i < steps)
            open_handle(i);
    }

    GC_gcollect();
    GC_invoke_finalizers();
    for (int i = 0; i < 2 * LIVE; i++)
        cleared += watchers[i]->target == NULL;
    if (finalized < steps / 100 * 99 || cleared < 2 * LIVE / 100 * 99)
        fail("dead handles were not reclaimed");
    return finish("finalize", sum);
}
