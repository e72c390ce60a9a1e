/* The steps that change the object graph. Each does the same to the heap and to the model.
 *
 * A step draws all its choices from `dice`, which is seeded anew for it. So any subset of a program's steps
 * is a program too, and that is what lets a failure shrink. */
#include "graph.h"

/* Held for a whole step. Finalizers, which other threads may run, take it too. */
static pthread_mutex_t model_lock;

__attribute__((constructor)) static void make_model_lock(void) {
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&model_lock, &recursive);
}

static bool has_noise, is_ending;

/* A random walk from a root, which checks what it passes. Returns its last edge, which may be NULL's. */
static edge *walk(void) {
    edge *at;
    do at = &roots[roll(GROUPS)][roll(GROUP)];
    while (!word_of(at));
    while (at->target && (check_reachable(at->target), at->target->field_count) && roll(12))
        at = &at->target->fields[roll(at->target->field_count)];
    return at;
}

/* An edge that leads to an object, if one is found soon. */
static edge *walk_to_object(void) {
    for (int tries = 0; tries < 16; tries++) {
        edge *at = walk();
        if (at->target) return at;
    }
    return 0;
}

static size_t any_offset(const node *node) { return roll(2) ? 0 : roll(2) ? node->size : roll(node->size + 1); }
static void link_to(edge *at, node *target) { set_edge(at, target, any_offset(target)); }

/* Mostly small, and often next to a boundary between size classes or pages. */
static size_t any_size(enum kind kind) {
    size_t unit = (size_t)16 << roll(roll(6) ? 3 : 12), size = unit * roll(9) + (roll(2) ? roll(unit) : roll(3));
    size -= size > 0 && roll(2);
    return kind == DESCRIBED ? size / 16 * 16 : size;
}

/* Only a heap limit excuses a failure. */
static bool got(const void *result) { return CHECK(result || (errno == ENOMEM && getenv("TIDEMARK_HEAP_LIMIT"))), result; }

static node *link_new(edge *at, enum kind kind, size_t size) {
    if (node_count == MOST_NODES) return 0;
    size_t alignment = kind == ALIGNED ? (size_t)1 << roll(18) : 1;
    char *start = allocate(kind, size, alignment);
    if (!got(start)) return 0;
    CHECK((uintptr_t)start % 16 == 0 && (uintptr_t)start % alignment == 0 && (!is_zeroed(kind) || filled_with(start, 0, size)));
    node *made = &nodes[node_count++];
    *made = (node){.start = hide(start), .size = size, .kind = kind, .decoy = nodes[roll(node_count)].start};
    lay_out(made);
    /* What the edge led to usually stays, behind the new object. */
    if (at->target && made->field_count && roll(4)) link_to(&made->fields[roll(made->field_count)], at->target);
    link_to(at, made);
    USE(start);
    return made;
}

static enum kind any_kind(void) {
    static const enum kind OFTEN[] = {SCANNED, SCANNED, SCANNED, POINTER_FREE, DESCRIBED, TRACED};
    return roll(16) ? OFTEN[roll(COUNT(OFTEN))] : roll(2) ? ALIGNED : UNCOLLECTABLE;
}

static void add_object(void) {
    enum kind kind = any_kind();
    link_new(walk(), kind, any_size(kind));
}

/* Enough objects of one size to fill pages, since only full pages are watched for writes. */
static void add_tree(void) {
    enum kind kind = roll(2) ? SCANNED : roll(2) ? DESCRIBED : TRACED;
    size_t size = 64 << roll(4), count = roll(64 * KIB / size);
    node *first = link_new(walk(), kind, size), *last = first;
    for (size_t i = 0; last && i < count; i++) last = link_new(&first[i / FIELDS].fields[i % FIELDS], kind, size);
}

static void copy_pointer(void) {
    edge *from = walk_to_object();
    if (from) link_to(walk(), from->target);
}

/* The classic way to lose an object: take its only pointer from where marking has not been, and put it
 * where marking has. */
static void move_pointer(void) {
    edge *from = walk_to_object();
    if (!from) return;
    node *moved = from->target;
    char *volatile in_hand = show(moved->start);
    set_edge(from, 0, 0);
    link_to(walk(), moved);
    USE(in_hand);
}

static void drop_pointer(void) { set_edge(walk(), 0, 0); }

/* The only edge to an object whose finalizer no other thread can be about to run. */
static edge *walk_to_unshared(void) {
    edge *at = walk_to_object();
    return at && at->target->referrers == 1 && !(has_noise && at->target->revived && at->target->finalizer) ? at : 0;
}

static void free_node(node *node) {
    release(node->kind, show(node->start));
    for (int i = 0; i < FIELDS; i++) unlink_edge(&node->fields[i]);
    node->freed = true, node->moves++, node->finalizer = NO_FINALIZER;
}

static void free_object(void) {
    edge *at = walk_to_unshared();
    if (!at) return;
    node *doomed = at->target;
    char *volatile in_hand = show(doomed->start);
    set_edge(at, 0, 0), free_node(doomed);
    USE(in_hand);
}

static node *resizing;

static void resize_object(void) {
    edge *at = walk_to_unshared();
    if (!at) return;
    node *old = at->target;
    size_t size = roll(2) ? any_size(old->kind) : old->size * (2 + roll(5)) / 64 * 16, kept = size < old->size ? size : old->size;
    if (!can_resize(old->kind, size)) return;
    resizing = old;
    char *volatile in_hand[FIELDS];
    for (int i = 0; i < FIELDS; i++) in_hand[i] = value_of(&old->fields[i]);
    char *start = resize(old->kind, show(old->start), size);
    resizing = 0;
    if (!got(start)) return;
    CHECK(has_contents(old, start, kept) && (!is_zeroed(old->kind) || filled_with(start + kept, 0, size - kept)));
    old->moves += start != show(old->start), old->start = hide(start), old->size = size;
    lay_out(old), link_to(at, old);
    USE(in_hand), USE(start);
}

/* A finalizer's data, which only the collector keeps alive. */
typedef struct { node *node; uint64_t seal; bool revives; } ticket;
enum { TICKET_BYTES = 32, SEAL = 0x7ea1ed };
static size_t finalizer_runs;

static void note_revival(node *node) { node->revived = true; }

static void revive(node *node) {
    for (edge *root = roots[REVIVED]; root < roots[REVIVED] + GROUP; root++)
        if (!root->target) return search_from_roots(0), reach(node, note_revival), set_edge(root, node, 0);
}

/* For finalizers and fork handlers, which may allocate. */
static void allocate_in_passing(void) {
    char *garbage = allocate_plainly(SCANNED, 72);
    if (got(garbage)) CHECK(filled_with(garbage, 0, 72)), memset(garbage, 0xee, 72);
}

/* Whether the finalizer of `child` may run only after that of `parent`. */
static bool must_wait_for(node *parent, node *child) {
    if (parent->finalizer != ORDERED || !BREAKS_CYCLES) return parent->finalizer == ORDERED;
    search++, reach(child, 0);
    return parent->seen != search;
}

static void finalize(void *object, void *data) {
    ticket *ticket = data;
    CHECK(may_run_finalizers());
    allocate_in_passing();
    pthread_mutex_lock(&model_lock);
    CHECK(base_of(ticket) == ticket && ticket->seal == SEAL);
    node *dying = ticket->node;
    CHECK(show(dying->start) == object && dying->finalizer != NO_FINALIZER);
    check_whole(dying);
    for (int i = 0; i < dying->field_count; i++) {
        node *child = dying->fields[i].target;
        if (child && !child->freed) (must_wait_for(dying, child) ? check_reachable(child) : check_whole(child));
    }
    dying->finalizer = NO_FINALIZER, dying->finalized = true, finalizer_runs++;
    if (ticket->revives && !is_ending && dying != resizing) revive(dying);
    pthread_mutex_unlock(&model_lock);
    USE(object);
}

static void set_finalizer(void) {
    ticket *made = allocate_plainly(SCANNED, sizeof *made);
    edge *at = got(made) ? walk_to_object() : 0;
    /* A revived object's finalizer may be due, and a new one would be a second. */
    if (!at || (at->target->revived && at->target->finalizer)) return;
    node *chosen = at->target;
    *made = (ticket){chosen, SEAL, roll(4) == 0};
    chosen->finalizer = roll(8) ? ORDERED + roll(2) : NO_FINALIZER;
    attach_finalizer(show(chosen->start), chosen->finalizer, chosen->finalizer ? finalize : 0, made);
}

enum { WEAKS = 48, WEAK_BYTES = 16 };
static void *weaks[WEAKS];
static struct { node *target; hidden pointer; int moves; } *weak_notes;

static void add_weak_reference(void) {
    edge *at = walk_to_object();
    if (!at || !can_be_weak_target(at->target->kind)) return;
    node *target = at->target;
    size_t index = roll(WEAKS);
    size_t offset = any_offset(target);
    void *made = new_weak(show(target->start), offset);
    if (got(made)) weaks[index] = made, weak_notes[index] = (typeof(*weak_notes)){target, hide(show(target->start) + offset), target->moves};
}

static bool names_its_target(size_t index) { return weaks[index] && weak_notes[index].moves == weak_notes[index].target->moves; }

/* What a weak reference still yields must be whole, and lives on once the program holds it. */
static void read_weak_reference(void) {
    size_t index = roll(WEAKS);
    char *pointer = read_weak(weaks[index]);
    CHECK(!pointer || pointer == show(weak_notes[index].pointer));
    if (pointer && names_its_target(index)) check_reachable(weak_notes[index].target), link_to(walk(), weak_notes[index].target);
    USE(pointer);
}

static void audit(void) {
    search_from_roots(check_reachable);
    for (size_t i = 0; i < WEAKS; i++)
        if (names_its_target(i) && weak_notes[i].target->seen == search && !weak_notes[i].target->revived)
            CHECK(read_weak(weaks[i]) == show(weak_notes[i].pointer));
}
