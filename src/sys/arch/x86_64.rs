//! x86-64.

use super::{Filter, Window};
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
    // SAFETY: as in `thread_word`.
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

/// Where this thread's word is.
#[inline(always)]
pub fn thread_word_address() -> *mut usize {
    let address;
    // SAFETY: as in `thread_word`.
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

/// Where [`thread_word`] reads the word's offset from, or zero if the linker has made that a constant.
pub fn thread_word_entry() -> usize {
    const LOAD_RAX_FROM_RIP: [u8; 3] = [0x48, 0x8b, 0x05];
    let end: usize;
    // SAFETY: the first instruction only reads the offset. It has seven bytes in either form, which are readable.
    unsafe {
        asm!(
            "mov rax, qword ptr [rip + tidemark_thread@GOTTPOFF]", "2:", "lea rax, [rip + 2b]",
            out("rax") end, options(pure, nomem, nostack, preserves_flags),
        );
        let [prefix, opcode, operands, distance @ ..] = *((end - 7) as *const [u8; 7]);
        match [prefix, opcode, operands] {
            LOAD_RAX_FROM_RIP => end.wrapping_add_signed(i32::from_le_bytes(distance) as isize),
            _ => 0,
        }
    }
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
    // SAFETY: the caller's promise.
    unsafe { crate::sys::memory::peek(interrupted_stack_pointer(context)) }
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

/// The same for a line that is needed much later, so that it displaces nothing from the first-level cache.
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
    // SAFETY: the caller's promise; SSE2 is always there, and the fence orders the stores before any later ones.
    unsafe {
        range.step_by(16).for_each(|at| _mm_stream_si128(at as *mut __m128i, _mm_setzero_si128()));
        _mm_sfence();
    }
}

/// A bit for each byte that is zero.
#[inline(always)]
pub fn zero_bytes(bytes: &[u8; 16]) -> u16 {
    // SAFETY: SSE2 is always there, and the load covers just the array.
    unsafe {
        _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(bytes.as_ptr().cast()), _mm_setzero_si128())) as u16
    }
}

/// Whether [`VectorFilter`] may be used.
pub fn has_vectors() -> bool {
    std::is_x86_feature_detected!("avx2")
        && std::is_x86_feature_detected!("bmi1")
        && std::is_x86_feature_detected!("bmi2")
        && std::is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn with_vectors<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// For each set of lanes, the permutation that moves them to the front.
const PACK: [__m256i; 16] = {
    let mut table = [[0u32; 8]; 16];
    let mut lanes = 0;
    while lanes < 16 {
        let (mut lane, mut kept) = (0, 0);
        while lane < 4 {
            if lanes >> lane & 1 == 1 {
                table[lanes][kept] = 2 * lane;
                table[lanes][kept + 1] = 2 * lane + 1;
                kept += 2;
            }
            lane += 1;
        }
        lanes += 1;
    }
    // SAFETY: any 32 bytes are a vector.
    unsafe { core::mem::transmute(table) }
};

/// Read from its start this selects four words of a load, and from one granule further two.
const HALVES: [i64; 6] = [-1, -1, -1, -1, 0, 0];

/// How far ahead to prefetch in a long range.
const SCAN_AHEAD: usize = 2048;

/// Four words at a time with AVX2.
#[derive(Clone, Copy)]
pub struct VectorFilter {
    mask: __m256i,
    base: __m256i,
    len: __m256i,
}

impl VectorFilter {
    /// The words' offsets, and a sign bit for each that lies in the window.
    #[inline(always)]
    unsafe fn test(self, words: __m256i) -> (__m256i, __m256d) {
        // SAFETY: a filter exists only where AVX2 does.
        unsafe {
            let offsets = _mm256_sub_epi64(_mm256_and_si256(words, self.mask), self.base);
            let inside = _mm256_andnot_si256(offsets, _mm256_sub_epi64(offsets, self.len));
            (offsets, _mm256_castsi256_pd(inside))
        }
    }

    #[inline(always)]
    unsafe fn append(self, words: __m256i, out: *mut usize) -> *mut usize {
        // SAFETY: as in `test`; the lane mask is below 16, and the caller leaves room in `out`.
        unsafe {
            let (offsets, inside) = self.test(words);
            let lanes = _mm256_movemask_pd(inside) as usize;
            _mm256_storeu_si256(out.cast(), _mm256_permutevar8x32_epi32(offsets, *PACK.as_ptr().add(lanes)));
            out.add(lanes.count_ones() as usize)
        }
    }
}

impl Filter for VectorFilter {
    #[inline(always)]
    unsafe fn compiled<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller promises AVX2.
        unsafe { with_vectors(body) }
    }

    #[inline(always)]
    unsafe fn new(window: Window) -> Self {
        // SAFETY: the caller promises AVX2.
        unsafe {
            Self {
                mask: _mm256_set1_epi64x(window.mask as i64),
                base: _mm256_set1_epi64x(window.base as i64),
                len: _mm256_set1_epi64x(window.len as i64),
            }
        }
    }

    #[inline(always)]
    unsafe fn keep_dense(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        // SAFETY: as in `keep`.
        unsafe {
            for index in 0..bytes / 32 {
                out = self.append(_mm256_lddqu_si256((from + 32 * index) as *const __m256i), out);
            }
            if bytes & 16 != 0 {
                out = self.append(
                    _mm256_zextsi128_si256(_mm_lddqu_si128((from + bytes - 16) as *const __m128i)),
                    out,
                );
            }
        }
        out
    }

    #[inline(always)]
    unsafe fn keep(self, from: usize, bytes: usize, mut out: *mut usize) -> *mut usize {
        let end = from + bytes;
        // SAFETY: every load lies in the caller's range, and the caller leaves room in `out`.
        unsafe {
            // The first load takes the odd granule, if there is one, so that small objects cost no branch.
            let odd = bytes & 16;
            let lanes = HALVES.as_ptr().byte_add(odd).cast::<__m256i>().read_unaligned();
            out = self.append(_mm256_maskload_epi64(from as *const i64, lanes), out);
            let mut at = from + 32 - odd;
            // On a fiber the range holds this very frame, and Rust's unaligned loads must not overlap it.
            let load = |at: usize| _mm256_lddqu_si256(at as *const __m256i);
            while at < end {
                if end - at < 128 {
                    out = self.append(load(at), out);
                    at += 32;
                    continue;
                }
                [0, 64].into_iter().for_each(|line| prefetch_for_later(at + SCAN_AHEAD + line));
                // Long ranges are mostly numbers and zeros: pass over sixteen such words with one test.
                let (a, b, c, d) = (load(at), load(at + 32), load(at + 64), load(at + 96));
                let any = _mm256_or_pd(
                    _mm256_or_pd(self.test(a).1, self.test(b).1),
                    _mm256_or_pd(self.test(c).1, self.test(d).1),
                );
                if _mm256_movemask_pd(any) != 0 {
                    out = self.append(d, self.append(c, self.append(b, self.append(a, out))));
                }
                at += 128;
            }
        }
        out
    }
}
