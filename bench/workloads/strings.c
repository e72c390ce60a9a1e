/* Lines built from freshly allocated words in a growing buffer; the latest
 * lines are kept. Stresses: pointer-free allocation and realloc. */
#include "common.h"

enum { KEPT_LINES = 16384, MAX_WORD = 40 };

struct line {
    char *text;
    size_t length, capacity;
};

static char alphabet[256 + MAX_WORD];

static void append(struct line *line, const char *word, size_t length)
{
    while (line->length + length > line->capacity) {
        line->capacity += line->capacity / 2;
        line->text = resize(line->text, line->capacity);
    }
    memcpy(line->text + line->length, word, length);
    line->length += length;
}

static struct line *build_line(uint64_t *rng)
{
    struct line *line = alloc(sizeof *line);
    line->length = 0;
    line->capacity = 24;
    line->text = alloc_atomic(line->capacity);

    /* One line in 64 is a long one. */
    uint32_t words = 1 + random_below(rng, random_below(rng, 64) ? 24 : 600);
    while (words--) {
        size_t length = 1 + random_below(rng, MAX_WORD);
        char *word = alloc_atomic(length);
        memcpy(word, alphabet + random_below(rng, 256), length);
        append(line, word, length);
    }
    return line;
}

int main(int argc, char **argv)
{
    long steps = 1000000 * start(argc, argv, 1);
    struct line **kept = alloc(KEPT_LINES * sizeof *kept);
    uint64_t rng = 2, sum = 0;

    for (size_t i = 0; i < sizeof alphabet; i++)
        alphabet[i] = (char)('a' + random_below(&rng, 26));

    for (long i = 0; i < steps; i++) {
        struct line *old = kept[i % KEPT_LINES];
        kept[i % KEPT_LINES] = build_line(&rng);
        if (old) {
            for (size_t at = 0; at < old->length; at += 32)
                sum = mix(sum, old->text[at]);
        }
    }
    return finish("strings", sum);
}
