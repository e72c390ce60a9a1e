/* Complete binary trees of many depths, built and dropped beside one
 * long-lived tree. Stresses: allocating and marking two-word objects. */
#include "common.h"

enum { MIN_DEPTH = 4, MAX_DEPTH = 18 };

struct node {
    struct node *left, *right;
};

static struct node *build(int depth)
{
    struct node *n = alloc(sizeof *n);
    n->left = depth > 0 ? build(depth - 1) : NULL;
    n->right = depth > 0 ? build(depth - 1) : NULL;
    return n;
}

static uint64_t count(const struct node *n)
{
    return n->left ? 1 + count(n->left) + count(n->right) : 1;
}

static NOINLINE uint64_t temporary_tree(int depth)
{
    return count(build(depth));
}

int main(int argc, char **argv)
{
    long scale = start(argc, argv, 1);
    uint64_t sum = temporary_tree(MAX_DEPTH + 1);
    struct node *long_lived = build(MAX_DEPTH);

    for (int depth = MIN_DEPTH; depth <= MAX_DEPTH; depth += 2) {
        long trees = scale << (MAX_DEPTH - depth + 3);
        for (long i = 0; i < trees; i++)
            sum = mix(sum, temporary_tree(depth));
    }
    return finish("bintrees", mix(sum, count(long_lived)));
}
