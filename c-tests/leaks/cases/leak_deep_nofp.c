/* Built -O2 without frame pointers. Two paths share four frames above malloc and
   only one leaks, so a stack must be five frames deep to be of use. */
// leaks: 3 192 0 0 parse_config
// flags: -O2 -fomit-frame-pointer -foptimize-sibling-calls
#include "common.h"

NOINLINE void *xmalloc(size_t n) { void *p = malloc(n); if (!p) abort(); return p; }
NOINLINE void *buffer_new(size_t n) { void *p = xmalloc(n); memset(p, 0, n); USE(p); return p; }
NOINLINE char *string_new(size_t n) { char *p = buffer_new(n + 1); p[0] = 's'; return p; }
NOINLINE char *token_new(size_t n) { char *p = string_new(n + 8); p[1] = 't'; return p; }
NOINLINE void parse_request(void) { char *p = token_new(55); USE(p); free(p); }
NOINLINE void parse_config(void) { char *p = token_new(55); USE(p); }

NOINLINE void run(void) {
    for (int i = 0; i < 300; i++) {
        parse_request();
        if (i % 100 == 50) parse_config();
    }
}

int main(void) {
    run();
    FINISH();
}
