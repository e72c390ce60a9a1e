/* Layouts and tracing functions keep what they name, and nothing else. */
// env: TIDEMARK_VERIFY=1
// env: TIDEMARK_VERIFY=1 TIDEMARK_GENERATIONS=always TIDEMARK_STRESS=211
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <tidemark.h>

enum { MANY = 1000 };

typedef struct {
    void *disguised;
    void *listed;
    size_t tag; /* For the tracing function: whether `listed` counts. */
} entry;

static gc_weak *listed[MANY], *disguised[MANY];
static entry *volatile singles[MANY];

static void fill(entry *e, int i) {
    e->tag = 1;
    listed[i] = gc_weak_new(e->listed = gc_malloc(8));
    disguised[i] = gc_weak_new(e->disguised = gc_malloc(8));
}

static int survivors(gc_weak **watched) {
    int count = 0;
    gc_collect();
    for (int i = 0; i < MANY; i++) count += gc_weak_get(watched[i]) != NULL;
    return count;
}

static void check_survivors(void) {
    assert(survivors(listed) == MANY);
    assert(survivors(disguised) < MANY / 10);
}

static const gc_layout *entry_layout(void) {
    size_t offset = offsetof(entry, listed);
    return gc_layout_new(sizeof(entry), &offset, 1);
}

static void each_object_keeps_its_own_layout(void) {
    for (int i = 0; i < MANY; i++) fill(singles[i] = gc_malloc_layout(entry_layout(), 1), i);
    gc_collect();
    for (int i = 0; i < 10 * MANY; i++) memset(gc_malloc_atomic(31), 0xff, 31);
    check_survivors();
}

static void an_array_keeps_its_layout_as_it_grows(void) {
    entry *volatile row = gc_malloc_layout(entry_layout(), 0);
    for (int i = 0; i < MANY; i++) {
        row = gc_realloc(row, (i + 1) * sizeof(entry));
        assert(!row[i].disguised && !row[i].listed && !row[i].tag);
        fill(&row[i], i);
    }
    /* All of the usable size is the program's. */
    memset(row + MANY, 0xff, gc_size(row) - MANY * sizeof(entry));
    check_survivors();
    gc_free(row);
}

static void trace_entry(const void *object, size_t size, gc_tracer *tracer) {
    const entry *e = object;
    if (size >= sizeof *e && e->tag) gc_visit(tracer, e->listed);
}

static void a_function_decides_by_the_tag(void) {
    int kind = gc_kind_new(trace_entry);
    for (int i = 0; i < MANY; i++) fill(singles[i] = gc_malloc_kind(kind, sizeof(entry)), i);
    check_survivors();
    for (int i = 0; i < MANY; i++) singles[i]->tag = 0;
    assert(survivors(listed) < MANY / 10);
}

#define FAILS_WITH(code, failed) (errno = 0, assert((failed) && errno == (code)))

static void bad_arguments_are_refused(void) {
    FAILS_WITH(EINVAL, !gc_layout_new(16, (size_t[]){4}, 1));
    FAILS_WITH(EINVAL, !gc_layout_new(16, (size_t[]){0, 16}, 2));
    FAILS_WITH(EINVAL, !gc_layout_new(12, (size_t[]){0}, 1));
    FAILS_WITH(EINVAL, !gc_layout_new(16, NULL, 1));
    FAILS_WITH(EINVAL, !gc_malloc_layout(NULL, 1));
    FAILS_WITH(ENOMEM, !gc_malloc_layout(entry_layout(), SIZE_MAX / 2));
    FAILS_WITH(EINVAL, gc_kind_new(NULL) == -1);
    for (int kind = -1; kind < 8; kind++) FAILS_WITH(EINVAL, !gc_malloc_kind(kind, 8));
    while (gc_kind_new(trace_entry) != -1) {}
    assert(errno == ENOMEM);
    singles[0] = gc_malloc_layout(gc_layout_new(0, NULL, 0), 5);
    gc_collect();
    assert(singles[0]);
}

int main(void) {
    each_object_keeps_its_own_layout();
    an_array_keeps_its_layout_as_it_grows();
    a_function_decides_by_the_tag();
    bad_arguments_are_refused();
}
