/* Stands in for a libguile whose record of a thread is not as the profiler expects. Each word of it is -DFILL. */
#include <stdint.h>
#include <stdlib.h>

#ifdef FILL
static uintptr_t record[64];
static void *handle[] = {NULL, record};

void *scm_current_thread(void) { return handle; }

int scm_call_n(void (*procedure)(void)) {
    for (int i = 0; i < 64; i++) record[i] = FILL;
    procedure();
    return 0;
}
#else
int scm_call_n(void (*procedure)(void));

void *table;

static void make_table(void) { table = malloc(3000000); }

int main(void) { return scm_call_n(make_table); }
#endif
