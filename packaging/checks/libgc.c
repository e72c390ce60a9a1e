/* A C user of <gc.h>: a thread's result must outlive a hundred megabytes of garbage. */
#define GC_THREADS
#include <gc.h>
#include <stdio.h>

static void *answer(void *text)
{
    return GC_STRDUP(text);
}

int main(void)
{
    pthread_t thread;
    void *result;
    GC_INIT();
    if (pthread_create(&thread, NULL, answer, "ok") != 0)
        return 1;
    for (int i = 0; i < 100000; i++) {
        GC_MALLOC(1000);
        GC_STRDUP("no");
    }
    if (pthread_join(thread, &result) != 0)
        return 1;
    puts(GC_get_gc_no() > 1 ? result : "wrong");
    return 0;
}
