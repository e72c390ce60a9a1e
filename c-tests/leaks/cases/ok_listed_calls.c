/* Each mode makes only the calls that the manual lists for it. */
// native: an emulator has no seccomp
#include "common.h"

#include "../../core/system_calls.h"

static void *kept;

NOINLINE void hold(void) { kept = filled(88); }
NOINLINE void verify(void) { CHECK(intact(kept, 88)); }

int main(int, char **argv) {
    if (!getenv("TIDEMARK_IGNORE_SECCOMP")) CHECK(!setenv("TIDEMARK_IGNORE_SECCOMP", "1", 1) && !execv("/proc/self/exe", argv));
    if (in_mode("leaks") || in_mode("check")) CHECK(ALLOW_ONLY(ESSENTIAL_CALLS, COLLECTOR_CALLS, MALLOC_CALLS, REPORT_CALLS));
    else if (in_mode("offload")) {
        CHECK(ALLOW_ONLY(ESSENTIAL_CALLS, COLLECTOR_CALLS, MALLOC_CALLS, OFFLOAD_CALLS));
        for (int i = 0; i < 30000; i++) USE(filled(1000));
    } else CHECK(ALLOW_ONLY(ESSENTIAL_CALLS, COLLECTOR_CALLS, MALLOC_CALLS));
    return survives(hold, verify);
}
