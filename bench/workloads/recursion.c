/* A scripting language's list code: recursion tens of thousands of calls deep,
 * closures and boxed numbers. Stresses: scanning a deep stack, and marking long
 * chains in which nothing can be done in parallel. */
#include "common.h"

enum { LENGTH = 40000, RESULTS = 12 };

struct pair {
    double *head;
    struct pair *tail;
};

struct closure {
    double *(*code)(const struct closure *, const double *);
    const struct closure *inner;
    double *captured;
};

static double *box(double number)
{
    double *boxed = alloc_atomic(sizeof *boxed);
    *boxed = number;
    return boxed;
}

static struct pair *cons(double *head, struct pair *tail)
{
    struct pair *p = alloc(sizeof *p);
    *p = (struct pair){ head, tail };
    return p;
}

static double *wrap_product(const struct closure *self, const double *x)
{
    return box((int64_t)(*box(*x * *self->captured)) % 1000003);
}

static double *add_after(const struct closure *self, const double *x)
{
    return box(*self->inner->code(self->inner, x) + *self->captured);
}

static struct closure *close_over(double *(*code)(const struct closure *, const double *),
                                  const struct closure *inner, double captured)
{
    struct closure *c = alloc(sizeof *c);
    *c = (struct closure){ code, inner, box(captured) };
    return c;
}

static NOINLINE struct pair *map(const struct closure *f, const struct pair *list)
{
    if (!list)
        return NULL;
    double *head = f->code(f, list->head);
    return cons(head, map(f, list->tail));
}

static NOINLINE struct pair *merge(const struct pair *a, const struct pair *b)
{
    if (!a || !b)
        return (struct pair *)(a ? a : b);
    return *a->head <= *b->head ? cons(a->head, merge(a->tail, b)) : cons(b->head, merge(a, b->tail));
}

/* Sorts the next `length` elements of *rest. */
static struct pair *sort(const struct pair **rest, long length)
{
    if (length == 1) {
        struct pair *single = cons((*rest)->head, NULL);
        *rest = (*rest)->tail;
        return single;
    }
    struct pair *first = sort(rest, length / 2);
    return merge(first, sort(rest, length - length / 2));
}

int main(int argc, char **argv)
{
    static struct pair *results[RESULTS];
    long rounds = 36 * start(argc, argv, 1);
    uint64_t sum = 0;
    struct pair *list = NULL;
    for (int i = 0; i < LENGTH; i++)
        list = cons(box(i), list);

    for (long round = 0; round < rounds; round++) {
        const struct pair *mapped = list;
        for (int step = 0; step < 4; step++)
            mapped = map(close_over(add_after, close_over(wrap_product, NULL, 7919 + round), step), mapped);
        for (const struct pair *p = results[round % RESULTS]; p; p = p->tail)
            sum = mix(sum, (uint64_t)*p->head);
        results[round % RESULTS] = list = sort(&mapped, LENGTH);
    }
    return finish("recursion", sum);
}
