/* What LeakSanitizer's calls excuse is no leak, nor is whatever it holds. */
// leaks: 2 30 0 0 drop
// link: malloc
#include "common.h"
#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <sys/mman.h>

static void **region;

NOINLINE void drop(size_t n) { USE(malloc(n)); }

NOINLINE void excuse(void) {
    void **ignored = malloc(64);
    *ignored = malloc(1);
    __lsan_ignore_object(ignored + 2);
    __lsan_disable();
    __lsan_disable();
    __lsan_enable();
    drop(2);
    __lsan_enable();

    /* A shared mapping of a file is no root unless it is registered. Half of this region is not mapped. */
    int file = open(".", O_TMPFILE | O_RDWR, 0600);
    CHECK(file >= 0 && !ftruncate(file, 1 << 17));
    region = mmap(NULL, 1 << 17, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(region != MAP_FAILED && !munmap((char *)region + (1 << 16), 1 << 16));
    __lsan_register_root_region(region, 1 << 17);
    *region = malloc(4);
}

int main(void) {
    excuse();
    scrub();
    CHECK(__lsan_do_recoverable_leak_check() == 0);
    drop(10);
    scrub();
    CHECK(__lsan_do_recoverable_leak_check() == 1);
    free(*region);
    __lsan_unregister_root_region(region, 1 << 17);
    drop(20);
    scrub();
    __lsan_do_leak_check();
    drop(40);
    FINISH();
}
