/* What the fault tests share: checks, and lists whose every cell can be verified.
 *
 * Allocation may fail at any time here. What has been allocated must stay whole all the same. */
#ifndef FAULTS_H
#define FAULTS_H
#define _GNU_SOURCE
#include <tidemark.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HELPER static __attribute__((noinline, unused))
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

HELPER __attribute__((noreturn)) void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s (errno %d)\n", file, line, condition, errno);
    _exit(1);
}

HELPER __attribute__((noreturn)) void skip(const char *why) {
    puts(why);
    exit(77);
}

HELPER bool emulated(void) { return getenv("TEST_EMULATED"); }

HELPER gc_stats stats(void) {
    gc_stats now;
    gc_get_stats(&now, sizeof now);
    return now;
}

/* Runs `body` in a child process, whose collector has not started. Returns whether it ended well. */
HELPER bool succeeds(void (*body)(void)) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        body();
        _exit(0);
    }
    int status;
    while (waitpid(child, &status, 0) != child) CHECK(errno == EINTR);
    if (WIFSIGNALED(status)) fprintf(stderr, "killed by signal %d\n", WTERMSIG(status));
    return status == 0;
}

HELPER pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

HELPER void await(atomic_int *counter, int value) {
    while (*counter < value) usleep(200);
}

/* A cell knows the length of its list, and its seal depends on its address. */
struct cell {
    struct cell *next;
    size_t length;
    uintptr_t seal;
};

/* Adds a cell to a list, if there is memory for one. */
static inline struct cell *extend(struct cell *list) {
    struct cell *cell = gc_malloc(sizeof *cell);
    if (!cell) {
        CHECK(errno == ENOMEM);
        return list;
    }
    CHECK(!cell->next && !cell->length && !cell->seal);
    *cell = (struct cell){list, list ? list->length + 1 : 1, ~(uintptr_t)cell};
    return cell;
}

HELPER struct cell *list_of(size_t length) {
    struct cell *list = NULL;
    while (length--) list = extend(list);
    return list;
}

/* Checks every cell, and returns their number. */
HELPER size_t verify(const struct cell *list) {
    for (const struct cell *cell = list; cell; cell = cell->next) {
        CHECK(gc_base(cell) == cell && cell->seal == ~(uintptr_t)cell);
        CHECK(cell->length == (cell->next ? cell->next->length : 0) + 1);
    }
    return list ? list->length : 0;
}

/* Makes garbage of a cell's size, which overwrites any cell that was freed too early. */
HELPER void churn(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 32) {
        void *garbage = gc_malloc(sizeof(struct cell));
        if (!garbage) return;
        memset(garbage, 0xee, sizeof(struct cell));
    }
}

/* Checks that the collector works: it allocates, collects when asked, and reclaims garbage. */
HELPER void check_health(void) {
    gc_stats before = stats();
    CHECK(verify(list_of(1000)) == 1000);
    churn(MIB);
    gc_collect();
    gc_stats after = stats();
    CHECK(after.collections > before.collections);
    CHECK(after.reclaimed_bytes > before.reclaimed_bytes + MIB / 2);
}

#endif
