/* Starts or ends a process in the way that its first argument names. Whatever runs `lose` loses 77 bytes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile sink;

static __attribute__((noinline)) void lose(void)
{
    sink = malloc(77);
    sink = NULL;
}

static void *exit_by_instruction(void *unused)
{
#ifdef __x86_64__
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0) : "memory");
#endif
    syscall(SYS_exit_group, 0);
    return unused;
}

static int end_thread(void *by_instruction)
{
#ifdef __x86_64__
    if (by_instruction) __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(0) : "memory");
#endif
    return syscall(SYS_exit, 0, by_instruction);
}

/* Runs a thread that the C library does not know of to its end. */
static void run_raw_thread(void *by_instruction)
{
    static _Alignas(16) char stack[1 << 20];
    static volatile pid_t running;
    int flags = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    running = 1;
    if (clone(end_thread, stack + sizeof stack, flags, by_instruction, NULL, NULL, &running) < 0) exit(1);
    while (running) usleep(1000);
}

/* Ends with a thread pointer of its own, as Go does without cgo. */
static void exit_without_thread_locals(void)
{
#ifdef __x86_64__
    enum { SET_FS = 0x1002 };
    static void *locals[8];
    long call = SYS_arch_prctl;
    __asm__ volatile("syscall" : "+a"(call) : "D"(SET_FS), "S"(locals) : "rcx", "r11", "memory");
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0) : "memory");
#endif
}

/* Runs `program lose` with an empty environment. The list for execle is longer than the argument registers. */
static int launch(const char *way, char *program)
{
    char *arguments[] = {program, "lose", NULL}, *none[] = {NULL}, command[4096];
    pid_t child;
    snprintf(command, sizeof command, "%s lose", program);
    clearenv();
    if (!strcmp(way, "system")) return system(command);
    if (!strcmp(way, "popen")) return pclose(popen(command, "r"));
    if (!strcmp(way, "posix_spawn")) return posix_spawn(NULL, program, NULL, NULL, arguments, none) || wait(NULL) < 0;
    if (!strcmp(way, "posix_spawnp")) return posix_spawnp(&child, program, NULL, NULL, arguments, none) || wait(NULL) < 0;
    if (vfork() == 0) {
        if (execlp("there is no such program", "absent", NULL) != -1) _exit(1);
        if (!strcmp(way, "execve")) execve(program, arguments, none);
        if (!strcmp(way, "execvp")) execvp(program, arguments);
        if (!strcmp(way, "execl")) execl(program, program, "lose", NULL);
        if (!strcmp(way, "execle")) execle(program, program, "lose", "2", "3", "4", "5", "6", "7", "8", NULL, none);
        if (!strcmp(way, "fexecve")) fexecve(open(program, O_RDONLY), arguments, none);
        if (!strcmp(way, "syscall")) syscall(SYS_execve, program, arguments, none);
        _exit(1);
    }
    return wait(NULL) < 0;
}

int main(int argc, char **argv)
{
    const char *way = argv[1];
    pthread_t thread;
    if (argc == 3) return launch(way, argv[2]);
    if (!strcmp(way, "clean")) return 0;
    if (!strcmp(way, "raw_child")) {
        if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) _exit(0);
        return wait(NULL) < 0;
    }
    if (!strcmp(way, "killed")) raise(SIGKILL);
    if (!strcmp(way, "crash")) abort();
    if (!strcmp(way, "linger")) {
        /* The daemon lives until the test removes the file. */
        if (close(creat("lingering", 0600)) || daemon(1, 0)) return 1;
        while (access("lingering", F_OK) == 0) usleep(10000);
        return 0;
    }
    if (!strcmp(way, "daemon") && (daemon(1, 0) || usleep(200000))) return 1;
    if (!strcmp(way, "own_thread_pointer")) exit_without_thread_locals();
    if (!strcmp(way, "raw_threads")) {
        run_raw_thread(NULL);
        run_raw_thread(&thread);
    }
    lose();
    if (!strcmp(way, "exit_group")) syscall(SYS_exit_group, 0);
    if (!strcmp(way, "exit")) syscall(SYS_exit, 0);
    if (!strcmp(way, "instruction")) exit_by_instruction(NULL);
    if (!strcmp(way, "thread") && !pthread_create(&thread, NULL, exit_by_instruction, NULL)) {
        for (int i = 0; i < 100; i++) free(sink = malloc(10));
        pthread_join(thread, NULL);
    }
    return 0;
}
