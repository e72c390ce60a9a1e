/* Loses a cycle: document -> children -> child -> document. The child also holds a label, and that its text. */
#include <stdlib.h>

#define ALLOCATOR(name, size) \
    static __attribute__((noipa)) void *volatile *name(void) { void *volatile block = calloc(1, size); return block; }
ALLOCATOR(open_document, 500)
ALLOCATOR(new_children, 8)
ALLOCATOR(new_child, 200)
ALLOCATOR(new_label, 30)
ALLOCATOR(new_text, 70)

#ifdef OPTIONS
const char *__lsan_default_options(void) { return OPTIONS; }
#endif

static __attribute__((noipa)) void lose(void)
{
    void *volatile *document = open_document(), *volatile *children = new_children();
    void *volatile *child = new_child(), *volatile *label = new_label();
    document[0] = (void *)children;
    children[0] = (void *)child;
    child[0] = (void *)document;
    child[1] = (void *)label;
    label[0] = (void *)new_text();
}

int main(void)
{
    lose();
    return 0;
}
