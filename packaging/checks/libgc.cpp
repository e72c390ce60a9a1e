// A C++ user of Boehm's allocator header. It says whether it got Tidemark.
#include <dlfcn.h>
#include <gc/gc_allocator.h>

#include <cstdio>
#include <list>

int main()
{
    GC_INIT();
    std::list<long, gc_allocator<long>> numbers(100000, 7);
    GC_gcollect();
    for (int i = 0; i < 100000; i++)
        GC_MALLOC(24);
    long sum = 0;
    for (long number : numbers)
        sum += number;
    std::puts(sum != 700000 ? "wrong" : dlsym(RTLD_DEFAULT, "gc_collect") ? "ok" : "Boehm");
}
