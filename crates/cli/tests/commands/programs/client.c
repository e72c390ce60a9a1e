/* A program that was built for libgc. */
#include <stdio.h>

void *GC_malloc(size_t size);

int main(void)
{
    puts(GC_malloc(16) ? "allocated" : "refused");
    return 0;
}
