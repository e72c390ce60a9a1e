/* Only the forked child leaks. The parent's report is clean. */
// leaks: 1 333 0 0 child_leaks
#include "common.h"
#include <sys/wait.h>

static void *volatile kept;

NOINLINE void child_leaks(void) { USE(calloc(1, 333)); }

int main(void) {
    kept = filled(64);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        child_leaks();
        scrub();
        exit(0);
    }
    int status;
    CHECK(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    say("ok\n");
    return 0;
}
