/* The environment in which the tests run is what its name says. */
// link: nothing
// native: the emulator has no seccomp
#include "../core/check.h"

#include <gnu/libc-version.h>
#include <sys/syscall.h>

static const char *part(const char *name) { return strstr(getenv("TEST_ENVIRONMENT"), name); }

static void user(void) { CHECK(!part("user") || geteuid() != 0); }

static void glibc(void) {
    const char *version = part("glibc-2.") ? part("glibc-2.") + strlen("glibc-") : 0;
    CHECK(!version || strncmp(version, gnu_get_libc_version(), strlen("2.34")) == 0);
}

static void docker_refuses(void) {
    if (!part("docker")) return;
    FAILS_WITH(EPERM, syscall(SYS_userfaultfd, 1) == -1);
    FAILS_WITH(ENOSYS, syscall(SYS_clone3, 0, 0) == -1);
    FAILS_WITH(EPERM, syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0) == -1);
}

static void call_mincore(void) { syscall(SYS_mincore, 0, 0, 0); }
static void systemd_kills(void) { CHECK(status_of(spawn(call_mincore)) == (part("systemd") ? 128 + SIGSYS : 0)); }

TESTS(TEST(user), TEST(glibc), TEST(docker_refuses), TEST(systemd_kills))
