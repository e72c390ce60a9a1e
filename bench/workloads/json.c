/* A service that parses JSON documents, edits them, keeps the recent ones and
 * prints them again. Stresses: many sizes at once, vectors that double, and
 * strings of both kinds of lifetime. */
#include "common.h"

enum { KEPT = 600, DEPTH = 4 };

struct value {
    char type; /* '{', '[', '"' or '0' */
    uint32_t count;
    const char *text;
    double number;
    struct value **items; /* in an object, keys and values take turns */
};

struct buffer {
    char *bytes;
    size_t length, capacity;
};

static void put(struct buffer *b, const char *bytes, size_t length)
{
    if (b->length + length + 1 > b->capacity) {
        b->capacity = 2 * (b->length + length) + 32;
        b->bytes = b->bytes ? resize(b->bytes, b->capacity) : alloc_atomic(b->capacity);
    }
    memcpy(b->bytes + b->length, bytes, length);
    b->bytes[b->length += length] = '\0';
}

static void put_char(struct buffer *b, char c)
{
    put(b, &c, 1);
}

static void invent_string(struct buffer *b, uint32_t longest, uint64_t *rng)
{
    static const char words[] = "the tide came in over the flats and went out again before anyone had "
                                "finished counting the boats that lay at anchor beyond the harbour wall";
    put_char(b, '"');
    put(b, words + random_below(rng, 30), 1 + random_below(rng, longest));
    put_char(b, '"');
}

static void invent(struct buffer *b, int depth, uint64_t *rng)
{
    uint32_t choice = depth == DEPTH ? 2 : random_below(rng, depth ? 5 : 2);
    if (choice == 0) {
        put(b, "1234567", 1 + random_below(rng, 7));
    } else if (choice == 1) {
        invent_string(b, 100, rng);
    } else {
        int is_object = choice != 4;
        put_char(b, is_object ? '{' : '[');
        for (uint32_t left = 1 + random_below(rng, is_object ? 9 : 24); left > 0; left--) {
            if (is_object) {
                invent_string(b, 12, rng);
                put_char(b, ':');
            }
            invent(b, depth - 1, rng);
            put_char(b, left > 1 ? ',' : is_object ? '}' : ']');
        }
    }
}

static void append(struct value *v, struct value *item)
{
    if ((v->count & (v->count - 1)) == 0)
        v->items = resize(v->items, (v->count ? 2 * v->count : 1) * sizeof *v->items);
    v->items[v->count++] = item;
}

static struct value *parse(const char **at)
{
    struct value *v = alloc(sizeof *v);
    v->type = **at;
    if (v->type == '"') {
        v->count = strcspn(++*at, "\"");
        v->text = memcpy(alloc_atomic(v->count), *at, v->count);
        *at += v->count + 1;
    } else if (v->type == '{' || v->type == '[') {
        while (*(*at)++ != v->type + 2) /* the closing bracket is two code points on */
            append(v, parse(at));
    } else {
        for (v->type = '0'; **at >= '0' && **at <= '9'; ++*at)
            v->number = v->number * 10 + (**at - '0');
    }
    return v;
}

static void print(struct buffer *b, const struct value *v)
{
    put_char(b, v->type);
    if (v->type == '"')
        put(b, v->text, v->count);
    else if (v->type == '0')
        put(b, (const char *)&v->number, sizeof v->number);
    else
        for (uint32_t i = 0; i < v->count; i++)
            print(b, v->items[i]);
}

int main(int argc, char **argv)
{
    static struct value *kept[KEPT];
    long documents = 6000 * start(argc, argv, 1);
    uint64_t rng = 11, sum = 0;

    for (long i = 0; i < documents; i++) {
        struct buffer in = { 0 }, out = { 0 };
        invent(&in, DEPTH, &rng);
        const char *at = in.bytes;
        struct value *document = parse(&at), **slot = &kept[random_below(&rng, KEPT)];
        if (*slot) {
            /* The new document takes over the first member of the one it replaces. */
            append(document, (*slot)->items[0]);
            append(document, (*slot)->items[1]);
            print(&out, *slot);
            sum = mix(sum, out.length + (unsigned char)out.bytes[out.length / 2]);
        }
        *slot = document;
    }
    return finish("json", sum);
}
