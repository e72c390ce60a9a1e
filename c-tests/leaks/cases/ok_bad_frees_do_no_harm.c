/* Outside check mode, a free of what is no block changes nothing. */
// modes: plain collect leaks
// flags: -w
#include "common.h"

int main(void) {
    char local[32], *twice = malloc(40), *whole = filled(40);
    free(twice);
    free(twice);
    free(whole + 16);
    free(local);
    char *a = calloc(1, 40), *b = calloc(1, 40);
    CHECK(a != b && intact(whole, 40));
    free(a), free(b), free(whole);
    FINISH();
}
