/* Stacks that differ only far from malloc, at the same depth, under frames of changing size,
   deeper than is recorded, and through a signal handler. */
// leaks: 13 130 0 0 guilty
// flags: -O2 -fomit-frame-pointer
#include "common.h"
#include <alloca.h>
#include <signal.h>

static void *volatile last;

NOINLINE void descend(int depth) { if (depth) descend(depth - 1); else last = malloc(10); USE(0); }
NOINLINE void stretch(int bytes) { USE(alloca(bytes)); descend(3); USE(0); }
NOINLINE void realign(int bytes) { _Alignas(64) char wide[64]; USE(wide); USE(alloca(bytes)); descend(1); USE(0); }
NOINLINE void handler(int signal) { descend(signal); USE(0); }
NOINLINE void signalled(int unused) { USE(unused); raise(SIGUSR1); USE(0); }

NOINLINE void innocent(void (*f)(int), int n) { f(n); free(last); last = NULL; }
NOINLINE void guilty(void (*f)(int), int n) { f(n); USE(f); last = NULL; }
NOINLINE void padded(void (*f)(int), int n) { char pad[200]; USE(pad); guilty(f, n); USE(0); }
NOINLINE void deep(int depth) { if (depth) deep(depth - 1); else guilty(descend, 5); USE(0); }

int main(void) {
    signal(SIGUSR1, handler);
    void (*paths[])(int) = { descend, stretch, realign, signalled };
    for (int i = 0; i < 4; i++) innocent(paths[i], 100), guilty(paths[i], 100), innocent(paths[i], 100);
    for (int i = 0; i < 8; i++) innocent(stretch, 1000), padded(stretch, 1000 - 192 - 16 * i);
    innocent(descend, 10000);
    deep(10000);
    FINISH();
}
