/* A functional language's persistent map: every update copies a path of wide
 * nodes, and some old versions stay. Stresses: objects full of pointers, deep
 * sharing, and old pages with few survivors. */
#include "common.h"

enum { BITS = 5, LEVELS = 4, KEYS = 400000, VERSIONS = 24, SNAPSHOT_EVERY = 8000 };

/* Holds only the children whose bits are set. */
struct node {
    uint64_t present;
    void *children[];
};

static int index_of(const struct node *n, uint32_t bit)
{
    return __builtin_popcount((uint32_t)n->present & (bit - 1));
}

static struct node *with(const struct node *n, int level, uint32_t key, uint64_t *value)
{
    static const struct node empty;
    n = n ? n : &empty;
    uint32_t bit = 1u << (key % (1 << BITS));
    int at = index_of(n, bit), had = (n->present & bit) != 0;
    int after = __builtin_popcount((uint32_t)n->present) - at - had;
    void *child = level == 1 ? (void *)value : with(had ? n->children[at] : NULL, level - 1, key >> BITS, value);

    struct node *copy = alloc(sizeof *copy + (at + 1 + after) * sizeof *copy->children);
    copy->present = tagged(n->present | bit);
    memcpy(copy->children, n->children, at * sizeof child);
    copy->children[at] = child;
    memcpy(copy->children + at + 1, n->children + at + had, after * sizeof child);
    return copy;
}

static uint64_t lookup(const void *found, uint32_t key)
{
    for (int level = LEVELS; level > 0 && found; level--, key >>= BITS) {
        const struct node *n = found;
        uint32_t bit = 1u << (key % (1 << BITS));
        found = n->present & bit ? n->children[index_of(n, bit)] : NULL;
    }
    return found ? *(const uint64_t *)found : 0;
}

int main(int argc, char **argv)
{
    long updates = 600000 * start(argc, argv, 1);
    struct node *current = NULL, **versions = alloc(VERSIONS * sizeof *versions);
    uint64_t rng = 13, sum = 0;

    for (long i = 0; i < updates; i++) {
        uint32_t key = random_below(&rng, KEYS);
        uint64_t *value = alloc_atomic(sizeof *value);
        *value = lookup(current, key) + i;
        current = with(current, LEVELS, key, value);
        if (i % SNAPSHOT_EVERY == 0)
            versions[random_below(&rng, VERSIONS)] = current;
        if (i % 16 == 0)
            sum = mix(sum, lookup(versions[random_below(&rng, VERSIONS)], key));
    }
    return finish("snapshots", sum);
}
