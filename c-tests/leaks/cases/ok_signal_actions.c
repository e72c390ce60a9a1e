/* The program sees the actions that it set, and the default where it set none. */
#include "common.h"
#include <signal.h>

static volatile int seen;
static void plain(int signal) { seen = signal; }
static void informed(int signal, siginfo_t *info, void *context) { seen = signal + info->si_signo + !context; }

int main(void) {
    struct sigaction old, once = { .sa_sigaction = informed, .sa_flags = SA_SIGINFO | SA_RESETHAND };
    CHECK(!sigaction(SIGTERM, NULL, &old) && old.sa_handler == SIG_DFL && !(old.sa_flags & SA_SIGINFO));
    CHECK(signal(SIGTERM, plain) == SIG_DFL && !raise(SIGTERM) && seen == SIGTERM);
    CHECK(!sigaction(SIGTERM, &once, &old) && old.sa_handler == plain);
    CHECK(!raise(SIGTERM) && seen == 2 * SIGTERM);
    CHECK(signal(SIGTERM, SIG_IGN) == SIG_DFL && !raise(SIGTERM) && signal(SIGTERM, SIG_DFL) == SIG_IGN);
    CHECK(signal(SIGKILL, plain) == SIG_ERR && signal(-1, plain) == SIG_ERR && sigaction(1000, &once, NULL));
    FINISH();
}
