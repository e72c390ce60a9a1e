/* Threads and processes. */
#include "micro.h"
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_THREADS = 256, PARCEL = 1024, PARCELS = 8 };

static void *churn_in_thread(void *operations)
{
    churn((intptr_t)operations, 32);
    return NULL;
}

/* Shares the allocations among threads that run at once. */
static void in_threads(long allocations, size_t count)
{
    pthread_t threads[MOST_THREADS];
    require(count >= 1 && count <= MOST_THREADS, "from 1 to 256 threads");
    void *share = (void *)(allocations / count);
    for (size_t i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, churn_in_thread, share) == 0, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* One operation is a million allocations, so that starting the threads counts for little. */
static void parallel(long operations, size_t threads)
{
    in_threads(1000000 * operations, threads);
}

static void short_threads(long operations, size_t allocations)
{
    while (operations-- > 0)
        in_threads(allocations, 1);
}

/* Parcels of blocks go round between the thread that allocates them and the one that frees them. */
static void *parcels[PARCELS][PARCEL];
static atomic_long filled, emptied;

static void *free_parcels(void *unused)
{
    for (;; emptied++) {
        while (emptied == filled)
            sched_yield();
        for (void **block = parcels[emptied % PARCELS], **end = block + PARCEL; block < end; *block++ = NULL)
            heap_free(*block);
    }
    return unused;
}

static void start_freeing(size_t size)
{
    pthread_t thread;
    (void)size;
    require(pthread_create(&thread, NULL, free_parcels, NULL) == 0, "cannot start a thread");
}

static void fill_parcels(long operations, size_t size)
{
    static int next;
    for (void **parcel = parcels[filled % PARCELS]; operations > 0; operations--) {
        parcel[next++] = used(heap_alloc(size));
        if (next == PARCEL) {
            next = 0;
            parcel = parcels[++filled % PARCELS];
            while (filled - emptied == PARCELS)
                sched_yield();
        }
    }
}

static void await(pid_t child)
{
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

static void forks(long operations, size_t kb)
{
    (void)kb;
    while (operations-- > 0) {
        pid_t child = fork();
        if (child == 0) {
            churn(100, 32);
            _exit(0);
        }
        await(child);
    }
}

static void starts(long operations, size_t unused)
{
    char *arguments[] = { "micro", NULL };
    (void)unused;
    for (pid_t child; operations > 0; operations--)
        await(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) == 0 ? child : -1);
}

const struct family process_families[] = {
    { "parallel", NULL, parallel },
    { "thread", NULL, short_threads },
    { "remote-free", start_freeing, fill_parcels },
    { "fork-kb", keep_tree, forks },
    { "start", NULL, starts },
    { NULL, NULL, NULL },
};
