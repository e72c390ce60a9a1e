/* Scaffolding for the tests of libgc's interface.
 *
 * Each scenario runs in a process of its own, forked before the collector starts, so it can choose the
 * settings that only count before the first call. `./program NAME` runs one scenario, without the fork. */
#ifndef SCENARIO_H
#define SCENARIO_H
#include "../hazards/hazard.h"

#include <gc/gc_mark.h>

struct scenario { const char *name; void (*run)(void); };
#define SCENARIO(function) {#function, function}
#define SCENARIOS(...) \
    int main(int argc, char **argv) { \
        return run_scenarios((struct scenario[]){__VA_ARGS__, {0, 0}}, argv[1]); \
    }

HZ_FN int run_scenarios(struct scenario *all, const char *only) {
    int failed = 0, skipped = 0;
    for (struct scenario *each = all; each->name; each++) {
        if (only && strcmp(only, each->name)) continue;
        pid_t pid = only ? 0 : hz_fork();
        if (pid == 0) each->run(), exit(0);
        int status = hz_reap(pid, getenv("TEST_EMULATED") ? 300 : 30);
        if (status == HZ_SKIPPED << 8) skipped++, dprintf(1, "skipped: %s\n", each->name);
        else if (status) failed++, dprintf(1, "  in %s (wait status %d; -1: hung)\n", each->name, status);
    }
    return failed || only ? HZ_FAILED : skipped ? HZ_SKIPPED : 0;
}

/* The usual number of objects in one experiment. A stale word may keep a few that should go. */
enum { MANY = 64, MOST = 56 };

#define KEPT(set) CHECK(!hz_lost(set), "line %d: lost %d of %d in %s", __LINE__, hz_lost(set), set->count, set->name)
#define GONE(set) \
    CHECK(hz_lost(set) >= set->count * MOST / MANY, "line %d: only %d of %d went in %s", __LINE__, hz_lost(set), \
          set->count, set->name)

/* MANY tracked objects whose addresses, plus `offset`, are stored `stride` words apart. */
HZ_FN hz_set *store(const char *name, void *slots, int stride, int offset) {
    hz_set *set = hz_track(name, MANY);
    for (int i = 0; i < MANY; i++) ((char *volatile *)slots)[i * stride] = (char *)hz_new(set) + offset;
    return set;
}

/* Calls `make` MANY times, and leaves no copy of what it made on the stack. */
HZ_FN void repeat(void (*make)(int)) {
    void (*volatile opaque)(int) = make;
    for (int i = 0; i < MANY; i++) opaque(i);
    hz_scrub();
}

/* Exactly one collection. */
static inline __attribute__((always_inline)) void collect_once(void) {
    hz_scrub();
    GC_gcollect();
}

/* Runs `body` in a child, and returns what that wrote to both streams. Stores its wait status. */
HZ_FN char *output_of(void (*body)(void), int *status) {
    static char text[65536];
    int file = memfd_create("output", 0);
    pid_t pid = hz_fork();
    if (pid == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(file, 1), dup2(file, 2), body(), exit(0);
    }
    *status = hz_reap(pid, 25);
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    MUST(length >= 0 && !close(file));
    text[length] = 0;
    return text;
}

HZ_FN int occurrences(const char *text, const char *part) {
    int count = 0;
    while ((text = strstr(text, part))) count++, text++;
    return count;
}

HZ_FN int all_zero(const void *start, size_t bytes) {
    const volatile char *byte = start;
    while (bytes && !*byte) byte++, bytes--;
    return !bytes;
}

HZ_FN void *return_argument(void *argument) { return argument; }
#endif
