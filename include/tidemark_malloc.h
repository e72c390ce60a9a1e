/* Modes and checks for programs that link libtidemark_malloc.so. See docs/malloc.md.
 *
 * Every function may be called from any thread, but not from a signal handler.
 * The checks stop the other threads while they search the heap, and never free anything. */
#ifndef TIDEMARK_MALLOC_H
#define TIDEMARK_MALLOC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Chooses what malloc does from now on: "offload", "collect", "ignore-free", "leaks" or "check".
 * Blocks from before the call are neither collected nor reported.
 * Returns 0, or -1 if there is no such mode, or if TIDEMARK_MODE or an earlier call chose another. */
int gc_set_mode(const char *mode);

/* Reports the leaks so far, and in "check" mode the damaged blocks.
 * Returns 1 if there are any that are not suppressed, 0 if not, and -1 if no check could be made. */
int gc_check_leaks(void);

/* As gc_check_leaks, and also lists the reachable blocks by the stack that allocated them. */
int gc_report_reachable(void);

/* The rest is in libtidemark itself, and works in every mode and on gc_malloc's objects. */

/* One block in a chain of pointers. */
typedef struct gc_chain_link {
    const void *block;
    /* As requested in the "leaks" and "check" modes. Otherwise rounded up to the block's slot. */
    size_t size;
    /* Where the pointer to it is: in the root, or in the block before. NULL if that is not known. */
    const void *pointer_at;
    /* In the first link, what the root is, such as "static data" or "stack". Otherwise NULL. */
    const char *root;
    /* The kernel's id of the thread that the root belongs to, or 0. */
    int thread;
} gc_chain_link;

/* Finds a shortest chain from a root to the block that contains `address`, and stores its first
 * `capacity` links. The caller's own stack and registers are the root only if there is no other.
 * Returns the chain's length, 0 if nothing leads to the block, or -1 if `address` is in no block
 * or no search could be made. */
long gc_why_alive(const void *address, gc_chain_link *chain, size_t capacity);

/* Prints that chain to standard error, with the names of variables and functions. Returns the same. */
long gc_print_why_alive(const void *address);

#ifdef __cplusplus
}
#endif
#endif
