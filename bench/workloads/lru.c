/* A hash map with LRU eviction: about 200 MB live, randomly linked and
 * written all over. Stresses: marking with a cache miss at every pointer. */
#include "common.h"

enum { CAPACITY = 1000000, BUCKETS = 1 << 20, KEYS = 4 * CAPACITY };

struct entry {
    struct entry *chain, *newer, *older;
    uint64_t key;
    uint64_t *value; /* pointer-free; word 0 holds the length in words */
};

static struct entry **buckets;
static struct entry order = { .newer = &order, .older = &order };
static long entries;

static struct entry **find(uint64_t key)
{
    struct entry **link = &buckets[(mix(0, key) >> 40) % BUCKETS];
    while (*link && (*link)->key != key)
        link = &(*link)->chain;
    return link;
}

static void unlink_entry(struct entry *e)
{
    e->newer->older = e->older;
    e->older->newer = e->newer;
}

static void make_newest(struct entry *e)
{
    e->newer = &order;
    e->older = order.older;
    order.older->newer = e;
    order.older = e;
}

static uint64_t *new_value(uint64_t *rng)
{
    size_t words = 6 + random_below(rng, 24);
    uint64_t *value = alloc_atomic(words * sizeof *value);
    value[0] = words;
    for (size_t i = 1; i < words; i++)
        value[i] = *rng + i;
    return value;
}

static uint64_t evict_oldest(void)
{
    struct entry *e = order.newer;
    uint64_t digest = e->key + e->value[e->value[0] - 1];
    unlink_entry(e);
    *find(e->key) = e->chain;
    e->chain = e->newer = e->older = NULL;
    entries--;
    return digest;
}

int main(int argc, char **argv)
{
    long steps = 3500000 * start(argc, argv, 1);
    uint64_t rng = 3, sum = 0;
    buckets = alloc(BUCKETS * sizeof *buckets);

    for (long i = 0; i < steps; i++) {
        uint64_t key = tagged(random_below(&rng, KEYS));
        struct entry **link = find(key), *e = *link;
        if (e) {
            sum = mix(sum, e->value[1]);
            unlink_entry(e);
        } else {
            e = *link = alloc(sizeof *e);
            e->chain = NULL;
            e->key = key;
            entries++;
        }
        e->value = new_value(&rng);
        make_newest(e);
        if (entries > CAPACITY)
            sum = mix(sum, evict_oldest());
    }
    return finish("lru", sum);
}
