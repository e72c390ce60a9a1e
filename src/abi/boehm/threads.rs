//! Registering threads, their stack bottoms, and blocking calls.
//!
//! To the collector, a thread joins at its first call. Being *registered* only decides what the program is
//! told, so that it pairs its own calls as it would with libgc.

use super::variables::variables;
use super::{Callback, DUPLICATE, SUCCESS, control, start, suspension};
use crate::lock;
use crate::sys::SavedErrno;
use crate::sys::threads::{self, Handle};
use crate::threads::{BlockedAt, Context, Suspended, Thread};
use core::ffi::{c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// `struct GC_stack_base`.
#[repr(C)]
struct StackBase(usize);

type Corrector = unsafe extern "C" fn(stack_pointer: &mut usize, thread: Handle);

variables! {
    /// The stack bottom of the thread that started the collector.
    #[unsafe(no_mangle)] GC_stackbottom: usize = 0;
    FIRST_THREAD: Handle = Handle::from_raw(0);
    CORRECTOR: Option<Corrector> = None, GC_set_sp_corrector, GC_get_sp_corrector;
}

fn registered(thread: &Thread) -> &AtomicUsize {
    &thread.clients.registered
}

/// Returns whether the thread was registered already.
pub fn register(thread: &Thread) -> bool {
    // The handle may have been that of a thread which was left suspended at its end, or by a fork.
    suspension::resume(thread.handle());
    registered(thread).swap(1, Relaxed) != 0
}

/// The cold end of the stack that the calling thread was started on.
fn own_stack_bottom() -> usize {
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

fn set_stack_bottom(thread: Option<&Thread>, bottom: usize) {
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

fn current() -> &'static Thread {
    start::start();
    Thread::current().unwrap_or_else(|| start::enter().1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_stack_base(base: *mut StackBase) -> c_int {
    // SAFETY: the caller passes a writable structure.
    unsafe { base.write(StackBase(own_stack_bottom())) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_stack_base(
    function: unsafe extern "C-unwind" fn(*mut StackBase, *mut c_void) -> *mut c_void,
    data: *mut c_void,
) -> *mut c_void {
    let mut base = StackBase(0);
    base.0 = &raw const base as usize;
    // SAFETY: the caller gave the function for this data.
    unsafe { function(&mut base, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_my_stackbottom(base: *mut StackBase) -> &'static Thread {
    let thread = current();
    let bottom = match thread.declared_stack_top.load(Relaxed) {
        _ if thread.handle() == FIRST_THREAD.get() => GC_stackbottom.get(),
        0 => own_stack_bottom(),
        declared => declared,
    };
    // SAFETY: the caller passes a writable structure.
    unsafe { base.write(StackBase(bottom)) };
    thread
}

/// Takes no lock: fibers call it at every switch, and hooks while the world is stopped.
#[unsafe(no_mangle)]
extern "C" fn GC_set_stackbottom(thread: Option<&'static Thread>, base: &StackBase) {
    set_stack_bottom(thread.or_else(|| start::has_started().then(current)), base.0);
}

#[unsafe(no_mangle)]
extern "C" fn GC_allow_register_threads() {
    control::publish_markers(&start::lock());
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_my_thread(base: &StackBase) -> c_int {
    let thread = current();
    if register(thread) {
        return DUPLICATE;
    }
    set_stack_bottom(Some(thread), base.0);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn GC_thread_is_registered() -> c_int {
    Thread::current().is_some_and(|thread| registered(thread).load(Relaxed) != 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_unregister_my_thread() -> c_int {
    let locked = lock::lock();
    locked.threads().leave(&mut locked.heap());
    SUCCESS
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

    fn to_active() -> Self {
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

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_do_blocking(function: Callback, data: *mut c_void) -> *mut c_void {
    Context::capture(|context| {
        let _blocked = Transition::to_blocked(context);
        // SAFETY: the caller gave the function for this data.
        unsafe { function(data) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_call_with_gc_active(function: Callback, data: *mut c_void) -> *mut c_void {
    let _active = current().activity.is_blocked().then(Transition::to_active);
    // SAFETY: the caller gave the function for this data.
    unsafe { function(data) }
}
