/* A user of <tidemark.h>: a list must outlive a hundred megabytes of garbage. */
#include <stdio.h>
#include <tidemark.h>

struct cell {
    struct cell *next;
    long value;
};

int main(void)
{
    struct cell *list = NULL;
    for (long i = 0; i < 100000; i++) {
        struct cell *cell = gc_malloc(sizeof *cell);
        *cell = (struct cell){ list, i };
        list = cell;
        gc_malloc(1000);
    }
    long sum = 0;
    for (; list; list = list->next)
        sum += list->value;

    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    puts(sum == 100000L * 99999 / 2 && stats.collections > 0 ? "ok" : "wrong");
    return 0;
}
