/* Threads move the only reference to each token between the heap, stacks and statics, while the verifier
 * checks every minor and every sliced collection. The argument is the number of collections to wait for.
 *
 * The program that includes this says how objects are made. */
#include "tracking.h"

enum { THREADS = 3, CELLS = 1 << 15, TABLE = 1 << 18, STATICS = 64, LOCALS = 8, HOT = 64 };

/* A token's seal is an object of its own, so a token that is marked and not traced shows too. */
typedef struct { uint64_t number, *seal; } token;
typedef token *_Atomic place;

static place **cells, *table, statics[STATICS];
static atomic_bool done;
static atomic_long tokens = CELLS;

/* Fills `cells` with CELLS addresses of places, and makes `table` TABLE places long. */
static void make_places(void);
static token *allocate_token(void);
/* Hides a token behind a weak reference, and asks that for it again. */
static void *hide(token *held);
static token *reveal(void *weak);

/* With BARRIER set, the collector has only these calls to tell it of writes. */
static token *exchange(place *at, token *held) {
    token *found = atomic_exchange(at, held);
    return gc_wrote((void *)at, held), found;
}

static token *checked(token *held) { return CHECK(!held || (held->number & 1 && *held->seal == ~held->number)), held; }

static token *new_token(uint64_t number) {
    token *made = allocate_token();
    made->number = number | 1;
    gc_write(&made->seal, gc_malloc_atomic(sizeof *made->seal));
    *made->seal = ~made->number;
    return made;
}

/* Most moves stay near a point that shifts now and then, so pages keep going from clean to dirty and back. */
static place *choose(uint64_t random, size_t near, place *locals) {
    size_t index = random >> 8 & 255 ? near + (random >> 16) % HOT : random >> 16;
    switch (random % 4) {
    case 0: return cells[index % CELLS];
    case 1: return &table[index % TABLE];
    case 2: return &statics[index % STATICS];
    default: return &locals[index % LOCALS];
    }
}

/* For a while only a weak reference leads to the token. If that still yields it, it must live on. */
APART token *lend(token *held, uint64_t random) {
    void *weak = hide(held);
    held = 0, scrub();
    churn(32 * KIB, 1000);
    return (held = reveal(weak)) ? held : new_token(random);
}

static void *move(void *seed) {
    uint64_t state = (uintptr_t)seed;
    place locals[LOCALS] = {0};
    token *held = 0;
    for (size_t near = 0, step = 0; !done; step++) {
        uint64_t random = next_random(&state);
        if (step % 512 == 0) near = random >> 20;
        held = checked(exchange(choose(random, near, locals), held));
        switch (random >> 56) {
        case 0 ... 15: tokens += !held; held = new_token(random); break;
        case 16 ... 23: if (held) gc_free(held->seal), gc_free(held), held = 0, tokens--; break;
        case 24: if (held && step % 8 == 0) held = checked(lend(held, random)); break;
        case 25 ... 63: churn(1, 1 + (random >> 32) % 1000);
        }
    }
    tokens -= !!held;
    for (int i = 0; i < LOCALS; i++) tokens -= !!checked(locals[i]);
    return 0;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    CHECK(argc == 2);
    if (getenv("BARRIER")) CHECK(gc_enable_write_barrier() == 0);
    else skip_unless_writes_can_be_tracked();
    cells = gc_calloc(CELLS, sizeof *cells), make_places();
    for (int i = 0; i < CELLS; i++) exchange(cells[i], new_token(i));

    gc_stats before = stats();
    for (uintptr_t i = 0; i < THREADS; i++) threads[i] = start_thread(move, (void *)i);
    while (stats().collections < before.collections + atol(argv[1])) usleep(2000);
    done = true;
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], 0) == 0);

    for (int i = 0; i < CELLS; i++) tokens -= !!checked(*cells[i]);
    for (int i = 0; i < TABLE; i++) tokens -= !!checked(table[i]);
    for (int i = 0; i < STATICS; i++) tokens -= !!checked(statics[i]);
    CHECK(tokens == 0);

    gc_stats after = stats();
    uint64_t collections = after.collections - before.collections, pauses = after.pauses - before.pauses;
    printf("%lu collections, %lu minor, %lu pauses\n", collections, after.minor_collections, pauses);
    if (getenv("TIDEMARK_GENERATIONS")) CHECK(after.minor_collections > collections / 2);
    if (getenv("TIDEMARK_INCREMENTAL") || getenv("GC_ENABLE_INCREMENTAL"))
        CHECK(after.mode == GC_MODE_INCREMENTAL && pauses > collections + 8);
}
