/* Closes its descriptors, as a daemon does, and then leaves itself no room for another. */
// leaks: 1 77 0 0 drop
#include "common.h"
#include <fcntl.h>

NOINLINE void drop(void) { USE(malloc(77)); }

int main(void) {
    drop();
    say("ok\n");
    for (int fd = 0; fd < 2048; fd++) close(fd);
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 32, 32 }));
    while (open("/dev/null", O_RDONLY) >= 0) {}
    return 0;
}
