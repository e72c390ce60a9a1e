/* One job at any size, to show that time and memory grow no faster than the job: `scale CASE SIZE`.
 * Each case checks its objects at the end. */
#define _GNU_SOURCE
#include "workloads/common.h"

#include <sys/mman.h>
#include <tidemark.h>
#include <ucontext.h>
#include <unistd.h>

#define require(condition) ((condition) ? (void)0 : fail(#condition))
#define MB ((size_t)1 << 20)

static uint64_t seed = 1;

static void garbage(size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 64)
        memset(checked(gc_malloc(56)), 0xee, 56);
}

static long *number(long value)
{
    long *box = checked(gc_malloc_atomic(sizeof *box));
    *box = value;
    return box;
}

static void **array(long count) { return checked(gc_calloc(count, sizeof(void *))); }

struct node {
    struct node *left, *right;
    long size, filler[4];
};

static struct node *tree(long size)
{
    if (size == 0)
        return NULL;
    struct node *node = checked(gc_malloc(sizeof *node));
    *node = (struct node){.left = tree(size / 2), .right = tree((size - 1) / 2), .size = size};
    return node;
}

static long count(const struct node *node)
{
    if (!node)
        return 0;
    require(node->size == 1 + count(node->left) + count(node->right));
    return node->size;
}

static void live_mb(long mb)
{
    struct node *root = tree(mb * MB / 64);
    garbage(mb * MB / 10);
    gc_collect();
    garbage(MB);
    require(count(root) == (long)(mb * MB / 64));
}

static long finalized;

static void finalize(void *object, void *data) { finalized += *(long *)object == *(long *)data; }

static void finalizers(long size)
{
    void **objects = array(size);
    for (long i = 0; i < size; i++)
        require(gc_set_finalizer(objects[i] = number(i), finalize, number(i)) == 0);
    garbage(size * 200);
    require(finalized == 0);
    for (long i = 0; i < size; i++)
        objects[i] = NULL, garbage(64);
    gc_collect();
    require(finalized > size - 100 && finalized <= size);
}

static void weak_links(long size)
{
    void **objects = array(size), **links = array(size);
    for (long i = 0; i < size; i++)
        links[i] = checked(gc_weak_new(objects[i] = number(i)));
    for (long i = 0; i < size; i += 2)
        objects[i] = NULL, garbage(400);
    gc_collect();
    long cleared = 0;
    for (long i = 0; i < size; i++) {
        long *target = gc_weak_get(links[i]);
        require(target ? *target == i : !objects[i]);
        cleared += !target;
    }
    require(cleared > size / 2 - 100);
}

/* The links lie outside the heap and share a target, so the heap stays tiny while their table grows. */
static void outside_links(long size)
{
    void **links = checked(calloc(size, sizeof *links));
    long *volatile target = number(7);
    for (long i = 0; i < size; i++) {
        links[i] = (void *)GC_HIDE_POINTER(target);
        require(GC_general_register_disappearing_link(&links[i], target) == GC_SUCCESS);
        garbage(256);
    }
    for (long i = 0; i < size; i++)
        require(links[i] && GC_unregister_disappearing_link(&links[i]));
    require(*target == 7);
}

/* Each range has a word that is scanned and one that is excluded. They come and go in a scattered order. */
static void root_ranges(long size)
{
    long *(*ranges)[3] = checked(calloc(size, sizeof *ranges));
    for (long turn = 0; turn < size; turn++) {
        long **range = ranges[turn * 7919 % size];
        require(gc_add_roots(range, range + 2) == 0);
        GC_exclude_static_roots(range + 1, range + 2);
        range[0] = number(turn);
    }
    for (int i = 0; i < 10; i++)
        gc_collect(), garbage(MB);
    for (long turn = 0; turn < size; turn++) {
        long **range = ranges[turn * 7919 % size];
        require(*range[0] == turn);
        gc_remove_roots(range, range + 2);
    }
}

static void fibers(long size)
{
    enum { WORDS = 256 };
    long *(*stacks)[WORDS] = checked(calloc(size, sizeof *stacks));
    for (long i = 0; i < size; i++) {
        require(gc_add_stack(stacks[i], stacks[i] + WORDS, NULL) == 0);
        stacks[i][WORDS - 1] = number(i);
        garbage(2048);
    }
    for (long i = 0; i < size; i++) {
        require(*stacks[i][WORDS - 1] == i);
        gc_remove_stack(stacks[i], stacks[i] + WORDS);
    }
}

/* Each leaves a gap that is too small for the next. */
static void aligned_blocks(long size)
{
    void **blocks = array(size);
    for (long i = 0; i < size; i++)
        require((uintptr_t)(blocks[i] = checked(gc_aligned_alloc(64 << 10, 16))) % (64 << 10) == 0);
}

/* Blocks, which are never touched, look for room among holes that are a little too small. */
static void holes(long size)
{
    void **blocks = array(3 * size);
    for (long i = 0; i < 2 * size; i++)
        blocks[i] = checked(gc_malloc_atomic(i % 2 ? 280000 : 30000));
    for (long i = 1; i < 2 * size; i += 2)
        gc_free(blocks[i]), blocks[i] = NULL;
    for (long i = 2 * size; i < 3 * size; i++)
        blocks[i] = checked(gc_malloc_atomic(300000));
}

/* The system refuses to take back the pages of a locked heap. */
static void locked_frees(long size)
{
    if (mlockall(MCL_FUTURE | MCL_ONFAULT) != 0)
        exit(77);
    void **blocks = array(size);
    for (long i = 0; i < size; i++)
        if (!(blocks[i] = gc_malloc_atomic(60000)))
            exit(77);
    for (long i = 0; i < size; i++)
        if (i % 8)
            gc_free(blocks[i]), blocks[i] = NULL;
    for (int i = 0; i < 3; i++)
        gc_collect();
    for (long i = 0; i < size; i += 8)
        gc_free(blocks[i]);
}

static pthread_barrier_t barrier;

static void hold(void)
{
    long *volatile own = number(gettid());
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    require(*own == gettid());
}

static void *hold_on(void *undeclared_stack)
{
    ucontext_t home, fiber;
    if (!undeclared_stack)
        return hold(), NULL;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = undeclared_stack, .ss_size = 32 << 10};
    fiber.uc_link = &home;
    makecontext(&fiber, hold, 0);
    swapcontext(&home, &fiber);
    return NULL;
}

static void waiting_threads(long size, bool on_fibers)
{
    pthread_t *threads = checked(calloc(size, sizeof *threads));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&barrier, NULL, size + 1);
    for (long i = 0; i < size; i++) {
        char *stack = NULL;
        if (on_fibers) {
            stack = mmap(NULL, 128 << 10, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            require(stack != MAP_FAILED && mprotect(stack, 64 << 10, PROT_READ | PROT_WRITE) == 0);
        }
        require(pthread_create(&threads[i], &small, hold_on, stack) == 0);
    }
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 3; i++)
        gc_collect();
    garbage(MB / 2);
    pthread_barrier_wait(&barrier);
    for (long i = 0; i < size; i++)
        pthread_join(threads[i], NULL);
}

static void threads(long size) { waiting_threads(size, false); }

static void threads_on_fibers(long size) { waiting_threads(size, true); }

/* 32 MB are live, in a size that changes with each phase. A few objects outlive their phase by far. */
static void shifting_sizes(long phases)
{
    enum { SURVIVORS = 2000 };
    void **survivors = array(SURVIVORS);
    for (long phase = 0; phase < phases; phase++) {
        size_t size = 32 + random_below(&seed, 16u << phase * 5 % 14), slots = 32 * MB / (size + 8);
        void **objects = array(slots);
        for (size_t i = 0; i < 2 * slots; i++)
            memset(objects[i % slots] = checked(i % 3 ? gc_malloc(size) : gc_malloc_atomic(size)), 1, size);
        for (int i = 0; i < SURVIVORS / 10; i++)
            survivors[random_below(&seed, SURVIVORS)] = objects[random_below(&seed, slots)];
        memset(objects, 0, slots * sizeof *objects);
    }
    for (int i = 0; i < SURVIVORS; i++)
        require(!survivors[i] || *(char *)survivors[i] == 1);
}

int main(int argc, char **argv)
{
#define CASE(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(long size);
    } cases[] = {
        CASE(live_mb), CASE(finalizers),     CASE(weak_links), CASE(outside_links), CASE(root_ranges),
        CASE(fibers),  CASE(aligned_blocks), CASE(holes),      CASE(locked_frees),  CASE(threads),
        CASE(threads_on_fibers), CASE(shifting_sizes),
    };
    require(argc == 3);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(cases[i].name, argv[1]) == 0) {
            cases[i].run(atol(argv[2]));
            return finish(argv[1], 0);
        }
    }
    fail("there is no such case");
}
