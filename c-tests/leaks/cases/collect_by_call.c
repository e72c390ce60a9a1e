/* One call turns collection on, and blocks from before it can still be resized and freed. */
// modes: plain
// link: malloc
#include "common.h"
#include <tidemark_malloc.h>

int main(void) {
    char *early = filled(100);
    CHECK(gc_set_mode("no such mode") == -1 && gc_set_mode("collect") == 0 && gc_set_mode("leaks") == -1);
    for (int i = 0; i < 3000; i++) USE(filled(100000));
    CHECK(intact(early = realloc(early, 5000), 100));
    free(early);
    CHECK(emulated() || peak_megabytes() <= 64);
    FINISH();
}
