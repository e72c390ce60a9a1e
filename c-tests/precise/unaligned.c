/* Where the collector is malloc, a pointer counts at any byte, even across the pieces in which markers scan. */
// flags: -fno-builtin
// link: malloc
// native: the emulator's own memory is scanned
// env: TIDEMARK_MODE=collect TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=3
#include "../core/check.h"

enum { WORD = sizeof(void *), PIECE = 4096, PIECES = 16, SIZE = 40, HELD = 300 };

static void hold(char *place, size_t number) {
    void *block = memset(malloc(SIZE), (int)number, SIZE);
    memcpy(place, &block, WORD);
}

static void check_held(const char *place, size_t number) {
    unsigned char *block;
    memcpy(&block, place, WORD);
    for (size_t i = 0; i < SIZE; i++) CHECK(block[i] == (unsigned char)number);
}

/* Overwrites every block that a collection frees. */
static void collect_and_overwrite(void) {
    COLLECT();
    for (int i = 0; i < 20000; i++) USE(memset(malloc(SIZE), 0xff, SIZE));
}

/* Puts a pointer across each boundary between granules, so across each one between pieces too. */
static void check_across_granules(char *area) {
    for (size_t shift = 1; shift < WORD; shift++) {
        for (size_t at = 16; at < PIECES * PIECE; at += 16) hold(area + at - shift, at / 16 % 200);
        collect_and_overwrite();
        for (size_t at = 16; at < PIECES * PIECE; at += 16) check_held(area + at - shift, at / 16 % 200);
    }
}

static void in_a_long_root(void) {
    static _Alignas(16) char area[PIECES * PIECE];
    check_across_granules(area);
}

static void in_a_large_block(void) { check_across_granules(calloc(PIECES, PIECE)); }

static void in_many_small_blocks(void) {
    static char *volatile blocks[HELD];
    for (size_t i = 0; i < HELD; i++) hold((blocks[i] = calloc(1, WORD + i)) + i, i % 200);
    collect_and_overwrite();
    for (size_t i = 0; i < HELD; i++) check_held(blocks[i] + i, i % 200);
}

static void in_a_packed_list(void) {
    struct __attribute__((packed)) cell { char tag; struct cell *next; char held[WORD]; };
    static struct cell *volatile list;
    for (size_t i = 0; i < HELD; i++) {
        struct cell *cell = calloc(1, sizeof *cell + i);
        hold(cell->held, i % 200);
        cell->next = list;
        list = cell;
    }
    collect_and_overwrite();
    struct cell *cell = list;
    for (size_t i = HELD; i-- > 0; cell = cell->next) check_held(cell->held, i % 200);
}

TESTS(TEST(in_a_long_root), TEST(in_a_large_block), TEST(in_many_small_blocks), TEST(in_a_packed_list))
