/* Libraries in other link namespaces, in a program that names _r_debug and so has a copy of it. */
// libraries: libplaces
// link: shared
// not in musl: musl has no dlmopen
#include "check.h"

#include <dlfcn.h>
#include <link.h>

enum { NAMESPACES = 3, PLACES = 3 };
static probe probes[NAMESPACES][PLACES];

static void *open_and_plant(probe *probes) {
    void *library = dlmopen(LM_ID_NEWLM, "./libplaces.so", RTLD_NOW);
    CHECK(library);
    void *(*place)(int) = dlsym(library, "library_place");
    for (int i = 0; i < PLACES; i++) plant(&probes[i], place(i));
    return library;
}

static void check_kept(probe *probes) {
    for (int i = 0; i < PLACES; i++) KEPT(&probes[i]);
}

static void every_namespace_has_roots_until_it_is_closed(void) {
    void *libraries[NAMESPACES];
    CHECK(_r_debug.r_version >= 1);
    for (int i = 0; i < NAMESPACES; i++) libraries[i] = open_and_plant(probes[i]);
    for (int i = 0; i < NAMESPACES; i++) check_kept(probes[i]);
    CHECK(dlclose(libraries[0]) == 0);
    FREED(&probes[0][0]);
    check_kept(probes[2]);
    open_and_plant(probes[0]);
    check_kept(probes[0]);
}

static void *volatile box;

static void *hold(void *unused) {
    void *held = box;
    box = 0;
    for (;;) pause(), USE(held);
    return unused;
}

static void a_thread_from_another_copy_of_glibc_is_scanned(void) {
    void *library = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(library);
    __typeof__(pthread_create) *create = dlsym(library, "pthread_create");
    pthread_t thread;
    plant(probes[0], (void *)&box);
    CHECK(create(&thread, 0, hold, 0) == 0);
    while (box) usleep(1000);
    KEPT(probes[0]);
}

TESTS(TEST(every_namespace_has_roots_until_it_is_closed), TEST(a_thread_from_another_copy_of_glibc_is_scanned))
