/* Blocks pass both ways between the program and code that prefers the C library's symbols to preloaded ones. */
// libraries: libbound
#include "common.h"

int main(void) {
    void *library = dlopen("$ORIGIN/libbound.so", RTLD_LAZY | RTLD_DEEPBIND);
    CHECK(library);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(library, "allocate");
    void (*release)(void *) = (void (*)(void *))dlsym(library, "release");
    CHECK(((int (*)(void))dlsym(library, "own_rand"))() == 7);
    void *grown = realloc(allocate(100), 5000);
    CHECK(grown && intact(grown, 100));
    release(grown);

    void *libc = dlopen("libc.so.6", RTLD_NOW);
    CHECK(libc && !dlerror());
    ((void (*)(void *))dlsym(libc, "free"))(filled(100));
    CHECK(((int (*)(useconds_t))dlsym(libc, "usleep"))(1) == 0);
    FINISH();
}
