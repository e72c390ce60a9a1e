/* A thread that is cancelled in a replaced wait unwinds through it, and frees what it held. */
#include "common.h"
#include <memory>
#include <poll.h>
#include <pthread.h>

static int ends[2];

static void *waiter(void *which) {
    auto held = std::make_unique<char[]>(100);
    switch ((long)which) {
    case 0: sleep(1000); break;
    case 1: poll(nullptr, 0, -1); break;
    default: USE(read(ends[0], held.get(), 1));
    }
    return nullptr;
}

int main() {
    CHECK(!pipe(ends));
    for (long i = 0; i < 3; i++) {
        pthread_t thread;
        void *result;
        CHECK(!pthread_create(&thread, nullptr, waiter, (void *)i) && !usleep(1000) && !pthread_cancel(thread));
        CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    }
    FINISH();
}
