/* The model test on tidemark.h. model/main.h describes it. */
// args: 1 24
// timeout: 300
#include "model/native.h"

#include "model/main.h"
