/* A small block that realloc grows moves once for each size class at most, and gets no more room than it needs. */
// modes: plain offload collect ignore-free
#include "common.h"
#include <malloc.h>

NOINLINE void small_steps_seldom_move(void) {
    char *block = NULL;
    int moves = 0;
    for (size_t size = 10; size < 28000; size += 10) {
        uintptr_t before = (uintptr_t)block;
        CHECK((block = (char *)realloc(block, size)) && intact(block, size - 10));
        CHECK(malloc_usable_size(block) >= size && malloc_usable_size(block) <= 2 * size + 16);
        memset(block + size - 10, 0x5a, 10);
        moves += (uintptr_t)block != before;
    }
    CHECK(moves < 64);
    free(block);
}

NOINLINE size_t usual_room(size_t size) {
    void *block = malloc(size);
    size_t room = malloc_usable_size(block);
    free(block);
    return room;
}

NOINLINE void other_growth_wastes_nothing(void) {
    void *doubled = NULL, *once[10];
    for (size_t size = 24; size < 28000; size *= 2)
        CHECK(malloc_usable_size(doubled = realloc(doubled, size)) == usual_room(size));
    for (int i = 0; i < 10; i++) CHECK(malloc_usable_size(once[i] = realloc(filled(1000), 1100)) == usual_room(1100));
    for (int i = 0; i < 10; i++) free(once[i]);
    free(doubled);
}

int main(void) {
    small_steps_seldom_move();
    other_growth_wastes_nothing();
    FINISH();
}
