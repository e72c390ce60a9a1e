/* One program: the collector's mode, the threads and fibers that take its steps, and the final reckoning. */
#include "steps.h"

enum { STEPS = 1500, FIBER_STACK = 256 * KIB };
/* The seconds after which a program counts as hung. */
enum { PATIENCE = 180 };

/* A seed, and which of its steps are taken. */
typedef struct { uint64_t seed; bool omitted[STEPS]; } program;

static const program *running;
static size_t next_step;
static void take_steps(size_t count);

static void make_garbage(void) {
    for (size_t left = roll(40); left > 0; left--) {
        size_t size = roll(4) ? any_size(SCANNED) : 200 * KIB;
        char *garbage = allocate_plainly(roll(2) ? SCANNED : POINTER_FREE, size);
        if (got(garbage)) memset(garbage, 0xee, size < 512 ? size : 512);
    }
}

static void without_collection(void) { set_collection_enabled(false), add_object(), make_garbage(), set_collection_enabled(true); }

static void toggle_range(void) {
    static char **range;
    if (!range) range = unscanned(GROUP * sizeof *range);
    bool was_root = word_of(&roots[RANGE][0]);
    place_group(RANGE, was_root ? 0 : range, 1);
    set_root_range(range, range + GROUP, !was_root);
}

/* Fibers take a few steps at a time. The declared one has roots on its stack; the other is seen only while it runs. */
static ucontext_t *home, *declared_fiber;
static char *fiber_stacks[2];
static bool on_fiber;

static void fiber_with_roots(void) {
    char *words[GROUP];
    for (place_group(FIBER, words, 1);; swapcontext(declared_fiber, home)) take_steps(8);
}

static void fiber_without_roots(void) { take_steps(8); }

static void visit_fiber(void) {
    if (on_fiber) return;
    ucontext_t here, passing;
    bool declared = roll(2);
    if (!declared) make_fiber(&passing, fiber_without_roots, fiber_stacks[1], FIBER_STACK, &here);
    home = &here, on_fiber = true;
    pthread_mutex_unlock(&model_lock);
    CHECK(swapcontext(&here, declared ? declared_fiber : &passing) == 0);
    pthread_mutex_lock(&model_lock);
    on_fiber = false;
}

/* Actors are the main thread and its workers. One takes steps at a time; the others hold roots. */
static struct { pthread_t thread; sem_t go, back; bool started, leaving; } actors[ACTORS];
static __thread size_t actor;
static __thread char *local_words[GROUP];
static bool is_child;

static void place_actor(size_t which, void *stack, void *locals) {
    pthread_mutex_lock(&model_lock);
    place_group(STACKS + which, stack, 1), place_group(LOCALS + which, locals, 1);
    pthread_mutex_unlock(&model_lock);
}

static void *work(void *which) {
    char *words[GROUP];
    place_actor(actor = (size_t)which, words, local_words);
    for (; await(&actors[actor].go), !actors[actor].leaving; sem_post(&actors[actor].back)) take_steps(20);
    place_actor(actor, 0, 0);
    return 0;
}

static bool may_use_workers(void) { return actor == 0 && !on_fiber && !is_child; }

static void visit_worker(void) {
    size_t which = 1 + roll(ACTORS - 1);
    if (!may_use_workers()) return;
    pthread_mutex_unlock(&model_lock);
    if (!actors[which].started) actors[which].thread = start_mutator(work, (void *)which), actors[which].started = true;
    sem_post(&actors[which].go), await(&actors[which].back);
    pthread_mutex_lock(&model_lock);
}

static void dismiss(size_t which) {
    if (!actors[which].started) return;
    actors[which].leaving = true, sem_post(&actors[which].go);
    join_mutator(actors[which].thread);
    actors[which].started = actors[which].leaving = false;
}

static void end_worker(void) {
    size_t which = 1 + roll(ACTORS - 1);
    if (may_use_workers()) pthread_mutex_unlock(&model_lock), dismiss(which), pthread_mutex_lock(&model_lock);
}

/* The child's fork handler. */
static void become_child(void) {
    is_child = true, alarm(PATIENCE);
    make_model_lock();
    for (size_t other = 0; other < ACTORS; other++)
        if (other != actor) place_actor(other, 0, 0);
    allocate_in_passing();
}

static void go_on_as_child(void) { take_steps(60), collect(), audit(); }

static void fork_child(void) {
    /* QEMU aborts when the child of a threaded process starts a thread. */
    if (!is_child && !getenv("TEST_EMULATED")) CHECK(status_of(spawn(go_on_as_child)) == 0);
}

#define STEP(function, weight) {#function, function, weight}
static const struct step { const char *name; void (*take)(void); size_t weight; } KINDS_OF_STEP[] = {
    STEP(add_object, 300),  STEP(add_tree, 10),      STEP(copy_pointer, 50),       STEP(move_pointer, 150),
    STEP(drop_pointer, 30), STEP(free_object, 40),   STEP(resize_object, 60),      STEP(set_finalizer, 80),
    STEP(run_finalizers, 10), STEP(add_weak_reference, 50), STEP(read_weak_reference, 60), STEP(make_garbage, 100),
    STEP(collect, 3),       STEP(audit, 15),         STEP(without_collection, 5),  STEP(toggle_range, 4),
    STEP(visit_fiber, 15),  STEP(visit_worker, 12),  STEP(end_worker, 4),          STEP(fork_child, 2),
};

/* Seeds the dice for a step, and picks its kind by weights that add up to a thousand. */
static const struct step *begin_step(uint64_t seed, size_t index) {
    const struct step *step = KINDS_OF_STEP;
    dice = next_random(&seed) + index * 0x2545f4914f6cdd1d;
    for (size_t ball = roll(1000); ball >= step->weight; step++) ball -= step->weight;
    return step;
}

APART void take_steps(size_t count) {
    while (count > 0 && next_step < STEPS) {
        size_t index = next_step++;
        if (running->omitted[index]) continue;
        pthread_mutex_lock(&model_lock);
        begin_step(running->seed, index)->take();
        pthread_mutex_unlock(&model_lock);
        count--, scrub();
    }
}

/* Its collections stop the acting thread at any instruction. */
static atomic_bool quiet;
static void *make_noise(void *) {
    for (size_t size = 0; !quiet; size = (size + 4999) % (100 * KIB)) {
        USE(allocate_plainly(SCANNED, size));
        USE(allocate_plainly(SCANNED, size % 200));
        usleep(size % 8 ? 0 : 50);
    }
    return 0;
}

/* Once only this thread is left, the heap must hold exactly what the model says, and no finalizer be owed. */
APART size_t bytes_that_must_stay(void) {
    size_t bytes = 0;
    audit();
    for (size_t i = 0; i < WEAKS; i++) {
        bool target_lives = names_its_target(i) && weak_notes[i].target->seen == search;
        CHECK(target_lives || !read_weak(weaks[i]));
        bytes += weaks[i] ? WEAK_BYTES + bytes_kept_by(weaks[i]) : 0;
    }
    /* libgc's ordered finalizers on a cycle wait for each other for ever. */
    for (node *node = nodes; node < nodes + node_count; node++)
        for (int i = 0; !BREAKS_CYCLES && node->finalizer == ORDERED && i < node->field_count; i++)
            if (node->fields[i].target != node) reach(node->fields[i].target, check_whole);
    for (node *node = nodes; node < nodes + node_count; node++) {
        CHECK(node->seen == search || !node->finalizer);
        if (node->seen == search) bytes += node->slot_bytes + (node->finalizer ? TICKET_BYTES : 0);
    }
    return bytes;
}

APART void *new_dropped_node(void) {
    edge *root = &roots[STATICS][0];
    set_edge(root, 0, 0);
    node *made = link_new(root, SCANNED, 100);
    void *weak = new_weak(show(made->start), 0);
    set_edge(root, 0, 0);
    return weak;
}

/* Under malloc the C library has blocks of its own, and the stacks of ended threads are roots. So the live
 * bytes cannot be counted, and this shows only that being in the model keeps no object. */
APART void check_that_garbage_goes(void) {
    static void *watched[64];
    size_t left = 0;
    audit();
    for (size_t i = 0; i < COUNT(watched); i++) watched[i] = new_dropped_node();
    scrub(), collect();
    for (size_t i = 0; i < COUNT(watched); i++) left += read_weak(watched[i]) != 0;
    CHECK(left < COUNT(watched) / 4);
}

APART void reckon(size_t fixed_bytes) {
    size_t runs;
    do runs = finalizer_runs, scrub(), collect(), run_finalizers();
    while (finalizer_runs > runs);
    scrub(), collect();
    if (ON_MALLOC) return check_that_garbage_goes();
    size_t expected = fixed_bytes + bytes_that_must_stay(), live = stats().live_bytes;
    /* A thread that has been joined keeps its cache until the kernel has forgotten it, which can take a while. */
    for (int waits = 0; live > expected && waits < 100; waits++) usleep(10000), scrub(), collect(), live = stats().live_bytes;
    if (live != expected) dprintf(2, "%zu bytes are live, and %zu should be\n", live, expected);
    CHECK(live == expected);
}

APART void drop_roots(void) {
    for (int group = 0; group < GROUPS; group++)
        for (edge *root = roots[group]; root < roots[group] + GROUP; root++)
            if (word_of(root)) set_edge(root, 0, 0);
}

#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[roll(COUNT(((const char *[]){__VA_ARGS__})))]

/* Sets the collector's variables and our own by the seed. */
static const char *const MODE[] = {"TIDEMARK_GENERATIONS", "TIDEMARK_INCREMENTAL", "TIDEMARK_STRESS", "TIDEMARK_MARKERS",
                                   "TIDEMARK_VERIFY", "TIDEMARK_HEAP_LIMIT", "NOISE", "DEFERRED", "UNTRACKED",
                                   "TIDEMARK_MODE", "TIDEMARK_PAUSE_GOAL", "BARRIER"};

static void choose_mode(uint64_t seed) {
    dice = ~seed;
    const char *values[COUNT(MODE)], **value = values;
    *value++ = ONE_OF("0", "1", "always", "always", "always");
    *value++ = ONE_OF(0, "1");
    *value++ = ONE_OF(0, 0, "40", "200");
    *value++ = ONE_OF("1", "2", "4");
    *value++ = ONE_OF(0, "1");
    *value++ = ON_MALLOC ? 0 : ONE_OF(0, 0, 0, 0, "10M");
    *value++ = ONE_OF(0, "1");
    *value++ = ONE_OF(0, 0, "1");
    *value++ = ON_MALLOC ? 0 : ONE_OF(0, 0, 0, 0, 0, 0, 0, "1");
    *value++ = ON_MALLOC ? "collect" : 0;
    *value++ = values[1] ? ONE_OF(0, "0.1", "0.1") : 0;
    *value++ = ONE_OF(0, "1");
    for (size_t i = 0; i < COUNT(MODE); i++) values[i] ? setenv(MODE[i], values[i], 1) : unsetenv(MODE[i]);
}

/* The vault is a large object that holds a group of roots. Without stress it makes marking long enough
 * to be sliced and shared. */
static char **volatile vault;

APART void set_up(void) {
    static char *static_words[2][GROUP];
    size_t vault_words = (getenv("TIDEMARK_STRESS") ? 128 * KIB : 6 * MIB) / 8;
#ifdef __GLIBC__ /* On musl a filter that the program adds postpones collections. */
    if (getenv("UNTRACKED")) forbid_tracking();
#endif
    /* The collector's own fork handlers run inside ours for some seeds, and around them for others. */
    if (running->seed % 2) start_collector();
    CHECK(pthread_atfork(allocate_in_passing, allocate_in_passing, become_child) == 0);
    if (running->seed % 2 == 0) start_collector();
    nodes = unscanned(MOST_NODES * sizeof *nodes), roots = unscanned(GROUPS * sizeof *roots);
    weak_notes = unscanned(WEAKS * sizeof *weak_notes), declared_fiber = unscanned(sizeof *declared_fiber);
    CHECK((vault = allocate_plainly(SCANNED, vault_words * 8)));
    place_group(STATICS, static_words[0], 1), place_group(REVIVED, static_words[1], 1);
    place_group(VAULT, vault, (vault_words - 1) / (GROUP - 1));
    for (int i = 0; i < 2; i++) fiber_stacks[i] = unscanned(FIBER_STACK);
    set_fiber_stack(fiber_stacks[0], fiber_stacks[0] + FIBER_STACK, true);
    make_fiber(declared_fiber, fiber_with_roots, fiber_stacks[0], FIBER_STACK, 0);
    for (int i = 0; i < ACTORS; i++) sem_init(&actors[i].go, 0, 0), sem_init(&actors[i].back, 0, 0);
}

/* Runs a program, in a process whose collector has the settings of `choose_mode`. */
APART void run(const program *program) {
    char *words[GROUP];
    running = program, alarm(PATIENCE);
    set_up(), place_actor(0, words, local_words);
    scrub(), collect();
    size_t fixed_bytes = stats().live_bytes;

    pthread_t noise = (has_noise = getenv("NOISE")) ? start_mutator(make_noise, 0) : 0;
    take_steps(STEPS);
    quiet = true;
    if (has_noise) join_mutator(noise);
    for (size_t which = 1; which < ACTORS; which++) dismiss(which);
    place_group(FIBER, 0, 0), set_fiber_stack(fiber_stacks[0], fiber_stacks[0] + FIBER_STACK, false);
    drop_own_objects();

    is_ending = true;
    reckon(fixed_bytes), drop_roots(), reckon(fixed_bytes);
}
