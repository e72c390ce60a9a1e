// The C++ headers, allocation in a static constructor, and exceptions through the allocator.
// flags: -O1
#include <gc/gc_allocator.h>
#include <gc_cpp.h>

#include <cstdio>
#include <cstdlib>
#include <list>
#include <string>
#include <vector>

#define MUST(condition) \
    if (!(condition)) std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)

using String = std::basic_string<char, std::char_traits<char>, gc_allocator<char>>;
static String early(100, 'e');
static int destroyed, cleaned;

struct Node : gc {
    explicit Node(long value) : value(value) {
        if (value < 0) throw value;
    }
    long value;
};

struct Part : gc_cleanup {};
struct File : gc_cleanup {
    ~File() override { destroyed++; }
    Part part;
};

__attribute__((noinline)) static void drop_objects() {
    for (int i = 0; i < 100; i++) {
        GC_reachable_here(new File);
        delete new File;
        GC_reachable_here(::new (UseGC, [](void *, void *count) { ++*static_cast<int *>(count); }, &cleaned) long);
    }
}

static void churn() {
    for (int i = 0; i < 3; i++) {
        GC_gcollect();
        for (int j = 0; j < 100000; j++) GC_reachable_here(new Node(0));
    }
}

template <class Body> static bool throws_bad_alloc(Body body) {
    try {
        body();
    } catch (std::bad_alloc &) {
        return true;
    }
    return false;
}

int main() {
    GC_INIT();
    drop_objects();
    // The vector itself is in memory that nothing scans, so only its storage can keep the nodes.
    auto *traced = new std::vector<Node *, traceable_allocator<Node *>>;
    std::list<Node *, gc_allocator<Node *>> collected;
    for (long i = 1; i <= 1000; i++) traced->push_back(new Node(i)), collected.push_back(new (UseGC) Node(i));
    GC_hidden_pointer kept = GC_HIDE_POINTER(new (NoGC) Node(5));
    churn();
    long sum = static_cast<Node *>(GC_REVEAL_POINTER(kept))->value;
    for (Node *node : *traced) sum += node->value;
    for (Node *node : collected) sum += node->value;
    MUST(sum == 5 + 1000 * 1001 && early == String(100, 'e'));
    MUST(destroyed >= 190 && destroyed <= 200 && cleaned >= 90 && cleaned <= 100);

    try {
        ::new (UseGC, [](void *, void *) { std::abort(); }) Node(-1);
    } catch (long) {
        churn();
    }

    GC_set_warn_proc(GC_ignore_warn_proc);
    volatile size_t huge = size_t(1) << 61;
    MUST(throws_bad_alloc([&] { return gc_allocator<long>().allocate(huge); }));
    MUST(throws_bad_alloc([&] { return new (PointerFreeGC) char[huge]; }));
    GC_set_oom_fn([](size_t) -> void * { throw std::bad_alloc(); });
    MUST(throws_bad_alloc([&] { GC_reachable_here(GC_malloc(huge)); }));
    MUST(throws_bad_alloc([&] { GC_reachable_here(GC_realloc(GC_malloc(8), huge)); }));
    churn();
}
