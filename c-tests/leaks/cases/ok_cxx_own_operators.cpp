/* The program defines the two basic operators, so every other form must end in those. */
// flags: -Wno-sized-deallocation -Wno-mismatched-new-delete
#include "common.h"
#include <new>

static int made, deleted;

NOINLINE void *operator new(size_t n) { made++; return (char *)malloc(n + 16) + 16; }
NOINLINE void operator delete(void *p) noexcept { deleted++; free((char *)p - 16); }

int main() {
    operator delete(operator new(8), 8);
    operator delete[](operator new[](8));
    operator delete(operator new(8, std::nothrow), std::nothrow);
    CHECK(made == 3 && deleted == 3);
    FINISH();
}
