/* Scaffolding for the tests of tidemark.h.
 *
 * Each test runs in a process of its own, forked before the collector starts, so it has a fresh heap and
 * can choose its settings. `./program NAME` runs one test, without the fork. */
#ifndef CHECK_H
#define CHECK_H
#define _GNU_SOURCE
#include <tidemark.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* A function whose frame and registers are gone when it returns. */
#define APART static __attribute__((noipa, unused))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
enum { FAILED = 3, SKIPPED = 77 };

#define CHECK(condition) \
    ((condition) ? (void)0 : (dprintf(2, "%s:%d: not true: %s\n", __FILE_NAME__, __LINE__, #condition), _exit(FAILED)))
#define SKIP(why) (dprintf(1, "%s\n", why), _exit(SKIPPED))
#define NATIVE_ONLY(why) (getenv("TEST_EMULATED") ? SKIP(why) : (void)0)
/* Skips in the environments that have this part, such as "systemd", whose filter would kill the test's own calls. */
#define NOT_IN(part, why) (strstr(getenv("TEST_ENVIRONMENT") ?: "", part) ? SKIP(why) : (void)0)
#define FAILS_WITH(error, condition) (errno = 0, CHECK(condition), CHECK(errno == error))

#ifdef __GLIBC__
#define GLIBC_ONLY(why) ((void)0)
#else
#define GLIBC_ONLY(why) SKIP(why)
#define closefrom(first) for (int file_ = first; file_ < 1024; file_++) close(file_)
#define TEMP_FAILURE_RETRY(call) ({ long result_; do result_ = (call); while (result_ == -1 && errno == EINTR); result_; })
#endif

/* Keeps a value alive, and in the compiler's mind, up to this point. */
#define USE(value) ({ __asm__ volatile("" : : "r"(value) : "memory"); })

APART int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

APART pid_t spawn(void (*body)(void)) {
    pid_t child = fork();
    if (child == 0) body(), _exit(0);
    return child;
}

struct test { const char *name; void (*run)(void); };
#define TEST(function) {#function, function}
#define TESTS(...) \
    int main(int, char **argv) { return run_tests((struct test[]){__VA_ARGS__, {0, 0}}, argv[1]); }

APART int run_tests(const struct test *test, const char *only) {
    int failed = 0, skipped = 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (only) {
        while (test->name && strcmp(only, test->name) != 0) test++;
        if (!test->name) return dprintf(2, "there is no test %s\n", only), FAILED;
        return test->run(), 0;
    }
    for (; test->name; test++) {
        int status = status_of(spawn(test->run));
        if (status == SKIPPED) skipped++, dprintf(1, "skipped: %s\n", test->name);
        else if (status != 0) failed++, dprintf(2, "FAILED: %s (status %d)\n", test->name, status);
    }
    return failed ? FAILED : skipped ? SKIPPED : 0;
}

/* Runs `body` in a child that must end with `status`, and returns what it wrote to standard error. */
APART const char *errors_of(void (*body)(void), int status) {
    static char text[1 << 16];
    int file = memfd_create("errors", 0);
    pid_t child = fork();
    if (child == 0) dup2(file, 2), body(), _exit(0);
    int actual = status_of(child);
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    CHECK(length >= 0 && close(file) == 0);
    text[length] = 0;
    if (actual == SKIPPED) _exit(SKIPPED);
    if (actual != status) dprintf(2, "%s", text);
    CHECK(actual == status);
    return text;
}

/* Memory that no collection scans unasked, with a gap on both sides. */
APART void *unscanned(size_t bytes) {
    char *start = mmap(0, bytes + 128 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + 64 * KIB, bytes, PROT_READ | PROT_WRITE) == 0);
    return start + 64 * KIB;
}

APART gc_stats stats(void) {
    gc_stats now;
    gc_get_stats(&now, sizeof now);
    return now;
}

APART bool filled_with(const void *start, int byte, size_t size) {
    return size == 0 || (*(const unsigned char *)start == (unsigned char)byte && !memcmp(start, (char *)start + 1, size - 1));
}

/* A step of splitmix64. */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* Wipes dead frames and scratch registers, whose stale words would keep garbage. */
APART __attribute__((zero_call_used_regs("all"))) void scrub(void) {
    char dead[16 * KIB];
    explicit_bzero(dead, sizeof dead);
}

#define COLLECT() (scrub(), gc_collect())

APART void churn(size_t bytes, size_t size) {
    for (size_t done = 0; done < bytes; done += size) {
        void *garbage = gc_malloc(size);
        CHECK(garbage);
        memset(garbage, 0xee, size);
    }
}

/* A probe watches one object without keeping it. The object's bytes tell if its slot was used again. */
typedef struct { gc_weak *weak; size_t size; } probe;
enum { PROBED_SIZE = 40, CANARY = 0x5a };

APART void *watch(probe *probe, void *object, size_t size) {
    CHECK(object);
    probe->size = size;
    CHECK((probe->weak = gc_weak_new(memset(object, CANARY, size))));
    return object;
}

APART void *new_probed(probe *probe) { return watch(probe, gc_malloc(PROBED_SIZE), PROBED_SIZE); }

/* Leaves the only pointer to a new object in `place`. */
APART void plant(probe *probe, void *place) { *(void *volatile *)place = new_probed(probe); }

APART bool is_whole(const probe *probe) {
    void *object = gc_weak_get(probe->weak);
    return object && gc_base(object) == object && filled_with(object, CANARY, probe->size);
}

APART bool is_gone(const probe *probe) { return !gc_weak_get(probe->weak); }

/* A collection can be put off, which would keep everything, so this makes sure of one. */
APART void collect_and_reuse(void) {
    uint64_t before = stats().collections;
    COLLECT();
    CHECK(stats().collections > before);
    churn(64 * KIB, PROBED_SIZE);
}

#define KEPT(probe) (scrub(), collect_and_reuse(), CHECK(is_whole(probe)))
#define FREED(probe) (COLLECT(), CHECK(is_gone(probe)))

APART pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, 0, body, argument) == 0);
    return thread;
}

APART void await(sem_t *semaphore) { CHECK(TEMP_FAILURE_RETRY(sem_wait(semaphore)) == 0); }

/* Prepares `context` to run `body` on `stack`, and then to go on with `after`. */
APART void make_fiber(ucontext_t *context, void (*body)(void), void *stack, size_t size, ucontext_t *after) {
    CHECK(getcontext(context) == 0);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    context->uc_link = after;
    makecontext(context, body, 0);
}

/* The process's size in bytes: field 0 is what it has mapped, and field 1 what is resident. */
APART size_t process_bytes(int field) {
    char text[128] = "";
    size_t pages[2];
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && sscanf(text, "%zu %zu", pages, pages + 1) == 2 && !close(file));
    return pages[field] * getpagesize();
}
#endif
