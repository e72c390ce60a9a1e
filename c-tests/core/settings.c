/* The TIDEMARK_* variables: what each does, and what a bad value says. */
#include "check.h"

static void collect_twice(void) { CHECK(gc_malloc(100)), gc_collect(), gc_collect(); }

static void nothing_is_printed_unasked(void) { CHECK(!*errors_of(collect_twice, 0)); }

static void the_log_has_a_line_for_each_collection(void) {
    setenv("TIDEMARK_LOG", " Yes\r", 1);
    const char *log = errors_of(collect_twice, 0), *second = strchr(log, '\n') + 1;
    CHECK(strstr(log, "tidemark: collection 1 full: live ") == log && strstr(log, "mode full\n"));
    CHECK(strstr(second, "tidemark: collection 2 full: ") == second && !strchr(second, '\n')[1]);
}

static void stress_collects_at_every_nth_allocation(void) {
    setenv("TIDEMARK_STRESS", "10", 1);
    for (int i = 0; i < 200; i++) CHECK(gc_malloc(i % 7 ? 16 : 50000));
    CHECK(stats().collections == 20);
}

static void the_heap_limit_holds(void) {
    setenv("TIDEMARK_HEAP_LIMIT", "3M", 1);
    CHECK(gc_malloc(2 * MIB) && !gc_malloc(3 * MIB));
}

static void the_least_heap_puts_off_the_first_collection(void) {
    setenv("TIDEMARK_MIN_HEAP", "16 MiB", 1);
    churn(14 * MIB, 1000);
    CHECK(stats().collections == 0);
    churn(4 * MIB, 1000);
    CHECK(stats().collections == 1);
}

static void a_bad_value_is_named_and_ignored(void) {
    const char *const bad[][2] = {
        {"TIDEMARK_LOG", "2"},        {"TIDEMARK_VERIFY", "maybe"},       {"TIDEMARK_STRESS", "-1"},
        {"TIDEMARK_STRESS", "1e3"},   {"TIDEMARK_INCREMENTAL", "always"}, {"TIDEMARK_GENERATIONS", "some"},
        {"TIDEMARK_MARKERS", "two"},  {"TIDEMARK_HEAP_LIMIT", "1.5G"},    {"TIDEMARK_HEAP_LIMIT", "99999999999T"},
        {"TIDEMARK_MIN_HEAP", "12Q"},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        char expected[100];
        snprintf(expected, sizeof expected, "tidemark: ignoring %s=%s: expected ", bad[i][0], bad[i][1]);
        setenv(bad[i][0], bad[i][1], 1);
        const char *message = errors_of(collect_twice, 0);
        CHECK(strstr(message, expected) == message && !strchr(message, '\n')[1]);
        setenv(bad[i][0], "", 1);
    }
}

static void collect_with_a_long_root(void) {
    char *root = memset(unscanned(16 * MIB), 1, 16 * MIB);
    CHECK(gc_add_roots(root, root + 16 * MIB) == 0);
    gc_collect();
}

static void a_byte_of_a_long_root_is_logged_as_one_of_work(void) {
    setenv("TIDEMARK_LOG", "1", 1);
    const char *work = strstr(errors_of(collect_with_a_long_root, 0), "work ");
    CHECK(work && atoi(work + 5) * KIB >= 16 * MIB && atoi(work + 5) * KIB < 24 * MIB);
}

static void allocate_a_while(void) { churn(8 * MIB, 1000), collect_twice(); }

static void the_largest_values_do_no_harm(void) {
    const char *const names[] = {"TIDEMARK_STRESS", "TIDEMARK_MARKERS", "TIDEMARK_HEAP_LIMIT", "TIDEMARK_MIN_HEAP"};
    for (int incremental = 0; incremental < 2; incremental++)
        for (size_t i = 0; i < COUNT(names); i++) {
            setenv("TIDEMARK_INCREMENTAL", incremental ? "1" : "0", 1), setenv(names[i], "18446744073709551615", 1);
            const char *said = errors_of(allocate_a_while, 0);
            CHECK(!*said || (incremental && strstr(said, "no short pauses")));
            unsetenv(names[i]);
        }
}

TESTS(TEST(nothing_is_printed_unasked), TEST(the_log_has_a_line_for_each_collection),
      TEST(stress_collects_at_every_nth_allocation), TEST(the_heap_limit_holds),
      TEST(the_least_heap_puts_off_the_first_collection), TEST(a_bad_value_is_named_and_ignored),
      TEST(a_byte_of_a_long_root_is_logged_as_one_of_work), TEST(the_largest_values_do_no_harm))
