/* Library for tls_dlopen: thread-local slots that the loader must put among the static ones. */
static __thread __attribute__((tls_model("initial-exec"))) void *slots[16];
void **tls_slots(void) { return slots; }
