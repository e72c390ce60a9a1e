/* Held only by a pointer just past the block, which C allows. */
#include "common.h"

static const size_t sizes[] = { 16, 48, 4096, 1 << 20 };
static char *volatile ends[4];

NOINLINE void hold(void) { for (int i = 0; i < 4; i++) ends[i] = (char *)filled(sizes[i]) + sizes[i]; }
NOINLINE void verify(void) { for (int i = 0; i < 4; i++) CHECK(intact(ends[i] - sizes[i], sizes[i])); }

int main(void) { return survives(hold, verify); }
