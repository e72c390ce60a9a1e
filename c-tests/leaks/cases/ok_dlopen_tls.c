/* Held only by the dynamic TLS of a library loaded with dlopen. */
// libraries: libplugin
#include "common.h"

static void *lib;

NOINLINE void hold(void) { lib = open_sibling("libplugin.so"); ((void (*)(void))dlsym(lib, "plugin_tls_set"))(); }
NOINLINE void verify(void) { CHECK(((int (*)(void))dlsym(lib, "plugin_tls_intact"))()); }

int main(void) { return survives(hold, verify); }
