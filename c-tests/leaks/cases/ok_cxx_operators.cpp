/* Running out of memory in C++: the new-handler, bad_alloc and the forms that do not throw. */
#include "common.h"
#include <new>

static volatile size_t too_much = 1UL << 60;
static int handled;

template <class F> static bool throws(F f) {
    try { USE(f()); } catch (const std::bad_alloc &) { return true; }
    return false;
}

int main() {
    const std::align_val_t wide{4096};
    CHECK(throws([] { return operator new(too_much); }));
    CHECK(throws([&] { return operator new[](too_much, wide); }));
    CHECK(!operator new(too_much, std::nothrow) && !operator new[](too_much, wide, std::nothrow));

    std::set_new_handler([] { if (++handled == 3) std::set_new_handler(nullptr); });
    CHECK(throws([] { return operator new[](too_much); }) && handled == 3);
    std::set_new_handler([] { throw std::bad_alloc(); });
    CHECK(!operator new(too_much, std::nothrow));

    void *p = operator new(100, wide);
    CHECK((uintptr_t)p % 4096 == 0);
    operator delete(p, 100, wide);
    operator delete[](operator new[](0), size_t{0});
    operator delete(nullptr);
    FINISH();
}
