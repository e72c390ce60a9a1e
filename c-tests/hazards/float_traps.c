/* Checks a program that has floating-point traps on, as ECL and Asymptote do: allocating and collecting
 * neither trap nor touch the flags. */
// link: shared
// env:
// env: TIDEMARK_GENERATIONS=always
// env: GC_ENABLE_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1
// not in musl: musl has no feenableexcept
#include "hazard.h"
#include <fenv.h>

static void *volatile held[4096];

static void ignore(void *, void *) {}

static void allocate_and_collect(void) {
    for (int i = 0; i < 200000; i++) GC_register_finalizer(GC_malloc(16), ignore, 0, 0, 0);
    for (int i = 0; i < 200000; i++) MUST((held[i % 4096] = i % 1000 ? GC_malloc(i % 500) : GC_malloc_atomic(MB)));
    GC_free(GC_realloc(GC_malloc(MB), 40 * MB));
    GC_collect_a_little();
    GC_gcollect_and_unmap();
    MUST(GC_get_gc_no() > 5 && GC_get_total_bytes() > 200 * MB);
}

int main(void) {
    MUST(!feclearexcept(FE_ALL_EXCEPT) && !fesetround(FE_UPWARD));
    allocate_and_collect();
    CHECK(!fetestexcept(FE_ALL_EXCEPT), "flags %#x were raised", fetestexcept(FE_ALL_EXCEPT));
    feenableexcept(FE_ALL_EXCEPT); /* many ARM processors cannot trap */
    int traps = fegetexcept();
    allocate_and_collect();
    MUST(fegetexcept() == traps && fegetround() == FE_UPWARD);
    PASS("with traps %#x", traps);
}
