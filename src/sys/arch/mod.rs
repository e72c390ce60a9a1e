//! What stable Rust cannot say: registers, initial-exec thread-locals, weak symbols and vectors.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod machine;

use core::arch::asm;
pub(crate) use machine::*;

// Initial-exec TLS: the thread's word, and two for `signal::interruptions`.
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

/// The address of a symbol that may not exist, or zero.
macro_rules! weak_symbol {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: this only reads the symbol's entry in the global offset table.
        #[allow(unused_unsafe)]
        unsafe {
            core::arch::asm!(
                concat!(".weak ", $name),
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

/// The addresses that might be pointers into the heap.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Window {
    /// The heap's first address.
    pub base: usize,
    /// The heap's length.
    pub len: usize,
    /// The bits of a word that form its address; the rest may hold a tag.
    pub mask: usize,
}

impl Window {
    /// How far into the heap `word` points. Anything from `len` up means that it does not.
    #[inline(always)]
    pub fn offset(&self, word: usize) -> usize {
        (word & self.mask).wrapping_sub(self.base)
    }
}

/// Picks the words that point into the heap out of memory, without branching on their values.
pub trait Filter: Copy {
    /// How many entries past the last kept one [`Filter::keep`] may overwrite.
    const SPILL: usize = 4;

    /// # Safety
    /// The processor must have the instructions that the filter uses.
    unsafe fn new(window: Window) -> Self;

    /// Runs `body`, which should be `#[inline(always)]`, in a function of its own that is compiled for
    /// the filter's instructions.
    ///
    /// # Safety
    /// As for [`Filter::new`].
    #[inline(never)]
    unsafe fn compiled<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    /// Appends to `out` the heap offsets of those words in `from..from + bytes` that lie in the
    /// window, and returns the new end of `out`.
    ///
    /// # Safety
    /// The range must be readable, and `bytes` a non-zero multiple of 16. `out` must have room for
    /// every word and `SPILL` more.
    unsafe fn keep(self, from: usize, bytes: usize, out: *mut usize) -> *mut usize;

    /// The same for words that are likely to be pointers.
    ///
    /// # Safety
    /// As for [`Filter::keep`], except that `bytes` may be zero.
    #[inline(always)]
    unsafe fn keep_dense(self, from: usize, bytes: usize, out: *mut usize) -> *mut usize {
        // SAFETY: the caller's promise.
        if bytes == 0 { out } else { unsafe { self.keep(from, bytes, out) } }
    }
}

/// The filter that runs anywhere.
#[derive(Clone, Copy)]
pub struct ScalarFilter(Window);

impl Filter for ScalarFilter {
    #[inline(always)]
    unsafe fn new(window: Window) -> Self {
        Self(window)
    }

    #[inline(always)]
    unsafe fn keep(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        for at in (from..from + bytes).step_by(super::WORD) {
            // SAFETY: the caller promises that the range is readable and that `out` has room.
            unsafe {
                let offset = self.0.offset((at as *const usize).read_volatile());
                out.write(offset);
                out = out.add(usize::from(offset < self.0.len));
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    fn kept<F: Filter>(window: Window, words: &[usize]) -> Vec<usize> {
        let mut out = std::vec![0; words.len() + F::SPILL];
        // SAFETY: the test checks for vectors first, and `out` has the room that `keep` needs.
        let count = unsafe {
            let end = F::new(window).keep(words.as_ptr() as usize, size_of_val(words), out.as_mut_ptr());
            end.offset_from_unsigned(out.as_ptr())
        };
        out.truncate(count);
        out
    }

    #[test]
    fn filters_keep_exactly_the_words_in_the_window() {
        let window = Window { base: 0x1000, len: 0x100, mask: usize::MAX >> 16 };
        let values = [0, 0xfff, 0x1000, 0x10ff, 0x1100, usize::MAX, 0xabcd << 48 | 0x1010, 1 << 63, 0x1080];
        for length in (2..40).step_by(2) {
            for stride in 1..values.len() {
                let words: Vec<_> =
                    (0..length).map(|i| values[(i * stride + length) % values.len()]).collect();
                let inside =
                    words.iter().map(|word| word & window.mask).filter(|at| (0x1000..0x1100).contains(at));
                let expected: Vec<_> = inside.map(|at| at - 0x1000).collect();
                assert_eq!(kept::<ScalarFilter>(window, &words), expected);
                if has_vectors() {
                    assert_eq!(kept::<VectorFilter>(window, &words), expected);
                }
            }
        }
    }
}
