/* Scaffolding for programs that show the ways in which conservative collectors break in the field.
 *
 * An object that was reclaimed too early shows through a disappearing link and a canary. Each such check
 * also drops control objects, and fails unless they go. With HAZARD_SELFTEST=1 the tracked objects are
 * really dropped, so a program that tracks any must fail: if it passes, something stale keeps them. */
#ifndef HAZARD_H
#define HAZARD_H
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS /* each program says which pthread_create it means */
#include <gc.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter" /* callbacks have fixed signatures */

#define HZ_FN static __attribute__((noinline, unused))
#define MB (1024UL * 1024)
#define HZ_SKIPPED 77
#define HZ_FAILED 3 /* distinct from the exit(1) a library may call */

HZ_FN __attribute__((noreturn, format(printf, 2, 3))) void hz_end(int status, const char *fmt, ...) {
    char text[900], line[1024];
    va_list ap;
    va_start(ap, fmt);
    vsnprintf(text, sizeof text, fmt, ap);
    va_end(ap);
    const char *word = status == 0 ? "PASS" : status == HZ_SKIPPED ? "SKIP" : "FAIL";
    int n = snprintf(line, sizeof line, "%s %s: %s\n", word, program_invocation_short_name, text);
    _exit(write(1, line, n) == n ? status : HZ_FAILED);
}
#define PASS(...) hz_end(0, __VA_ARGS__)
#define FAIL(...) hz_end(HZ_FAILED, __VA_ARGS__)
#define SKIP(...) hz_end(HZ_SKIPPED, __VA_ARGS__)
#define CHECK(cond, ...) do { if (!(cond)) FAIL(__VA_ARGS__); } while (0)
#define MUST(cond) CHECK(cond, "line %d: %s (errno %d)", __LINE__, #cond, errno)

HZ_FN double hz_now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

HZ_FN void hz_sleep_ms(int ms) {
    for (double end = hz_now() + ms / 1e3; hz_now() < end;) usleep(500);
}

HZ_FN void hz_await(atomic_int *counter, int value) {
    while (*counter < value) usleep(500);
}

/* Waits for a child. Returns its wait status, or -1 after killing one that overran. */
HZ_FN int hz_reap(pid_t pid, double seconds) {
    int status;
    for (double end = hz_now() + seconds; hz_now() < end; usleep(1000))
        if (waitpid(pid, &status, WNOHANG) == pid) return status;
    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    return -1;
}

/* fork() whose child cannot outlive the thread that made it. */
HZ_FN pid_t hz_fork(void) {
    pid_t pid = fork();
    MUST(pid >= 0);
    if (pid == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

/* Starts the program again, so that a limit on address space is in force before the library loads. */
HZ_FN void hz_limit_addresses(char **argv, size_t bytes) {
    if (argv[1]) return;
    MUST(!setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}));
    execv(argv[0], (char *[]){argv[0], "limited", 0});
    SKIP("cannot start itself again, errno %d", errno);
}

/* Anonymous memory between two guard regions; no collector scans it unasked. */
HZ_FN void *hz_map(size_t bytes) {
    size_t guard = 65536;
    char *p = mmap(0, bytes + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(p != MAP_FAILED && mprotect(p + guard, bytes, PROT_READ | PROT_WRITE) == 0);
    return p + guard;
}

/* A number from /proc/self/status, such as "VmRSS:" (kB) or "Threads:". */
HZ_FN long hz_status(const char *field) {
    char line[256];
    long value = -1;
    FILE *f = fopen("/proc/self/status", "r");
    if (!f) SKIP("no /proc/self/status");
    while (fgets(line, sizeof line, f))
        if (!strncmp(line, field, strlen(field))) value = atol(line + strlen(field));
    fclose(f);
    return value;
}

/* Wipes dead stack and scratch registers, so that stale copies keep nothing alive. */
#if defined(__has_attribute) && __has_attribute(zero_call_used_regs)
__attribute__((zero_call_used_regs("all")))
#endif
HZ_FN void hz_scrub(void) {
    volatile uintptr_t dead[1024];
    for (int i = 0; i < 1024; i++) dead[i] = 0;
    (void)dead[0];
}

/* A set of tracked objects. Each has a canary and a disappearing link that holds its address disguised. */
typedef struct { const char *name; int capacity; atomic_int count; uintptr_t *links; } hz_set;
enum { HZ_WORDS = 6, HZ_MAX_SETS = 32 };
static hz_set hz_sets[HZ_MAX_SETS];
static atomic_int hz_set_count;

HZ_FN hz_set *hz_track(const char *name, int capacity) {
    hz_set *s = &hz_sets[hz_set_count++];
    s->name = name;
    s->capacity = capacity;
    s->links = hz_map(capacity * sizeof *s->links);
    return s;
}

static inline uintptr_t hz_canary(int index) { return 0xC0FFEE0000000000UL + index; }

HZ_FN void *hz_new(hz_set *s) {
    int index = s->count++;
    uintptr_t *obj = GC_MALLOC(HZ_WORDS * sizeof *obj);
    MUST(obj && index < s->capacity);
    for (int w = 0; w < HZ_WORDS; w++) obj[w] = hz_canary(index);
    s->links[index] = ~(uintptr_t)obj;
    MUST(GC_general_register_disappearing_link((void **)&s->links[index], obj) == GC_SUCCESS);
    /* The self-test hands out a decoy: the tracked object is then garbage and must be reported lost. */
    return getenv("HAZARD_SELFTEST") ? GC_MALLOC(HZ_WORDS * sizeof *obj) : obj;
}

HZ_FN void hz_fill(hz_set *s, void *volatile *slots, int n) {
    for (int i = 0; i < n; i++) slots[i] = hz_new(s);
}

HZ_FN int hz_lost(hz_set *s) {
    int lost = 0;
    for (int i = 0; i < s->count; i++) {
        uintptr_t *obj = (uintptr_t *)~s->links[i];
        lost += !s->links[i] || obj[0] != hz_canary(i) || obj[HZ_WORDS - 1] != hz_canary(i);
    }
    return lost;
}

/* Allocates garbage of the tracked size, overwriting whatever was freed too early. */
HZ_FN void hz_churn(size_t bytes) {
    size_t size = HZ_WORDS * sizeof(uintptr_t);
    for (size_t done = 0; done < bytes; done += size) {
        void *p = GC_MALLOC(size);
        CHECK(p, "out of memory while allocating garbage");
        memset(p, 0xEE, size);
    }
}

/* Collects, and proves that it did: objects dropped on purpose have to go. */
HZ_FN int hz_collect(void) {
    hz_set control = {"control", 64, 0, hz_map(64 * sizeof(uintptr_t))};
    for (int i = 0; i < 64; i++) hz_new(&control);
    for (int round = 0; round < 3; round++) {
        hz_scrub();
        GC_gcollect();
        hz_churn(MB);
    }
    int gone = hz_lost(&control);
    CHECK(gone >= 48, "only %d of 64 unreachable control objects were reclaimed", gone);
    return gone;
}

/* Collects, then ends the program: it passes if every tracked object is still intact. */
HZ_FN __attribute__((noreturn)) void hz_verdict(const char *note) {
    char text[700] = "";
    int gone = hz_collect(), total = 0, n = 0;
    for (int i = 0; i < hz_set_count; i++) {
        int lost = hz_lost(&hz_sets[i]);
        MUST(hz_sets[i].count > 0);
        total += lost;
        n += snprintf(text + n, sizeof text - n, "%s %d/%d, ", hz_sets[i].name, lost, hz_sets[i].count);
    }
    hz_end(total ? HZ_FAILED : 0, "%s%slost: %scontrol reclaimed %d/64", note, *note ? "; " : "", text, gone);
}

/* Keeps a local array on the stack for good: the address escapes and the function never returns. */
HZ_FN __attribute__((noreturn)) void hz_park(void *volatile *held, atomic_int *ready) {
    __asm__ volatile("" : : "r"(held) : "memory");
    hz_scrub();
    ++*ready;
    for (;;) pause();
}
#define HZ_ESCAPE(p) __asm__ volatile("" : : "r"(p) : "memory")

HZ_FN pthread_t hz_thread(void *(*fn)(void *), void *arg) {
    pthread_t t;
    MUST(GC_pthread_create(&t, 0, fn, arg) == 0);
    return t;
}

/* Opens an auxiliary library that lies next to the program. */
HZ_FN void *hz_open(const char *name) {
    char path[4096];
    int dir = program_invocation_short_name - program_invocation_name;
    snprintf(path, sizeof path, "%s%.*s%s", dir ? "" : "./", dir, program_invocation_name, name);
    void *lib = dlopen(path, RTLD_NOW);
    CHECK(lib, "%s", dlerror());
    return lib;
}
#endif
