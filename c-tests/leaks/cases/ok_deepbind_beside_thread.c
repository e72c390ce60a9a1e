/* A constructor asks for RTLD_DEEPBIND while another thread's dlopen, the first, waits for the loader's lock. */
// modes: plain
// flags: -rdynamic
// libraries: libopener
#include "common.h"
#include <pthread.h>
#include <semaphore.h>

sem_t constructor_runs;

static void *open_first(void *unused) {
    while (sem_wait(&constructor_runs)) {}
    CHECK(dlopen("libc.so.6", RTLD_NOW));
    return unused;
}

int main(void) {
    pthread_t thread;
    alarm(30);
    CHECK(!sem_init(&constructor_runs, 0, 0) && !pthread_create(&thread, NULL, open_first, NULL));
    /* This one bypasses any replacement, as the C library's own loading of modules does. */
    void *(*direct)(const char *, int) = (void *(*)(const char *, int))dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.34");
    CHECK(direct && direct != dlopen && direct("$ORIGIN/libopener.so", RTLD_NOW));
    CHECK(!pthread_join(thread, NULL));
    FINISH();
}
