/* Held only by mappings: vast and nearly empty, shared, read-only, a private copy of a file, and the break. */
#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { KINDS = 5, RW = PROT_READ | PROT_WRITE };
static void **places[KINDS];

static void **map(size_t size, int flags, int fd) {
    void *p = mmap(NULL, size, RW, flags, fd, 0);
    CHECK(p != MAP_FAILED);
    return p;
}

NOINLINE void hold(void) {
    size_t vast = emulated() ? 1UL << 28 : 1UL << 35;
    places[0] = map(vast, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1) + vast / 16;
    places[1] = map(4096, MAP_SHARED | MAP_ANONYMOUS, -1);
    places[2] = map(4096, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    /* Most of this one lies past the file's end, where a read is a bus error. */
    places[3] = map(16 << 20, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY));
    places[4] = (void **)(((uintptr_t)sbrk(4096) + 7) & -8);
    for (int i = 0; i < KINDS; i++) *places[i] = filled(88);
    CHECK(!mprotect(places[2], 4096, PROT_READ));
}

NOINLINE void verify(void) { for (int i = 0; i < KINDS; i++) CHECK(intact(*places[i], 88)); }

int main(void) { return survives(hold, verify); }
