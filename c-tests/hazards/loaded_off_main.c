/* Checks a collector that a short-lived thread loads with dlopen and then closes: the main thread, which
 * is older than the library, can use it afterwards. */
// link: nothing
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(condition) \
    if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(1)

enum { CELLS = 1000 };
struct cell { struct cell *next; long value; };
static void *(*allocate)(size_t);
static void (*collect)(void);
static size_t (*heap_size)(void);
static struct cell *volatile from_loader;

static void *load(void) {
    void *library = dlopen(getenv("TEST_LIBRARY"), RTLD_NOW);
    MUST(library);
    MUST((allocate = dlsym(library, "GC_malloc")) && (collect = dlsym(library, "GC_gcollect")));
    MUST((heap_size = dlsym(library, "GC_get_heap_size")));
    return library;
}

static struct cell *build(void) {
    struct cell *list = 0;
    for (long i = 0; i < CELLS; i++) {
        struct cell *cell = allocate(sizeof *cell);
        MUST(cell);
        *cell = (struct cell){list, i};
        list = cell;
    }
    return list;
}

static void check(struct cell *list) {
    collect();
    for (int i = 0; i < 2000000; i++) memset(allocate(sizeof *list), 0xEE, sizeof *list);
    for (long i = CELLS; i--; list = list->next) MUST(list->value == i);
}

/* Whatever the library arranged to run as this thread ends must still be mapped then. */
static void *load_and_close(void *unused) {
    void *library = load();
    check(build());
    MUST(!dlclose(library));
    return unused;
}

static void *load_and_keep(void *unused) {
    load();
    from_loader = build();
    return unused;
}

int main(void) {
    pthread_t thread;
    MUST(!pthread_create(&thread, 0, load_and_close, 0) && !pthread_join(thread, 0));
    MUST(!pthread_create(&thread, 0, load_and_keep, 0) && !pthread_join(thread, 0));
    check(build());
    check(from_loader);
    MUST(heap_size() < 48 << 20); /* of 190 MB allocated */
    return 0;
}
