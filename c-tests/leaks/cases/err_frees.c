/* Frees of what is no block, and uses of freed blocks that have since left the quarantine, which is bounded. */
// errors: invalid-free in on_stack, invalid-free in in_data, invalid-free in resize_middle
// errors: double-free in resize_freed, write-after-free in long_ago, write-after-free in far_inside
// flags: -w
#include "common.h"

static char data[64], *volatile p;

NOINLINE void on_stack(void) { char local[64]; p = local; free(p); }
NOINLINE void in_data(void) { p = data; free(p); }
NOINLINE void resize_middle(void) { p = malloc(64); CHECK(!realloc(p + 1, 128)); free(p); }
NOINLINE void resize_freed(void) { p = malloc(64); free(p); CHECK(!realloc(p, 128)); }
NOINLINE void long_ago(void) { p = malloc(64); free(p); p[0] = 0; }
NOINLINE void far_inside(void) { p = malloc(100 << 20); free(p); p[90 << 20] = 1; }

int main(void) {
    on_stack(), in_data(), resize_middle(), resize_freed(), long_ago(), far_inside();
    for (int i = 0; i < 300000; i++) free(filled(1000));
    CHECK(emulated() || peak_megabytes() <= 100);
    FINISH();
}
