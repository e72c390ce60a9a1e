/* Checks shapes that overflow mark stacks: a long list, a comb with teeth on both sides, a wide array. */
// link: shared
#include "hazard.h"

enum { LENGTH = 1000000, EVERY = 1000 };
static void **volatile list, **volatile comb, **volatile wide;

static void **cell(void *a, void *b, void *c) {
    void **p = GC_MALLOC(3 * sizeof *p);
    MUST(p);
    p[0] = a, p[1] = b, p[2] = c;
    return p;
}

HZ_FN void build(void) {
    hz_set *l = hz_track("list", EVERY), *c = hz_track("comb", EVERY), *w = hz_track("array", EVERY);
    MUST((wide = GC_MALLOC(LENGTH * sizeof *wide)));
    for (int i = 0; i < LENGTH; i++) {
        int tracked = i % EVERY == 0;
        list = cell(list, tracked ? hz_new(l) : 0, 0);
        comb = cell(cell(tracked ? hz_new(c) : 0, 0, 0), comb, cell(0, 0, 0));
        wide[i] = cell(tracked ? hz_new(w) : 0, 0, 0);
    }
}

int main(void) {
    char note[80];
    GC_INIT();
    build();
    double start = hz_now();
    GC_gcollect();
    snprintf(note, sizeof note, "5 million cells collected in %.0f ms", (hz_now() - start) * 1e3);
    hz_verdict(note);
}
