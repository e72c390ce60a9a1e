/* Shared by the cases in which lost memory moves to disk. */
#include "common.h"
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MB (1UL << 20)
#define HIDE(p) ((uintptr_t)(p) ^ 0x9e3779b97f4a7c15ULL)
#define REVEAL(h) ((void *)HIDE(h))

static NOINLINE void lose(size_t megabytes, size_t size) {
    for (size_t i = 0; i < megabytes * MB / size; i++) USE(filled(size));
}

/* Whether p lies in a mapping of a file. */
static NOINLINE int is_on_disk(const void *p) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    char line[512];
    unsigned long start, end, inode;
    int found = 0;
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%lx-%lx %*s %*s %*s %lu", &start, &end, &inode) == 3 && start <= (uintptr_t)p && (uintptr_t)p < end)
            found = inode != 0;
    fclose(maps);
    return found;
}

/* A block in the middle of lost ones, to which no scan finds a pointer. */
static NOINLINE uintptr_t hidden_block(size_t size) {
    lose(2, size);
    uintptr_t hidden = HIDE(filled(size));
    lose(2, size);
    return hidden;
}

/* Runs `body` in a child, and returns its status as `wait` gives it. */
static NOINLINE int in_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) body(), _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}
