/* Held only by an instruction that a JIT compiler made, as HotSpot's inline caches are. */
#include "common.h"
#include <sys/mman.h>

static unsigned char *code;

NOINLINE void compile(void) {
    void *block = filled(88);
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
#ifdef __x86_64__
    memcpy(code, "\x48\xb8........\xc3", 11); /* movabs $block, %rax; ret */
    memcpy(code + 2, &block, 8);
#else
    memcpy(code, (uint32_t[]){ 0x58000040, 0xd65f03c0 }, 8); /* ldr x0, block; ret */
    memcpy(code + 8, &block, 8);
    __builtin___clear_cache((char *)code, (char *)code + 16);
#endif
    CHECK(!mprotect(code, 4096, PROT_READ | PROT_EXEC));
}

NOINLINE void verify(void) { CHECK(intact(((void *(*)(void))code)(), 88)); }

int main(void) { return survives(compile, verify); }
