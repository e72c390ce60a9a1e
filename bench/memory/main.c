/* Runs one case and then a quiet spell, and prints the resident size: memory CASE SECONDS.
 * Without arguments it lists the cases. */
#include "common.h"

#include "servers.h"
#ifdef USE_MALLOC
#include "malloc_cases.h"
#else
#include "libgc_cases.h"
#endif

#define CASE(function) {#function, function},
static const struct { const char *name; void (*run)(void); } CASES[] = {OWN_CASES SERVER_CASES};

/* A server that is nearly idle: ten requests a second, each with 1 MiB of small garbage. */
static void quiet_spell(int seconds) {
    for (int request = 0; request < 10 * seconds; request++) {
        make_garbage(MIB, 48);
        usleep(100 * 1000);
    }
}

int main(int argc, char **argv) {
    START();
    for (size_t i = 0; i < COUNT(CASES); i++) {
        if (argc == 1) puts(CASES[i].name);
        if (argc != 3 || strcmp(argv[1], CASES[i].name) != 0) continue;
        CASES[i].run();
        quiet_spell(atoi(argv[2]));
        fprintf(stderr, "peak_kb=%ld quiet_kb=%ld\n", status_kb("VmHWM:"), status_kb("VmRSS:"));
        return 0;
    }
    if (argc > 1) fprintf(stderr, "usage: %s CASE SECONDS, or no argument to list the cases\n", argv[0]);
    return argc > 1;
}
