//! Kinds of object: how they are traced, whether they are cleared, and whether they are collected.

use super::class::{CLASSES, Class};
use super::tracer::{TraceFn, TracePartFn};
use core::cell::UnsafeCell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The most kinds, built-in ones included.
pub const KINDS: usize = 64;

/// How to find the pointers in an object.
#[derive(Clone, Copy)]
pub enum Tracing {
    /// It has none.
    None,
    /// Any aligned word may be one.
    Words,
    /// By the bitmap in the last word of its slot. Markers read that without a call, and mutators need not be stopped.
    Bitmap,
    /// By a layout or a descriptor, which a function of the collector's reads. A large object is traced in
    /// pieces, and mutators need not be stopped.
    Described(TracePartFn),
    /// By a function that reads only the object and constant data. It may run on any marker, uses no
    /// thread-local, and runs again only if the object was written.
    Pure(TraceFn),
    /// By a function that may read anything. It runs on the collecting thread, in every collection.
    Arbitrary(TraceFn),
}

/// What a kind's objects have in common.
#[derive(Clone, Copy)]
pub struct Traits {
    pub tracing: Tracing,
    /// Whether new objects are zeroed.
    pub cleared: bool,
    /// Whether unreachable objects are reclaimed. If not, every object is a root.
    pub collected: bool,
}

impl Traits {
    const POINTER_FREE: Self = Self { tracing: Tracing::None, cleared: false, collected: true };
    const SCANNED: Self = Self { tracing: Tracing::Words, cleared: true, collected: true };

    const fn uncollectable(self) -> Self {
        Self { collected: false, ..self }
    }

    /// Whether only some words count, so that tracing relies on an object's place, size and contents. A bitmap counts as
    /// a tracing function.
    pub fn has_tracing_function(&self) -> bool {
        !matches!(self.tracing, Tracing::None | Tracing::Words)
    }

    pub fn holds_pointers(&self) -> bool {
        !matches!(self.tracing, Tracing::None)
    }
}

/// The kind of an object, which says how the collector finds the pointers in it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Kind(u8);

const BUILT_IN: [Traits; 8] = [
    Traits::POINTER_FREE,
    Traits::SCANNED,
    Traits::SCANNED.uncollectable(),
    Traits::POINTER_FREE.uncollectable(),
    Traits::POINTER_FREE,
    Traits::SCANNED,
    Traits::SCANNED.uncollectable(),
    Traits { tracing: Tracing::Described(super::layout::trace), ..Traits::SCANNED },
];

struct Table([UnsafeCell<Traits>; KINDS]);

// SAFETY: an entry is written once, before the kind that names it is handed out.
unsafe impl Sync for Table {}

static TABLE: Table = {
    let mut table = [const { UnsafeCell::new(Traits::POINTER_FREE) }; KINDS];
    let mut index = 0;
    while index < BUILT_IN.len() {
        table[index] = UnsafeCell::new(BUILT_IN[index]);
        index += 1;
    }
    Table(table)
};
static COUNT: AtomicUsize = AtomicUsize::new(BUILT_IN.len());

impl Kind {
    // libgc's four kinds have the numbers that its clients are compiled with. They are apart from ours so
    // that the first use of each interface takes a slow path, where it mark bytes what it expects.
    pub(crate) const LIBGC_POINTER_FREE: Self = Self(0);
    pub(crate) const LIBGC_SCANNED: Self = Self(1);
    pub(crate) const LIBGC_UNCOLLECTABLE: Self = Self(2);
    pub(crate) const LIBGC_POINTER_FREE_UNCOLLECTABLE: Self = Self(3);

    /// Objects that are never scanned, and not zeroed.
    pub const POINTER_FREE: Self = Self(4);
    /// Zeroed objects in which any aligned word may be a pointer.
    pub const SCANNED: Self = Self(5);
    /// Zeroed, scanned objects that live until they are freed.
    pub(crate) const UNCOLLECTABLE: Self = Self(6);
    /// Zeroed objects that end with the address of their layout.
    pub(crate) const DESCRIBED: Self = Self(7);

    /// Whether it is one of the built-in kinds that have no tracing function. For a constant, this is one too.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.0 < Self::DESCRIBED.0
    }

    /// Adds a kind, unless there are too many.
    pub(crate) fn define(traits: Traits) -> Option<Self> {
        let index =
            COUNT.fetch_update(Relaxed, Relaxed, |count| (count < KINDS).then_some(count + 1)).ok()?;
        // SAFETY: the index is this call's alone, and no kind names it yet.
        unsafe { *TABLE.0[index].get() = traits };
        Some(Self(index as u8))
    }

    /// The kind with this index, which should be one that [`Kind::index`] gave.
    #[inline]
    pub(crate) fn from_index(index: usize) -> Self {
        Self((index % KINDS) as u8)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    #[inline]
    pub(crate) fn traits(self) -> &'static Traits {
        // SAFETY: the entry no longer changes.
        unsafe { &*TABLE.0[self.index() % KINDS].get() }
    }
}

/// The number of bins.
pub const BINS: usize = KINDS * CLASSES;

/// A kind and a class: slots of one bin can stand in for each other.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Bin(pub(super) u16);

impl Bin {
    #[inline(always)]
    pub fn new(kind: Kind, class: Class) -> Self {
        Self((kind.index() * CLASSES + class.index()) as u16)
    }

    /// The bin with this index, which should be one that [`Bin::index`] gave.
    pub fn from_index(index: usize) -> Self {
        Self((index % BINS) as u16)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        // SAFETY: kinds are below `KINDS` and classes below `CLASSES`.
        unsafe { core::hint::assert_unchecked(usize::from(self.0) < BINS) };
        self.0.into()
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind((self.index() / CLASSES) as u8)
    }

    #[inline]
    pub fn class(self) -> Class {
        Class((self.index() % CLASSES) as u8)
    }
}
