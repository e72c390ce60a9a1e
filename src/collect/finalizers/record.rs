//! An object and its finalizer as plain words, which one thread may read while another overwrites them.

use crate::sys::futex::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The object's address, and then the finalizer.
pub type Words = [usize; 4];

/// All zeros is valid. It orders nothing: whoever holds it must tell which words belong together.
pub struct Record(pub [AtomicUsize; 4]);

impl Record {
    #[inline]
    pub fn object(&self) -> usize {
        self.0[0].load(Relaxed)
    }

    /// Makes the object zero. A thread that reads the record meanwhile gets that, or all of the old words.
    pub fn withdraw(&self) {
        self.0[0].store(0, Relaxed);
    }

    #[inline]
    pub fn load(&self) -> Words {
        self.0.each_ref().map(|word| word.load(Relaxed))
    }

    #[inline]
    pub fn store(&self, words: Words) {
        for (word, value) in self.0.iter().zip(words) {
            word.store(value, Relaxed);
        }
    }
}
