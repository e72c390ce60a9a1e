//! glibc's thread descriptors: where a thread's stack, thread-locals and keys are.
//!
//! The offsets come from the `_thread_db_*` symbols that glibc publishes for debuggers.

use super::WORD;
use super::arch::{TLS_BELOW_DESCRIPTOR, weak_symbol};
use super::copier::Copier;
use super::memory::{self, peek};
use core::ops::Range;

/// The offset in a published description of a field, which is its width, its count and its offset.
pub(super) fn field_offset(description: usize) -> usize {
    // SAFETY: callers pass a symbol of that shape, which `is_supported` has found.
    unsafe { peek::<u32>(description + 8) as usize }
}

/// Whether this C library publishes what we need, as glibc does from 2.34 on.
pub fn is_supported() -> bool {
    // A static link takes the descriptions only together with this function.
    core::hint::black_box(libc::pthread_create as *const ());
    weak_symbol!("_thread_db_sizeof_pthread") != 0 && weak_symbol!("_dl_get_tls_static_info") != 0
}

/// Whether the program has never started a thread.
#[inline]
pub fn is_single_threaded() -> bool {
    let flag = weak_symbol!("__libc_single_threaded");
    // SAFETY: the symbol is a `char`.
    flag != 0 && unsafe { peek::<u8>(flag) } != 0
}

/// The highest address of the main thread's stack that can hold a pointer: the end of its vectors of
/// arguments, environment and auxiliary values.
pub fn main_stack_top() -> usize {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize & !(WORD - 1) }
}

/// The address on the main thread's stack at which its frames end and those vectors begin.
pub fn main_stack_arguments() -> usize {
    // SAFETY: the symbol is a pointer.
    unsafe { peek(weak_symbol!("__libc_stack_end")) }
}

/// A thread's `struct pthread`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(usize);

impl Descriptor {
    #[inline]
    pub fn current() -> Self {
        // SAFETY: the call only reads the thread pointer.
        Self(unsafe { libc::pthread_self() } as usize)
    }

    pub fn of(handle: libc::pthread_t) -> Self {
        Self(handle as usize)
    }

    /// The thread's `pthread_t`.
    pub fn handle(self) -> libc::pthread_t {
        self.0 as libc::pthread_t
    }

    /// The descriptor itself, which holds the thread's argument, result and first 32 keys.
    pub fn range(self) -> Range<usize> {
        // SAFETY: the symbol is a 32-bit size.
        self.0..self.0 + unsafe { peek::<u32>(weak_symbol!("_thread_db_sizeof_pthread")) } as usize
    }

    /// The kernel's id for the thread; not positive before its start or after its end.
    ///
    /// # Safety
    /// The descriptor must still be mapped. So for all the methods below.
    pub unsafe fn thread_id(self) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { peek(self.0 + field_offset(weak_symbol!("_thread_db_pthread_tid"))) }
    }

    /// The descriptor and the static thread-locals beside it.
    pub fn static_locals(self) -> Range<usize> {
        let (mut size, mut alignment) = (0, 0);
        let function = weak_symbol!("_dl_get_tls_static_info");
        // SAFETY: the function exists, has this type and only reads two variables.
        unsafe {
            core::mem::transmute::<usize, extern "C" fn(&mut usize, &mut usize)>(function)(
                &mut size,
                &mut alignment,
            )
        };
        let end = self.range().end;
        if TLS_BELOW_DESCRIPTOR { end - size..end } else { self.0..end + size }
    }

    /// The stack that the thread was started on, guard included; `None` for the main thread.
    ///
    /// glibc publishes no offset for it, and `pthread_getattr_np` allocates. But the descriptor lies at
    /// the top of that block and records its start and size side by side, after all the program's data.
    ///
    /// # Safety
    /// As for [`Descriptor::thread_id`].
    pub unsafe fn stack(self) -> Option<Range<usize>> {
        const MOST_PADDING: usize = 128 << 10;
        let locals = self.static_locals();
        let after_argument =
            self.0 + field_offset(weak_symbol!("_thread_db_pthread_start_routine")) + 2 * WORD;
        // SAFETY: each pair of words lies in the descriptor, and the symbol is a pointer.
        let (pairs, main_stack) = unsafe {
            let pairs =
                (after_argument..self.range().end - WORD).step_by(WORD).map(|at| peek::<[usize; 2]>(at));
            (pairs, [0, peek(weak_symbol!("__libc_stack_end"))])
        };
        pairs.take_while(|&pair| pair != main_stack).find_map(|[start, size]| {
            let padding = start.checked_add(size)?.checked_sub(self.range().end)?;
            (start != 0 && start < locals.start && padding < locals.len() + MOST_PADDING)
                .then_some(start..locals.start)
        })
    }

    /// Visits the blocks that hold the values of keys from 32 up.
    ///
    /// # Safety
    /// As for [`Descriptor::thread_id`].
    pub unsafe fn for_each_key_block(self, mut visit: impl FnMut(Range<usize>)) {
        const BLOCKS: usize = 32;
        const BLOCK_BYTES: usize = 32 * 2 * WORD;
        let table = self.0 + field_offset(weak_symbol!("_thread_db_pthread_specific"));
        // SAFETY: the table lies in the descriptor, as does its first block.
        for block in unsafe { memory::words(table + WORD..table + BLOCKS * WORD) }.filter(|&block| block != 0)
        {
            // An exiting thread frees a block before it forgets it.
            memory::for_each_readable(block..block + BLOCK_BYTES, &mut visit);
        }
    }

    /// The address of its vector of modules' thread-locals, which is a block from `malloc`.
    ///
    /// # Safety
    /// As for [`Descriptor::thread_id`].
    pub unsafe fn locals_vector(self) -> usize {
        // SAFETY: the field lies in the descriptor.
        unsafe { peek(self.0 + field_offset(weak_symbol!("_thread_db_pthread_dtvp"))) }
    }

    /// Where the thread-locals of a module start, if the thread has used them. After `dlclose` the
    /// answer may be stale.
    ///
    /// # Safety
    /// As for [`Descriptor::thread_id`].
    pub unsafe fn module_locals(self, module_id: usize) -> Option<usize> {
        const ENTRY: usize = 2 * WORD;
        // SAFETY: the caller's promise.
        let vector = unsafe { self.locals_vector() };
        // The thread may be stopped just after it freed the vector.
        // SAFETY: each word is probed first.
        let read = |at: usize| memory::is_readable(at).then(|| unsafe { peek::<usize>(at) });
        let len = read(vector.checked_sub(ENTRY)?)?;
        read(vector + module_id * ENTRY)
            .filter(|&start| module_id <= len && start != 0 && start != usize::MAX)
    }
}

/// Visits the descriptor of every thread that has not been joined or, if detached, has not ended.
/// Returns `None` if a running thread changed the lists meanwhile.
pub fn for_each_descriptor(visit: impl FnMut(Descriptor)) -> Option<()> {
    walk_lists(&list_heads(), probe, visit)
}

/// Visits the id in each of those descriptors. Threads may be running, and unmapping them.
pub fn for_each_thread_id(mut visit: impl FnMut(i32)) -> Option<()> {
    let (copier, offset) = (Copier::new(), field_offset(weak_symbol!("_thread_db_pthread_tid")));
    let next = |link| copier.read(link).map(usize::from_ne_bytes);
    walk_lists(&list_heads(), next, |descriptor| {
        copier
            .read(descriptor.0.wrapping_add(offset))
            .map(i32::from_ne_bytes)
            .into_iter()
            .for_each(&mut visit)
    })
}

/// Visits the descriptors on the stacks that glibc keeps for later threads. That list is not published,
/// but its head has always followed the other two.
pub fn for_each_cached_descriptor(visit: impl FnMut(Descriptor)) -> Option<()> {
    let [used, user] = list_heads();
    (user == used + 2 * WORD).then(|| walk_lists(&[user + 2 * WORD], probe, visit))?
}

fn list_heads() -> [usize; 2] {
    match weak_symbol!("_rtld_global") {
        0 => [weak_symbol!("_dl_stack_used"), weak_symbol!("_dl_stack_user")],
        loader => [
            loader + field_offset(weak_symbol!("_thread_db_rtld_global__dl_stack_used")),
            loader + field_offset(weak_symbol!("_thread_db_rtld_global__dl_stack_user")),
        ],
    }
}

fn probe(link: usize) -> Option<usize> {
    // SAFETY: the word is probed first.
    memory::is_readable(link).then(|| unsafe { peek(link) })
}

fn walk_lists(
    heads: &[usize],
    next: impl Fn(usize) -> Option<usize>,
    mut visit: impl FnMut(Descriptor),
) -> Option<()> {
    let link_offset = field_offset(weak_symbol!("_thread_db_pthread_list"));
    for &head in heads {
        let first = next(head)?;
        let (mut link, mut count, mut landmark) = (first, 0usize, 0);
        while link != head {
            // A descriptor that moves to another list takes the walk with it, round and round.
            let following = next(link).filter(|_| link != landmark)?;
            visit(Descriptor(link.wrapping_sub(link_offset)));
            count += 1;
            landmark = if count.is_power_of_two() { link } else { landmark };
            link = following;
        }
        // New threads are added at the front.
        (next(head)? == first).then_some(())?;
    }
    Some(())
}

/// The return address that `makecontext` leaves at the top of every stack that it prepares.
#[inline(never)]
pub fn context_entry_mark() -> usize {
    extern "C" fn never_run() {}
    let mut stack = [0usize; 16];
    // SAFETY: `makecontext` only writes to the context and to the stack given, and neither is ever run.
    let context = unsafe {
        let mut context: libc::ucontext_t = core::mem::zeroed();
        context.uc_stack =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: size_of_val(&stack) };
        libc::makecontext(&mut context, never_run, 0);
        context
    };
    // SAFETY: the context's stack pointer lies in `stack`.
    unsafe { super::arch::return_address(&context) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stack_bounds_enclose_a_local_and_have_the_size_asked_for() {
        for size in [256 << 10, 5 << 20] {
            let check = move || {
                let local = 0u8;
                // SAFETY: a running thread's descriptor is mapped.
                let stack = unsafe { Descriptor::current().stack() }.expect("bounds");
                assert!(stack.contains(&memory::range_of(&local).start));
                assert!(stack.len() > size - (64 << 10) && stack.len() <= 4 * size + (128 << 10));
            };
            std::thread::Builder::new().stack_size(size).spawn(check).unwrap().join().unwrap();
        }
    }
}
