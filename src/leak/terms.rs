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
    pub default_options: Option<unsafe extern "C" fn() -> *const core::ffi::c_char>,
}

/// A list of C strings that ends in null, such as `argv`.
pub type Strings = *const *const core::ffi::c_char;

/// A program that is about to be run.
#[repr(C)]
pub struct Launch {
    pub kind: LaunchKind,
    pub file: *const core::ffi::c_char,
    pub lookup: Lookup,
    pub arguments: Strings,
    pub environment: Strings,
}

/// Whether the program replaces this one, or gets a new process.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[allow(dead_code, reason = "only libtidemark_malloc.so makes all of them")]
pub enum LaunchKind {
    Exec,
    Spawn,
}

/// Where a relative name is sought.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[allow(dead_code, reason = "only libtidemark_malloc.so makes all of them")]
pub enum Lookup {
    /// In the directory with this descriptor, which may be `AT_FDCWD`.
    Directory(core::ffi::c_int),
    SearchPath,
}
