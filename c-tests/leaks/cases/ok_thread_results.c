/* Held only by the C library: the result of a thread that nobody has joined, and the
   thread-locals of a stack that it keeps for the next thread. */
// libraries: libplugin
#include "common.h"
#include <pthread.h>

static void (*use_thread_local)(void);
static pthread_t unjoined;

static void *returns_block(void *unused) { USE(unused); return filled(88); }
static void *touches_library(void *unused) { use_thread_local(); return unused; }

NOINLINE void run(void (*between)(void)) {
    pthread_t joined;
    CHECK(!pthread_create(&unjoined, NULL, returns_block, NULL));
    CHECK(!pthread_create(&joined, NULL, touches_library, NULL) && !pthread_join(joined, NULL));
    between();
}

NOINLINE void collect_and_join(void) {
    void *result;
    scrub();
    churn();
    CHECK(!pthread_join(unjoined, &result) && intact(result, 88));
    free(result);
}

int main(void) {
    use_thread_local = (void (*)(void))dlsym(open_sibling("libplugin.so"), "plugin_tls_touch");
    run(collect_and_join);
    run(scrub);
    FINISH();
}
