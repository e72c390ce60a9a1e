/* Turns the checks on by a call, and asks for each kind of report. Its own failure wins at the end. */
#include "../cases/common.h"
#include <tidemark_malloc.h>

static void **the_cache;

NOINLINE void drop(void) { USE(malloc(77)); }
NOINLINE void fill_cache(void) { *the_cache = malloc(1234); }

int main(void) {
    drop();
    the_cache = malloc(8);
    CHECK(gc_check_leaks() == -1 && !gc_set_mode("leaks"));
    fill_cache();
    CHECK(gc_report_reachable() == 0 && gc_print_why_alive(*the_cache) == 2);
    drop();
    scrub();
    CHECK(gc_check_leaks() == 1);
    say("ok\n");
    return 3;
}
