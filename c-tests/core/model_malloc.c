/* The model test on a collecting malloc, with tidemark.h's other kinds in the same graph. model/main.h describes it. */
// args: 1 8
// flags: -fno-builtin
// link: malloc
// native: the emulator's own memory is scanned, and the program must start itself again
// timeout: 300
#define ON_MALLOC 1
#include "model/native.h"

#include "model/main.h"
