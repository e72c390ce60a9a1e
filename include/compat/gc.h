/* <gc.h> and <gc/gc.h> are the same header. */
#include "gc/gc.h"
