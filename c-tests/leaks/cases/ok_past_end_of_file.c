/* Mappings that run past the ends of their files. To a user who may not write a file, mincore calls all of it
 * resident. */
#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>

static void **private, **shared;

NOINLINE void hold(void) {
    int file = memfd_create("short", 0);
    CHECK(!ftruncate(file, 8));
    private = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/etc/passwd", O_RDONLY), 0);
    shared = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(private != MAP_FAILED && shared != MAP_FAILED);
    *private = filled(88), *shared = filled(88);
}

NOINLINE void verify(void) { CHECK(intact(*private, 88) && intact(*shared, 88)); }

int main(void) { return survives(hold, verify); }
