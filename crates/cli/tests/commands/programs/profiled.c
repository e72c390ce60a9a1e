/* Uses tidemark.h. With arguments, it starts the profiler itself and writes a snapshot halfway. */
#include <errno.h>
#include <tidemark.h>

void **cache;

__attribute__((noipa)) void remember(int count) {
    while (count-- > 0) {
        void **entry = gc_malloc(1000);
        *entry = cache;
        cache = entry;
    }
}

int main(int argc, char **argv) {
    if (argc > 2 && gc_profile_heap(argv[1]) != 0) return 1;
    remember(5000);
    if (argc > 2 && gc_write_heap_snapshot(argv[2]) != 0) return 2;
    if (argc > 2 && (gc_write_heap_snapshot("no/such/directory") != -1 || errno != ENOENT)) return 3;
    remember(10000);
    return 0;
}
