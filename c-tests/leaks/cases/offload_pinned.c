/* Nothing moves while a direct read may be in flight: the device would write to the pages that were left behind. */
// modes: offload
// native: an emulator keeps the mappings to itself
#include "offload.h"
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>

NOINLINE int has_moved(uintptr_t hidden) { return is_on_disk(REVEAL(hidden)); }

int main(void) {
    aio_context_t context = 0;
    int file = open("/proc/self/exe", O_RDONLY | O_DIRECT);
    if (file < 0) SKIP("the file system has no direct I/O");
    if (syscall(SYS_io_setup, 1, &context)) SKIP("there is no asynchronous I/O");
    /* A block of this size has room for a sector that the program aligns by hand. */
    volatile uintptr_t buffer = hidden_block(1100);
    scrub();
    lose(30, 1100);
    CHECK(!has_moved(buffer));
    scrub();

    CHECK(!syscall(SYS_io_destroy, context));
    for (int i = 0; i < 20 && !has_moved(buffer); i++) scrub(), lose(10, 1100);
    CHECK(has_moved(buffer) && intact(REVEAL(buffer), 1100));
    FINISH();
}
