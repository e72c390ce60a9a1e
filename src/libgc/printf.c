/* The variadic functions, which stable Rust cannot define. messages.rs exports them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)

/* The descriptors for output, errors and the log, in the order of messages.rs's Channel. */
volatile int tidemark_channels[] = {STDOUT_FILENO, STDERR_FILENO, STDERR_FILENO};

/* The caller may hold the collector's lock, so this avoids stdio's locks and write's cancellation point. */
static void print(int channel, const char *format, va_list arguments) {
    char text[1024];
    int saved = errno, length = vsnprintf(text, sizeof text, format, arguments);
    if (length >= (int)sizeof text) length = sizeof text - 1;
    for (long done = 0, count; done < length; done += count > 0 ? count : 0) {
        count = syscall(SYS_write, tidemark_channels[channel], text + done, length - done);
        if (count == 0 || (count < 0 && errno != EINTR)) break;
    }
    errno = saved;
}

#define PRINTER(name, channel) \
    void name(const char *format, ...) { \
        va_list arguments; \
        va_start(arguments, format); \
        print(channel, format, arguments); \
        va_end(arguments); \
    }

PRINTER(tidemark_print_output, 0)
PRINTER(tidemark_print_error, 1)
PRINTER(tidemark_print_log, 2)
