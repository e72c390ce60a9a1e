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
    fn tidemark_print_output(format: *const c_char, ...);
    fn tidemark_print_error(format: *const c_char, ...);
    fn tidemark_print_log(format: *const c_char, ...);
}

/// A shared library exports only what Rust defines, so each of these jumps to its C function.
macro_rules! variadic {
    ($($name:ident => $function:ident;)*) => {$(
        // SAFETY: the jump leaves the registers and the stack as the caller set them.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!("jmp {}", sym $function);
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!("b {}", sym $function);
        }
    )*};
}

variadic! {
    GC_printf => tidemark_print_output;
    GC_err_printf => tidemark_print_error;
    GC_log_printf => tidemark_print_log;
}

impl Channel {
    /// Writes one line.
    pub fn line(self, arguments: Arguments) {
        let print = [tidemark_print_output, tidemark_print_error, tidemark_print_log][self as usize];
        // SAFETY: the format takes one string.
        unsafe { print(c"%s\n".as_ptr(), Text::<512>::format(arguments).as_c_str().as_ptr()) }
    }

    fn redirect(self, descriptor: c_int) {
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
    let channels = [Channel::Log, Channel::Output, Channel::Error];
    channels[..if only_log { 1 } else { 3 }].iter().for_each(|channel| channel.redirect(file.descriptor()));
}

#[unsafe(no_mangle)]
extern "C" fn GC_set_log_fd(descriptor: c_int) {
    Channel::Log.redirect(descriptor);
}

type WarnFn = unsafe extern "C-unwind" fn(format: *const c_char, argument: usize);
type AbortFn = unsafe extern "C-unwind" fn(message: *const c_char);

variables! {
    WARN: Option<WarnFn> = Some(print_warning), GC_set_warn_proc, GC_get_warn_proc;
    #[unsafe(no_mangle)] GC_on_abort: Option<AbortFn> = Some(print_last_words), GC_set_abort_func, GC_get_abort_func;
}

unsafe extern "C-unwind" fn print_warning(format: *const c_char, argument: usize) {
    // SAFETY: a warning's format takes one word.
    unsafe { tidemark_print_error(format, argument) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_ignore_warn_proc(format: *const c_char, argument: usize) {
    if super::hooks::LOGS.get() {
        // SAFETY: the caller passes a warning.
        unsafe { print_warning(format, argument) }
    }
}

/// `format` takes one word. The caller should not hold the lock.
#[cold]
pub fn warn(format: &'static CStr, argument: usize) {
    // SAFETY: the program gave the function for such formats.
    WARN.get().inspect(|warn| unsafe { warn(format.as_ptr(), argument) });
}

unsafe extern "C-unwind" fn print_last_words(message: *const c_char) {
    if !message.is_null() {
        // SAFETY: the format takes one string, which the caller passes.
        unsafe { tidemark_print_error(c"%s\n".as_ptr(), message) }
    }
}

fn before_the_end(message: Option<&CStr>) {
    // SAFETY: the program gave the function for null or a string.
    GC_on_abort
        .get()
        .inspect(|function| unsafe { function(message.map_or(core::ptr::null(), CStr::as_ptr)) });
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

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_abort_on_oom() -> ! {
    complain(format_args!("out of memory"));
    before_the_end(None);
    // SAFETY: the program asks to end.
    unsafe { libc::exit(1) }
}
