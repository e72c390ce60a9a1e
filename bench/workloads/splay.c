/* A splay tree whose nodes own payload trees; each step inserts one node and
 * removes another. Stresses: objects of middling lifetime, old-object writes. */
#include "common.h"

enum { TREE_SIZE = 8000, PAYLOAD_DEPTH = 5, LEAF_WORDS = 7 };

struct payload {
    struct payload *left, *right;
    uint64_t *words; /* leaves only; pointer-free */
};

struct node {
    struct node *child[2];
    uint64_t key;
    struct payload *payload;
};

static struct payload *new_payload(int depth, uint64_t key)
{
    struct payload *p = alloc(sizeof *p);
    p->left = depth ? new_payload(depth - 1, key + 1) : NULL;
    p->right = depth ? new_payload(depth - 1, key * 3) : NULL;
    p->words = depth ? NULL : alloc_atomic(LEAF_WORDS * sizeof *p->words);
    for (int i = 0; p->words && i < LEAF_WORDS; i++)
        p->words[i] = key + i;
    return p;
}

static uint64_t consume_payload(struct payload *p)
{
    uint64_t total = p->words ? p->words[0]
                              : consume_payload(p->left) + consume_payload(p->right);
    return total;
}

/* Top-down splay: brings key, or a neighbour of it, to the root. */
static struct node *splay(struct node *root, uint64_t key)
{
    struct node *side[2] = { NULL, NULL }, **hook[2] = { &side[0], &side[1] };
    while (root->key != key) {
        int way = key > root->key;
        struct node *next = root->child[way];
        if (next && next->key != key && (key > next->key) == way) {
            root->child[way] = next->child[!way];
            next->child[!way] = root;
            root = next;
            next = root->child[way];
        }
        if (!next)
            break;
        *hook[!way] = root;
        hook[!way] = &root->child[way];
        root = next;
    }
    for (int way = 0; way < 2; way++) {
        *hook[way] = root->child[way];
        root->child[way] = side[way];
    }
    return root;
}

static struct node *insert(struct node *root, uint64_t key)
{
    struct node *n = alloc(sizeof *n);
    n->key = key;
    n->payload = new_payload(PAYLOAD_DEPTH, key);
    if (root) {
        root = splay(root, key);
        int way = key > root->key;
        n->child[way] = root->child[way];
        n->child[!way] = root;
        root->child[way] = NULL;
    }
    return n;
}

static struct node *remove_near(struct node *root, uint64_t key, uint64_t *sum)
{
    struct node *gone = splay(root, key);
    root = gone->child[1];
    if (gone->child[0]) {
        root = splay(gone->child[0], UINT64_MAX);
        root->child[1] = gone->child[1];
    }
    *sum = mix(*sum, consume_payload(gone->payload));
    gone->child[0] = gone->child[1] = NULL;
    return root;
}

int main(int argc, char **argv)
{
    long steps = 150000 * start(argc, argv, 1);
    struct node *root = NULL;
    uint64_t rng = 4, sum = 0;

    for (long i = 0; i < steps; i++) {
        next_random(&rng);
        root = insert(root, tagged(rng));
        if (i >= TREE_SIZE) {
            next_random(&rng);
            root = remove_near(root, tagged(rng), &sum);
        }
    }
    return finish("splay", sum);
}
