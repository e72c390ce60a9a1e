/* Installs a filter that allows only the calls that the manual lists as essential, and goes on allocating. */
// modes: plain offload collect
// native: an emulator has no seccomp
#include "common.h"

#include "../../core/system_calls.h"

int main(void) {
    churn();
    CHECK(ALLOW_ONLY(ESSENTIAL_CALLS));
    churn();
    FINISH();
}
