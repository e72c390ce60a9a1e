/* Threads with every signal blocked free each other's blocks, while the process forks and runs programs. */
// native: QEMU cannot start a marker thread in the child of a threaded process
#include "common.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

static _Atomic(size_t *) shelf[512];

static void *trade(void *seed) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    unsigned state = (uintptr_t)seed;
    for (int i = 0; i < 20000; i++) {
        size_t n = rand_r(&state) % (i % 200 ? 400 : 90000), *mine = filled(n + 8);
        *mine = n;
        size_t *theirs = atomic_exchange(&shelf[rand_r(&state) % 512], mine);
        CHECK(!theirs || intact(theirs + 1, *theirs));
        if (i % 2 || !in_mode("collect")) free(theirs);
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) return 0;
    for (long round = 0; round < 4; round++) {
        pthread_t threads[3];
        for (long i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, trade, (void *)(round * 3 + i)));
        int status;
        pid_t child = fork();
        if (!child) {
            trade(NULL);
            execl(argv[0], argv[0], "again", NULL);
            _exit(1);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], NULL));
    }
    FINISH();
}
