/* A block that is freed, even twice, stays whole for as long as the program can reach it. */
// modes: ignore-free
// flags: -w
#include "common.h"

int main(void) {
    char *volatile freed = filled(88), *volatile moved = filled(88);
    free(freed);
    free(freed);
    CHECK(realloc(moved, 100000) != moved);
    for (int i = 0; i < 5; i++) churn();
    CHECK(intact(freed, 88) && intact(moved, 88));
    CHECK(emulated() || peak_megabytes() <= 150);
    FINISH();
}
