/* Loaded by collector_only, at the addresses that another library has just left. */
#include "../cases/common.h"
#include <tidemark.h>

void collected_drop(void) { USE(gc_malloc(77)); }
