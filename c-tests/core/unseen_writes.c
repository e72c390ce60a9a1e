/* Writes that bypass the page tables, or go to another address space's, lose no object. */
// env: TIDEMARK_GENERATIONS=always
// env: TIDEMARK_GENERATIONS=always TIDEMARK_INCREMENTAL=1 TIDEMARK_VERIFY=1 TIDEMARK_PAUSE_GOAL=0.1
// link: shared
#include "old_and_young.h"

#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <sys/uio.h>

/* Goes on as process 1 of a new namespace, made without fork handlers. The parent ends as the child does. */
APART void become_process_one(void) {
    pid_t child = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (child < 0) child = syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (child < 0) SKIP("no namespace can be made");
    if (child > 0) _exit(status_of(child));
    CHECK(getpid() == 1);
}

static void a_child_with_its_parents_process_id(void) {
    do_without_the_background_thread(), skip_unless_writes_can_be_tracked();
    become_process_one(), start_tracking(), store_young();
    become_process_one(), go_on_tracking();
}

static void a_child_of_a_raw_clone(void) {
    do_without_the_background_thread(), start_tracking(), store_young();
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) go_on_tracking(), _exit(0);
    CHECK(status_of(child) == 0);
    go_on_tracking();
}

/* Some whole pages of the large old object, with old_place(1) among them. */
enum { WINDOW = 64 * KIB };
static char *window(void) { return (char *)((uintptr_t)old_place(1) & -WINDOW); }

/* Holds a pointer for the kernel to copy, where no collection finds it. */
static void **outbox;
__attribute__((constructor)) static void make_outbox(void) { outbox = unscanned(8); }

/* Has written pages put under watch once more. */
APART void watch_again(void) { store_young(), let_it_collect(1), COLLECT(), let_it_collect(2); }

static int ring;
static struct io_uring_params layout;

APART void open_ring(void) {
    if ((ring = syscall(SYS_io_uring_setup, 4, &layout)) < 0) SKIP("there is no io_uring");
}

APART void pin_window(void) {
    struct iovec buffer = {window(), WINDOW};
    if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1)) SKIP("no page can be pinned");
}

APART void store_young_through_the_pin(void) {
    int ends[2];
    plant(&young[0], old_place(0)), plant(&young[1], outbox);
    CHECK(pipe(ends) == 0 && write(ends[1], outbox, 8) == 8);
    char *queue = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ_FIXED, .fd = ends[0], .addr = (uintptr_t)old_place(1), .len = 8};
    __atomic_store_n((unsigned *)(queue + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, 0, 0) == 1 && *old_place(1) == *outbox);
    CHECK(munmap(queue, 4096) == 0 && munmap(entry, 4096) == 0);
}

APART void unpin_and_close(void) {
    CHECK(syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, 0, 0) == 0 && close(ring) == 0);
}

APART void tracking_stops(void) { watch_again(), collect_in_full_and_say_so(); }

APART void tracking_resumes(void) {
    for (int i = 0; stats().mode != tracked_mode(); i++) CHECK(i < 1000), let_it_collect(1);
    store_young(), go_on_tracking();
}

static void a_fixed_buffer_of_io_uring(void) {
    start_tracking(), open_ring(), pin_window(), watch_again();
    store_young_through_the_pin(), young_survive();
    CHECK(stats().mode == GC_MODE_UNTRACKED);
}

static void a_pin_that_is_gone_by_the_next_collection(void) {
    start_tracking(), open_ring(), pin_window(), watch_again();
    store_young_through_the_pin(), unpin_and_close(), young_survive();
    tracking_resumes();
}

static void a_pin_that_comes_and_goes_between_two_collections(void) {
    start_tracking(), open_ring(), pin_window();
    store_young_through_the_pin(), unpin_and_close();
    CHECK(young_survive() > 0);
}

/* Rings in the program's own memory, and rings of buffers, are pinned without being counted. */
static void a_ring_behind_many_descriptors(void) {
    start_tracking();
    for (int i = 0; i < 600; i++) CHECK(dup(2) >= 0);
    open_ring(), tracking_stops();
}

static void a_descriptor_for_direct_reads(void) {
    start_tracking();
    int file = open("/proc/self/exe", O_RDONLY | O_DIRECT);
    if (file < 0) SKIP("the file system has no direct I/O");
    tracking_stops();
    CHECK(close(file) == 0);
    tracking_resumes();
}

static void a_context_for_asynchronous_reads(void) {
    aio_context_t context = 0;
    start_tracking();
    if (syscall(SYS_io_setup, 1, &context)) SKIP("there is no asynchronous I/O");
    tracking_stops();
}

static void the_user_can_vouch_for_pins(void) {
    setenv("TIDEMARK_IGNORE_PINS", "1", 1);
    start_tracking(), open_ring(), pin_window(), watch_again(), go_on_tracking();
}

APART void store_young_through(int file, size_t offset) {
    plant(&young[1], outbox);
    CHECK(pwrite(file, outbox, 8, offset) == 8);
}

static void a_write_through_proc_mem(void) {
    start_tracking(), store_young(), young_survive();
    store_young_through(open("/proc/self/mem", O_RDWR), (uintptr_t)old_place(1));
    CHECK(young_survive() > 0);
}

APART void splice_young(void) {
    int ends[2];
    plant(&young[1], outbox);
    CHECK(pipe(ends) == 0 && write(ends[1], outbox, 8) == 8);
    CHECK(vmsplice(ends[0], &(struct iovec){old_place(1), 8}, 1, 0) == 8);
}

static void a_write_by_vmsplice(void) {
    start_tracking(), store_young(), young_survive(), splice_young();
    CHECK(young_survive() > 0);
}

static void pages_that_the_program_discards(void) {
    start_tracking();
    CHECK(madvise(window(), WINDOW, MADV_DONTNEED) == 0);
    store_young(), young_survive();
    CHECK(madvise(window(), WINDOW, MADV_DONTNEED) == 0);
    let_it_collect(2), store_young();
    CHECK(young_survive() > 0);
}

static void pages_that_the_program_maps_anew(void) {
    start_tracking();
    CHECK(mmap(window(), WINDOW, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == window());
    store_young(), go_on_tracking();
}

static void pages_that_the_program_moves_in(void) {
    start_tracking(), store_young(), young_survive();
    char *pages = unscanned(WINDOW);
    plant(&young[1], pages + ((char *)old_place(1) - window()));
    CHECK(mremap(pages, WINDOW, WINDOW, MREMAP_MAYMOVE | MREMAP_FIXED, window()) == window());
    go_on_tracking();
}

static void a_file_that_is_mapped_over_an_object(void) {
    int file = memfd_create("alias", 0);
    start_tracking();
    CHECK(ftruncate(file, WINDOW) == 0);
    CHECK(mmap(window(), WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == window());
    store_young(), young_survive(), watch_again();
    store_young_through(file, (char *)old_place(1) - window()), young_survive();
}

TESTS(TEST(a_child_with_its_parents_process_id), TEST(a_child_of_a_raw_clone), TEST(a_fixed_buffer_of_io_uring),
      TEST(a_pin_that_is_gone_by_the_next_collection), TEST(a_pin_that_comes_and_goes_between_two_collections),
      TEST(a_ring_behind_many_descriptors), TEST(a_descriptor_for_direct_reads), TEST(a_context_for_asynchronous_reads),
      TEST(the_user_can_vouch_for_pins), TEST(a_write_through_proc_mem), TEST(a_write_by_vmsplice),
      TEST(pages_that_the_program_discards), TEST(pages_that_the_program_maps_anew),
      TEST(pages_that_the_program_moves_in), TEST(a_file_that_is_mapped_over_an_object))
