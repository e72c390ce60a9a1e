/* Reads a block after freeing it, and says whether its memory went to another. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char *volatile word = strcpy(malloc(40), "intact");
    free(word);
    for (int i = 0; i < 100000; i++) {
        char *volatile other = strcpy(malloc(40), "reused");
        (void)other;
    }
    puts(word);
    return 0;
}
