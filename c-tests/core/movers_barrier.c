/* The stress of movers.h, where the write barrier takes the kernel's place. */
// env: BARRIER=1 TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always TIDEMARK_MARKERS=3
// env: BARRIER=1 TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always TIDEMARK_INCREMENTAL=1
// env: BARRIER=1 TIDEMARK_VERIFY=1 TIDEMARK_INCREMENTAL=1
// args: 24
// link: shared
#include "movers.c"
