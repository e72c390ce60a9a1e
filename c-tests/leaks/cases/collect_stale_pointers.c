/* Loses blocks of which it writes one word, in memory that has held dense webs of pointers. */
// modes: collect
#include "common.h"

static void *volatile kept[16];

int main(void) {
    enum { WEB = 1000 };
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        size_t size = round % 2 ? 128 : 1024;
        void **web[WEB];
        for (int i = 0; i < WEB; i++) web[i] = malloc(size);
        for (int i = 0; i < WEB; i++)
            for (size_t j = 0; j < size / 8; j++) web[i][j] = web[rand_r(&seed) % WEB];
        for (int i = 0; i < WEB; i++) free(web[i]);
        for (int i = 0; i < 2 * WEB; i++) *(long *)(kept[i % 16] = malloc(size)) = i;
    }
    CHECK(emulated() || peak_megabytes() <= 64);
    FINISH();
}
