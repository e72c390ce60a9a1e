//! AArch64.

use core::arch::aarch64::*;
use core::arch::{asm, naked_asm};

/// How far below the stack pointer a function may keep data.
pub const RED_ZONE: usize = 0;
/// Whether static thread-locals lie below the thread's descriptor, or above it.
pub const TLS_BELOW_DESCRIPTOR: bool = false;
/// The registers that a call preserves: x19 to x30, and d8 to d15, which compilers spill pointers to.
pub type SavedRegisters = [usize; 20];

#[inline(always)]
pub fn thread_word_address() -> *mut usize {
    let address;
    // SAFETY: this only computes an address.
    unsafe {
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:tidemark_thread",
            "ldr {1}, [{1}, :gottprel_lo12:tidemark_thread]",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(pure, readonly, nostack, preserves_flags),
        )
    };
    address
}

/// The distance from the thread pointer to a thread's word, which is the same in every thread.
pub fn thread_word_offset() -> isize {
    let pointer: usize;
    // SAFETY: this only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    (thread_word_address() as usize).wrapping_sub(pointer) as isize
}

/// An address that no other running thread has.
#[inline(always)]
pub fn thread_pointer() -> usize {
    thread_word_address() as usize
}

/// Reads this thread's word.
#[inline(always)]
pub fn thread_word() -> usize {
    // SAFETY: the loader gives every thread the variable.
    unsafe { *thread_word_address() }
}

/// Writes this thread's word.
pub fn set_thread_word(word: usize) {
    // SAFETY: the loader gives every thread the variable.
    unsafe { *thread_word_address() = word }
}

/// Stores the preserved registers and returns the stack pointer.
#[inline(always)]
pub fn save_registers(registers: &mut SavedRegisters) -> usize {
    let stack_pointer;
    // SAFETY: the ten stores fill `registers`.
    unsafe {
        asm!(
            "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
            "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "stp x29, x30, [x0, 80]",
            "stp d8, d9, [x0, 96]", "stp d10, d11, [x0, 112]",
            "stp d12, d13, [x0, 128]", "stp d14, d15, [x0, 144]",
            "mov x0, sp",
            inout("x0") registers.as_mut_ptr() as usize => stack_pointer,
            options(nostack, preserves_flags),
        )
    };
    stack_pointer
}

/// The stack pointer of the code that a signal interrupted.
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}

/// Where the function that a context is about to enter will return to.
///
/// # Safety
/// The context's stack must be readable.
pub unsafe fn return_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.regs[30] as usize
}

/// Makes a system call. A small negative result is an error's number.
///
/// # Safety
/// The arguments must be valid for the call, and its effect must be sound.
#[inline(always)]
pub unsafe fn syscall(number: usize, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call, and the kernel changes no other register.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] => result, in("x1") arguments[1], in("x2") arguments[2],
            in("x3") arguments[3], in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        )
    };
    result
}

/// Starts a thread that runs `body(argument)` on `stack`, with the arguments of the C library's `clone`.
/// Returns its id, or a negative number.
///
/// # Safety
/// `stack` must be the top of an unused stack, aligned to 16 bytes, and `cleared` must outlast the thread.
#[cfg(target_env = "musl")]
pub unsafe fn clone_thread(
    body: extern "C" fn(*mut core::ffi::c_void) -> i32,
    stack: *mut core::ffi::c_void,
    flags: i32,
    argument: *mut core::ffi::c_void,
    parent_id: usize,
    locals: usize,
    cleared: *mut u32,
) -> i32 {
    use linux_raw_sys::general::{__NR_clone, __NR_exit};
    let result: isize;
    // SAFETY: the new thread has the caller's registers and the stack given, and ends without leaving this block.
    unsafe {
        asm!(
            "svc 0", "cbnz x0, 2f",
            "mov x29, xzr", "mov x0, x10", "blr x9",
            "mov x8, {exit}", "svc 0",
            "2:",
            exit = const __NR_exit,
            in("x8") __NR_clone as usize,
            inlateout("x0") flags as usize => result,
            in("x1") stack, in("x2") parent_id, in("x3") locals, in("x4") cleared,
            in("x9") body, in("x10") argument,
        )
    };
    result as i32
}

/// Calls `function(argument)` on the stack that ends at `top`. Unwinders can follow the frames back.
///
/// # Safety
/// The stack must be unused, and `top` aligned to 16 bytes.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_on_stack(
    argument: usize,
    function: unsafe extern "C-unwind" fn(usize),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Where a signal handler returns to. Unwinders recognise these two instructions.
#[unsafe(naked)]
pub extern "C" fn signal_return() {
    naked_asm!("mov x8, {}", "svc 0", const libc::SYS_rt_sigreturn)
}

/// Makes a request with the instructions that Valgrind watches for. A processor leaves the answer zero.
pub fn ask_valgrind(request: &[usize; 6]) -> usize {
    let answer;
    // SAFETY: the rotations add up to two whole turns.
    unsafe {
        asm!(
            "ror x12, x12, 3", "ror x12, x12, 13", "ror x12, x12, 51", "ror x12, x12, 61", "orr x10, x10, x10",
            in("x4") request, inout("x3") 0usize => answer, options(nostack, preserves_flags),
        )
    };
    answer
}

/// The modes and sticky flags of floating-point arithmetic: FPCR and FPSR.
#[derive(Clone, Copy)]
pub struct FloatState(u64, u64);

impl FloatState {
    /// No traps, and rounding to nearest.
    pub const DEFAULT: Self = Self(0, 0);

    /// Puts this state in force, and returns the one that was.
    pub fn install(self) -> Self {
        let (control, status);
        // SAFETY: the state is the default or the program's own.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.0, in(reg) self.1, options(nostack));
        }
        Self(control, status)
    }
}

/// Starts loading the cache line at `address`, which need not be mapped.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
}

/// Whether the processor has NEON, as all do.
pub fn has_vectors() -> bool {
    true
}

/// Runs `body`. All code is compiled for the processor's vectors already.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Starts loading a cache line that is needed much later, without displacing any from the first-level cache.
#[inline(always)]
pub fn prefetch_for_later(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pstl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
}

/// Zeroes whole granules that no cache holds. Here `memset` has an instruction that does not read them first.
///
/// # Safety
/// They must be the caller's.
pub unsafe fn clear_uncached(range: core::ops::Range<usize>) {
    // SAFETY: the granules are the caller's to write.
    unsafe { (range.start as *mut u8).write_bytes(0, range.len()) }
}

/// A vector of sixteen bytes, which every processor of this architecture has.
pub type Vector = uint8x16_t;

/// A bit for each byte that is zero.
#[inline(always)]
pub fn zero_bytes(bytes: &[u8; 16]) -> u16 {
    const BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: NEON is always there, and each load covers just its array.
    unsafe {
        let bits = vandq_u8(vceqzq_u8(vld1q_u8(bytes.as_ptr())), vld1q_u8(BITS.as_ptr()));
        u16::from_le_bytes([vaddv_u8(vget_low_u8(bits)), vaddv_u8(vget_high_u8(bits))])
    }
}
