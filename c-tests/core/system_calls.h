/* The system calls that docs/sandboxes.md lists, and filters that allow only some. A test of the manual compares
 * these lists with the page. */
#ifndef SYSTEM_CALLS_H
#define SYSTEM_CALLS_H
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ESSENTIAL_CALLS \
    SYS_clock_gettime, SYS_close, SYS_exit, SYS_fstat, SYS_futex, SYS_getpid, SYS_gettid, SYS_madvise, SYS_mmap, \
    SYS_mprotect, SYS_mremap, SYS_msync, SYS_munmap, SYS_newfstatat, SYS_prctl, SYS_read, SYS_rt_sigaction, \
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sched_yield, SYS_sigaltstack, SYS_tgkill, SYS_write

#define COLLECTOR_CALLS \
    SYS_clone, SYS_fcntl, SYS_getdents64, SYS_kill, SYS_membarrier, SYS_openat, SYS_pipe2, SYS_prlimit64, SYS_process_vm_readv, SYS_readlinkat, \
    SYS_rt_tgsigqueueinfo, SYS_sched_getaffinity, SYS_writev

#define TRACKING_CALLS SYS_clone3, SYS_exit_group, SYS_getrusage, SYS_ioctl, SYS_rseq, SYS_set_robust_list, SYS_statx, SYS_userfaultfd, SYS_wait4

#define MALLOC_CALLS SYS_epoll_ctl, SYS_getrandom, SYS_ioctl, SYS_pread64

#define OFFLOAD_CALLS SYS_fstatfs, SYS_ftruncate, SYS_pwrite64, SYS_statx

#define REPORT_CALLS \
    SYS_connect, SYS_faccessat, SYS_getcwd, SYS_geteuid, SYS_getrusage, SYS_getsockopt, SYS_getuid, SYS_lseek, \
    SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_sendto, SYS_shutdown, SYS_socket, SYS_socketpair, \
    SYS_timer_create, SYS_timer_settime

/* Adds a filter that gives `verdict` for the calls, and `otherwise` for the rest. Returns whether it could. */
#define FILTER(verdict, otherwise, ...) add_filter(verdict, otherwise, (int[]){__VA_ARGS__, -1})

static inline int add_filter(unsigned verdict, unsigned otherwise, const int *calls) {
    struct sock_filter steps[256] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (; *calls >= 0; calls++) {
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *calls, 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, steps}) == 0;
}

static inline void name_the_call(int signal, siginfo_t *info, void *context) {
    char text[64];
    (void)signal, (void)context;
    _exit(write(2, text, snprintf(text, sizeof text, "system call %d is not listed\n", info->si_syscall)) < 0 ? 4 : 3);
}

/* From now on, any other call ends the process, and names itself unless signals are blocked. */
#define ALLOW_ONLY(...) \
    (sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = name_the_call, .sa_flags = SA_SIGINFO}, 0) == 0 && \
     FILTER(SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP, SYS_exit_group, __VA_ARGS__))
#endif
