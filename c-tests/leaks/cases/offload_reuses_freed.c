/* A program that hides all its pointers and frees every block gets the same memory again, zeroed for calloc. */
// modes: offload
// native: an emulator keeps the mappings to itself
#include "offload.h"

enum { BLOCKS = 40000, SIZE = 1000 };
static uintptr_t hidden[BLOCKS];

int main(void) {
    uintptr_t lowest = -1, highest = 0;
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < BLOCKS; i++) {
            char *block = calloc(1, SIZE);
            CHECK(block && !block[0] && !block[8] && !block[SIZE - 1]);
            hidden[i] = HIDE(memset(block, 0x5a, SIZE));
            if ((uintptr_t)block < lowest) lowest = (uintptr_t)block;
            if ((uintptr_t)block > highest) highest = (uintptr_t)block;
        }
        int moved = 0;
        for (int i = 0; i < BLOCKS; i += 1000) moved += is_on_disk(REVEAL(hidden[i]));
        CHECK(moved || round);
        for (int i = 0; i < BLOCKS; i += 2) {
            free(REVEAL(hidden[i]));
            /* A second free must not count for another block. */
            if (round == 5) free(REVEAL(hidden[i]));
        }
        for (int i = 1; i < BLOCKS; i += 2) {
            CHECK(intact(REVEAL(hidden[i]), SIZE));
            free(REVEAL(hidden[i]));
        }
    }
    CHECK(highest - lowest < 3 * BLOCKS * SIZE);
    FINISH();
}
