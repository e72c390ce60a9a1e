/* What Debian's build of LLVM's unwinder needs of glibc, so that .ci/musl can link it with musl. */
#include <stdarg.h>
#include <stdio.h>

int __vfprintf_chk(FILE *file, int, const char *format, va_list arguments) { return vfprintf(file, format, arguments); }

int __vsnprintf_chk(char *text, size_t size, int, size_t, const char *format, va_list arguments) {
    return vsnprintf(text, size, format, arguments);
}
