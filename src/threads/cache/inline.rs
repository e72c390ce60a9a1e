//! The part of a cache's layout that programs compile in, through `tidemark_inline.h` or a JIT.
//!
//! Changing any of it, or the steps of [`List::pop`], needs a new [`LAYOUT`]. Code that was built for another
//! one is then told so, and calls the library instead.

use super::Cache;
use super::list::List;
use crate::heap::class::CLASSES;
use crate::sys::arch;
use crate::threads::Thread;
use core::mem::offset_of;

const LAYOUT: i32 = 1;

const _: () = {
    assert!(offset_of!(Thread, cache) == 0 && offset_of!(Cache, lists) == 0);
    assert!(CLASSES == 64 && size_of::<List>() == 32);
    assert!(offset_of!(List, head) == 0 && offset_of!(List, count) == 8 && offset_of!(List, ahead) == 16);
};

/// The distance from the thread pointer to the word that points to a thread's lists, if they have this layout.
pub fn offset_of_lists(layout: i32) -> Option<isize> {
    (layout == LAYOUT).then(arch::thread_word_offset)
}
