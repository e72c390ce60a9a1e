//! The report at each way in which a process ends by itself.

use core::ffi::{c_int, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::allocate::exports;
use crate::collector::tidemark_report_exit;
use crate::next::{self, Next};
use crate::{launches, set_errno, signals};

static EXIT: Next = Next::new("exit\0");
static QUICK_EXIT: Next = Next::new("quick_exit\0");
static QUICK_STATUS: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn on_exit(handler: extern "C-unwind" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: extern "C-unwind" fn(), library: *mut c_void) -> c_int;
}

/// Handlers run in reverse, so those that are registered before `main` follow the program's
/// own and every destructor.
pub fn watch() {
    EXIT.address();
    QUICK_EXIT.address();
    // SAFETY: the handlers stay loaded, and take no data.
    unsafe {
        on_exit(after_exit_handlers, null_mut());
        __cxa_at_quick_exit(after_quick_exit_handlers, null_mut());
    }
}

/// Makes the final report, and returns the status to end with. The program's own failure wins.
pub fn report(status: c_int, caller_sp: usize, exit_function: *mut c_void) -> c_int {
    signals::die_if_put_off();
    let verdict = tidemark_report_exit(caller_sp, exit_function.addr());
    // One that came during the search found the allocator locked.
    signals::die_if_put_off();
    if status & 0xff == 0 && verdict != 0 { verdict } else { status }
}

extern "C-unwind" fn after_exit_handlers(status: c_int, _: *mut c_void) {
    let new_status = report(status, 0, EXIT.address());
    if new_status != status {
        // SAFETY: glibc lets a handler call `exit`. It runs the remaining ones and flushes the streams.
        unsafe { libc::exit(new_status) }
    }
}

extern "C-unwind" fn after_quick_exit_handlers() {
    let status = QUICK_STATUS.load(Relaxed);
    let new_status = report(status, 0, QUICK_EXIT.address());
    if new_status != status {
        // SAFETY: ending the process has no precondition.
        unsafe { next::_exit(new_status) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn quick_exit(status: c_int) {
    QUICK_STATUS.store(status, Relaxed);
    // SAFETY: the program's own call.
    unsafe { next::quick_exit(status) }
}

exports! {
    _exit | _Exit => (exit_at_once);
    daemon => (become_daemon);
}

extern "C-unwind" fn exit_at_once(status: c_int, _: usize, _: usize, _pc: usize, sp: usize) {
    // SAFETY: ending the process has no precondition.
    unsafe { next::_exit(report(status, sp, null_mut())) }
}

/// The parent ends inside the C library, where no replacement sees it.
extern "C-unwind" fn become_daemon(
    keep_directory: c_int,
    keep_streams: c_int,
    _: usize,
    _pc: usize,
    sp: usize,
) -> c_int {
    report(0, sp, null_mut());
    // SAFETY: the program's own call.
    unsafe { next::daemon(keep_directory, keep_streams) }
}

/// An ending jumps on without a frame, whose unused slots would hide the leaks that the program made last.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn syscall() {
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn ending() {
        crate::entry::jump_with_caller!(exit_by_system_call)
    }
    core::arch::naked_asm!(
        #[cfg(target_arch = "x86_64")]
        "cmp edi, {exit_group}; je {ending}; cmp edi, {exit}; je {ending}; jmp {other}",
        #[cfg(target_arch = "aarch64")]
        "cmp w0, {exit_group}; b.eq {ending}; cmp w0, {exit}; b.eq {ending}; b {other}",
        exit_group = const libc::SYS_exit_group,
        exit = const libc::SYS_exit,
        ending = sym ending,
        other = sym other_system_call,
    )
}

unsafe extern "C-unwind" fn exit_by_system_call(
    number: c_int,
    mut status: c_int,
    _: usize,
    _pc: usize,
    sp: usize,
) {
    unsafe extern "C" {
        static mut __libc_single_threaded: u8;
    }
    // SAFETY: glibc lets any thread read its flag, and the ending is the program's own call.
    unsafe {
        // The flag does not count threads from a raw `clone`.
        let is_last_thread = || __libc_single_threaded != 0 && libc::gettid() == libc::getpid();
        if c_long::from(number) == libc::SYS_exit_group || is_last_thread() {
            status = report(status, sp, null_mut());
        }
        system_call(number.into(), [status as usize, 0, 0, 0, 0, 0]);
    }
}

/// The collector makes some of its own calls through this, even while the C library's functions are being looked
/// up. So they cannot be passed on, and are made here.
unsafe extern "C-unwind" fn other_system_call(
    number: c_int,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    const LAST_ERROR: c_long = 4095;
    // SAFETY: the caller of `syscall` answers for its arguments.
    let result = unsafe {
        match number.into() {
            libc::SYS_execve => return launches::exec_path(a as _, b as _, c as _).into(),
            number => system_call(number, [a, b, c, d, e, f]),
        }
    };
    if (-LAST_ERROR..0).contains(&result) {
        set_errno(-result as c_int);
        return -1;
    }
    result
}

/// Returns the kernel's result, in which an error is a small negative number.
#[inline(always)]
unsafe fn system_call(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    let result;
    // SAFETY: the registers are those of the kernel's convention, and the caller answers for the call itself.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            in("x4") e, in("x5") f, options(nostack),
        );
    }
    result
}
