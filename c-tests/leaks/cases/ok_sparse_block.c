/* A huge block that is hardly written keeps what it points to, and costs no fault for each of its pages. */
// native: an emulator's faults are counted too
#include "common.h"

#define SIZE (2UL << 30)
#define STEP (SIZE / 16)

static char *table;

/* Every other pointer lies across two pages. */
static char *place(size_t index) { return table + (index + 1) * STEP - (index % 2 ? 8 : 4096 + 3); }

NOINLINE void hold(void) {
    CHECK((table = calloc(1, SIZE)));
    for (size_t i = 0; i < 16; i++) {
        void *block = filled(88);
        memcpy(place(i), &block, sizeof block);
    }
}

NOINLINE void verify(void) {
    for (size_t i = 0; i < 16; i++) {
        void *block;
        memcpy(&block, place(i), sizeof block);
        CHECK(intact(block, 88));
    }
    struct rusage usage;
    CHECK(!getrusage(RUSAGE_SELF, &usage) && usage.ru_minflt < (long)(SIZE / 4096 / 4));
}

int main(void) { return survives(hold, verify); }
