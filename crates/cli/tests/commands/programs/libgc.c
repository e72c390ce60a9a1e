/* Stands for another libgc.so.1, which a program must not get under `tidemark run`. */
#include <stddef.h>
#include <stdio.h>

__attribute__((constructor)) static void announce(void)
{
    puts("the other libgc");
}

void *GC_malloc(size_t size)
{
    (void)size;
    return NULL;
}
