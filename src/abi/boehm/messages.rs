//! Printing, warning and aborting.

use crate::libgc::messages::{
    AbortFn, Channel, GC_on_abort, WARN, WarnFn, before_the_end, complain, print_warning,
    tidemark_print_error, tidemark_print_log, tidemark_print_output,
};
use core::ffi::{c_char, c_int};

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

#[unsafe(no_mangle)]
extern "C" fn GC_set_log_fd(descriptor: c_int) {
    Channel::Log.redirect(descriptor);
}

accessors! {
    GC_set_warn_proc, GC_get_warn_proc => WARN: Option<WarnFn>;
    GC_set_abort_func, GC_get_abort_func => GC_on_abort: Option<AbortFn>;
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_ignore_warn_proc(format: *const c_char, argument: usize) {
    if crate::libgc::hooks::LOGS.get() {
        // SAFETY: the caller passes a warning.
        unsafe { print_warning(format, argument) }
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_abort_on_oom() -> ! {
    complain(format_args!("out of memory"));
    before_the_end(None);
    // SAFETY: the program asks to end.
    unsafe { libc::exit(1) }
}
