/* Checks that under GC_set_max_heap_size the collector collects before it reports out of memory. */
// link: shared
#include "hazard.h"

enum { LIVE = 48 * 1024 };
static void *volatile live[LIVE], *volatile extra[LIVE];

int main(void) {
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(64 * MB);
    for (int i = 0; i < 10 * LIVE; i++)
        CHECK((live[i % LIVE] = GC_MALLOC(1000)), "NULL after %d MiB allocated, at most 48 of 64 MiB live", i / 1024);
    int n = 0;
    while (n < LIVE && (extra[n] = GC_MALLOC(1000))) n++;
    CHECK(n < 20 * 1024, "the limit was ignored: %d MiB live", (LIVE + n) / 1024);
    PASS("480 MiB went through a heap three quarters full; NULL at %d MiB live", (LIVE + n) / 1024);
}
