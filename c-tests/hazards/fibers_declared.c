/* Checks 2000 fibers announced through GC_set_stackbottom and GC_set_push_other_roots, collecting on a fiber. */
// link: shared
#include "hazard.h"
#include <gc/gc_mark.h>
#include <ucontext.h>

enum { FIBERS = 2000, STACK = 256 * 1024 };
static struct fiber { ucontext_t context; char *low, *top; } *fibers; /* fibers[0] is the main stack */
static int current, made;
static GC_push_other_roots_proc earlier;
static hz_set *on_fibers;

static void push_suspended(void) {
    for (int i = 0; i <= made; i++)
        if (i != current && fibers[i].low) GC_push_all_eager(fibers[i].low, fibers[i].top);
    if (earlier) earlier();
}

static void *announce(void *top) {
    GC_set_stackbottom(0, &(struct GC_stack_base){.mem_base = top});
    return 0;
}

HZ_FN void switch_to(int next) {
    struct fiber *from = &fibers[current];
    from->low = __builtin_frame_address(0);
    current = next;
    GC_call_with_alloc_lock(announce, fibers[next].top);
    MUST(!swapcontext(&from->context, &fibers[next].context));
}

static void body(void) {
    void *volatile held[2];
    hz_fill(on_fibers, held, 2);
    hz_churn(16 * 1024);
    if (current == FIBERS) hz_verdict("");
    switch_to(0);
    HZ_ESCAPE(held);
}

int main(void) {
    void *volatile held[16];
    struct GC_stack_base base;
    GC_INIT();
    fibers = hz_map((FIBERS + 1) * sizeof *fibers);
    GC_get_my_stackbottom(&base);
    fibers[0].top = base.mem_base;
    earlier = GC_get_push_other_roots();
    GC_set_push_other_roots(push_suspended);
    hz_fill(hz_track("main stack", 16), held, 16);
    on_fibers = hz_track("fiber stacks", 2 * FIBERS);
    while (made < FIBERS) {
        struct fiber *f = &fibers[++made];
        getcontext(&f->context);
        f->context.uc_stack = (stack_t){.ss_sp = hz_map(STACK), .ss_size = STACK};
        f->top = (char *)f->context.uc_stack.ss_sp + STACK;
        makecontext(&f->context, body, 0);
        switch_to(made);
    }
    HZ_ESCAPE(held);
    FAIL("the last fiber came back");
}
