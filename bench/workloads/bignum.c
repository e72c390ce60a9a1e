/* Computer algebra: rows of Pascal's triangle in immutable big integers.
 * Stresses: pointer-free blocks whose size creeps through every size class, so
 * that each class fills and then empties for good. */
#include "common.h"

enum { ROWS = 4400, KEEP_EVERY = 400 };

struct number {
    uint64_t length;
    uint64_t digits[]; /* 63 bits each, least significant first */
};

static struct number *add(const struct number *a, const struct number *b)
{
    if (a->length < b->length)
        return add(b, a);
    struct number *sum = alloc_atomic(sizeof *sum + (a->length + 1) * sizeof *sum->digits);
    uint64_t carry = 0;
    for (uint64_t i = 0; i < a->length; i++) {
        uint64_t digit = a->digits[i] + (i < b->length ? b->digits[i] : 0) + carry;
        sum->digits[i] = digit & INT64_MAX;
        carry = digit >> 63;
    }
    sum->digits[a->length] = carry;
    sum->length = a->length + carry;
    return sum;
}

int main(int argc, char **argv)
{
    long repeats = start(argc, argv, 1);
    struct number *one = alloc_atomic(sizeof *one + sizeof *one->digits);
    one->length = one->digits[0] = 1;
    uint64_t sum = 0;

    while (repeats-- > 0) {
        struct number **row = NULL, ***kept = alloc(ROWS / KEEP_EVERY * sizeof *kept);
        for (int n = 0; n < ROWS; n++) {
            struct number **next = alloc((n + 1) * sizeof *next);
            next[0] = next[n] = one;
            for (int k = 1; k < n; k++)
                next[k] = add(row[k - 1], row[k]);
            row = next;
            if (n % KEEP_EVERY == 0)
                kept[n / KEEP_EVERY] = row;
        }
        for (int n = 0; n < ROWS; n += KEEP_EVERY)
            for (int k = 0; k <= n; k++)
                sum = mix(sum, kept[n / KEEP_EVERY][k]->digits[0]);
    }
    return finish("bignum", sum);
}
