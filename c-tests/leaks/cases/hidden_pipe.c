/* Correct and leak-free, but for a while the pointers are only in a pipe. */
// modes: plain offload leaks check
#include "common.h"

static int fd[2];

NOINLINE void hold(void) {
    CHECK(!pipe(fd));
    for (int i = 0; i < 16; i++) { void *p = filled(104); CHECK(write(fd[1], &p, sizeof p) == sizeof p); }
}
NOINLINE void verify(void) {
    for (int i = 0; i < 16; i++) {
        void *p;
        CHECK(read(fd[0], &p, sizeof p) == sizeof p && intact(p, 104));
        free(p);
    }
}

int main(void) { return survives(hold, verify); }
