//! Settings, and the exported variables.
//!
//! A program may assign to an exported variable at any time, and the loader may have moved it into the
//! program's own data. So the variable is the only copy, and is read each time that it matters.

use core::cell::UnsafeCell;
use core::ffi::c_int;

/// A value of at most one word, which C may read and write without telling us.
#[repr(transparent)]
pub struct Variable<T>(UnsafeCell<T>);

// SAFETY: each access is one aligned load or store, which our targets do not tear.
unsafe impl<T> Sync for Variable<T> {}

impl<T: Copy> Variable<T> {
    pub const fn new(value: T) -> Self {
        const { assert!(size_of::<T>() <= size_of::<usize>()) };
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the cell always holds a value, and no reference to that is ever made.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: no reference to the value exists that this write could invalidate.
        unsafe { self.0.get().write_volatile(value) }
    }
}

impl Variable<c_int> {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }
}

/// Defines [`Variable`]s.
macro_rules! variables {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $type:ty = $initial:expr;)*) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::libgc::variables::Variable<$type> = $crate::libgc::variables::Variable::new($initial);
    )*};
}
pub(crate) use variables;

// These tune mechanisms that this collector does not have, so they are only remembered.
variables! {
    #[unsafe(no_mangle)] pub GC_dont_expand: c_int = 0;
    #[unsafe(no_mangle)] pub GC_dont_precollect: c_int = 0;
    #[unsafe(no_mangle)] pub GC_full_freq: c_int = 19;
    #[unsafe(no_mangle)] pub GC_java_finalization: c_int = 1;
    #[unsafe(no_mangle)] pub GC_max_retries: usize = 0;
    #[unsafe(no_mangle)] pub GC_non_gc_bytes: usize = 0;
    #[unsafe(no_mangle)] pub GC_use_entire_heap: c_int = 0;
    pub BYTES_PER_FINALIZER: usize = 10_000;
    pub MAY_PROTECT_PAGES: c_int = 1;
    pub PRIOR_ATTEMPTS: c_int = 1;
    pub LEAST_BYTES: usize = 1;
    pub RATE: c_int = 10;
    pub SUSPEND_SIGNAL: c_int = libc::SIGPWR;
    pub RESTART_SIGNAL: c_int = libc::SIGXCPU;
}
