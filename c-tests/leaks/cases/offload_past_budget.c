/* Past the budget, a use of dropped memory stops the program with a message, whatever handler it has. */
// modes: offload
// native: an emulator keeps the mappings to itself
// env: TIDEMARK_KEEP_LOST=16M
#include "offload.h"
#include <signal.h>

static volatile uintptr_t dropped, visited;
static int ends[2];
/* Each begins a span just after lost memory, which marking must not read. */
static void *volatile neighbours[100];

static void use(void) { dup2(ends[1], 2), *(volatile char *)REVEAL(dropped) = 1; }
static void on_fault(int signal) { _exit(signal); }
static void use_with_handler(void) { signal(SIGSEGV, on_fault), use(); }
static void other_fault(void) { *(volatile char *)(uintptr_t)getpagesize() = 1; }

static void expect_message(void (*body)(void)) {
    char message[500] = "";
    int status = in_child(body);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(read(ends[0], message, sizeof message - 1) > 0 && strstr(message, "--keep-lost"));
}

int main(void) {
    CHECK(!pipe(ends) && !setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_DFL);
    dropped = hidden_block(1000);
    visited = hidden_block(1000);
    for (int i = 0; i < 100; i++) {
        lose(1, 1000);
        neighbours[i] = filled(i % 2 ? 20000 : 40000);
        CHECK(intact(REVEAL(visited), 1000));
        scrub();
    }
    expect_message(use);
    expect_message(use_with_handler);
    int status = in_child(other_fault);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    int after_dropped = 0;
    for (int i = 0; i < 100; i++) {
        CHECK(intact(neighbours[i], 20000));
        after_dropped += i % 2 == 0 && msync((char *)neighbours[i] - getpagesize(), 1, MS_ASYNC) != 0;
    }
    CHECK(after_dropped >= 10);
    free(REVEAL(dropped));
    FINISH();
}
