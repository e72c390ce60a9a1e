/* The limits of control groups bound the heap and the markers. The files are the test's own. */
// link: shared
// env:
// env: TIDEMARK_MIN_HEAP=1G
// env: TIDEMARK_INCREMENTAL=1
#include "interpose.h"

#include <sys/stat.h>

#define LIMIT "50331648\n" /* 48 MiB */

static const struct layout {
    const char *name;
    bool binds;
    const char *files[8][2];
} layouts[] = {
    {"version 2", true,
     {{"proc/self/cgroup", "0::/app.slice/one:two\n"},
      {"sys/fs/cgroup/app.slice/one:two/memory.max", LIMIT},
      {"sys/fs/cgroup/app.slice/one:two/cpu.max", "50000 100000\n"}}},
    {"version 2, with the limits further up", true,
     {{"proc/self/cgroup", "0::/a/b\n"},
      {"sys/fs/cgroup/a/b/memory.max", "max\n"},
      {"sys/fs/cgroup/a/b/cpu.max", "800000 100000\n"},
      {"sys/fs/cgroup/a/memory.high", LIMIT},
      {"sys/fs/cgroup/a/cpu.max", "100000 100000\n"}}},
    {"version 2, shared with a process that takes most", true,
     {{"proc/self/cgroup", "0::/\n"},
      {"sys/fs/cgroup/memory.max", "1073741824\n"},
      {"sys/fs/cgroup/memory.stat", "anon 1000000000\nfile 9000000\nshmem 73000000\n"},
      {"sys/fs/cgroup/cpu.max", "1000 100000\n"}}},
    {"version 1, in a container that sees its host's path", true,
     {{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n0::/\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", LIMIT},
      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n"},
      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}},
    {"no /proc", true, {{"sys/fs/cgroup/memory.max", LIMIT}, {"sys/fs/cgroup/cpu.max", "1 1\n"}}},
    {"version 1, without limits", false,
     {{"proc/self/cgroup", "4:cpu:/\n3:memory:/\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}},
    {"nonsense", false,
     {{"proc/self/cgroup", "\n::\n\xff\n0::/\xfe/\n"},
      {"sys/fs/cgroup/memory.max", "99999999999999999999999\n"},
      {"sys/fs/cgroup/cpu.max", "7 0\n"}}},
}, *layout;

static int looks, helpers;

static int intercept(long call, long arguments[6]) {
    helpers += call == SYS_clone && (arguments[0] & CLONE_THREAD);
    if (call == SYS_openat && strstr((char *)arguments[1], "cgroup")) {
        looks++;
        arguments[1]++; /* Without its first slash, the path is below the working directory. */
    }
    return 0;
}

static void enter_layout(void) {
    char root[] = "root-XXXXXX", path[200];
    CHECK(mkdtemp(root) && chdir(root) == 0);
    for (const char *const *file = layout->files[0]; file[0]; file += 2) {
        for (const char *slash = file[0]; (slash = strchr(slash + 1, '/'));)
            snprintf(path, sizeof path, "%.*s", (int)(slash - file[0]), file[0]), mkdir(path, 0700);
        FILE *stream = fopen(file[0], "w");
        CHECK(stream && fputs(file[1], stream) >= 0 && fclose(stream) == 0);
    }
}

static void program(void) {
    enter_layout();
    check_health();
    /* A collection in slices asks whether a processor is spare. */
    CHECK(looks == 0 || getenv("TIDEMARK_INCREMENTAL"));

    /* 36 MiB that may hold pointers, for which an unlimited heap takes half as much again. */
    static void *volatile blocks[36 * 64];
    for (size_t i = 0; i < COUNT(blocks); i++) CHECK((blocks[i] = gc_malloc(16000)));
    for (int i = 0; i < 8000; i++) CHECK(gc_malloc_atomic(16000));
    gc_collect();
    size_t peak = stats().peak_heap_bytes;
    printf("%s: %zu MiB, %d helpers, %d files opened\n", layout->name, peak / MIB, helpers, looks);
    fflush(stdout);
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    if (layout->binds) CHECK(peak <= 46 * MIB && helpers == 0);
    else CHECK(peak > 48 * MIB && (helpers > 0 || !SEES_CLONE || CPU_COUNT(&allowed) == 1));

    /* The limit guides the collector. It is for the kernel to refuse memory. */
    CHECK(gc_malloc_atomic(64 * MIB));
}

int main(void) {
    for (layout = layouts; layout < layouts + COUNT(layouts); layout++) CHECK(succeeds(program));
}
