/* The model test on libgc's interface alone, so under libgc's rules. model/main.h describes it. */
// args: 1 12
// link: shared
// timeout: 300
#include "model/libgc.h"

#include "model/main.h"
