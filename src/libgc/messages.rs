//! Output, warnings and fatal errors.

use super::variables::{Variable, variables};
use crate::sys::linux::file::File;
use crate::sys::memory::OutOfMemory;
use crate::sys::print::Text;
use core::ffi::{CStr, c_char, c_int};
use core::fmt::Arguments;

/// Where text goes.
#[derive(Clone, Copy)]
pub enum Channel {
    Output,
    Error,
    Log,
}

// See printf.c.
unsafe extern "C" {
    safe static tidemark_channels: [Variable<c_int>; 3];
    pub fn tidemark_print_output(format: *const c_char, ...);
    pub fn tidemark_print_error(format: *const c_char, ...);
    pub fn tidemark_print_log(format: *const c_char, ...);
}

impl Channel {
    /// Writes one line.
    pub fn line(self, arguments: Arguments) {
        let print = [tidemark_print_output, tidemark_print_error, tidemark_print_log][self as usize];
        // SAFETY: the format takes one string.
        unsafe { print(c"%s\n".as_ptr(), Text::<512>::format(arguments).as_c_str().as_ptr()) }
    }

    pub fn redirect(self, descriptor: c_int) {
        tidemark_channels[self as usize].set(descriptor);
    }
}

pub fn complain(arguments: Arguments) {
    Channel::Error.line(format_args!("tidemark: {arguments}"));
}

/// Appends the log, and unless `only_log` all other text too, to the file that a variable names.
pub fn log_to_file(path: &'static [u8], only_log: bool) {
    let flags = libc::O_CREAT | libc::O_WRONLY | libc::O_APPEND | libc::O_CLOEXEC;
    // SAFETY: a variable's value is followed by its terminator.
    let file =
        File::adopt(unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o644) });
    let Some(file) = file.map(File::out_of_the_way).map(core::mem::ManuallyDrop::new) else {
        return complain(format_args!("ignoring GC_LOG_FILE: cannot write to {}", path.escape_ascii()));
    };
    Channel::Log.redirect(file.descriptor());
    if !only_log {
        Channel::Output.redirect(file.descriptor());
        Channel::Error.redirect(file.descriptor());
    }
}

pub type WarnFn = unsafe extern "C-unwind" fn(format: *const c_char, argument: usize);
pub type AbortFn = unsafe extern "C-unwind" fn(message: *const c_char);

variables! {
    pub WARN: Option<WarnFn> = Some(print_warning);
    #[unsafe(no_mangle)] pub GC_on_abort: Option<AbortFn> = Some(print_last_words);
}

pub unsafe extern "C-unwind" fn print_warning(format: *const c_char, argument: usize) {
    // SAFETY: a warning's format takes one word.
    unsafe { tidemark_print_error(format, argument) }
}

/// Passes a warning to the program. `format` takes one word. The caller should not hold the lock.
#[cold]
pub fn warn(format: &'static CStr, argument: usize) {
    if let Some(warn) = WARN.get() {
        // SAFETY: the program gave the function for formats that take one word.
        unsafe { warn(format.as_ptr(), argument) };
    }
}

unsafe extern "C-unwind" fn print_last_words(message: *const c_char) {
    if !message.is_null() {
        // SAFETY: the format takes one string, which the caller passes.
        unsafe { tidemark_print_error(c"%s\n".as_ptr(), message) }
    }
}

pub fn before_the_end(message: Option<&CStr>) {
    if let Some(function) = GC_on_abort.get() {
        // SAFETY: the program gave the function for null or a string.
        unsafe { function(message.map_or(core::ptr::null(), CStr::as_ptr)) };
    }
}

#[cold]
pub fn abort(arguments: Arguments) -> ! {
    before_the_end(Some(Text::<256>::format(format_args!("tidemark: {arguments}")).as_c_str()));
    // SAFETY: aborting is always sound.
    unsafe { libc::abort() }
}

/// For calls that cannot report a failure, and that would lose objects if they ignored it.
#[inline]
pub fn or_abort<T>(result: Result<T, OutOfMemory>) -> T {
    result.unwrap_or_else(|_| abort(format_args!("out of memory for the collector's own tables")))
}
