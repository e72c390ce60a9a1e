/* Random programs over one interface of the collector, each checked against an exact model of its object graph.
 *
 *   model FIRST COUNT [SECONDS]    runs the programs with these seeds, for at most that long
 *   model replay SEED [STEP...]    runs one program, or only those of its steps, without a fork
 *
 * The seed also chooses the collector's mode. A program that fails is shrunk to the steps that matter. */
#include "program.h"

#include <time.h>

enum { SHRINKING_SECONDS = 30 };

/* The processes of a run share this, through a file so that it outlasts an exec. */
static struct { uint64_t allocations, collections, minors, pauses, finalizers; program current; } *totals;
enum { TOTALS_FILE = 100 };

static void map_totals(void) {
    totals = mmap(0, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED, TOTALS_FILE, 0);
    CHECK(totals != MAP_FAILED);
}

static __attribute__((noreturn)) void run_current(void) {
    run(&totals->current);
    gc_stats done = stats();
    totals->allocations += done.allocations, totals->collections += done.collections;
    totals->minors += done.minor_collections, totals->pauses += done.pauses, totals->finalizers += finalizer_runs;
    _exit(0);
}

static __attribute__((noreturn)) void launch(const program *program) {
    totals->current = *program;
    choose_mode(program->seed);
    /* malloc has started the collector already, and settings are read only then. */
    if (ON_MALLOC) CHECK(execl("/proc/self/exe", program_invocation_name, "resume", NULL) == 0);
    run_current();
}

static bool fails(const program *program, bool silently) {
    pid_t child = fork();
    if (child != 0) return status_of(child) != 0;
    if (silently) dup2(open("/dev/null", O_WRONLY), 2);
    launch(program);
}

/* Omits ever shorter runs of steps, for as long as the program still fails. */
static void shrink(program *failing) {
    time_t deadline = time(0) + SHRINKING_SECONDS;
    for (size_t length = STEPS / 2; length > 0; length /= 2)
        for (size_t end = STEPS; end > 0 && time(0) < deadline; end -= end < length ? end : length) {
            program smaller = *failing;
            for (size_t i = end < length ? 0 : end - length; i < end; i++) smaller.omitted[i] = true;
            if (memcmp(smaller.omitted, failing->omitted, STEPS) != 0 && fails(&smaller, true)) *failing = smaller;
        }
}

static void describe(const program *failing) {
    choose_mode(failing->seed);
    dprintf(2, "FAILED: seed %lu, with", failing->seed);
    for (size_t i = 0; i < COUNT(MODE); i++)
        if (getenv(MODE[i])) dprintf(2, " %s=%s", MODE[i], getenv(MODE[i]));
    dprintf(2, "\nThe steps that are left:");
    for (size_t i = 0; i < STEPS; i++)
        if (!failing->omitted[i]) dprintf(2, " %s", begin_step(failing->seed, i)->name);
    dprintf(2, "\nTo run them: %s replay %lu", program_invocation_name, failing->seed);
    for (size_t i = 0; i < STEPS; i++)
        if (!failing->omitted[i]) dprintf(2, " %zu", i);
    dprintf(2, "\n");
}

int main(int argc, char **argv) {
    static program chosen;
    if (argc == 2 && strcmp(argv[1], "resume") == 0) map_totals(), run_current();
    if (argc < 3) return dprintf(2, "usage: model FIRST COUNT [SECONDS], or model replay SEED [STEP...]\n"), 2;
    CHECK(dup2(memfd_create("totals", 0), TOTALS_FILE) == TOTALS_FILE && ftruncate(TOTALS_FILE, sizeof *totals) == 0);
    map_totals();
    if (strcmp(argv[1], "replay") == 0) {
        chosen.seed = strtoull(argv[2], 0, 10);
        memset(chosen.omitted, argc > 3, STEPS);
        for (int i = 3; i < argc; i++) chosen.omitted[strtoull(argv[i], 0, 10) % STEPS] = false;
        launch(&chosen);
    }

    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    uint64_t first = strtoull(argv[1], 0, 10), count = strtoull(argv[2], 0, 10), done = 0;
    time_t began = time(0);
    for (; done < count && (argc == 3 || time(0) - began < atol(argv[3])); done++) {
        chosen.seed = first + done;
        if (fails(&chosen, false)) return shrink(&chosen), describe(&chosen), FAILED;
    }
    printf("%lu programs from seed %lu passed in %ld s: %lu allocations, %lu collections (%lu minor) in %lu pauses, "
           "%lu finalizers\n", done, first, time(0) - began, totals->allocations, totals->collections, totals->minors,
           totals->pauses, totals->finalizers);
}
