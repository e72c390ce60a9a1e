//! What stable Rust cannot say: registers, initial-exec thread-locals and weak symbols.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod machine;

use core::arch::asm;
pub(crate) use machine::*;

// Initial-exec TLS: the thread's word, and two for `threads::interruptions`.
// `thread_local!` would call `__tls_get_addr` in a shared library, which doubles the cost of an allocation
// and may call `malloc`.
core::arch::global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".p2align 3",
    ".globl tidemark_thread",
    ".hidden tidemark_thread",
    ".type tidemark_thread,%object",
    ".size tidemark_thread,24",
    "tidemark_thread: .zero 24",
    ".popsection",
);

/// The address of a symbol that may not exist, or zero. A directive, such as `".hidden "`, may follow the name.
macro_rules! weak_symbol {
    ($name:literal $(, $directive:literal)?) => {{
        let address: usize;
        // SAFETY: this only reads the symbol's entry in the global offset table.
        #[allow(unused_unsafe)]
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
                $(concat!($directive, $name),)?
                #[cfg(target_arch = "x86_64")]
                concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                #[cfg(target_arch = "aarch64")]
                concat!("adrp {0}, :got:", $name, "; ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        address
    }};
}
pub(crate) use weak_symbol;

/// The program counter, stack pointer and frame pointer of the function that this is inlined into.
#[inline(always)]
pub fn frame_registers() -> [usize; 3] {
    let (pc, sp, fp);
    // SAFETY: this only reads registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp);
        #[cfg(target_arch = "aarch64")]
        asm!("adr x0, . + 4", "mov x1, sp", "mov x2, x29", out("x0") pc, out("x1") sp, out("x2") fp);
    }
    [pc, sp, fp]
}

/// Runs `body` on an aligned stack, even if the caller was entered on a misaligned one. QEMU 7.2 enters signal
/// handlers that way on x86-64, where a vector store to the stack would then fault.
#[inline(always)]
pub fn with_aligned_stack(body: impl FnOnce()) {
    /// The ABI promises less, so the compiler rounds the stack pointer down in a frame that holds one.
    #[repr(align(32))]
    struct Overaligned(#[expect(dead_code)] u8);

    let local = Overaligned(0);
    core::hint::black_box(&local);
    body();
    core::hint::black_box(&local);
}

/// The size of a line of the data cache, on most processors.
pub const CACHE_LINE: usize = 64;

/// Starts loading the cache lines of a range, which need not be mapped.
#[inline(always)]
pub fn prefetch_range(start: usize, bytes: usize) {
    for line in 0..bytes.div_ceil(CACHE_LINE) {
        prefetch(start.wrapping_add(line * CACHE_LINE));
    }
}

/// Hides from the optimiser how a value was computed, so that it does not turn a select into a branch.
#[inline(always)]
pub fn opaque(mut value: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
    value
}

/// Has the code around a call laid out away from the straight path. It compiles to nothing.
#[cold]
#[inline(always)]
pub fn out_of_line() {}

/// Starts the calling function on a line of the instruction cache, which stable Rust has no attribute for.
/// The directive raises the alignment of the function's section, and may itself pad by at most a byte.
#[inline(always)]
pub fn align_function() {
    // SAFETY: there is no instruction.
    unsafe { asm!(".p2align 6,,1", options(nomem, nostack, preserves_flags)) }
}
