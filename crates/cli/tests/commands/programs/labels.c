/* Loses 100 bytes through an inlined function, and exits with the status in its argument. */
#include <stdlib.h>

static void *volatile sink;

static inline __attribute__((always_inline)) void new_label(void)
{
    sink = malloc(100); /* line 8 */
}

static __attribute__((noinline)) void print_labels(void)
{
    new_label(); /* line 13 */
    sink = NULL;
}

int main(int argc, char **argv)
{
    print_labels();
    return argc > 1 ? atoi(argv[1]) : 0;
}
