/* Allocates from generated code, and names that code in a perf map. With -DFRAMELESS, it keeps no frame pointer. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A function that calls its argument. */
#if defined(__x86_64__) && defined(FRAMELESS)
static const uint8_t CODE[] = {0x55, 0x31, 0xed, 0xff, 0xd7, 0x5d, 0xc3};
#elif defined(FRAMELESS)
static const uint32_t CODE[] = {0xa9bf7bfd, 0xaa1f03fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#elif defined(__x86_64__)
static const uint8_t CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t CODE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

void *table, *other;

static void make_table(void) { table = malloc(3000000); }
__attribute__((noipa)) void make_other(void) { other = malloc(1000000); }

__attribute__((noipa)) int interpret(void (*compiled)(void (*)(void))) {
    compiled(make_table);
    return table == NULL;
}

int main(int argc, char **argv) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof CODE, argv[argc - 1]);
    fclose(map);
    puts(path);
    make_other();
    return interpret((void (*)(void (*)(void)))(uintptr_t)code);
}
