// A C++ program that includes tidemark.h has all its threads scanned, though it calls nothing from that header.
#include <gc/gc.h>
#include <tidemark.h>

#include <atomic>
#include <thread>
#include <unistd.h>

static std::atomic<void *> box;
static GC_hidden_pointer weak_link;

__attribute__((noinline)) static void hand_over() {
    void *object = GC_MALLOC(64);
    weak_link = GC_HIDE_POINTER(object);
    GC_GENERAL_REGISTER_DISAPPEARING_LINK(reinterpret_cast<void **>(&weak_link), object);
    box = object;
}

__attribute__((noinline)) static void scrub() {
    volatile char dead[16384];
    for (auto &byte : dead) byte = 0;
}

int main() {
    GC_INIT();
    std::thread([] {
        void *volatile held = nullptr;
        while (!held) held = box.exchange(nullptr), usleep(1000);
        for (;;) pause();
    }).detach();
    hand_over();
    while (box) usleep(1000);
    scrub();
    GC_gcollect();
    return GC_get_gc_no() == 0 || weak_link == 0;
}
