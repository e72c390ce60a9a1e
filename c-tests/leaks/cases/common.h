/* Shared by every case. Only the C library is used. */
#ifndef COMMON_H
#define COMMON_H
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define NOINLINE __attribute__((noipa, unused))
#else
#define NOINLINE __attribute__((noinline, unused))
#endif
#if __has_attribute(zero_call_used_regs)
#define ZERO_REGS __attribute__((zero_call_used_regs("all")))
#else
#define ZERO_REGS
#endif

/* Makes the compiler believe that p is used, without storing it. */
#define USE(p) __asm__ volatile("" : : "r"(p) : "memory")

static NOINLINE void say(const char *s) { if (write(1, s, strlen(s)) < 0) _exit(98); }
#define CHECK(c) do { if (!(c)) { say("FAILED: " #c "\n"); _exit(99); } } while (0)
#define SKIP(why) (say(why "\n"), _exit(77))

/* Wipes the dead stack and the scratch registers, so that no stale copy of a
   pointer hides a leak or keeps a block alive by luck. */
static NOINLINE ZERO_REGS void scrub(void) {
    volatile uintptr_t pad[8192];
    for (size_t i = 0; i < sizeof pad / sizeof *pad; i++) pad[i] = 0;
}

static NOINLINE void *filled(size_t n) {
    void *p = malloc(n);
    CHECK(p);
    return memset(p, 0x5a, n);
}

static NOINLINE int intact(const void *p, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (((const unsigned char *)p)[i] != 0x5a) return 0;
    return 1;
}

/* Twice grows the heap by about 25 MB in blocks of 16 to 512 bytes and frees
   it again, so that a collector runs whether or not it honours free. A block
   that it wrongly reclaimed is then no longer intact(). */
static NOINLINE void churn(void) {
    for (int round = 0; round < 2; round++) {
        void **chain = NULL;
        for (unsigned i = 0; i < 100000; i++) {
            size_t n = 16 + (i % 63) * 8;
            void **p = (void **)malloc(n);
            CHECK(p);
            memset(p, 0xc3, n);
            *p = chain;
            chain = p;
        }
        while (chain) {
            void **next = (void **)*chain;
            free(chain);
            chain = next;
        }
    }
}

/* Loads a library that lies next to the running program. */
static NOINLINE void *open_sibling(const char *name) {
    char path[4096];
    ssize_t n = readlink("/proc/self/exe", path, sizeof path - 64);
    CHECK(n > 0);
    path[n] = 0;
    strcpy(strrchr(path, '/') + 1, name);
    void *h = dlopen(path, RTLD_NOW);
    CHECK(h);
    return h;
}

static NOINLINE int in_mode(const char *name) {
    const char *mode = getenv("TIDEMARK_MODE");
    return mode && !strcmp(mode, name);
}

static NOINLINE int emulated(void) { return getenv("TEST_EMULATED") != NULL; }

/* getrusage would count the peak of the process that started this one. */
static NOINLINE long peak_megabytes(void) {
    char line[256];
    long kilobytes = 0;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file)) sscanf(line, "VmHWM: %ld", &kilobytes);
    CHECK(!fclose(file) && kilobytes > 0);
    return kilobytes >> 10;
}

static NOINLINE long resident_megabytes(void) {
    long size, resident;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%ld %ld", &size, &resident) == 2 && !fclose(file));
    return resident * getpagesize() >> 20;
}

/* Ends a case that has done its work. */
#define FINISH() do { scrub(); say("ok\n"); return 0; } while (0)

/* The whole of a case that puts blocks somewhere, and checks them after the heap has churned. */
static NOINLINE int survives(void (*hold)(void), void (*verify)(void)) {
    hold();
    scrub();
    churn();
    verify();
    FINISH();
}
#endif
