/* Collections cut no wait short, and the program's own signal still does. */
// modes: collect
// link: malloc
#include "common.h"
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <tidemark.h>
#include <time.h>

enum { MS = 100, TIMED = 11, ALL = 14 };
static atomic_int finished, signalled;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static int waits_properly(long which) {
    struct timespec time = { 0, MS * 1000000 }, until;
    struct timeval short_time = { 0, MS * 1000 };
    struct epoll_event event;
    sigset_t none;
    sem_t never;
    int pair[2];
    sigemptyset(&none);
    switch (which) {
    case 0: return !nanosleep(&time, NULL);
    case 1: return !usleep(MS * 1000);
    case 2: return !clock_nanosleep(CLOCK_MONOTONIC, 0, &time, NULL);
    case 3: return !poll(NULL, 0, MS);
    case 4: return !ppoll(NULL, 0, &time, &none);
    case 5: return !select(0, NULL, NULL, NULL, &short_time);
    case 6: return !pselect(0, NULL, NULL, NULL, &time, NULL);
    case 7: return !epoll_wait(epoll_create1(0), &event, 1, MS);
    case 8: return sigtimedwait(&none, NULL, &time) < 0 && errno == EAGAIN;
    case 9:
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + time.tv_nsec) / 1000000000;
        until.tv_nsec = (until.tv_nsec + time.tv_nsec) % 1000000000;
        return !sem_init(&never, 0, 0) && sem_timedwait(&never, &until) && errno == ETIMEDOUT;
    case 10:
        CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
        CHECK(!setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &short_time, sizeof short_time));
        return recv(pair[0], &event, 1, 0) < 0 && errno == EAGAIN;
    case 11: return pause() && errno == EINTR && signalled;
    case 12: return sigsuspend(&none) && errno == EINTR && signalled;
    default: return sleep(1000) > 900 && signalled;
    }
}

static void *waiter(void *which) {
    double began = now();
    CHECK(waits_properly((long)which));
    CHECK((long)which >= TIMED || now() - began >= MS - 10);
    finished++;
    return NULL;
}

static void on_signal(int signal) { signalled = signal; }

int main(void) {
    pthread_t threads[ALL];
    signal(SIGUSR1, on_signal);
    for (long i = 0; i < ALL; i++) CHECK(!pthread_create(&threads[i], NULL, waiter, (void *)i));
    for (; finished < TIMED; usleep(2000)) gc_collect();
    for (; finished < ALL; gc_collect())
        for (int i = TIMED; i < ALL; i++) pthread_kill(threads[i], SIGUSR1);
    for (int i = 0; i < ALL; i++) CHECK(!pthread_join(threads[i], NULL));
    FINISH();
}
