//! Tells an address space from its copies.
//!
//! A child's process id can equal its parent's, in another namespace, and `_Fork` and `clone` run no fork
//! handler, so neither of those would tell.

use super::memory;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

/// The address of a word that is set in this address space and zero in every copy of it.
pub struct Birthmark(AtomicUsize);

impl Birthmark {
    pub const fn unset() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn new() -> Option<Self> {
        let mark = Self::unset();
        mark.set().then_some(mark)
    }

    /// Marks the present address space. Returns false if the kernel cannot keep a mark.
    pub fn set(&self) -> bool {
        let mut page = self.0.load(Acquire);
        if page == 0 {
            let Ok(new) = memory::map(memory::system_page()) else { return false };
            page = new.as_ptr() as usize;
        }
        // SAFETY: the page is this value's own.
        unsafe {
            (page as *mut usize).write_volatile(1);
            self.0.store(page, Release);
            memory::advise(self.page(), libc::MADV_WIPEONFORK)
        }
    }

    /// The page that holds the mark.
    pub fn page(&self) -> Range<usize> {
        let start = self.0.load(Acquire);
        start..start + memory::system_page()
    }

    /// Whether this address space is a copy of the one that was marked.
    pub fn was_wiped(&self) -> bool {
        let page = self.0.load(Acquire);
        // SAFETY: the page stays mapped until this value is dropped.
        page != 0 && unsafe { memory::peek::<usize>(page) } == 0
    }
}

impl Drop for Birthmark {
    fn drop(&mut self) {
        if let page @ 1.. = *self.0.get_mut() {
            // SAFETY: nothing else knows the page.
            unsafe { memory::unmap(page, memory::system_page()) }
        }
    }
}
