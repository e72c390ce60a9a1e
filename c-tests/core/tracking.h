/* What the tests of write tracking share. */
#ifndef TRACKING_H
#define TRACKING_H
#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Asks the kernel, not the collector, so that a collector which wrongly gives up fails its tests. */
APART void skip_unless_writes_can_be_tracked(void) {
    enum { USER_MODE_ONLY = 1, API = 0xaa, WP_ASYNC = 1 << 15 };
    uint64_t handshake[3] = {API, WP_ASYNC, 0};
    int file = syscall(SYS_userfaultfd, USER_MODE_ONLY);
    if (file < 0 || ioctl(file, _IOWR(API, 0x3f, handshake), handshake) != 0) SKIP("the kernel cannot track writes");
    close(file);
}

/* From now on, either call kills the process if this thread makes it. Returns false if filters are not supported. */
APART bool forbid(int call, int other_call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other_call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}) == 0;
}

APART bool forbid_tracking(void) { return forbid(SYS_userfaultfd, SYS_ioctl); }
#endif
