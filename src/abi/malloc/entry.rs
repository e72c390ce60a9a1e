//! What `libtidemark_malloc.so` and the collector say to each other. Both crates compile this file.
//!
//! An export that needs its caller's stack is a few instructions that leave the caller's registers in
//! the fourth to sixth arguments and jump on. No frame of ours then has to be unwound or hidden.

/// The caller's stack pointer and frame pointer. As an argument it takes two registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    pub sp: usize,
    pub fp: usize,
}

/// How often one thread has run signal handlers. The counts wrap.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Interruptions {
    pub by_collector: usize,
    pub by_program: usize,
}

/// The allocator's totals, for `mallinfo`.
#[repr(C)]
pub struct Totals {
    pub heap_bytes: usize,
    pub used_bytes: usize,
}

/// The body of a naked function that jumps to `$target(a, b, c, return address, frame)`.
/// The first three arguments are the export's own, unless `$function` replaces the third.
macro_rules! jump_with_caller {
    ($target:path $(, $function:expr)?) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $(
                #[cfg(target_arch = "x86_64")]
                concat!("mov edx, {function} /* ", stringify!($function), " */"),
                #[cfg(target_arch = "aarch64")]
                "mov w2, {function}",
            )?
            #[cfg(target_arch = "x86_64")]
            "mov rcx, [rsp]; lea r8, [rsp + 8]; mov r9, rbp; jmp qword ptr [rip + {target}@GOTPCREL]",
            #[cfg(target_arch = "aarch64")]
            "mov x3, x30; mov x4, sp; mov x5, x29; b {target}",
            ".cfi_endproc",
            $(function = const $function as u32,)?
            target = sym $target,
        )
    };
}

pub(crate) use jump_with_caller;
