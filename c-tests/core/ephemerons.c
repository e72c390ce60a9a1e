/* An ephemeron keeps its value while it and its key are reachable, and no longer. */
// env: TIDEMARK_VERIFY=1 TIDEMARK_MARKERS=3
#include "check.h"

static probe key, value;
static void *volatile held_key, *volatile held_value;
static gc_ephemeron *volatile ephemeron;

APART void make(void) { CHECK((ephemeron = gc_ephemeron_new(held_key = new_probed(&key), new_probed(&value)))); }
APART bool is_intact(void) {
    return gc_ephemeron_key(ephemeron) == gc_weak_get(key.weak) && gc_ephemeron_value(ephemeron) == gc_weak_get(value.weak) &&
           is_whole(&key) && is_whole(&value);
}
APART bool is_cleared(void) { return !gc_ephemeron_key(ephemeron) && !gc_ephemeron_value(ephemeron); }

static void the_value_lives_as_long_as_the_key(void) {
    make(), KEPT(&value), CHECK(is_intact());
    held_key = 0;
    FREED(&value), CHECK(is_gone(&key) && is_cleared());
}

static void the_value_dies_with_the_ephemeron(void) { make(), ephemeron = 0, FREED(&value), KEPT(&key); }

APART void read_value(void) { held_value = gc_ephemeron_value(ephemeron); }

static void a_value_that_was_read_outlives_the_key(void) {
    make(), read_value(), held_key = 0;
    KEPT(&value), CHECK(is_cleared());
}

APART void make_pointing_back(void) {
    void **back = gc_malloc(sizeof *back);
    *back = held_key = new_probed(&key);
    ephemeron = gc_ephemeron_new((char *)held_key + 9, back);
}

static void a_value_does_not_keep_its_own_key(void) {
    make_pointing_back(), KEPT(&key), CHECK(!is_cleared());
    held_key = 0;
    FREED(&key), CHECK(is_cleared());
}

APART void make_with_key(void *any) { ephemeron = gc_ephemeron_new(held_key = any, new_probed(&value)); }

static void keys_outside_the_heap_never_die(void) {
    FAILS_WITH(EINVAL, !gc_ephemeron_new(0, &key));
    CHECK(!gc_ephemeron_key(0) && !gc_ephemeron_value(0));
    make_with_key((void *)43), KEPT(&value);
}

APART void make_tagged(void) {
    uintptr_t tag = (uintptr_t)0x7ffd << 48;
    held_key = new_probed(&key);
    ephemeron = gc_ephemeron_new((void *)((uintptr_t)held_key | tag), (void *)((uintptr_t)new_probed(&value) | tag));
}

static void keys_and_values_may_be_tagged(void) {
    CHECK(gc_set_pointer_mask(0xffffffffffff) == 0);
    make_tagged(), KEPT(&value);
    held_key = 0;
    FREED(&value), CHECK(is_cleared());
}

APART void free_key_and_allocate_its_like(void *(*allocate)(size_t)) {
    make_with_key(allocate(PROBED_SIZE));
    gc_free(held_key);
    held_key = allocate(PROBED_SIZE);
    CHECK(held_key != gc_ephemeron_key(ephemeron));
}

static void freeing_a_key_clears_it_by_the_next_collection(void) {
    free_key_and_allocate_its_like(gc_malloc), COLLECT(), CHECK(is_cleared());
    free_key_and_allocate_its_like(gc_malloc_uncollectable), COLLECT(), CHECK(is_cleared());
    FREED(&value);
}

APART void free_ephemeron(void) {
    gc_free(ephemeron);
    ephemeron = memset(gc_malloc_atomic(15), CANARY, 15);
}

static void a_freed_ephemeron_is_not_written_after_reuse(void) {
    make(), free_ephemeron(), held_key = 0;
    FREED(&value), CHECK(filled_with(ephemeron, CANARY, 15));
}

static void revive_key(void *object, void *) { CHECK(is_cleared()), held_key = object; }
APART void drop_finalized_key(void) { gc_set_finalizer(held_key, revive_key, 0), held_key = 0; }

static void it_is_cleared_before_the_keys_finalizer(void) {
    make(), drop_finalized_key();
    FREED(&value), CHECK(held_key && is_cleared());
}

static void revive_ephemeron(void *holder, void *) { ephemeron = *(gc_ephemeron **)holder; }

APART void hide_in_finalized_holder(void) {
    gc_ephemeron **holder = gc_malloc(sizeof *holder);
    *holder = ephemeron, ephemeron = 0;
    gc_set_finalizer(holder, revive_ephemeron, 0);
}

static void a_finalizer_finds_the_values_of_live_keys(void) {
    make(), hide_in_finalized_holder();
    collect_and_reuse(), collect_and_reuse();
    void *found = gc_ephemeron_value(ephemeron);
    CHECK(found && gc_base(found) == found && filled_with(found, CANARY, PROBED_SIZE));
}

/* Each value leads to the next key through another object. A quadratic search would not end within the time limit. */
enum { LINKS = 200000 };
enum order { FORWARD, BACKWARD, SHUFFLED, NESTED };
struct node { void *next; size_t number; };
static gc_ephemeron **volatile links;

APART void make_chain(enum order order) {
    struct node **keys = gc_calloc(LINKS + 1, sizeof *keys);
    size_t *turns = malloc(LINKS * sizeof *turns);
    uint64_t seed = 1;
    for (size_t i = 0; i <= LINKS; i++) keys[i] = gc_malloc(sizeof **keys);
    for (size_t i = 0; i < LINKS; i++) {
        size_t other = order == SHUFFLED ? next_random(&seed) % (i + 1) : i;
        turns[i] = turns[other], turns[other] = order == FORWARD ? i : LINKS - 1 - i;
    }
    links = gc_calloc(LINKS + 1, sizeof *links);
    for (size_t turn = 0; turn < LINKS; turn++) {
        size_t i = turns[turn];
        struct node *node = gc_malloc(sizeof *node);
        *node = (struct node){keys[i + 1], i};
        /* Here only the value before leads to an ephemeron, too. */
        if (order == NESTED) keys[i + 1]->next = links[i + 1], links[i + 1] = 0;
        CHECK((links[i] = gc_ephemeron_new(keys[i], node)));
    }
    held_key = keys[0];
    explicit_bzero(keys, (LINKS + 1) * sizeof *keys), free(turns);
}

APART size_t length_of_chain(enum order order) {
    size_t length = 0;
    for (gc_ephemeron *link = links[0]; gc_ephemeron_key(link); length++) {
        struct node *node = gc_ephemeron_value(link);
        CHECK(gc_base(node) == node && node->number == length);
        link = order == NESTED ? ((struct node *)node->next)->next : links[length + 1];
    }
    return length;
}

static void check_chain(enum order order) {
    gc_disable(), make_chain(order), gc_enable();
    COLLECT(), CHECK(length_of_chain(order) == LINKS);
    held_key = 0;
    COLLECT(), CHECK(length_of_chain(order) == 0);
}

static void a_forward_chain(void) { check_chain(FORWARD); }
static void a_backward_chain(void) { check_chain(BACKWARD); }
static void a_shuffled_chain(void) { check_chain(SHUFFLED); }
static void a_nested_chain(void) { check_chain(NESTED); }

/* Moves a cursor along a chain while collections come of their own accord. Only the cursor keeps the rest of the
 * chain, so each value is read, and its key dropped, at some moment of a collection. */
static void walk_a_chain_under(const char *setting, const char *choice) {
    setenv(setting, choice, 1), unsetenv("TIDEMARK_VERIFY");
    COLLECT(), make_chain(SHUFFLED);
    uint64_t before = stats().collections;
    for (size_t i = 0; i < LINKS; i++) {
        struct node *node = gc_ephemeron_value(links[i]);
        held_key = 0;
        churn(i % 512 ? 0 : 512 * KIB, sizeof *node << 4 * (i / 512 % 2));
        CHECK(node && gc_base(node) == node && node->number == i && gc_base(node->next));
        held_key = node->next;
    }
    CHECK(stats().collections > before);
}

static void a_chain_under_minor_collections(void) { walk_a_chain_under("TIDEMARK_GENERATIONS", "always"); }
static void a_chain_under_short_pauses(void) { walk_a_chain_under("TIDEMARK_INCREMENTAL", "1"); }

TESTS(TEST(the_value_lives_as_long_as_the_key), TEST(the_value_dies_with_the_ephemeron),
      TEST(a_value_that_was_read_outlives_the_key), TEST(a_value_does_not_keep_its_own_key),
      TEST(keys_outside_the_heap_never_die), TEST(keys_and_values_may_be_tagged),
      TEST(freeing_a_key_clears_it_by_the_next_collection), TEST(a_freed_ephemeron_is_not_written_after_reuse),
      TEST(it_is_cleared_before_the_keys_finalizer), TEST(a_finalizer_finds_the_values_of_live_keys),
      TEST(a_forward_chain), TEST(a_backward_chain), TEST(a_shuffled_chain), TEST(a_nested_chain),
      TEST(a_chain_under_minor_collections), TEST(a_chain_under_short_pauses))
