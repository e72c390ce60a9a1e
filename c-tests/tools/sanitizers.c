/* AddressSanitizer and its leak check say nothing about a correct program, and still find a real leak. */
// flags: -fsanitize=address,undefined
// env: TIDEMARK_MARKERS=2 ASAN_OPTIONS=detect_stack_use_after_return=1
// native: AddressSanitizer does not run under the emulator
// not in musl: GCC's sanitizers do not run on musl
// not in systemd: the filter kills for ptrace
#include "subject.h"

HELPER void leak(void) {
    static void *volatile lost;
    for (int i = 0; i < 10; i++) CHECK((lost = malloc(64)));
}

int main(int count, char **arguments) {
    if (count > 1) {
        subject();
        if (!strcmp(arguments[1], "leaking")) leak();
        return 0;
    }
    CHECK(!strcmp(output_of("", "correct"), "all is well\n"));
    CHECK(strstr(output_of("", "leaking"), "detected memory leaks"));
}
