//! Registering threads, their stack bottoms, and blocking calls.
//!
//! To the collector, a thread joins at its first call. Being *registered* only decides what the program is
//! told, so that it pairs its own calls as it would with libgc.

use super::variables::variables;
use super::{start, suspension};
use crate::lock;
use crate::sys::SavedErrno;
use crate::sys::threads::{self, Handle};
use crate::threads::{BlockedAt, Context, Suspended, Thread};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

pub type Corrector = unsafe extern "C" fn(stack_pointer: &mut usize, thread: Handle);

variables! {
    /// The stack bottom of the thread that started the collector.
    #[unsafe(no_mangle)] GC_stackbottom: usize = 0;
    FIRST_THREAD: Handle = Handle::from_raw(0);
    pub CORRECTOR: Option<Corrector> = None;
}

pub fn is_registered(thread: &Thread) -> bool {
    thread.clients.registered.load(Relaxed) != 0
}

/// Registers a thread. Returns whether it was registered already.
pub fn register(thread: &Thread) -> bool {
    // The handle may have been that of a thread which was left suspended at its end, or by a fork.
    suspension::resume(thread.handle());
    thread.clients.registered.swap(1, Relaxed) != 0
}

/// The cold end of the stack that the calling thread was started on.
pub fn own_stack_bottom() -> usize {
    // SAFETY: a running thread's handle is valid.
    unsafe { Handle::current().stack() }.map_or_else(threads::main_stack_arguments, |stack| stack.end)
}

pub fn adopt_first(thread: &Thread) {
    register(thread);
    FIRST_THREAD.set(thread.handle());
    if GC_stackbottom.get() == 0 {
        GC_stackbottom.set(own_stack_bottom());
    }
}

/// Passes on what the program last stored in `GC_stackbottom`.
pub fn read_stack_bottom() {
    if let Some(first) =
        lock::lock().threads().threads().iter().find(|thread| thread.handle() == FIRST_THREAD.get())
    {
        first.declared_stack_top.store(GC_stackbottom.get(), Relaxed);
    }
}

/// The bottom that the program has declared for the calling thread's stack, or else the real one.
pub fn stack_bottom(thread: &Thread) -> usize {
    if thread.handle() == FIRST_THREAD.get() {
        return GC_stackbottom.get();
    }
    match thread.declared_stack_top.load(Relaxed) {
        0 => own_stack_bottom(),
        declared => declared,
    }
}

/// Declares a thread's stack bottom. `None` stands for the thread that will start the collector.
pub fn set_stack_bottom(thread: Option<&Thread>, bottom: usize) {
    if let Some(thread) = thread {
        thread.declared_stack_top.store(bottom, Relaxed);
    }
    if thread.is_none_or(|thread| thread.handle() == FIRST_THREAD.get()) {
        GC_stackbottom.set(bottom);
    }
}

pub fn correct_stack_pointer(mut stack_pointer: usize, thread: Handle) -> usize {
    if let Some(correct) = CORRECTOR.get() {
        // SAFETY: the program gave the function for this purpose.
        unsafe { correct(&mut stack_pointer, thread) };
    }
    stack_pointer
}

pub fn current() -> &'static Thread {
    start::start();
    Thread::current().unwrap_or_else(|| start::enter().1)
}

/// Called at the start of a C++ program that includes `tidemark.h`. The header's reference is weak, so the
/// function is in this module, which a static link takes along with any of libgc's functions.
#[unsafe(no_mangle)]
extern "C" fn tidemark_header_included() {
    crate::alloc::native::start();
}

/// Makes the calling thread blocked or active, until dropped. Each change waits while the thread is suspended.
pub struct Transition<'a> {
    earlier: BlockedAt,
    context: PhantomData<&'a Context>,
}

impl<'a> Transition<'a> {
    /// `context` is the calling thread's.
    pub fn to_blocked(context: &'a Context) -> Self {
        Self { earlier: Self::change(Some(context.into())), context: PhantomData }
    }

    pub fn to_active() -> Self {
        Self { earlier: Self::change(None), context: PhantomData }
    }

    fn change(new: BlockedAt) -> BlockedAt {
        let _errno = SavedErrno::save();
        loop {
            let (locked, thread) = start::enter();
            // SAFETY: transitions nest, and each borrows its context until it has brought back the earlier one.
            match unsafe { thread.activity.change(&locked, new) } {
                Ok(earlier) => return earlier,
                Err(Suspended) => drop(locked),
            }
            thread.activity.await_resumption();
        }
    }
}

impl Drop for Transition<'_> {
    fn drop(&mut self) {
        Self::change(self.earlier);
    }
}
