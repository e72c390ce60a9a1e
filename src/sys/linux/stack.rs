//! Stacks of the collector's own.

use crate::sys::arch;
use crate::sys::memory::{self, OutOfMemory};

/// A stack with a guard page below it. It is never unmapped, and never a root.
#[derive(Clone, Copy)]
pub struct Stack {
    top: usize,
}

impl Stack {
    const BYTES: usize = 256 << 10;

    pub fn new() -> Result<Self, OutOfMemory> {
        let guard = memory::system_page();
        let start = memory::map(guard + Self::BYTES)?.as_ptr() as usize;
        // SAFETY: the mapping is new, so nothing uses it.
        unsafe {
            if !memory::protect(start..start + guard, libc::PROT_NONE) {
                memory::unmap(start, guard + Self::BYTES);
                return Err(OutOfMemory);
            }
        }
        Ok(Self { top: start + guard + Self::BYTES })
    }

    /// The address just above the stack, which is where a thread's stack pointer starts.
    pub fn top(self) -> usize {
        self.top
    }

    /// Runs `body` on this stack.
    ///
    /// # Safety
    /// Nothing else may be using the stack.
    pub unsafe fn run(self, mut body: &mut dyn FnMut()) {
        unsafe extern "C-unwind" fn call(body: usize) {
            // SAFETY: `run` passes the address of its argument, and waits.
            unsafe { (*(body as *mut &mut dyn FnMut()))() }
        }
        // SAFETY: the stack is free by the caller's promise, and its top is aligned to a page.
        unsafe { arch::call_on_stack(&raw mut body as usize, call, self.top) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_runs_on_the_stack_above_a_guard_page() {
        let stack = Stack::new().unwrap();
        let bottom = stack.top - Stack::BYTES;
        let mut local_at = 0;
        // SAFETY: the stack is this test's alone.
        unsafe { stack.run(&mut || local_at = arch::frame_registers()[1]) };
        assert!((bottom..stack.top).contains(&local_at));
        assert!(memory::is_readable(bottom) && !memory::is_readable(bottom - 1));
    }
}
