//! What is known about each block. It lies beside the heap, where no overflow reaches it.

use crate::heap::class::{CLASSES, Class};
use crate::heap::{HUGE_PAGE, Object};
use crate::leak::terms::Function;
use crate::lock::LockCell;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::{SavedErrno, WORD, arch};
use crate::unwind::StackId;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Where a block is in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    /// The slot has never held a block, or is being made ready for one.
    Unused,
    Live,
    /// Live, but its red zones are being moved.
    Resizing,
    /// Freed and poisoned.
    Quarantined,
    /// Freed, and not to be looked into.
    Freed,
}

/// A block's note, which is one word so that it changes all at once.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Note {
    pub stack: StackId,
    /// How many bytes of a small slot follow the block.
    pub slack: u16,
    /// The block starts `1 << front` bytes into its slot, or at its start if this is zero.
    pub front: u8,
    /// The [`State`], the function that should free the block, and whether to pass it over.
    flags: u8,
}

impl Note {
    const STATE: u8 = 7;
    const IGNORED: u8 = 8;

    #[inline(always)]
    pub fn live(stack: StackId, releaser: Function, ignored: bool) -> Self {
        let flags = State::Live as u8 | (u8::from(ignored) * Self::IGNORED) | (releaser as u8) << 4;
        Self { stack, slack: 0, front: 0, flags }
    }

    #[inline(always)]
    pub fn is(self, state: State) -> bool {
        self.flags & Self::STATE == state as u8
    }

    #[inline(always)]
    pub fn is_live(self) -> bool {
        self.is(State::Live) || self.is(State::Resizing)
    }

    #[inline(always)]
    pub fn with(self, state: State) -> Self {
        Self { flags: self.flags & !Self::STATE | state as u8, ..self }
    }

    #[inline(always)]
    pub fn is_released_by(self, function: Function) -> bool {
        self.flags >> 4 == function as u8
    }

    /// Whether the program has said that the block is no leak.
    pub fn is_ignored(self) -> bool {
        self.flags & Self::IGNORED != 0
    }

    pub fn ignored(self) -> Self {
        Self { flags: self.flags | Self::IGNORED, ..self }
    }

    #[inline(always)]
    fn to_word(self) -> usize {
        // SAFETY: a note is eight bytes of integers.
        unsafe { core::mem::transmute(self) }
    }
}

/// The words of a note's place: the note, the stack of the free, and a large block's size.
/// A small block has only the first [`STRIDE`] of them.
const FREED_BY: usize = 1;
const LARGE_SIZE: usize = 2;
static STRIDE: AtomicUsize = AtomicUsize::new(1);

/// Makes room for the stacks of frees. It must come before the first note.
pub fn keep_frees_too() {
    STRIDE.store(2, Relaxed);
}

/// A slot, with the place of its note and what that said when it was read.
#[derive(Clone, Copy)]
pub struct Block {
    pub object: Object,
    pub note: Note,
    place: *const AtomicUsize,
}

#[inline(always)]
fn place_of(object: Object) -> Option<*const AtomicUsize> {
    let word = object.span().record().notes.load(Acquire);
    let array = (word - word % CLASSES) as *const AtomicUsize;
    (word != 0 && word % CLASSES == object.bin().class().index())
        .then(|| array.wrapping_add(object.slot * STRIDE.load(Relaxed)))
}

/// Starts loading the note of the slot that contains `address`.
#[inline(always)]
pub fn prefetch(address: usize) {
    if let Some(place) = Object::slot_containing(address).and_then(place_of) {
        arch::prefetch(place.addr());
    }
}

impl Block {
    /// `None` if no slot of the object's span has had a note.
    #[inline(always)]
    pub fn of(object: Object) -> Option<Self> {
        let place = place_of(object)?;
        // SAFETY: arrays are never unmapped, and any word is a note.
        let note = unsafe { core::mem::transmute::<usize, Note>((*place).load(Acquire)) };
        Some(Self { object, place, note })
    }

    /// For an object that the caller has just allocated. Its old note is not read.
    #[inline(always)]
    pub fn of_new(object: Object) -> Option<Self> {
        let place =
            place_of(object).or_else(|| allocate_notes(object.start).ok().and_then(|()| place_of(object)))?;
        Some(Self { object, place, note: Note { stack: StackId::UNKNOWN, slack: 0, front: 0, flags: 0 } })
    }

    #[inline(always)]
    fn word(&self, index: usize) -> &AtomicUsize {
        // SAFETY: callers name only words that the place has, and arrays are never unmapped.
        unsafe { &*self.place.add(index) }
    }

    #[inline(always)]
    pub fn start(&self) -> usize {
        self.object.start + (1usize.wrapping_shl(self.note.front.into()) & !1)
    }

    /// The bytes that the program asked for.
    #[inline(always)]
    pub fn size(&self) -> usize {
        let room = self.object.range().end.saturating_sub(self.start());
        if self.object.is_large() {
            self.word(LARGE_SIZE).load(Relaxed).min(room)
        } else {
            room.saturating_sub(self.note.slack.into())
        }
    }

    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start()..self.start() + self.size()
    }

    /// Describes a block of `size` bytes that starts `front` bytes, zero or a power of two, into the slot.
    /// Other threads see it after [`Block::publish`].
    #[inline(always)]
    pub fn lay_out(&mut self, note: Note, front: usize, size: usize) {
        if self.object.is_large() {
            self.word(LARGE_SIZE).store(size, Relaxed);
        }
        let slack = (self.object.size() - front - size) as u16;
        self.note = Note { slack, front: (front | 1).ilog2() as u8, ..note };
    }

    #[inline(always)]
    pub fn publish(&mut self, note: Note) {
        self.note = note;
        self.word(0).store(note.to_word(), Release);
    }

    /// Publishes a note unless another thread has changed it since it was read.
    #[inline(always)]
    pub fn exchange(&mut self, note: Note) -> bool {
        let old = core::mem::replace(&mut self.note, note);
        self.word(0).compare_exchange(old.to_word(), note.to_word(), AcqRel, Relaxed).is_ok()
    }

    /// Only after [`keep_frees_too`], like the next.
    pub fn freed_by(&self) -> StackId {
        StackId(self.word(FREED_BY).load(Relaxed) as u32)
    }

    #[inline(always)]
    pub fn set_freed_by(&self, stack: StackId) {
        self.word(FREED_BY).store(stack.0 as usize, Relaxed);
    }
}

/// Arrays of notes. A span's word holds its array's address plus its class. The word outlives the span,
/// so the array is used again or taken back when its page next begins one.
struct Pool {
    fresh: Range<usize>,
    /// For each class, the first unused array. Each holds the address of the next.
    spare: [usize; CLASSES],
}

static POOL: LockCell<Pool> = LockCell::new(Pool { fresh: 0..0, spare: [0; CLASSES] });

#[cold]
fn allocate_notes(start: usize) -> Result<(), OutOfMemory> {
    let (_errno, object) = (SavedErrno::save(), Object::at(start).ok_or(OutOfMemory)?);
    let (mut pool, class, word) = (POOL.lock(), object.bin().class(), &object.span().record().notes);
    if place_of(object).is_none() {
        let old = word.swap(pool.take(class)? + class.index(), AcqRel);
        let (array, class) = (old - old % CLASSES, old % CLASSES);
        if array != 0 {
            // SAFETY: the array's span has ended, so nothing else uses it.
            unsafe { (array as *mut usize).write(core::mem::replace(&mut pool.spare[class], array)) };
        }
    }
    Ok(())
}

impl Pool {
    fn take(&mut self, class: Class) -> Result<usize, OutOfMemory> {
        // An address in the waste at a span's end names one slot more.
        let bytes = ((class.slots() + 1) * STRIDE.load(Relaxed) * WORD).next_multiple_of(CLASSES);
        if let array @ 1.. = self.spare[class.index()] {
            // SAFETY: a spare array is ours, and this long.
            unsafe {
                self.spare[class.index()] = memory::peek(array);
                (array as *mut u8).write_bytes(0, bytes);
            }
            return Ok(array);
        }
        if self.fresh.len() < bytes {
            // A small program should not pay for a huge page. A large one would miss in the TLB without.
            let step = if self.fresh.end == 0 { HUGE_PAGE / 2 } else { 4 * HUGE_PAGE };
            let start = memory::map(step)?.as_ptr() as usize;
            self.fresh = start..start + step;
            if step > HUGE_PAGE {
                crate::sys::paging::prefer_huge_pages(self.fresh.clone());
            }
        }
        self.fresh.start += bytes;
        Ok(self.fresh.start - bytes)
    }
}
