/* Loaded by leak_dlclosed and ok_dlopen_tls. */
#include "common.h"

static void *volatile cache;
static __thread struct { void *volatile held; char pad[4000]; } per_thread;

void plugin_fill_cache(void) { cache = calloc(1, 7777); }
void plugin_tls_set(void) { per_thread.held = filled(120); }
int plugin_tls_intact(void) { return intact(per_thread.held, 120); }
void plugin_tls_touch(void) { per_thread.pad[0] = 1; USE(per_thread.pad); }
void plugin_tidy(void) { free(filled(55)); }
void plugin_call(void (*function)(void)) { function(); }
