//! The porting boundary: what the collector needs of a system.
//!
//! | Module | What a port provides |
//! |---|---|
//! | [`memory`] | Mapping, releasing and probing pages |
//! | [`threads`] | Listing and interrupting threads; their stacks and thread-locals; helper threads; fork handlers |
//! | [`modules`] | The data of the program and its libraries, and keeping them loaded |
//! | [`write_tracker`] | Which pages were written. A port may refuse, and every collection is then a full one |
//! | [`futex`] | Sleeping on a word, and waking the sleepers |
//! | [`paging`], [`barrier`] | Huge pages, moving pages, and a memory barrier on all threads. A port may refuse each |
//! | [`limits`] | The processors and the memory that the process may use |
//! | [`address_space`], [`residence`] | The process's mappings, and which of their pages are in use |
//! | [`arch`] | Registers, thread-locals and vector instructions |
//!
//! `linux` is the one system. All that depends on its C library is in `linux/glibc` or `linux/musl`. No layer
//! above names them, apart from those that stand in for `malloc` and libgc or inspect them.
//!
//! Unless its comment says otherwise, a function here calls no `malloc`, takes none of the C library's locks and
//! is no cancellation point. So it may run inside `malloc`, under the collector's lock and with the world stopped.

pub mod arch;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod print;
pub mod sanitizer;
pub mod valgrind;

#[cfg(target_os = "linux")]
pub use linux::{
    SavedErrno, address_space, barrier, coarse_now, errno, futex, limits, memory, modules, now, own_mappings,
    paging, process_id, protection_keys, random_bits, report_out_of_memory, residence, sandbox, set_errno,
    spill, thread_id, threads, variable, write_tracker, yield_now,
};

/// The size of a pointer, and the alignment at which one is recognised.
pub const WORD: usize = size_of::<usize>();

/// Zeroes the stack below the caller, where functions that have returned leave addresses that keep garbage alive.
#[inline(never)]
pub fn wipe_stack<const BYTES: usize>() {
    core::hint::black_box(&mut [0u8; BYTES]);
}

/// Makes floating-point arithmetic harmless until dropped. Programs turn traps on and test the flags, and
/// the compiler may divide zero by zero in a vector lane that it does not use.
pub struct QuietFloats(arch::FloatState);

impl QuietFloats {
    pub fn begin() -> Self {
        Self(arch::FloatState::DEFAULT.install())
    }
}

impl Drop for QuietFloats {
    fn drop(&mut self) {
        self.0.install();
    }
}
