/* fork waits for the list of streams, fflush(NULL) holds that list and waits for a stream, and the thread that
 * holds the stream calls malloc. */
// link: malloc
// timeout: 20
#include "check.h"

static atomic_int stage;

static void note_fork(void) { stage = 2; }

static void *allocate_under_the_stream(void *stream) {
    flockfile(stream);
    stage = 1;
    while (stage < 2) usleep(1000);
    for (int i = 0; i < 20; i++) USE(malloc(2 * MIB)), usleep(1000);
    funlockfile(stream);
    return 0;
}

static void *flush_all(void *unused) { return fflush(NULL), unused; }
static void allocate(void) { USE(malloc(2 * MIB)); }

int main(void) {
    CHECK(pthread_atfork(note_fork, 0, 0) == 0);
    pthread_t holder = start_thread(allocate_under_the_stream, fopen("/dev/null", "w"));
    while (!stage) usleep(1000);
    pthread_t flusher = start_thread(flush_all, 0);
    usleep(50000);
    CHECK(status_of(spawn(allocate)) == 0);
    CHECK(pthread_join(holder, 0) == 0 && pthread_join(flusher, 0) == 0);
}
