/* Settings, the environment, events, statistics, and the calls that start and hold off collections. */
// link: shared
#include "scenario.h"

static void *volatile held[MANY];

static void defaults_and_variables_agree_with_the_calls(void) {
    MUST(!GC_is_init_called());
    GC_INIT();
    MUST(GC_is_init_called() && GC_get_gc_no() == 1 && GC_get_version() == 0x08020c);
#define VARIABLE(name, initial, other) \
    MUST(GC_get_##name() == initial && GC_##name == initial); \
    GC_set_##name(other); \
    MUST(GC_##name == other); \
    GC_##name = initial; \
    MUST(GC_get_##name() == initial)
    VARIABLE(all_interior_pointers, 1, 0); VARIABLE(java_finalization, 1, 0); VARIABLE(finalize_on_demand, 0, 1);
    VARIABLE(free_space_divisor, 3, 9); VARIABLE(time_limit, GC_TIME_UNLIMITED, 5); VARIABLE(full_freq, 19, 2);
    VARIABLE(no_dls, 0, 1); VARIABLE(find_leak, 0, 1); VARIABLE(dont_expand, 0, 1); VARIABLE(max_retries, 0, 4);
    VARIABLE(dont_precollect, 0, 1); VARIABLE(non_gc_bytes, 0, 64);
#define SETTING(name, initial, other) \
    MUST(GC_get_##name() == initial); \
    GC_set_##name(other); \
    MUST(GC_get_##name() == other)
    SETTING(allocd_bytes_per_finalizer, 10000, 7); SETTING(min_bytes_allocd, 1, 9); SETTING(rate, 10, 3);
    SETTING(max_prior_attempts, 1, 2); SETTING(force_unmap_on_gcollect, 0, 1); SETTING(manual_vdb_allowed, 0, 1);
    GC_set_time_limit_tv((struct GC_timeval_s){4, 500});
    MUST(GC_get_time_limit() == 4 && GC_get_time_limit_tv().tv_nsec == 500);
    GC_gcollect();
    MUST(GC_gc_no == 2 && GC_get_gc_no() == 2);
}

static GC_word collections_in(size_t bytes) {
    GC_word before = GC_get_gc_no();
    for (size_t done = 0; done < bytes; done += 1000) MUST(GC_malloc_atomic(1000));
    return GC_get_gc_no() - before;
}

static int always(void) { return 1; }
static int never(void) { return 0; }

static void collections_can_be_held_off(void) {
    GC_INIT();
    GC_disable(), GC_disable(), GC_enable();
    GC_gcollect();
    MUST(GC_is_disabled() && GC_dont_gc == 1 && !GC_try_to_collect(never) && !collections_in(20 * MB));
    GC_dont_gc = 0;
    MUST(GC_get_gc_no() == 1 && !GC_try_to_collect(always) && GC_get_gc_no() == 1);
    GC_set_stop_func(always);
    GC_gcollect();
    MUST(GC_get_gc_no() == 1 && GC_try_to_collect(never) && GC_get_gc_no() == 2);
    GC_set_stop_func(never);
    GC_set_disable_automatic_collection(1);
    MUST(!collections_in(40 * MB));
    GC_gcollect();
    GC_set_disable_automatic_collection(0);
    MUST(GC_get_gc_no() == 3 && collections_in(200 * MB));
    while (GC_collect_a_little()) {}
}

static void an_expanded_heap_is_used_up_first_and_costs_nothing_before(void) {
    GC_INIT();
    long resident = hz_status("VmRSS:");
    MUST(GC_expand_hp(128 * MB) && GC_get_heap_size() >= 128 * MB && GC_get_free_bytes() >= 127 * MB);
    MUST(hz_status("VmRSS:") - resident < 8 * 1024 && collections_in(100 * MB) == 0 && collections_in(100 * MB) > 0);
}

static void the_divisor_trades_memory_for_collections(void) {
    for (int i = 0; i < MANY; i++) held[i] = GC_malloc(MB / 2);
    GC_set_free_space_divisor(12);
    GC_gcollect();
    GC_word often = collections_in(200 * MB);
    GC_set_free_space_divisor(1);
    GC_gcollect();
    MUST(2 * collections_in(200 * MB) < often);
}

static void the_environment_is_read_at_start_and_not_at_load(void) {
    setenv("GC_INITIAL_HEAP_SIZE", "40M", 1), setenv("GC_MAXIMUM_HEAP_SIZE", "65536k", 1);
    setenv("GC_FREE_SPACE_DIVISOR", "7", 1), setenv("GC_DONT_GC", "1", 1), setenv("GC_MARKERS", "1", 1);
    setenv("GC_ALL_INTERIOR_POINTERS", "1", 1), setenv("GC_FULL_FREQUENCY", "5", 1);
    GC_set_all_interior_pointers(0);
    GC_set_warn_proc(GC_ignore_warn_proc);
    MUST(GC_malloc(1) && GC_get_heap_size() >= 40 * MB && !GC_malloc_atomic(65 * MB));
    MUST(GC_get_free_space_divisor() == 7 && GC_is_disabled() && GC_get_all_interior_pointers());
    GC_start_mark_threads();
    MUST(GC_get_parallel() == 0 && GC_get_full_freq() == 5);
}

static void start_with_a_bad_size(void) {
    setenv("GC_MAXIMUM_HEAP_SIZE", "12 apples", 1);
    MUST(GC_malloc(20 * MB));
}

static void log_two_collections(void) {
    setenv("GC_PRINT_STATS", "1", 1);
    GC_INIT();
    GC_gcollect(), GC_gcollect();
}

static void dump(void) { GC_malloc(1), GC_dump(), GC_dump_named("high water"), GC_dump_regions(), GC_dump_finalization(); }

static void messages_appear_only_when_asked_for(void) {
    int status;
    MUST(strstr(output_of(start_with_a_bad_size, &status), "GC_MAXIMUM_HEAP_SIZE") && status == 0);
    MUST(occurrences(output_of(log_two_collections, &status), "\n") >= 2 && status == 0);
    MUST(strstr(output_of(dump, &status), "high water") && status == 0);
    MUST(!*output_of(collections_can_be_held_off, &status) && status == 0);
    MUST(strstr(output_of(GC_abort_on_oom, &status), "memory") && WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

void GC_printf(const char *format, ...), GC_log_printf(const char *format, ...);

static void print_to_each_channel(void) {
    setenv("GC_LOG_FILE", "gc.log", 1), setenv("GC_ONLY_LOG_TO_FILE", "1", 1);
    GC_INIT();
    GC_printf("%d %s %.1f %d %d %d %d %d %d\n", 1, "two", 3.5, 4, 5, 6, 7, 8, 9);
    GC_log_printf("to the file\n");
    GC_set_log_fd(1);
    GC_log_printf("to the output\n");
}

static void the_log_goes_where_it_is_sent(void) {
    int status;
    char logged[100] = "";
    unlink("gc.log");
    MUST(!strcmp(output_of(print_to_each_channel, &status), "1 two 3.5 4 5 6 7 8 9\nto the output\n") && status == 0);
    MUST(read(open("gc.log", O_RDONLY), logged, sizeof logged - 1) > 0 && !strcmp(logged, "to the file\n"));
}

static char order[100];
static pthread_t other;
static void note(char letter) { order[strlen(order)] = letter; }
static void on_event(GC_EventType event) { note("SmMrRExXyY"[event]); }
static void on_start(void) { note(GC_get_total_bytes() ? 'c' : '?'); }
static void on_roots(void) { note('o'); }
static void on_thread(GC_EventType event, void *thread) {
    MUST(pthread_equal((pthread_t)thread, other));
    note(event == GC_EVENT_THREAD_SUSPENDED ? '-' : '+');
}

static atomic_int ready;
static void *park(void *unused) { hz_park(0, &ready); }

static void events_come_in_order(void) {
    GC_malloc(5000);
    other = hz_thread(park, 0);
    hz_await(&ready, 1);
    GC_set_on_collection_event(on_event), GC_set_start_callback(on_start);
    GC_set_push_other_roots(on_roots), GC_set_on_thread_event(on_thread);
    GC_gcollect();
    CHECK(!strcmp(order, "Scx-XmoMy+YrRE"), "the order was %s", order);
}

static GC_word reported_size;
static void on_resize(GC_word bytes) { reported_size = bytes; }

static void statistics_add_up(void) {
    GC_word heap, free_bytes, unmapped, since, total;
    struct { struct GC_prof_stats_s known; GC_word unknown; } stats;
    GC_INIT();
    GC_set_on_heap_resize(on_resize);
    GC_start_performance_measurement();
    for (int i = 0; i < MANY; i++) held[i] = memset(GC_malloc(MB / 2), 1, MB / 2);
    GC_gcollect();
    MUST(reported_size >= 16 * MB && GC_get_memory_use() >= 32 * MB && GC_get_bytes_since_gc() < MB);
    GC_free(held[0]);
    MUST(GC_get_expl_freed_bytes_since_gc() >= MB / 2 && GC_malloc(MB / 4) && GC_get_bytes_since_gc() >= MB / 4);
    GC_get_heap_usage_safe(0, 0, 0, 0, 0);
    GC_get_heap_usage_safe(&heap, &free_bytes, &unmapped, &since, &total);
    MUST(heap == GC_get_heap_size() && free_bytes == GC_get_free_bytes() && heap - free_bytes >= 31 * MB);
    MUST(since == GC_get_bytes_since_gc() && total == GC_get_total_bytes() && total > 32 * MB && total < 36 * MB);
    MUST(GC_get_prof_stats(&stats.known, sizeof stats) == sizeof stats.known && stats.unknown == (GC_word)-1);
    MUST(stats.known.heapsize_full == heap + unmapped && stats.known.allocd_bytes_before_gc == total - since);
    MUST(stats.known.gc_no == GC_get_gc_no() && stats.known.obtained_from_os_bytes >= heap);
    stats.known.expl_freed_bytes_since_gc = 7; /* Crystal's structure ends before this field */
    MUST(GC_get_prof_stats_unsafe(&stats.known, 80) == 80 && stats.known.expl_freed_bytes_since_gc == 7);
    memset((void *)held, 0, sizeof held);
    hz_scrub();
    GC_gcollect_and_unmap(), GC_gcollect_and_unmap();
    MUST(GC_get_heap_size() < 12 * MB && GC_get_unmapped_bytes() > 20 * MB);
}

static void incremental_mode_protects_nothing(void) {
    GC_enable_incremental();
    hz_set *set = store("static data", (void *)held, 1, 0);
    GC_start_incremental_collection();
    while (GC_collect_a_little()) {}
    hz_churn(50 * MB);
    KEPT(set);
    MUST(GC_incremental_protection_needs() == GC_PROTECTS_NONE);
}

SCENARIOS(SCENARIO(defaults_and_variables_agree_with_the_calls), SCENARIO(collections_can_be_held_off),
          SCENARIO(an_expanded_heap_is_used_up_first_and_costs_nothing_before),
          SCENARIO(the_divisor_trades_memory_for_collections), SCENARIO(the_environment_is_read_at_start_and_not_at_load),
          SCENARIO(messages_appear_only_when_asked_for), SCENARIO(events_come_in_order), SCENARIO(statistics_add_up),
          SCENARIO(the_log_goes_where_it_is_sent), SCENARIO(incremental_mode_protects_nothing))
