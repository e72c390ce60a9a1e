/* Has one of each thing that a report lists. The fixtures name its lines. */
#include <stdlib.h>

static void lose_list(void) { *(void **)malloc(16) = malloc(40); }
static void lose_known(void) { *(char *)malloc(9) = 0; }
static void free_twice(void *block) { free(block), free(block); }
static void overflow_known(char *block) { block[8] = 1, free(block); }

int main(void)
{
    lose_list();
    lose_known();
    free_twice(malloc(24));
    overflow_known(malloc(8));
    return 0;
}
