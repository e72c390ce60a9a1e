/* A library's global holds a block, then the library is unloaded. The report must
   still name the library's function. */
// leaks: 1 7777 0 0 plugin_fill_cache
// libraries: libplugin
#include "common.h"

NOINLINE void run(void) {
    void *h = open_sibling("libplugin.so");
    ((void (*)(void))dlsym(h, "plugin_fill_cache"))();
    CHECK(!dlclose(h));
}

int main(void) {
    run();
    FINISH();
}
