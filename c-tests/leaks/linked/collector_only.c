/* Links the collector alone. One object is held by a block of glibc's, and one is lost by a library. */
#include "../cases/common.h"
#include <tidemark.h>

static void **volatile block;

static void keep(void) { *(block = malloc(8)) = gc_malloc(50); }

int main(void) {
    void *library = open_sibling("libplugin.so");
    ((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(keep);
    CHECK(!dlclose(library));
    ((void (*)(void))dlsym(open_sibling("libcollected.so"), "collected_drop"))();
    return 0;
}
