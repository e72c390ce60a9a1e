/* Boehm declares back-pointer tracing here, which its ordinary builds do not export, and nor does Tidemark.
 * The file exists so that programs which include it without using it still build. */
#include "gc.h"
