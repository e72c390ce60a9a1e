/* Answers SO_PEERCRED as gVisor does, with the caller's own credentials. */
#define _GNU_SOURCE
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int getsockopt(int socket, int level, int name, void *value, socklen_t *size)
{
    if (level != SOL_SOCKET || name != SO_PEERCRED) return syscall(SYS_getsockopt, socket, level, name, value, size);
    *(struct ucred *)value = (struct ucred){getpid(), geteuid(), getegid()};
    return 0;
}
