//! One thread's descriptor: where its stack, thread-locals and keys are.

use super::Handle;
use super::layout::{self, KEY_BLOCKS, KEYS_IN_A_BLOCK, PAIR};
use crate::sys::WORD;
use crate::sys::memory::{self, peek};
use core::ops::Range;

impl Handle {
    /// The static thread-locals, and beside them the C library's record of the thread, which holds its
    /// argument, its result and its first keys.
    pub fn static_locals(self) -> Range<usize> {
        layout::get().static_locals(self.0)
    }

    /// The stack that the thread was started on, guard included; `None` for the main thread.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn stack(self) -> Option<Range<usize>> {
        // SAFETY: the field lies in the descriptor, which the caller vouches for.
        let start = unsafe { peek::<usize>(self.0 + layout::get().stack_block) };
        (start != 0).then(|| start..self.static_locals().start)
    }

    /// Like [`Handle::stack`], for a handle that may no longer be valid. No thread may be unmapping it.
    pub fn stack_if_mapped(self) -> Option<Range<usize>> {
        let (layout, mut prober) = (layout::get(), memory::Prober::default());
        let start = prober.word(self.0 + layout.stack_block)?;
        let size = prober.word(self.0 + layout.stack_block + WORD)?;
        layout.is_stack_block(self.0, start, size).then(|| start..self.static_locals().start)
    }

    /// Visits the blocks that hold the values of the keys that are not in the record.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn for_each_key_block(self, mut visit: impl FnMut(Range<usize>)) {
        let table = self.0 + layout::get().key_blocks;
        // SAFETY: the table lies in the descriptor, as does its first block.
        let blocks = unsafe { memory::words(table + WORD..table + KEY_BLOCKS * WORD) };
        for block in blocks.filter(|&block| block != 0) {
            // An exiting thread frees a block before it forgets it.
            memory::for_each_readable(block..block + KEYS_IN_A_BLOCK * PAIR, &mut visit);
        }
    }

    /// The address of the thread's vector of modules' thread-locals, which is a block from `malloc`.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn locals_vector(self) -> usize {
        // SAFETY: the field lies in the descriptor, which the caller vouches for.
        unsafe { peek(self.0 + layout::get().locals_vector) }
    }

    /// Where the thread-locals of a module start, if the thread has used them. After `dlclose` the
    /// answer may be stale.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn module_locals(self, module_id: usize) -> Option<usize> {
        const UNALLOCATED: usize = usize::MAX;
        // SAFETY: the caller vouches for the handle.
        let vector = unsafe { self.locals_vector() };
        // The thread may be stopped just after it freed the vector.
        let mut prober = memory::Prober::default();
        let len = prober.word(vector.checked_sub(PAIR)?)?;
        if module_id > len {
            return None;
        }
        prober.word(vector + module_id * PAIR).filter(|&start| start != 0 && start != UNALLOCATED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stack_bounds_enclose_a_local_and_have_the_size_asked_for() {
        for size in [256 << 10, 5 << 20] {
            let check = move || {
                let local = 0u8;
                // SAFETY: a running thread's handle is valid.
                let stack = unsafe { Handle::current().stack() }.expect("bounds");
                assert!(stack.contains(&memory::range_of(&local).start));
                assert!(stack.len() > size - (64 << 10) && stack.len() <= 4 * size + (128 << 10));
            };
            std::thread::Builder::new().stack_size(size).spawn(check).unwrap().join().unwrap();
        }
    }
}
