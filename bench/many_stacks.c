/* Loses one block from each of N distinct stacks, to time a leak report.
 *
 * Usage: many_stacks N */
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 20 };

static void *volatile block;
static volatile int returns;

static void descend(long path, int depth);

/* Counting the return keeps each call from becoming a jump. */
static __attribute__((noinline)) void left(long path, int depth)
{
    descend(path, depth);
    returns++;
}

static __attribute__((noinline)) void right(long path, int depth)
{
    descend(path, depth);
    returns--;
}

/* The bits of `path` choose the calls. */
static inline void descend(long path, int depth)
{
    if (depth == DEPTH)
        block = malloc(16 + path % 64);
    else
        (path >> depth & 1 ? left : right)(path, depth + 1);
}

int main(int argc, char **argv)
{
    long stacks = argc == 2 ? atol(argv[1]) : 0;
    if (stacks < 1 || stacks > 1L << DEPTH) {
        fprintf(stderr, "usage: many_stacks N, with N from 1 to %ld\n", 1L << DEPTH);
        return 2;
    }
    for (long path = 0; path < stacks; path++)
        descend(path, 0);
    block = NULL;
    return 0;
}
