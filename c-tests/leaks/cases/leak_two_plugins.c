/* A second library takes the addresses of the first, and the leak is named for the right one. */
// leaks: 1 55 0 0 other_leaks
// libraries: libplugin libother
#include "common.h"

NOINLINE void call(const char *library, const char *function) {
    void *handle = open_sibling(library);
    ((void (*)(void))dlsym(handle, function))();
    CHECK(!dlclose(handle));
}

int main(void) {
    for (int i = 0; i < 3; i++) call(i == 1 ? "libother.so" : "libplugin.so", i == 1 ? "other_leaks" : "plugin_tidy");
    FINISH();
}
