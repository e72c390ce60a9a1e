/* Places for a pointer in a library that is loaded late. */
static void *data = &data, *bss;
static __thread void *local;

void *library_place(int which) { return which == 0 ? &data : which == 1 ? &bss : &local; }
