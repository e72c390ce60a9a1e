/* Trees built top-down and bottom-up beside a long-lived tree and a large
 * pointer-free array, in the style of the Ellis/Kovac benchmark. */
#ifndef WORKLOAD_TREES_H
#define WORKLOAD_TREES_H

#include "common.h"

enum { STRETCH_DEPTH = 18, KEPT_DEPTH = 16, ARRAY_LENGTH = 500000 };

struct node {
    struct node *left, *right;
    uint64_t stamp;
};

static struct node *new_node(struct node *left, struct node *right, int depth)
{
    struct node *n = alloc(sizeof *n);
    n->left = left;
    n->right = right;
    n->stamp = depth + 1;
    return n;
}

/* Parents first: older objects are made to point to newer ones. */
static struct node *top_down(struct node *n, int depth)
{
    if (depth > 0) {
        n->left = new_node(NULL, NULL, depth);
        n->right = new_node(NULL, NULL, depth);
        top_down(n->left, depth - 1);
        top_down(n->right, depth - 1);
    }
    return n;
}

/* Children first: newer objects point to older ones. */
static struct node *bottom_up(int depth)
{
    if (depth == 0)
        return new_node(NULL, NULL, 0);
    struct node *left = bottom_up(depth - 1);
    return new_node(left, bottom_up(depth - 1), depth);
}

/* Adds up a tree that is no longer needed. */
static uint64_t consume(struct node *n)
{
    uint64_t total = n->stamp;
    if (n->left)
        total += consume(n->left) + consume(n->right);
    return total;
}

static NOINLINE uint64_t temporary_top_down(int depth)
{
    return consume(top_down(new_node(NULL, NULL, 0), depth));
}

static NOINLINE uint64_t temporary_bottom_up(int depth)
{
    return consume(bottom_up(depth));
}

static uint64_t run_trees(long scale)
{
    uint64_t sum = temporary_bottom_up(STRETCH_DEPTH);
    struct node *kept = top_down(new_node(NULL, NULL, 0), KEPT_DEPTH);
    double *array = alloc_atomic(ARRAY_LENGTH * sizeof *array);
    for (int i = 0; i < ARRAY_LENGTH; i++)
        array[i] = i * 0.5;

    for (int depth = 4; depth <= KEPT_DEPTH; depth += 2) {
        long trees = (3 * scale) << (STRETCH_DEPTH - depth + 1);
        for (long i = 0; i < trees; i++)
            sum = mix(sum, temporary_top_down(depth));
        for (long i = 0; i < trees; i++)
            sum = mix(sum, temporary_bottom_up(depth));
    }

    for (int i = 0; i < ARRAY_LENGTH; i++)
        sum = mix(sum, (uint64_t)array[i]);
    return mix(sum, consume(kept));
}

#endif
