// A cyclic graph of C++ objects, whose standard containers are collected with them. Nothing is deleted.
//
//     c++ examples/containers.cpp -Iinclude -Iinclude/compat target/release/libtidemark.a -o containers
//
// env:
// env: TIDEMARK_VERIFY=1
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>
#include <tidemark.h>

#include <cstdio>
#include <vector>

// Deriving from `gc` makes `new` allocate from the collector.
struct Town : gc {
    explicit Town(int people) : people(people) {}

    int people;
    // With std::allocator, the elements would be in memory from malloc, which the collector does not scan.
    std::vector<Town *, gc_allocator<Town *>> roads;
};

// A capital with roads to and from each of `towns` others.
static Town *found_country(int towns) {
    Town *capital = new Town(0);
    for (int people = 1; people <= towns; people++) {
        Town *town = new Town(people);
        town->roads.push_back(capital);
        capital->roads.push_back(town);
    }
    return capital;
}

int main() {
    Town *capital = found_country(100);
    for (int i = 0; i < 5000; i++) found_country(100);

    int people = 0;
    for (const Town *town : capital->roads) people += town->people;

    gc_stats stats;
    gc_get_stats(&stats, sizeof stats);
    std::printf("%d people, after %.0f MB of other countries were collected\n", people, stats.reclaimed_bytes / 1e6);
    return people == 5050 && stats.reclaimed_bytes > 0 ? 0 : 1;
}
