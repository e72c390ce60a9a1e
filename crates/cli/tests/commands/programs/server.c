/* For each line of its input, loses one block, caches another and answers.
 * Its signal stack has little room beyond what the kernel needs, and a guard page. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile sink, *volatile cache[100];

static __attribute__((noinline)) void lose(void)
{
    sink = malloc(70);
    sink = NULL;
}

static __attribute__((noinline)) void remember(int request)
{
    cache[request % 100] = malloc(90000);
}

static __attribute__((noinline)) void wipe_stack(void)
{
    volatile char bytes[8192];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 0;
}

int main(void)
{
    char line[100];
    size_t page = getpagesize(), size = sysconf(_SC_MINSIGSTKSZ) + 1024;
    char *guard = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(guard, page, PROT_NONE) || sigaltstack(&(stack_t){.ss_sp = guard + page, .ss_size = size}, NULL))
        return 1;
    for (int request = 0; fgets(line, sizeof line, stdin); request++) {
        lose();
        remember(request);
        wipe_stack();
        puts("served");
        fflush(stdout);
    }
    return 0;
}
