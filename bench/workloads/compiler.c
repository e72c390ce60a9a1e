/* A compiler's middle: each function becomes a graph of instructions with use
 * lists, is rewritten by several passes, and leaves code and interned types
 * behind. Stresses: cyclic graphs that die at once, tables that are rebuilt,
 * and a heap that only grows. */
#include "common.h"

enum { PASSES = 3, TYPE_BUCKETS = 1 << 16, KEEP_BODY_EVERY = 12 };

struct type {
    struct type *next, *element;
    uint64_t shape;
};

struct use {
    struct use *next;
    struct instruction *user;
};

struct instruction {
    struct instruction *previous, *next, *operands[2], *replacement;
    struct use *uses;
    struct type *type;
    uint32_t opcode, number;
};

struct function {
    struct function *next;
    struct instruction *first, *last;
    uint32_t count;
    unsigned char *code;
};

static struct type *types[TYPE_BUCKETS];

static struct type *intern_type(struct type *element, uint32_t length)
{
    uint64_t shape = tagged(mix(element ? element->shape : 0, length) >> 44);
    struct type **bucket = &types[shape % TYPE_BUCKETS], *t = *bucket;
    while (t && t->shape != shape)
        t = t->next;
    if (!t) {
        t = alloc(sizeof *t);
        *t = (struct type){ *bucket, element, shape };
        *bucket = t;
    }
    return t;
}

static struct instruction *emit(struct function *f, uint32_t opcode, struct instruction *a, struct instruction *b)
{
    struct instruction *in = alloc(sizeof *in);
    *in = (struct instruction){ .previous = f->last, .operands = { a, b }, .opcode = opcode, .number = f->count++ };
    in->type = opcode == 0 || !a ? intern_type(a ? a->type : NULL, in->number) : a->type;
    for (int i = 0; i < 2 && in->operands[i]; i++) {
        struct use *use = alloc(sizeof *use);
        *use = (struct use){ in->operands[i]->uses, in };
        in->operands[i]->uses = use;
    }
    *(f->last ? &f->last->next : &f->first) = in;
    return f->last = in;
}

static struct function *lower(uint64_t *rng)
{
    /* Most functions are short, and a few are very long. */
    uint32_t length = 8 + random_below(rng, 16u << random_below(rng, 9));
    struct function *f = alloc(sizeof *f);
    struct instruction **values = alloc(length * sizeof *values);
    values[0] = emit(f, 1, NULL, NULL);
    for (uint32_t i = 1; i < length; i++) {
        uint32_t near = i - 1 - random_below(rng, i < 3 ? i : 3), opcode = random_below(rng, 24);
        values[i] = emit(f, opcode, values[near], values[random_below(rng, i)]);
    }
    return f;
}

/* Copies a function without its unused instructions, and with equal ones merged. */
static struct function *simplify(struct function *old)
{
    struct function *f = alloc(sizeof *f);
    uint32_t slots = 2 * old->count;
    struct instruction **seen = alloc(slots * sizeof *seen);
    old->first->replacement = emit(f, 1, NULL, NULL);
    for (struct instruction *in = old->first->next; in; in = in->next) {
        if (!in->uses && in->next)
            continue;
        struct instruction *a = in->operands[0]->replacement, *b = in->operands[1]->replacement;
        struct instruction **slot = &seen[(mix(a->number, b->number) >> 32) % slots];
        if (!*slot || (*slot)->opcode != in->opcode || (*slot)->operands[0] != a || (*slot)->operands[1] != b)
            *slot = emit(f, in->opcode, a, b);
        in->replacement = *slot;
    }
    return f;
}

int main(int argc, char **argv)
{
    long functions = 3000 * start(argc, argv, 1);
    struct function *program = NULL;
    uint64_t rng = 12, sum = 0;

    for (long i = 0; i < functions; i++) {
        struct function *f = lower(&rng);
        for (int pass = 0; pass < PASSES; pass++)
            f = simplify(f);
        f->code = alloc_atomic(f->count);
        for (struct instruction *in = f->first; in; in = in->next)
            f->code[in->number] = in->opcode + in->type->shape;
        if (i % KEEP_BODY_EVERY != 0) /* the others are kept for inlining */
            f->first = f->last = NULL;
        f->next = program;
        program = f;
    }
    for (struct function *f = program; f; f = f->next)
        sum = mix(sum, f->code[f->count / 2] + (f->last ? f->last->type->shape : 0));
    return finish("compiler", sum);
}
