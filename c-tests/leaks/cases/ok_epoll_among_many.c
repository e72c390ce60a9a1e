/* Held only by an epoll registration, in a full table of descriptors and then in a sparse one. */
#include "common.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>

static int set;

NOINLINE void hold(void) {
    for (int i = 0; i < 300; i++) CHECK(dup(0) >= 0);
    set = epoll_create1(0);
    CHECK(!epoll_ctl(set, EPOLL_CTL_ADD, eventfd(1, 0), &(struct epoll_event){EPOLLIN, {.ptr = filled(88)}}));
}

NOINLINE void verify(void) {
    struct epoll_event event;
    CHECK(epoll_wait(set, &event, 1, 0) == 1 && intact(event.data.ptr, 88));
}

int main(void) {
    hold(), scrub(), churn(), verify();
    CHECK(!close_range(set - 250, set - 1, 0));
    scrub(), churn(), verify();
    FINISH();
}
