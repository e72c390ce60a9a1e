//! Memory protection keys, by which a thread can deny itself pages that are mapped as readable.
//!
//! The rights are a register of each thread's: PKRU on x86-64, and POR_EL0 on aarch64. A new thread
//! inherits them, and a signal handler starts with the default key alone.

use super::readable::COMPARE_WORD;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

/// Lets the calling thread, and the markers that it starts, use pages of any key until dropped.
pub struct AllKeys {
    /// The rights to go back to, if the processor has keys.
    earlier: Option<u64>,
}

impl AllKeys {
    pub fn grant() -> Self {
        // SAFETY: the processor has the register, and this takes no right away.
        Self { earlier: exist().then(|| unsafe { register::replace(register::ALL) }) }
    }
}

impl Drop for AllKeys {
    fn drop(&mut self) {
        if let Some(rights) = self.earlier {
            // SAFETY: the register exists, and the caller was running with these rights.
            unsafe { register::replace(rights) };
        }
    }
}

/// Whether the readable page at `address` has a key other than the default one.
pub fn has_key(address: usize) -> bool {
    // SAFETY: the processor has the register.
    exist() && unsafe { register::compare_with_default_key(address) } == -(libc::EFAULT as isize)
}

static USED: AtomicBool = AtomicBool::new(false);

/// Records that the program gives `key` to a page of the heap. Zero is the default key.
pub fn note_use(key: i32) {
    if key > 0 && exist() {
        USED.store(true, Relaxed);
    }
}

/// Whether the program has given a key to a page of the heap, which also shows that its sandbox allows that.
pub(super) fn are_used() -> bool {
    USED.load(Relaxed)
}

fn exist() -> bool {
    const UNKNOWN: u8 = 2;
    // Asking the processor takes microseconds in a virtual machine.
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        ANSWER.store(register::exists().into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

#[cfg(target_arch = "x86_64")]
mod register {
    use core::arch::asm;
    use core::arch::x86_64::{__cpuid, __cpuid_count};

    /// Each key has two bits, of which the lower denies access.
    pub const ALL: u64 = 0;
    const DEFAULT_ONLY: u32 = 0x5555_5554;

    pub fn exists() -> bool {
        const OSPKE: u32 = 1 << 4;
        __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ecx & OSPKE != 0
    }

    /// # Safety
    /// The register must exist, and `rights` must allow what the thread goes on to use.
    pub unsafe fn replace(rights: u64) -> u64 {
        let earlier: u32;
        // SAFETY: the caller vouches for the register and the rights.
        unsafe {
            asm!("rdpkru", in("ecx") 0, out("eax") earlier, out("edx") _, options(nostack));
            asm!("wrpkru", in("eax") rights as u32, in("ecx") 0, in("edx") 0, options(nostack));
        }
        earlier.into()
    }

    /// Has the kernel read a word with the default key alone, and returns the call's raw result.
    ///
    /// # Safety
    /// The register must exist.
    pub unsafe fn compare_with_default_key(address: usize) -> isize {
        let result;
        // SAFETY: the rights are back before anything touches the stack, which may itself have a key.
        unsafe {
            asm!(
                "xor ecx, ecx", "rdpkru", "mov {earlier:e}, eax",
                "mov eax, {narrow}", "wrpkru",
                "mov eax, {futex}", "syscall", "mov {result}, rax",
                "mov eax, {earlier:e}", "xor ecx, ecx", "wrpkru",
                earlier = out(reg) _, result = out(reg) result,
                narrow = const DEFAULT_ONLY, futex = const libc::SYS_futex,
                in("rdi") address, in("rsi") super::COMPARE_WORD, in("r10") 0usize, in("r8") address, in("r9") 0usize,
                out("rax") _, out("rcx") _, out("rdx") _, out("r11") _,
                options(nostack),
            );
        }
        result
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use core::arch::asm;

    /// Each key has four bits, of which three allow reading, executing and writing.
    pub const ALL: u64 = 0x7777_7777;
    const DEFAULT_ONLY: u64 = 7;

    pub fn exists() -> bool {
        const HWCAP2_POE: u64 = 1 << 63;
        // SAFETY: the call only reads the auxiliary vector.
        unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_POE != 0 }
    }

    /// # Safety
    /// The register must exist, and `rights` must allow what the thread goes on to use.
    pub unsafe fn replace(rights: u64) -> u64 {
        let earlier;
        // SAFETY: the caller vouches for the register and the rights. Older assemblers lack its name.
        unsafe {
            asm!("mrs {}, S3_3_C10_C2_4", "msr S3_3_C10_C2_4, {}", "isb", out(reg) earlier, in(reg) rights, options(nostack));
        }
        earlier
    }

    /// Has the kernel read a word with the default key alone, and returns the call's raw result.
    ///
    /// # Safety
    /// The register must exist.
    pub unsafe fn compare_with_default_key(address: usize) -> isize {
        let result;
        // SAFETY: the rights are back before anything touches the stack, which may itself have a key.
        unsafe {
            asm!(
                "mrs {earlier}, S3_3_C10_C2_4", "msr S3_3_C10_C2_4, {narrow}", "isb",
                "svc 0",
                "msr S3_3_C10_C2_4, {earlier}", "isb",
                earlier = out(reg) _, narrow = in(reg) DEFAULT_ONLY,
                in("x8") libc::SYS_futex, inout("x0") address => result, in("x1") super::COMPARE_WORD as usize,
                in("x2") 0usize, in("x3") 0usize, in("x4") address, in("x5") 0usize,
                options(nostack),
            );
        }
        result
    }
}
