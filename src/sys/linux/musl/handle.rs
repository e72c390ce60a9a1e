//! One thread's descriptor: where its stack and thread-locals are.

use super::link_map;
use crate::sys::WORD;
use crate::sys::arch::{self, TLS_BELOW_DESCRIPTOR};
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

/// Checks the words of the ABI against what is known of the calling thread.
pub(super) fn check_own() -> Result<(), &'static str> {
    let (own, word) = (Handle::current(), arch::thread_word_address() as usize);
    if !own.is_mapped() {
        return Err("the start of a thread's descriptor");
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

/// The C library's name for a thread, a `pthread_t`. It passes to another thread once the first is joined.
///
/// A handle is *valid* while its thread runs, and after that until it is joined or detached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    /// The calling thread's handle.
    #[inline]
    pub fn current() -> Self {
        // SAFETY: the call only reads the thread pointer.
        Self(unsafe { libc::pthread_self() } as usize)
    }

    pub const fn from_raw(raw: usize) -> Self {
        Self(raw)
    }

    pub fn as_raw(self) -> usize {
        self.0
    }

    /// Whether there is still a descriptor at this address. Each begins with its own address.
    fn is_mapped(self) -> bool {
        memory::Prober::default().word(self.0) == Some(self.0)
    }

    /// The C library's record of the thread, which holds its result. Every module's thread-locals are found
    /// through [`Handle::module_locals`].
    pub fn static_locals(self) -> Range<usize> {
        if !TLS_BELOW_DESCRIPTOR {
            // The descriptor ends at the thread pointer.
            let pointer =
                (arch::thread_word_address() as usize).wrapping_sub_signed(arch::thread_word_offset());
            return self.0..self.0 + (pointer - Self::current().0);
        }
        // The descriptor may be the last thing in its mapping.
        let (end, page_end) =
            (self.0 + LARGEST_DESCRIPTOR, (self.0 + 1).next_multiple_of(memory::system_page()));
        self.0..if end > page_end && !memory::is_readable(page_end) { page_end } else { end }
    }

    /// Whether the thread has ended. musl then forgets its id, which the number of its clock encodes.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn has_exited(self) -> bool {
        const CLOCK_KIND_BITS: u32 = 3;
        let mut clock = 0;
        // SAFETY: the call only reads the descriptor, which the caller vouches for.
        let error = unsafe { libc::pthread_getcpuclockid(self.0 as libc::pthread_t, &mut clock) };
        error != 0 || !(clock >> CLOCK_KIND_BITS) == 0
    }

    /// Like [`Handle::has_exited`], for a handle that may no longer be valid. No thread may be unmapping it.
    pub fn is_known_to_have_exited(self) -> bool {
        // SAFETY: a descriptor is unmapped as a whole, and has just been probed.
        !self.is_mapped() || unsafe { self.has_exited() }
    }

    /// The stack that the thread was started on, without its guard; `None` for the main thread.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn stack(self) -> Option<Range<usize>> {
        // SAFETY: the caller vouches for the handle.
        unsafe { self.stack_and_guard() }.map(|(stack, _)| stack)
    }

    /// Like [`Handle::stack`], for a handle that may no longer be valid. No thread may be unmapping it.
    /// The thread-locals are included if musl mapped them with the stack, which a guard shows.
    pub fn stack_if_mapped(self) -> Option<Range<usize>> {
        if !self.is_mapped() {
            return None;
        }
        // SAFETY: the descriptor has just been probed.
        let (stack, guard) = unsafe { self.stack_and_guard() }?;
        let end = if guard == 0 { stack.end } else { self.0.next_multiple_of(memory::system_page()) };
        Some(stack.start..end)
    }

    /// The stack, and the size of its guard. The handle must be valid.
    unsafe fn stack_and_guard(self) -> Option<(Range<usize>, usize)> {
        // For the main thread, `pthread_getattr_np` makes a system call for each page of its stack.
        if self.0 == MAIN.load(Relaxed) {
            return None;
        }
        let (mut start, mut size, mut guard) = (core::ptr::null_mut(), 0, 0);
        // SAFETY: the handle is valid. In musl these calls only copy fields, and leave nothing to destroy.
        unsafe {
            let mut attributes = core::mem::zeroed();
            libc::pthread_getattr_np(self.0 as libc::pthread_t, &mut attributes);
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_getguardsize(&attributes, &mut guard);
        }
        let stack = start as usize..start as usize + size;
        // An earlier constructor than ours may collect. The main stack is said to end just above the environment.
        let near_top = main_stack_top().saturating_sub(memory::system_page());
        if MAIN.load(Relaxed) == 0 && stack.end > near_top && stack.start < main_stack_top() {
            return None;
        }
        Some((stack, guard))
    }

    /// Visits nothing: a thread copies the values of its keys to its thread-locals, in [`super::expose_keys`].
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn for_each_key_block(self, _visit: impl FnMut(Range<usize>)) {}

    /// The address of the thread's vector of modules' thread-locals. The ABI puts it in the word after the
    /// thread pointer's own, or in the word before the thread pointer.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn locals_vector(self) -> usize {
        let field = if TLS_BELOW_DESCRIPTOR { self.0 + WORD } else { self.static_locals().end - WORD };
        // SAFETY: the field lies in the descriptor, which the caller vouches for.
        unsafe { peek(field) }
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
