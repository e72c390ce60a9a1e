/* The program carries its own suppressions. */
// link: malloc
#include "common.h"

const char *__lsan_default_suppressions(void) { return "# known\nleak:excused\n"; }

NOINLINE void excused(void) { USE(malloc(77)); }

int main(void) {
    excused();
    FINISH();
}
