/* What the memory cases and the soak share. They use libgc's interface, or malloc with -DUSE_MALLOC. */
#ifndef MEMORY_COMMON_H
#define MEMORY_COMMON_H

#ifndef USE_MALLOC
#define GC_THREADS
#include <gc.h>
#endif
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), exit(1)))

#ifdef USE_MALLOC
#define START() (void)0
#define ALLOCATE malloc
#define ALLOCATE_DATA malloc
#define RELEASE free
#else
#define START() ({ GC_INIT(); GC_set_warn_proc(GC_ignore_warn_proc); })
#define ALLOCATE GC_MALLOC
#define ALLOCATE_DATA GC_MALLOC_ATOMIC
#define RELEASE(block) (void)(block)
#endif

static inline void *written(void *block, size_t size) {
    CHECK(block);
    return memset(block, 0x11, size);
}

/* Blocks that are written in full. Only an object may hold pointers. */
static inline void *new_object(size_t size) { return written(ALLOCATE(size), size); }
static inline void *new_data(size_t size) { return written(ALLOCATE_DATA(size), size); }

static inline void replace(void *volatile *place, void *block) {
    RELEASE(*place);
    *place = block;
}

static inline void make_garbage(size_t total, size_t size) {
    for (size_t done = 0; done < total; done += size) RELEASE(new_object(size));
}

static inline size_t random_below(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 32) * bound >> 32;
}

static inline pthread_t start_thread(void *(*body)(void *), size_t argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, 0, body, (void *)argument) == 0);
    return thread;
}

/* "VmRSS:" is the resident size, and "VmHWM:" its peak. */
static inline long status_kb(const char *field) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0) value = atol(line + strlen(field));
    fclose(status);
    CHECK(value >= 0);
    return value;
}
#endif
