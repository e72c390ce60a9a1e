/* Checks running out of address space with small objects, several times over and with nothing in reserve:
 * the collections that follow have no room for a mark stack either. */
// link: shared
// native: the emulator needs the address space too
#include "hazard.h"

struct cell { struct cell *next; uintptr_t serial, *payload; };
enum { LISTS = 4096 };
static struct cell *volatile lists[LISTS];

HZ_FN size_t fill(size_t payload_bytes) {
    for (size_t n = 0;; n++) {
        uintptr_t *payload = GC_MALLOC_ATOMIC(payload_bytes);
        struct cell *cell = payload ? GC_NEW(struct cell) : 0;
        if (!cell) return n;
        *payload = ~n;
        *cell = (struct cell){lists[n % LISTS], n, payload};
        lists[n % LISTS] = cell;
    }
}

HZ_FN size_t check_and_drop(void) {
    size_t whole = 0;
    for (int i = 0; i < LISTS; lists[i++] = 0)
        for (struct cell *cell = lists[i]; cell; cell = cell->next) whole += *cell->payload == ~cell->serial;
    return whole;
}

int main(int argc, char **argv) {
    hz_limit_addresses(argv, 128 * MB);
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    for (size_t bytes = 120; bytes < 100000; bytes *= 20) {
        size_t made = fill(bytes);
        CHECK(made * bytes > 40 * MB, "only %zu MiB in objects of %zu bytes", made * bytes / MB, bytes);
        GC_gcollect();
        size_t whole = check_and_drop();
        CHECK(whole == made, "%zu of %zu objects are whole", whole, made);
        hz_scrub();
    }
    PASS("recovered three times");
}
