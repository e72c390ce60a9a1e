/* A correct program for the debugging tools to look at, and a way to run it under one. */
#ifndef SUBJECT_H
#define SUBJECT_H
#include "../faults/faults.h"

static atomic_int started, stopping;

HELPER void *wait_for_the_end(void *list) {
    started = 1;
    await(&stopping, 1);
    CHECK(verify(list) == 1000);
    return NULL;
}

/* Copies bytes that were never written to the heap, as the padding of a structure is. */
HELPER void *copy_of_unwritten_bytes(void) {
    char unwritten[64];
    __asm__ volatile("" : : "r"(unwritten) : "memory");
    return memcpy(gc_malloc(sizeof unwritten), unwritten, sizeof unwritten);
}

/* It has two threads, enough to mark for a helper, and a block from malloc that only an object points to. */
HELPER void subject(void) {
    static struct cell *lists[200];
    static void *volatile *volatile box;
    box = gc_malloc(2 * sizeof *box);
    box[0] = malloc(100);
    box[1] = copy_of_unwritten_bytes();
    pthread_t thread = spawn(wait_for_the_end, list_of(1000));
    await(&started, 1);
    for (size_t i = 0; i < COUNT(lists); i++) lists[i] = list_of(200);
    churn(4 * MIB);
    check_health();
    stopping = 1;
    CHECK(pthread_join(thread, NULL) == 0);
    for (size_t i = 0; i < COUNT(lists); i++) CHECK(verify(lists[i]) == 200);
    puts("all is well");
}

/* Runs this program with one argument under a tool, and returns all that both wrote. */
HELPER const char *output_of(const char *tool, const char *argument) {
    static char text[1 << 16];
    char command[1000];
    CHECK(setenv("PROGRAM", program_invocation_name, 1) == 0);
    snprintf(command, sizeof command, "%s \"$PROGRAM\" %s 2>&1", tool, argument);
    FILE *output = popen(command, "r");
    CHECK(output);
    text[fread(text, 1, sizeof text - 1, output)] = 0;
    if (WEXITSTATUS(pclose(output)) == 127) skip("the tool is not installed");
    fputs(text, stderr);
    return text;
}

#endif
