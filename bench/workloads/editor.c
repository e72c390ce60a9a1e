/* A text editor: a persistent tree of slices into large buffers, with undo.
 * Stresses: large pointer-free blocks that only interior pointers keep alive,
 * beside small nodes that are shared between versions. */
#include "common.h"

enum { FILES = 6, FILE_BYTES = 3 << 20, TYPED_BYTES = 48 << 10, UNDO = 4000, SAVE_EVERY = 60000 };

/* A node of a treap, ordered by position in the text. */
struct piece {
    struct piece *left, *right;
    const char *text;
    uint32_t length, total, priority;
};

static uint64_t rng = 15;

static uint32_t total(const struct piece *p)
{
    return p ? p->total : 0;
}

static struct piece *piece(struct piece *left, const char *text, uint32_t length, uint32_t priority,
                           struct piece *right)
{
    struct piece *p = alloc(sizeof *p);
    *p = (struct piece){ left, right, text, length, total(left) + length + total(right), priority };
    return p;
}

static struct piece *slice(const char *text, uint32_t length)
{
    return length ? piece(NULL, text, length, next_random(&rng), NULL) : NULL;
}

static struct piece *join(struct piece *a, struct piece *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->priority > b->priority)
        return piece(a->left, a->text, a->length, a->priority, join(a->right, b));
    return piece(join(a, b->left), b->text, b->length, b->priority, b->right);
}

/* The bytes of p from `from` up to `to`. */
static struct piece *part(struct piece *p, long from, long to)
{
    if (!p || to <= 0 || from >= p->total)
        return NULL;
    if (from <= 0 && to >= p->total)
        return p;
    long begin = total(p->left), end = begin + p->length;
    struct piece *left = part(p->left, from, to), *right = part(p->right, from - end, to - end);
    if (from <= begin && to >= end)
        return join(join(left, piece(NULL, p->text, p->length, p->priority, NULL)), right);
    long first = from > begin ? from : begin, last = to < end ? to : end;
    return join(join(left, first < last ? slice(p->text + first - begin, last - first) : NULL), right);
}

static char *flatten(const struct piece *p, char *out)
{
    if (!p)
        return out;
    out = flatten(p->left, out);
    memcpy(out, p->text, p->length);
    return flatten(p->right, out + p->length);
}

static struct piece *type(uint32_t length)
{
    static char *free_from, *end;
    if (end - free_from < length)
        end = (free_from = alloc_atomic(TYPED_BYTES)) + TYPED_BYTES;
    free_from += length;
    return slice(memset(free_from - length, 'a' + length, length), length);
}

int main(int argc, char **argv)
{
    long edits = 330000 * start(argc, argv, 1);
    struct piece *files[FILES], **undo = alloc(UNDO * sizeof *undo);
    uint64_t sum = 0;
    for (int i = 0; i < FILES; i++)
        files[i] = slice(memset(alloc_atomic(FILE_BYTES), '0' + i, FILE_BYTES), FILE_BYTES);

    for (long i = 0; i < edits; i++) {
        struct piece **file = &files[random_below(&rng, FILES)];
        long at = random_below(&rng, total(*file)), cut = random_below(&rng, 20);
        undo[i % UNDO] = *file;
        struct piece *before = part(*file, 0, at), *after = part(*file, at + cut, total(*file));
        *file = join(join(before, type(1 + random_below(&rng, 20))), after);
        if (i % (SAVE_EVERY / FILES) == 0) {
            char *saved = alloc_atomic(total(*file));
            flatten(*file, saved);
            for (uint32_t offset = 0; offset < total(*file); offset += 64)
                sum = mix(sum, saved[offset]);
            *file = slice(saved, total(*file));
        }
    }
    for (int i = 0; i < UNDO; i++)
        sum = mix(sum, undo[i]->text[0]);
    return finish("editor", sum);
}
