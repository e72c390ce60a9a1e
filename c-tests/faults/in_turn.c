/* Makes each of the collector's system calls fail in turn, once and then for good, under a program that uses
 * every table that the collector has. Nothing may be lost, and all must work once the failures end.
 *
 * Where a call is made very often only a sample of the turns is taken, unless the argument is `all`. */
// link: shared
// env: TIDEMARK_MARKERS=3 TIDEMARK_GENERATIONS=always
// env: TIDEMARK_MARKERS=3 TIDEMARK_INCREMENTAL=1
// timeout: 120
#include "interpose.h"

static const struct fault {
    const char *name;
    long call;
    int error;
    enum { USUAL = 1 } traits; /* USUAL: any system sees it. */
} faults[] = {
    {"mmap", SYS_mmap, ENOMEM, USUAL},
    {"mremap", SYS_mremap, ENOMEM, USUAL},
    {"munmap", SYS_munmap, ENOMEM, 0},
    {"madvise", SYS_madvise, EINVAL, USUAL},
    {"msync", SYS_msync, EPERM, USUAL},
    {"clone", SYS_clone, EAGAIN, SEES_CLONE ? USUAL : 0},
    {"openat", SYS_openat, EMFILE, USUAL},
    {"read", SYS_read, EIO, 0},
    {"getdents64", SYS_getdents64, ENOMEM, 0},
    {"userfaultfd", SYS_userfaultfd, EMFILE, 0},
    {"fcntl", SYS_fcntl, EMFILE, 0},
    {"ioctl", SYS_ioctl, ENOMEM, 0},
};

/* The calls from `first` to `last` fail. The parent shares this with its children. */
static struct plan {
    const struct fault *fault;
    long first, last;
    atomic_long calls, failures;
    atomic_bool armed;
} *plan;

static int intercept(long call, long arguments[6]) {
    /* Refusing this one would hide the emulator from the collector. */
    if (call == SYS_madvise && arguments[1] == 0 && emulated()) return 0;
    if (!plan || !plan->armed || call != plan->fault->call) return 0;
    long turn = plan->calls++;
    if (turn < plan->first || turn > plan->last) return 0;
    plan->failures++;
    return plan->fault->error;
}

enum { WIDE = 20000, WATCHED = 600, RANGES = 200 };

/* More roots than the mark stack starts with room for. */
static struct cell *wide[WIDE];
static gc_weak *weak[WATCHED];
static atomic_int finalized, stage;

static void finalize(void *object, void *wanted) {
    CHECK(!wanted && verify(object));
    finalized++;
}

/* Never calls the collector before the end, so it has to be found. */
static void *hold(void *list) {
    await(&stage, 1);
    verify(list);
    return list;
}

static void *allocate(void *unused) {
    (void)unused;
    struct cell *list = list_of(500);
    gc_collect();
    return list;
}

/* Returns how many unreachable objects have a finalizer. */
HELPER int watch(void) {
    int doomed = 0;
    for (int i = 0; i < WATCHED; i++) {
        struct cell *garbage = list_of(2);
        doomed += garbage && gc_set_finalizer(garbage, finalize, NULL) == 0;
        if (!wide[i]) continue;
        gc_set_finalizer(wide[i], finalize, "still reachable");
        weak[i] = gc_weak_new(wide[i]);
    }
    return doomed;
}

/* Grows an array of lists beyond the small sizes, as far as memory allows. */
HELPER struct cell **grow(size_t *length) {
    struct cell **array = NULL;
    for (size_t wanted = 16; wanted < 100000; wanted *= 4) {
        struct cell **larger = gc_realloc(array, wanted * sizeof *array);
        if (!larger) break;
        array = larger;
        array[wanted - 1] = list_of(10);
        *length = wanted;
    }
    return array;
}

/* Leaves enough free pages behind for some to be given back. */
HELPER void spike(void) {
    void *volatile blocks[10];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = gc_malloc_atomic(6 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = NULL;
}

static void program(void) {
    alarm(emulated() ? 100 : 20);
    struct cell **outside = calloc(RANGES, sizeof *outside);
    plan->armed = true;
    struct cell *local = list_of(100);
    for (int i = 0; i < WIDE; i++) wide[i] = list_of(2);
    for (int i = 0; i < RANGES; i++)
        if (gc_add_roots(&outside[i], &outside[i + 1]) == 0) outside[i] = list_of(3);
    int doomed = watch();
    size_t length = 0;
    struct cell **array = grow(&length);
    pthread_t holder = spawn(hold, list_of(100)), allocator = spawn(allocate, NULL);
    spike();
    gc_collect();
    /* Old objects come to hold the only pointers to new ones. */
    for (int round = 0; round < 3; round++) {
        for (int i = WATCHED + round; i < WIDE; i += 50)
            if (wide[i] && wide[i]->next) wide[i]->next = extend(NULL) ?: wide[i]->next;
        for (int i = 0; i < 8; i++) gc_malloc_atomic(5 * MIB);
        churn(MIB / 4);
    }
    plan->armed = false;

    check_health();
    stage = 1;
    void *held, *made;
    CHECK(pthread_join(holder, &held) == 0 && pthread_join(allocator, &made) == 0);
    verify(local), verify(held), verify(made);
    for (int i = 0; i < WIDE; i++) verify(wide[i]);
    for (int i = 0; i < RANGES; i++) verify(outside[i]);
    for (size_t i = 0; i < length; i++) verify(array[i]);
    for (int i = 0; i < WATCHED; i++) CHECK(!weak[i] || gc_weak_get(weak[i]) == wide[i]);
    gc_collect();
    CHECK(finalized <= doomed && finalized >= doomed * 9 / 10);
}

/* Returns how many calls failed. */
static long run(const struct fault *fault, long first, long last) {
    *plan = (struct plan){.fault = fault, .first = first, .last = last};
    if (!succeeds(program)) {
        fprintf(stderr, "with %s failing from call %ld to call %ld\n", fault->name, first, last);
        exit(1);
    }
    return plan->failures;
}

int main(int count, char **arguments) {
    long most = count > 1 && !strcmp(arguments[1], "all") ? 1 << 30 : emulated() ? 1 : 8;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(plan != MAP_FAILED);
    for (const struct fault *fault = faults; fault < faults + COUNT(faults); fault++) {
        run(fault, -1, -1);
        long calls = plan->calls, runs = 0;
        /* Every failure to get memory takes a path of its own. */
        bool is_memory = fault->call == SYS_mmap || fault->call == SYS_mremap;
        long step = is_memory && !emulated() ? 1 : 1 + calls / most;
        for (long turn = 0; turn < calls; turn += step) {
            runs += run(fault, turn, turn) > 0;
            runs += run(fault, turn, 1L << 60) > 0;
        }
        printf("%s: %ld calls, %ld runs with failures\n", fault->name, calls, runs);
        CHECK(runs > 0 || !(fault->traits & USUAL) || emulated());
    }
}
