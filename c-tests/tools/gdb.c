/* With the line that docs/debugging.md gives, gdb runs a program through its collections. It can also show
 * where a thread was when the collector stopped it. */
// link: shared
// env: TIDEMARK_MARKERS=2
// native: gdb runs only the host's programs
// not in systemd: the filter kills for ptrace
#include "subject.h"

#ifdef __GLIBC__
#define STOP_SIGNAL "SIG33"
#else
#define STOP_SIGNAL "SIG34"
#endif
#define GDB "gdb -q -nx -batch -ex 'handle " STOP_SIGNAL " nostop noprint pass' -ex 'set breakpoint pending on' "

/* A place for a breakpoint that is reached while the other thread is parked. */
__attribute__((noipa)) void during_a_pause(const void *object, size_t size, gc_tracer *tracer) {
    (void)object, (void)size, (void)tracer;
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count > 1) {
        static void *volatile traced;
        CHECK((traced = gc_malloc_kind(gc_kind_new(during_a_pause), 16)));
        subject();
        return 0;
    }
    const char *output = output_of(GDB "-ex run --args", "subject");
    if (strstr(output, "ptrace")) skip("tracing is not allowed here");
    CHECK(strstr(output, "all is well") && strstr(output, "exited normally") && !strstr(output, STOP_SIGNAL));

#ifdef __GLIBC__
    output = output_of(GDB "-ex 'break check_health' -ex run "
                           "-ex 'break during_a_pause' -ex continue "
                           "-ex 'thread apply all backtrace' --args", "subject");
    const char *handler = strstr(output, "<signal handler called>");
    CHECK(handler && strstr(handler, "wait_for_the_end"));
#endif
}
