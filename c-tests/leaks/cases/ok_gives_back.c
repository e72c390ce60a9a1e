/* Memory goes back unasked where glibc would unmap a block, and malloc_trim finds it between live blocks. */
// modes: plain offload
// native: an emulator's memory is counted too
#include "common.h"
#include <malloc.h>

#define MB (1L << 20)

int main(void) {
    long before = resident_megabytes();
    free(filled(20 * MB));
    CHECK(resident_megabytes() <= before + 6);
    /* A size that comes back is worth keeping. */
    free(filled(20 * MB));
    CHECK(resident_megabytes() >= before + 19);
    malloc_trim(0);

    char *shrunk = realloc(filled(64 * MB), 30 * MB);
    CHECK(shrunk && resident_megabytes() <= before + 38 && intact(shrunk, 30 * MB));
    free(shrunk);

    enum { COUNT = 8000, SIZE = 7000, SPARED = 10 };
    static void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) blocks[i] = filled(SIZE);
    for (int i = 0; i < COUNT; i++)
        if (i % SPARED) free(blocks[i]);
    malloc_trim(0);
    CHECK(resident_megabytes() <= before + 8 + COUNT / SPARED * (SIZE + 2L * getpagesize()) / MB);
    for (int i = 0; i < COUNT; i += SPARED) CHECK(intact(blocks[i], SIZE));
    FINISH();
}
