//! The terms that the checks share with `libtidemark_malloc.so`, which compiles this file too.

/// The function that the program called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(dead_code, reason = "each of the two crates makes only some")]
pub enum Function {
    /// None that a report should name.
    Other,
    Malloc,
    Calloc,
    Realloc,
    Memalign,
    New,
    NewArray,
    GcMalloc,
    Free,
    Delete,
    DeleteArray,
}

/// Functions that a program may define to steer LeakSanitizer.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LsanHooks {
    pub is_turned_off: Option<unsafe extern "C" fn() -> core::ffi::c_int>,
    pub default_suppressions: Option<unsafe extern "C" fn() -> *const core::ffi::c_char>,
}
