/* Held only by unaligned pointers: at every offset in a block whose size is no multiple of a word, and in static data. */
#include "common.h"

struct __attribute__((packed)) entry { char tag; void *data; };
enum { ENTRIES = 7 };
static struct entry *volatile entries;
static _Alignas(8) volatile struct entry global;

NOINLINE void hold(void) {
    entries = calloc(ENTRIES, sizeof *entries);
    for (int i = 0; i < ENTRIES; i++) entries[i].data = filled(88);
    global.data = filled(40);
}
NOINLINE void verify(void) {
    for (int i = 0; i < ENTRIES; i++) CHECK(intact(entries[i].data, 88));
    CHECK(intact(global.data, 40));
}

int main(void) { return survives(hold, verify); }
