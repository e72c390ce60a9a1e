/* Checks life under ulimit -v 512M: start, leave room for malloc, use most of it, return NULL, recover. */
// link: shared
// native: the emulator needs the address space too
#include "hazard.h"

static void *volatile blocks[1024];

int main(int argc, char **argv) {
    hz_limit_addresses(argv, 512 * MB);
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    hz_collect();
    void *volatile plain = malloc(256 * MB);
    CHECK(plain, "the collector's reservations leave no room for malloc(256 MiB)");
    free(plain);
    void *spare = hz_map(32 * MB); /* released after the NULL, as a program's emergency reserve would be */
    int n = 0;
    while (n < 1024 && (blocks[n] = GC_MALLOC_ATOMIC(MB - 4096))) n++;
    CHECK(n >= 350 && n < 512, "got %d MiB before NULL (want 350 to 511)", n);
    for (int i = 0; i < n; i++) blocks[i] = 0;
    munmap(spare, 32 * MB);
    hz_collect();
    hz_churn(100 * MB);
    PASS("got %d MiB before NULL, then recovered", n);
}
