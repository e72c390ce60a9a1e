/* Keeps blocks only in shared memory, and has children that each lose one. Prints in how many of the children the
 * check read the shared pages, which shows in their page faults. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 64 << 20, BYTES_A_FAULT = 64 << 10 };
static void *volatile sink;

static __attribute__((noipa)) void lose(size_t size)
{
    sink = malloc(size);
    sink = NULL;
}

static __attribute__((noipa)) void keep(void **place) { *place = malloc(999); }

int main(int argc, char **argv)
{
    void **shared = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int readers = 0;
    memset(shared, 1, SIZE);
    /* No check may take time for this reservation. */
    mmap(NULL, (size_t)1 << 40, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (argc > 1 && !strcmp(argv[1], "kept")) keep(&shared[100000]);
    if (argc > 1 && !strcmp(argv[1], "lost")) lose(5);
    for (int i = 0; i < 3; i++) {
        struct rusage usage;
        if (fork() == 0) {
            keep(&shared[i]);
            lose(77);
            _exit(0);
        }
        wait3(NULL, 0, &usage);
        readers += usage.ru_minflt >= SIZE / BYTES_A_FAULT;
        shared[i] = NULL;
    }
    printf("%d\n", readers);
    return 0;
}
