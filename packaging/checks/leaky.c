/* Loses a block, and names nothing of the allocator itself. */
#include <string.h>

static char *volatile copy;

void forget_copy(const char *text)
{
    copy = strdup(text);
    copy = NULL;
}

int main(int argc, char **argv)
{
    forget_copy(argv[argc - 1]);
    return 0;
}
