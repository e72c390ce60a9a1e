/* Several copies of the library in one process, as when plugins link it privately. */
// link: nothing
// native: QEMU gives a program less address space
#include "check.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

enum { COPIES = 12, CELLS = 2000, ROUNDS = 20 };
struct cell { struct cell *next; size_t value; };
static struct copy {
    void *library;
    __typeof__(gc_malloc) *allocate;
    __typeof__(gc_collect) *collect;
    __typeof__(gc_get_stats) *get_stats;
} copies[COPIES];

/* A plugin is not linked so that it cannot be unloaded, as the shared library is. */
static void allow_unloading(char *image) {
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    Elf64_Phdr *segment = (Elf64_Phdr *)(image + header->e_phoff);
    while (segment->p_type != PT_DYNAMIC) segment++;
    for (Elf64_Dyn *entry = (Elf64_Dyn *)(image + segment->p_offset); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS_1) entry->d_un.d_val &= ~DF_1_NODELETE;
}

/* The loader takes each new file for another library. */
static void load(int count) {
    struct stat status;
    int original = open(getenv("TEST_LIBRARY"), O_RDONLY);
    CHECK(original >= 0 && fstat(original, &status) == 0);
    char *image = mmap(0, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, original, 0), path[64];
    CHECK(image != MAP_FAILED);
    allow_unloading(image);
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    ssize_t loaded = 0;
    for (Elf64_Phdr *first = (Elf64_Phdr *)(image + header->e_phoff), *each = first; each < first + header->e_phnum; each++)
        if (each->p_type == PT_LOAD) loaded = each->p_offset + each->p_filesz;
    for (struct copy *copy = copies; copy < copies + count; copy++) {
        int file = memfd_create("copy", 0);
        CHECK(write(file, image, loaded) == loaded);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        CHECK((copy->library = dlopen(path, RTLD_NOW | RTLD_LOCAL)));
        copy->allocate = dlsym(copy->library, "gc_malloc");
        copy->collect = dlsym(copy->library, "gc_collect");
        copy->get_stats = dlsym(copy->library, "gc_get_stats");
        CHECK(copy == copies || copy->allocate != copy[-1].allocate);
    }
}

static uint64_t collections(struct copy *copy) {
    gc_stats now;
    copy->get_stats(&now, sizeof now);
    return now.collections;
}

/* Every collection must take place, and keep the list. */
static void *work(void *argument) {
    struct copy *copy = argument;
    struct cell *list = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < CELLS / ROUNDS; i++) {
            struct cell *cell = copy->allocate(sizeof *cell);
            CHECK(cell);
            *cell = (struct cell){list, list ? list->value + 1 : 1};
            list = cell;
        }
        uint64_t before = collections(copy);
        copy->collect();
        CHECK(collections(copy) > before);
    }
    for (size_t value = CELLS; value > 0; value--, list = list->next) CHECK(list && list->value == value);
    return 0;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void copies_take_turns_and_setuid_goes_on_working(void) {
    load(3);
    start_thread(idle, 0);
    for (int turn = 0; turn < 7; turn++) work(&copies[turn % 3]), CHECK(setuid(getuid()) == 0);
}

static void many_copies_collect_at_once(void) {
    pthread_t threads[COPIES];
    load(COPIES);
    for (int i = 0; i < COPIES; i++) threads[i] = start_thread(work, &copies[i]);
    for (int i = 0; i < COPIES; i++) CHECK(setuid(getuid()) == 0 && pthread_join(threads[i], 0) == 0);
}

static void use_both(void) { work(&copies[0]), work(&copies[1]); }

static void a_child_of_busy_copies_can_use_them(void) {
    load(2);
    pthread_t threads[] = {start_thread(work, &copies[0]), start_thread(work, &copies[1])};
    for (int i = 0; i < 5; i++) CHECK(status_of(spawn(use_both)) == 0);
    CHECK(pthread_join(threads[0], 0) == 0 && pthread_join(threads[1], 0) == 0);
}

static void a_closed_copy_leaves_its_handler_in_place(void) {
    load(2);
    start_thread(idle, 0);
    use_both();
    CHECK(dlclose(copies[0].library) == 0);
    work(&copies[1]);
    CHECK(setuid(getuid()) == 0);
}

TESTS(TEST(copies_take_turns_and_setuid_goes_on_working), TEST(many_copies_collect_at_once),
      TEST(a_child_of_busy_copies_can_use_them), TEST(a_closed_copy_leaves_its_handler_in_place))
