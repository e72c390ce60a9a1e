//! Living with AddressSanitizer: its leak check, and the fake stacks to which it moves locals whose address is taken.

use super::arch::weak_symbol;
use core::ops::Range;

/// Whether the program has a sanitizer that replaces `malloc`.
pub fn has_allocator() -> bool {
    weak_symbol!("__sanitizer_get_allocated_size") != 0
}

/// Tells LeakSanitizer, if the program has it, that a block which `range` points to is no leak.
pub fn add_leak_roots(range: Range<usize>) {
    let function = weak_symbol!("__lsan_register_root_region");
    // Our own malloc library has that function too.
    if function != 0 && has_allocator() {
        // SAFETY: the sanitizer's interface gives the function this type.
        let function = unsafe { core::mem::transmute::<usize, extern "C" fn(usize, usize)>(function) };
        function(range.start, range.len());
    }
}

/// One thread's fake stack.
#[derive(Clone, Copy)]
pub struct FakeStack(usize);

impl FakeStack {
    /// The calling thread's, if the program runs under the sanitizer and has one.
    pub fn current() -> Option<Self> {
        let function = weak_symbol!("__asan_get_current_fake_stack");
        // SAFETY: the sanitizer's interface gives the function this type.
        let function = unsafe { core::mem::transmute::<usize, Option<extern "C" fn() -> usize>>(function) }?;
        Some(function()).filter(|&stack| stack != 0).map(Self)
    }

    /// The live frame that `word` points into.
    pub fn frame_containing(self, word: usize) -> Option<Range<usize>> {
        type Find = extern "C" fn(usize, usize, &mut usize, &mut usize) -> usize;
        let function = weak_symbol!("__asan_addr_is_in_fake_stack");
        // SAFETY: the sanitizer's interface gives the function this type.
        let function = unsafe { core::mem::transmute::<usize, Option<Find>>(function) }?;
        let mut frame = 0..0;
        (function(self.0, word, &mut frame.start, &mut frame.end) != 0).then_some(frame)
    }
}
