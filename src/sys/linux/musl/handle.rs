//! One thread's descriptor: where its stack and thread-locals are.

use super::{Handle, link_map, locals};
use crate::sys::WORD;
use crate::sys::arch::{self, TLS_BELOW_DESCRIPTOR};
use crate::sys::linux::copier::Copier;
use crate::sys::memory::{self, peek};
use crate::sys::threads::main_stack_top;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A bound on the size of a descriptor, which has had about 200 bytes since musl 1.2.2 and 224 before.
pub(super) const LARGEST_DESCRIPTOR: usize = 256;

/// The main thread's handle, or zero. It never passes to another thread.
static MAIN: AtomicUsize = AtomicUsize::new(0);

/// Takes note that the caller is the main thread.
pub(super) fn note_main_thread() {
    MAIN.store(Handle::current().0, Relaxed);
}

/// The main thread's handle, once this library's constructor has run.
pub(super) fn main_thread() -> Option<Handle> {
    Some(MAIN.load(Relaxed)).filter(|&raw| raw != 0).map(Handle)
}

/// Checks the words of the ABI against what is known of the calling thread.
pub(super) fn check_own() -> Result<(), &'static str> {
    let (own, word) = (Handle::current(), arch::thread_word_address() as usize);
    if !own.is_mapped() {
        return Err("the start of a thread's descriptor");
    }
    if !word.wrapping_sub_signed(arch::thread_word_offset()).is_multiple_of(locals::ALIGNMENT) {
        return Err("the alignment of thread-locals");
    }
    let mut is_found = false;
    let find = |module: &crate::sys::modules::Module| {
        if let Some((id, size)) = module.dynamic_locals() {
            // SAFETY: a running thread's handle is valid.
            is_found |= unsafe { own.module_locals(id) }.is_some_and(|at| (at..at + size).contains(&word));
        }
    };
    // SAFETY: musl never unloads a module.
    let is_complete = unsafe { link_map::for_each_module(find) }.is_some();
    if is_complete && !is_found { Err("the vector of thread-locals") } else { Ok(()) }
}

/// Whether there is a descriptor at this address. Each begins with its own address, and has a vector of thread-locals
/// that leads to its own. Another thread may be unmapping the memory.
pub(super) fn is_descriptor(candidate: Handle, copier: &Copier) -> bool {
    // The first module's thread-locals are static, so they are at one distance from every descriptor.
    let distance = |handle: Handle| {
        let vector = copier.word(handle.vector_field())?;
        Some(copier.word(vector.checked_add(WORD)?)?.wrapping_sub(handle.0))
    };
    copier.word(candidate.0) == Some(candidate.0) && distance(candidate) == distance(Handle::current())
}

impl Handle {
    /// Whether there is still a descriptor at this address. Each begins with its own address.
    fn is_mapped(self) -> bool {
        memory::Prober::default().word(self.0) == Some(self.0)
    }

    /// The C library's record of the thread, which holds its result. Every module's thread-locals are found
    /// through [`Handle::module_locals`].
    pub fn static_locals(self) -> Range<usize> {
        // The descriptor begins a page if the thread pointer is its start, and otherwise ends one.
        let page_end = (self.0 + 1).next_multiple_of(locals::ALIGNMENT);
        self.0..page_end.min(self.0 + LARGEST_DESCRIPTOR)
    }

    /// The stack that the thread was started on, without its guard; `None` for the main thread.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn stack(self) -> Option<Range<usize>> {
        // For the main thread, `pthread_getattr_np` makes a system call for each page of its stack.
        if Some(self) == main_thread() {
            return None;
        }
        let (mut start, mut size) = (core::ptr::null_mut(), 0);
        // SAFETY: the handle is valid. In musl these calls only copy fields, and leave nothing to destroy.
        unsafe {
            let mut attributes = core::mem::zeroed();
            libc::pthread_getattr_np(self.0 as libc::pthread_t, &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        }
        let stack = start as usize..start as usize + size;
        // An earlier constructor than ours may collect. The main stack is said to end just above the environment.
        let near_top = main_stack_top().saturating_sub(memory::system_page());
        if main_thread().is_none() && stack.end > near_top && stack.start < main_stack_top() {
            return None;
        }
        Some(stack)
    }

    /// Like [`Handle::stack`], for a handle that may no longer be valid. No thread may be unmapping it.
    pub fn stack_if_mapped(self) -> Option<Range<usize>> {
        // SAFETY: the descriptor is read only if a probe has just found it.
        if self.is_mapped() { unsafe { self.stack() } } else { None }
    }

    /// Visits nothing: a thread copies the values of its keys to its thread-locals, in [`super::expose_keys`].
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn for_each_key_block(self, _visit: impl FnMut(Range<usize>)) {}

    /// Where the descriptor has the address of its vector of modules' thread-locals. The ABI puts that in the word
    /// after the thread pointer's own, or in the word before the thread pointer.
    fn vector_field(self) -> usize {
        if TLS_BELOW_DESCRIPTOR { self.0 + WORD } else { self.static_locals().end - WORD }
    }

    /// The address of the thread's vector of modules' thread-locals.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn locals_vector(self) -> usize {
        // SAFETY: the field lies in the descriptor, which the caller vouches for.
        unsafe { peek(self.vector_field()) }
    }

    /// Where the thread-locals of a module start. `dlopen` gives them to every thread before it returns.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn module_locals(self, module_id: usize) -> Option<usize> {
        // SAFETY: the caller vouches for the handle. The vector begins with its length, and is never freed.
        unsafe {
            let vector = self.locals_vector();
            (module_id <= peek(vector)).then(|| peek(vector + module_id * WORD))
        }
    }
}
