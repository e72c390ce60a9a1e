/* The only pointer to a block lies in a freed block, to which a global still dangles. */
// leaks: 1 300 0 0 make_name
#include "common.h"

struct owner { long pad[4]; void *volatile name; };
static struct owner *volatile dangling;

NOINLINE void *make_name(void) { return calloc(1, 300); }

NOINLINE void run(void) {
    dangling = calloc(1, sizeof *dangling);
    dangling->name = make_name();
    free(dangling);
}

int main(void) {
    run();
    FINISH();
}
