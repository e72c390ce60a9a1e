/* Starts with a file as its standard error, and then closes every descriptor. */
#include "../cases/common.h"
#include <tidemark_malloc.h>

NOINLINE void drop(void) { USE(malloc(77)); }

int main(int argc, char **argv) {
    CHECK(argc == 2 && freopen(argv[1], "w", stderr) && !gc_set_mode("leaks"));
    drop();
    for (int fd = 0; fd < 2048; fd++) close(fd);
    return 0;
}
