/* <gc_cpp.h> and <gc/gc_cpp.h> are the same header. */
#include "gc/gc_cpp.h"
