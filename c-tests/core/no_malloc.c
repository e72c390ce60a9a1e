/* The collector never calls malloc or its kin, nor anything in glibc that does: they may be the collector.
 * Starting the background thread is the one exception. */
// env: TIDEMARK_MARKERS=3 TIDEMARK_VERIFY=1 TIDEMARK_LOG=1 TIDEMARK_GENERATIONS=always TIDEMARK_MIN_HEAP=bad
// env: TIDEMARK_INCREMENTAL=1 TIDEMARK_PAUSE_GOAL=0.1 TIDEMARK_MARKERS=1
// not in musl: musl has no second name for its malloc
#include "check.h"

static __thread bool counting;
static atomic_int calls;

static void count(void) { calls += counting; }

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return count(), __libc_malloc(size); }
void *calloc(size_t items, size_t size) { return count(), __libc_calloc(items, size); }
void *realloc(void *block, size_t size) { return count(), __libc_realloc(block, size); }
int posix_memalign(void **block, size_t alignment, size_t size) {
    return count(), (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

static void finalize(void *, void *) { gc_malloc(8); }

static void *use_everything(void *) {
    void **range = unscanned(4096);
    counting = true;
    void **table = gc_calloc(50000, sizeof *table);
    CHECK(gc_add_roots(range, range + 8) == 0 && gc_add_stack(range + 8, range + 512, 0) == 0);
    for (int i = 0; i < 200000; i++) {
        void *object = table[i % 50000] = gc_malloc(64);
        if (i % 16) continue;
        CHECK(gc_set_finalizer(object, finalize, gc_weak_new(gc_strdup("text"))) == 0);
        gc_free(gc_realloc(gc_malloc_uncollectable(8), i));
    }
    CHECK(gc_aligned_alloc(MIB, 1) && !gc_malloc(SIZE_MAX) && stats().collections > 1);
    gc_remove_roots(range, range + 8), gc_remove_stack(range + 8, range + 512);
    gc_collect();
    counting = false;
    return 0;
}

int main(void) {
    pthread_t thread = start_thread(use_everything, 0);
    use_everything(0);
    CHECK(pthread_join(thread, 0) == 0 && calls == 0);

    /* The count does see a call from within glibc. */
    counting = true;
    CHECK(fopen("/dev/null", "r") && calls > 0);
}
