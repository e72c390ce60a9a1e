/* Its constructor, which holds the loader's lock, lets the program's first dlopen begin and then makes its own. */
#include "common.h"
#include <semaphore.h>

__attribute__((constructor)) static void start(void) {
    CHECK(!sem_post(dlsym(RTLD_DEFAULT, "constructor_runs")));
    usleep(100000);
    CHECK(dlopen("libc.so.6", RTLD_NOW | RTLD_DEEPBIND));
}
