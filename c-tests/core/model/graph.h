/* The model: an exact copy of the object graph, which keeps nothing alive. */

/* An address that no collection recognises. A collecting malloc scans the model's memory like any other. */
typedef struct { uintptr_t negated; } hidden;
static hidden hide(const volatile void *address) { return (hidden){-(uintptr_t)address}; }
static char *show(hidden address) { return (char *)-address.negated; }

enum { FIELDS = 4, MOST_NODES = 1 << 17 };

typedef struct node node;

/* A word that should hold a pointer to `offset` bytes into `target`, or NULL. */
typedef struct { hidden word; node *target; size_t offset; } edge;
static char *volatile *word_of(const edge *edge) { return (char **)show(edge->word); }

struct node {
    hidden start;
    size_t size, slot_bytes;
    enum kind kind;
    int field_count;
    edge fields[FIELDS];
    /* An address in a word that is not traced, which must keep nothing. */
    hidden decoy;
    /* The edges that lead here, even from garbage, and how often the object has moved or been freed. */
    int referrers, moves;
    bool freed, finalized;
    /* It was unreachable until a finalizer revived it, so it may have been finalized and its links cleared. */
    bool revived;
    enum finalizer finalizer;
    unsigned seen;
};

static node *nodes;
static size_t node_count;

/* Roots come in groups, one for each place where a program can keep pointers. */
enum { ACTORS = 3, GROUP = 6 };
enum group { STATICS, RANGE, VAULT, FIBER, REVIVED, STACKS, LOCALS = STACKS + ACTORS, GROUPS = LOCALS + ACTORS };
static edge (*roots)[GROUP];

static char *value_of(const edge *edge) { return edge->target ? show(edge->target->start) + edge->offset : 0; }

static void write_edge(const edge *edge) {
    char *value = value_of(edge);
    *word_of(edge) = value, wrote(word_of(edge), value);
}

static void unlink_edge(edge *edge) {
    if (edge->target) edge->target->referrers--;
    edge->target = 0;
}

static void set_edge(edge *edge, node *target, size_t offset) {
    unlink_edge(edge);
    if (target) target->referrers++;
    edge->target = target, edge->offset = offset;
    write_edge(edge);
}

/* Puts a group's roots `stride` words apart, or with NULL for `words` removes them. */
static void place_group(enum group group, void *words, size_t stride) {
    for (int i = 0; i < GROUP; i++) {
        unlink_edge(&roots[group][i]);
        roots[group][i].word = hide(words ? (char **)words + i * stride : 0);
        if (words) *word_of(&roots[group][i]) = 0;
    }
}

static bool is_precise(enum kind kind) { return kind == DESCRIBED || kind == TRACED; }
static bool has_decoy(const node *node) { return node->size >= 16 && (is_precise(node->kind) || node->kind == POINTER_FREE); }
static int filler(const node *node) { return 0x80 | (node - nodes) % 127; }

/* Spreads the fields from the object's first word to its last, and writes all of it. */
static void lay_out(node *node) {
    size_t stride = is_precise(node->kind) ? 2 : 1, places = (node->size / 8 + stride - 1) / stride;
    node->field_count = node->kind == POINTER_FREE ? 0 : places < FIELDS ? places : FIELDS;
    node->slot_bytes = slot_bytes_of(show(node->start));
    memset(show(node->start), filler(node), node->size);
    for (int i = 0; i < FIELDS; i++) {
        edge *field = &node->fields[i];
        field->word = hide((char **)show(node->start) + stride * (places <= FIELDS ? (size_t)i : i * (places - 1) / (FIELDS - 1)));
        if (i < node->field_count) write_edge(field);
        else unlink_edge(field);
    }
    if (has_decoy(node)) ((char **)show(node->start))[1] = show(node->decoy);
}

/* Whether the first `size` bytes at `start` are those of the node's object. */
static bool has_contents(const node *node, const char *start, size_t size) {
    size_t from = 0;
    for (int i = 0; i <= node->field_count; i++) {
        size_t to = i < node->field_count ? (size_t)(show(node->fields[i].word) - show(node->start)) : size;
        if (to > size) to = size;
        if (has_decoy(node) && from <= 8 && to >= 16) {
            if (!filled_with(start + from, filler(node), 8 - from) || ((char **)start)[1] != show(node->decoy)) return false;
            from = 16;
        } else if (has_decoy(node) && from <= 8 && to > 8) {
            to = 8, size = 8;
        }
        if (!filled_with(start + from, filler(node), to - from)) return false;
        if (to + 8 > size) break;
        if (*(char **)(start + to) != value_of(&node->fields[i])) return false;
        from = to + 8;
    }
    return true;
}

static void check_whole(node *node) {
    CHECK(base_of(show(node->start) + node->size) == show(node->start) && size_of(show(node->start)) >= node->size);
    CHECK(has_contents(node, show(node->start), node->size));
}

static void check_reachable(node *node) { check_whole(node), CHECK(!node->finalized || node->revived); }

/* A search visits each node once, until the next one begins. */
static unsigned search;

static void reach(node *from, void (*visit)(node *)) {
    static node **pending;
    size_t count = 0;
    if (!pending) pending = unscanned((FIELDS * MOST_NODES + 1) * sizeof *pending);
    for (pending[count++] = from; count > 0;) {
        node *next = pending[--count];
        if (!next || next->seen == search) continue;
        next->seen = search;
        if (visit) visit(next);
        for (int i = 0; i < next->field_count; i++) pending[count++] = next->fields[i].target;
    }
}

static void search_from_roots(void (*visit)(node *)) {
    search++;
    for (int i = 0; i < GROUPS * GROUP; i++) {
        edge *root = &roots[i / GROUP][i % GROUP];
        CHECK(!word_of(root) || *word_of(root) == value_of(root));
        reach(root->target, visit);
    }
    for (node *node = nodes; node < nodes + node_count; node++)
        if (node->kind == UNCOLLECTABLE && !node->freed) reach(node, visit);
}
