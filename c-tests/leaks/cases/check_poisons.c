/* Fresh and freed blocks hold bytes that make a wrong read show. */
// modes: check
// flags: -w
#include "common.h"

int main(void) {
    unsigned char *volatile p = malloc(100);
    for (int i = 0; i < 100; i++) CHECK(p[i] == 0xbe);
    free(p);
    for (int i = 0; i < 100; i++) CHECK(p[i] == 0xde);
    FINISH();
}
