/* Loaded by leak_two_plugins. */
#include "common.h"

void other_leaks(void) { USE(filled(55)); }
