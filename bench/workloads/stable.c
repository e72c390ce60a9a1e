/* About 400 MB of records that hardly change, and a stream of short-lived
 * lists. Stresses: the cost of tracing old data again and again. */
#include "common.h"

enum { SHELVES = 4096, PER_SHELF = 1536, LIST_LENGTH = 32, WRITE_EVERY = 256 };

struct cell {
    struct cell *next;
    uint64_t value;
};

struct record {
    struct record *previous, *related;
    struct cell *note;
    uint64_t fields[4];
};

static struct record **shelves[SHELVES];

static void build_shelf(int index, uint64_t *rng)
{
    struct record **shelf = shelves[index] = alloc(PER_SHELF * sizeof *shelf);
    for (int i = 0; i < PER_SHELF; i++) {
        struct record *r = shelf[i] = alloc(sizeof *r);
        r->previous = i ? shelf[i - 1] : r;
        r->related = shelf[random_below(rng, i + 1)];
        r->fields[0] = tagged(*rng);
    }
}

static struct cell *new_list(uint64_t seed)
{
    struct cell *list = NULL;
    for (int i = 0; i < LIST_LENGTH; i++) {
        struct cell *c = alloc(sizeof *c);
        c->next = list;
        c->value = tagged(seed + i);
        list = c;
    }
    return list;
}

static uint64_t consume_list(struct cell *list)
{
    uint64_t total = 0;
    for (; list; list = list->next)
        total += list->value;
    return total;
}

int main(int argc, char **argv)
{
    long steps = 1600000 * start(argc, argv, 1);
    uint64_t rng = 5, sum = 0;

    for (int i = 0; i < SHELVES; i++)
        build_shelf(i, &rng);

    for (long i = 0; i < steps; i++) {
        struct cell *list = new_list(i);
        if (i % WRITE_EVERY == 0) {
            struct record **shelf = shelves[random_below(&rng, SHELVES)];
            struct record *r = shelf[random_below(&rng, PER_SHELF)];
            struct cell *old = r->note;
            r->note = list;
            list = old;
        }
        sum = mix(sum, consume_list(list));
    }

    for (int i = 0; i < SHELVES; i++)
        for (int j = 0; j < PER_SHELF; j++) {
            struct record *r = shelves[i][j];
            sum = mix(sum, r->fields[0] + consume_list(r->note));
        }
    return finish("stable", sum);
}
