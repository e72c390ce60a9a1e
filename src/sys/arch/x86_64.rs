//! x86-64.

use core::arch::x86_64::*;
use core::arch::{asm, naked_asm};

/// How far below the stack pointer a function may keep data.
pub const RED_ZONE: usize = 128;
/// Whether static thread-locals lie below the thread's descriptor, or above it.
pub const TLS_BELOW_DESCRIPTOR: bool = true;
/// The registers that a call preserves.
pub type SavedRegisters = [usize; 6];

/// An address that no other running thread has.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer's own value there.
    unsafe {
        asm!("mov {}, qword ptr fs:[0]", out(reg) pointer, options(pure, readonly, nostack, preserves_flags))
    };
    pointer
}

/// Reads this thread's word.
#[inline(always)]
pub fn thread_word() -> usize {
    let word;
    // SAFETY: the loader gives every thread the variable at this offset.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + tidemark_thread@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0}]",
            out(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        )
    };
    word
}

/// Writes this thread's word.
pub fn set_thread_word(word: usize) {
    // SAFETY: the loader gives every thread the variable at this offset.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + tidemark_thread@GOTTPOFF]",
            "mov qword ptr fs:[{0}], {1}",
            out(reg) _,
            in(reg) word,
            options(nostack, preserves_flags),
        )
    };
}

/// The distance from the thread pointer to a thread's word, which is the same in every thread.
pub fn thread_word_offset() -> isize {
    (thread_word_address() as usize).wrapping_sub(thread_pointer()) as isize
}

/// Where this thread's word is.
#[inline(always)]
pub fn thread_word_address() -> *mut usize {
    let address;
    // SAFETY: the loader gives every thread the variable at this offset.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + tidemark_thread@GOTTPOFF]",
            "add {0}, qword ptr fs:[0]",
            out(reg) address,
            options(pure, nomem, nostack),
        )
    };
    address
}

/// Stores the preserved registers and returns the stack pointer.
#[inline(always)]
pub fn save_registers(registers: &mut SavedRegisters) -> usize {
    let stack_pointer;
    // SAFETY: the six stores fill `registers`.
    unsafe {
        asm!(
            "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
            "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
            "mov rax, rsp",
            inout("rax") registers.as_mut_ptr() as usize => stack_pointer,
            options(nostack, preserves_flags),
        )
    };
    stack_pointer
}

/// The stack pointer of the code that a signal interrupted.
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
}

/// Where the function that a context is about to enter will return to.
///
/// # Safety
/// The context's stack must be readable.
pub unsafe fn return_address(context: &libc::ucontext_t) -> usize {
    // SAFETY: the caller vouches for the stack, on which a call leaves its return address.
    unsafe { crate::sys::memory::peek(interrupted_stack_pointer(context)) }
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
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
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
            "syscall", "test eax, eax", "jnz 2f",
            "xor ebp, ebp", "mov rdi, r13", "call r12",
            "mov edi, eax", "mov eax, {exit}", "syscall",
            "2:",
            exit = const __NR_exit,
            inlateout("rax") __NR_clone as usize => result,
            in("rdi") flags as usize, in("rsi") stack, in("rdx") parent_id, in("r10") cleared, in("r8") locals,
            in("r12") body, in("r13") argument,
            lateout("rcx") _, lateout("r11") _,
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Where a signal handler returns to. Unwinders recognise these two instructions.
#[unsafe(naked)]
pub extern "C" fn signal_return() {
    naked_asm!(".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0", "syscall") // mov rax, SYS_rt_sigreturn
}

/// Makes a request with the instructions that Valgrind watches for. A processor leaves the answer zero.
pub fn ask_valgrind(request: &[usize; 6]) -> usize {
    let answer;
    // SAFETY: the rotations add up to two whole turns.
    unsafe {
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request, inout("rdx") 0usize => answer, options(nostack),
        )
    };
    answer
}

/// The modes and sticky flags of floating-point arithmetic: MXCSR.
#[derive(Clone, Copy)]
pub struct FloatState(u32);

impl FloatState {
    /// No traps, and rounding to nearest.
    pub const DEFAULT: Self = Self(0x1f80);

    /// Puts this state in force, and returns the one that was.
    pub fn install(self) -> Self {
        let mut earlier = 0;
        // SAFETY: both words are valid, and the state is the default or the program's own.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut earlier, in(reg) &self.0, options(nostack))
        };
        Self(earlier)
    }
}

/// Starts loading the cache line at `address`, which need not be mapped.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

/// Whether the processor has AVX2, and the instructions for bits that came with it.
#[inline]
pub fn has_vectors() -> bool {
    std::is_x86_feature_detected!("avx2")
        && std::is_x86_feature_detected!("bmi1")
        && std::is_x86_feature_detected!("bmi2")
        && std::is_x86_feature_detected!("popcnt")
}

/// Runs `body`, which should be `#[inline(always)]`, compiled for the instructions of [`has_vectors`].
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn with_vectors<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Runs `body`, which should be `#[inline(always)]`, compiled for the best instructions that the processor has.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: the processor has just been checked.
    if has_vectors() { unsafe { with_vectors(body) } } else { body() }
}

/// Starts loading a cache line that is needed much later, without displacing any from the first-level cache.
#[inline(always)]
pub fn prefetch_for_later(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address as *const i8) }
}

/// Zeroes whole granules that no cache holds, without reading them first.
///
/// # Safety
/// They must be the caller's.
pub unsafe fn clear_uncached(range: core::ops::Range<usize>) {
    // SAFETY: the granules are the caller's, SSE2 is always there, and the fence orders the stores before any later ones.
    unsafe {
        for at in range.step_by(16) {
            _mm_stream_si128(at as *mut __m128i, _mm_setzero_si128());
        }
        _mm_sfence();
    }
}

/// A vector of sixteen bytes, which every processor of this architecture has.
pub type Vector = __m128i;

/// A bit for each byte that is zero.
#[inline(always)]
pub fn zero_bytes(bytes: &[u8; 16]) -> u16 {
    // SAFETY: SSE2 is always there, and the load covers just the array.
    unsafe {
        _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(bytes.as_ptr().cast()), _mm_setzero_si128())) as u16
    }
}
