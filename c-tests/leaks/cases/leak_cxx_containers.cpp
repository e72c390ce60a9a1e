/* A vector of ten strings is dropped: the vector (24) is direct; its array (320)
   and the ten texts (41 each) are indirect. Sizes are libstdc++'s. */
// leaks: 1 24 11 730 make_table
#include "common.h"
#include <string>
#include <vector>

NOINLINE void make_table() {
    auto *v = new std::vector<std::string>;
    v->reserve(10);
    for (int i = 0; i < 10; i++) v->emplace_back(40, 'x');
    USE(v);
}

int main(void) {
    make_table();
    FINISH();
}
