/* Opened with RTLD_DEEPBIND. */
#include "common.h"

/* The C library has a function of this name too. */
int rand(void) { return 7; }
int own_rand(void) { return rand(); }

void *allocate(size_t size) { return filled(size); }
void release(void *block) { free(block); }

__attribute__((constructor)) static void start(void) { free(strdup("allocated inside the C library")); }
