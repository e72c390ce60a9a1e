//! LeakSanitizer's interface, as `<sanitizer/lsan_interface.h>` declares it.

use core::ffi::c_void;
use core::ptr::null_mut;

use crate::allocate::exports;
use crate::terms::LsanHooks;
use crate::{collector, endings};

// Stable Rust has no weak references. They also make the linker export a program's definitions.
core::arch::global_asm!(
    ".weak __lsan_is_turned_off",
    ".weak __lsan_default_suppressions",
    ".weak __lsan_default_options",
    ".pushsection .data.rel.ro,\"aw\"",
    ".p2align 3",
    ".globl tidemark_lsan_hooks",
    ".hidden tidemark_lsan_hooks",
    "tidemark_lsan_hooks:",
    ".quad __lsan_is_turned_off",
    ".quad __lsan_default_suppressions",
    ".quad __lsan_default_options",
    ".popsection",
);

pub fn hooks() -> LsanHooks {
    unsafe extern "C" {
        safe static tidemark_lsan_hooks: LsanHooks;
    }
    tidemark_lsan_hooks
}

exports! {
    __lsan_do_leak_check => (check_for_the_last_time);
    __lsan_do_recoverable_leak_check => (check_and_go_on);
}

/// Takes the place of the check at exit.
extern "C-unwind" fn check_for_the_last_time(_: usize, _: usize, _: usize, _pc: usize, sp: usize) {
    let status = endings::report(0, sp, null_mut());
    if status != 0 {
        // SAFETY: ending the process has no precondition.
        unsafe { libc::exit(status) }
    }
}

/// Gives 1 for leaks, and for a check that failed, which must not pass for a clean one.
extern "C-unwind" fn check_and_go_on(_: usize, _: usize, _: usize, _pc: usize, sp: usize) -> i32 {
    (collector::tidemark_is_checking() && collector::tidemark_check_leaks(false, sp) != 0).into()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn __lsan_disable() {
    collector::tidemark_ignore_new_blocks(1);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn __lsan_enable() {
    collector::tidemark_ignore_new_blocks(-1);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn __lsan_ignore_object(block: *const c_void) {
    collector::tidemark_ignore_block(block);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn __lsan_register_root_region(start: *const c_void, size: usize) {
    collector::tidemark_root_region(start, size, true);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn __lsan_unregister_root_region(start: *const c_void, size: usize) {
    collector::tidemark_root_region(start, size, false);
}
