//! What `malloc` does in this process. A mode is chosen once.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Mode {
    /// Nothing has been allocated yet.
    Unstarted,
    /// A block lives until it is freed.
    Plain,
    /// A block lives until it is freed, and blocks are sampled for the heap profiler.
    Profile,
    /// A block lives until it is freed or lost.
    Collect,
    /// A block lives until it is freed. One that seems lost moves to disk.
    Offload,
    /// A block lives until it is lost.
    IgnoreFree,
    /// A block lives until it is freed, and lost blocks are reported.
    Leaks,
    /// A block lives until it is freed, and lost blocks and heap errors are reported.
    Check,
}

static MODE: AtomicU8 = AtomicU8::new(Mode::Unstarted as u8);

impl Mode {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: only modes are stored.
        unsafe { core::mem::transmute(MODE.load(Acquire)) }
    }

    /// Makes this the process's mode. The caller holds the lock, and has prepared what the mode needs.
    pub fn publish(self) {
        MODE.store(self as u8, Release);
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"collect" => Self::Collect,
            b"offload" => Self::Offload,
            b"ignore-free" => Self::IgnoreFree,
            b"leaks" => Self::Leaks,
            b"check" => Self::Check,
            _ => return None,
        })
    }

    /// Whether blocks have notes, and lost ones are reported.
    pub fn reports(self) -> bool {
        matches!(self, Self::Leaks | Self::Check)
    }
}
