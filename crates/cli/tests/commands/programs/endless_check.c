/* Makes its final check take minutes, with many views of one file of shared memory. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 16 << 20, VIEWS = 10000 };
static void *volatile sink;

int main(void)
{
    int file = memfd_create("views", 0);
    timer_t timer;
    if (ftruncate(file, SIZE)) return 1;
    memset(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1, SIZE);
    for (int i = 0; i < VIEWS; i++) mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for (int i = 0; i < 100; i++) sink = malloc(77);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM}, &timer);
    return timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
}
