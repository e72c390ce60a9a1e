//! `malloc`, `free` and `realloc` in the modes that check. `GUARDED` adds red zones and poison.

use super::local::Local;
use super::notes::{self, Block, Note, State};
use super::report::ErrorKind;
use super::{guard, quarantine, triggers};
use crate::alloc::{self, PAD};
use crate::heap::{GRANULE, Object};
use crate::leak::terms::Function;
use crate::malloc::Mode;
use crate::malloc::slots::{self, Use};
use crate::unwind::{self, Caller, StackId};
use crate::{collect, sys};
use core::ptr::NonNull;

/// Leaves [`Mode::Plain`] for a mode that reports. Does nothing if another mode has been chosen.
pub fn start(mode: Mode) {
    if Mode::current() != Mode::Plain {
        return;
    }
    triggers::prepare_to_report();
    let Ok((locked, thread)) = collect::enter() else { return };
    // Another thread may have chosen meanwhile.
    if Mode::current() != Mode::Plain {
        return;
    }
    if mode == Mode::Check {
        notes::keep_frees_too();
        crate::threads::cache::distrust_zeros();
        quarantine::read_limit();
    }
    locked.config().set_schedule(collect::Schedule::Never);
    locked.config().unbatch(!slots::tracked_kinds());
    thread.flush(&mut locked.heap());
    alloc::observer::install(note_object);
    mode.publish();
}

/// Whether blocks have red zones, or `None` if they have no notes either.
pub fn guarded() -> Option<bool> {
    let mode = Mode::current();
    mode.reports().then_some(mode == Mode::Check)
}

/// The note for a block that `caller` is allocating.
#[inline(always)]
fn new_note(function: Function, caller: Caller) -> Note {
    if unwind::is_in_loader(caller.pc) {
        // A thread is perhaps being made, and at the first glibc takes our signal's handler away.
        triggers::listen_for_requests();
    }
    let releaser = match function {
        Function::New => Function::Delete,
        Function::NewArray => Function::DeleteArray,
        _ => Function::Free,
    };
    match Local::borrow() {
        Some(mut local) => {
            Note::live(local.unwinder.capture(caller, function as usize), releaser, local.ignoring > 0)
        }
        None => Note::live(StackId::UNKNOWN, releaser, false),
    }
}

/// How many bytes follow a block at least.
const fn rear(guarded: bool) -> usize {
    if guarded { guard::ZONE } else { PAD }
}

/// Allocates a block that holds no stale pointer. `alignment` is a power of two.
#[inline(always)]
pub fn allocate<const GUARDED: bool>(
    size: usize,
    alignment: usize,
    function: Function,
    caller: Caller,
) -> Option<NonNull<u8>> {
    let note = new_note(function, caller);
    place::<GUARDED>(note, size, size, alignment, function == Function::Calloc)
}

/// The slot is chosen as if for `room` bytes.
#[inline(always)]
fn place<const GUARDED: bool>(
    note: Note,
    size: usize,
    room: usize,
    alignment: usize,
    zeroed: bool,
) -> Option<NonNull<u8>> {
    let front = if GUARDED { alignment.max(guard::ZONE) } else { 0 };
    let bytes = room.saturating_add(front).saturating_add(rear(GUARDED));
    if GUARDED {
        slots::distrust_cache(bytes, alignment);
    }
    let object = Object::slot_containing(slots::take(Use::Tracked, bytes, alignment)?.as_ptr() as usize)?;
    let Some(mut block) = Block::of_new(object) else {
        // SAFETY: nobody has seen the slot.
        unsafe { slots::release(object) };
        sys::set_errno(libc::ENOMEM);
        return None;
    };
    block.lay_out(note, front, size);
    if GUARDED {
        guard::arm(&block);
    }
    if GUARDED && !zeroed {
        guard::poison_fresh(&block, 0);
    } else if !object.is_large() {
        // SAFETY: the block is ours.
        unsafe { slots::fill(block.range(), 0) };
    }
    block.publish(block.note);
    NonNull::new(block.start() as *mut u8)
}

/// Notes an object of one of the collector's own interfaces, which has got this size or has been freed.
#[inline(never)]
pub fn note_object(object: Object, size: Option<usize>) {
    let Some(mut block) = Block::of_new(object) else { return };
    let Some(size) = size else { return block.publish(block.note.with(State::Freed)) };
    unwind::notice_unloads();
    let [pc, sp, fp] = sys::arch::frame_registers();
    block.lay_out(new_note(Function::GcMalloc, Caller { pc, sp, fp }), 0, size.min(object.size()));
    block.publish(block.note);
}

/// What a pointer that is given back leads to.
enum Found {
    Live(Block),
    /// An object from before the checks began, or from another interface.
    Untracked(Object),
    Nothing,
}

#[inline(always)]
fn find<const GUARDED: bool>(address: usize, function: Function, stack: StackId) -> Found {
    // A note tells more than the slot's state, and reading both would be two misses in the cache.
    let object = Object::slot_containing(address);
    match object.filter(|&object| slots::is_tracked(object)).map(Block::of) {
        Some(Some(block)) if block.note.is(State::Live) && block.start() == address => Found::Live(block),
        None if Object::at(address).is_some() => object.map_or(Found::Nothing, Found::Untracked),
        _ if GUARDED => guard::explain_bad_free(address, function, stack).map_or(Found::Nothing, Found::Live),
        _ => Found::Nothing,
    }
}

/// # Safety
/// The program must have given the block up.
#[inline(always)]
pub unsafe fn free<const GUARDED: bool>(address: usize, function: Function, caller: Caller) {
    if address == 0 {
        return;
    }
    if unwind::is_in_loader(caller.pc) {
        unwind::loader_frees(address);
    }
    let mut stack = StackId::UNKNOWN;
    if GUARDED {
        // The memory of a block that is freed is often cold, and can arrive while the stack is captured.
        notes::prefetch(address);
        sys::arch::prefetch(address.wrapping_sub(guard::ZONE));
        stack = new_note(function, caller).stack;
    }
    // SAFETY: the program has given the block up.
    unsafe {
        match find::<GUARDED>(address, function, stack) {
            Found::Live(block) => retire::<GUARDED>(block, function, stack),
            Found::Untracked(object) => slots::give(object.start),
            Found::Nothing => {}
        }
    }
}

/// # Safety
/// The program must have given the block up.
#[inline(always)]
unsafe fn retire<const GUARDED: bool>(mut block: Block, function: Function, stack: StackId) {
    if !GUARDED {
        block.publish(block.note.with(State::Freed));
        let waits = block.object.size() <= quarantine::UNGUARDED_LIMIT;
        // SAFETY: the program has given the block up.
        return unsafe {
            if waits { quarantine::admit::<false>(block) } else { slots::release(block.object) }
        };
    }
    if !block.exchange(block.note.with(State::Freed)) {
        return guard::report(guard::error(ErrorKind::DoubleFree, block.start(), &block, Some(stack)));
    }
    block.set_freed_by(stack);
    guard::inspect_at_free(&block, function, stack);
    // SAFETY: the program has given the block up.
    unsafe { quarantine::admit::<true>(block) };
}

/// # Safety
/// The program must not use the old address again, unless that is the result or the call fails.
#[inline(always)]
pub unsafe fn reallocate<const GUARDED: bool>(
    address: usize,
    size: usize,
    caller: Caller,
) -> Option<NonNull<u8>> {
    let note = new_note(Function::Realloc, caller);
    let found = find::<GUARDED>(address, Function::Realloc, note.stack);
    let (old, room) = match found {
        Found::Live(block) if resize::<GUARDED>(block, note, size) => {
            return NonNull::new(block.start() as *mut u8);
        }
        Found::Live(block) => {
            (block.range(), alloc::room_to_grow(block.object, size, alloc::Tail::Arbitrary))
        }
        Found::Untracked(object) => (object.range(), size),
        Found::Nothing => {
            sys::set_errno(libc::ENOMEM);
            return None;
        }
    };
    let new = place::<GUARDED>(note, size, room, GRANULE, false)?;
    // SAFETY: both blocks hold that many bytes, and the caller gives up the old one.
    unsafe {
        new.as_ptr().copy_from_nonoverlapping(old.start as *const u8, old.len().min(size));
        match found {
            Found::Live(block) => retire::<GUARDED>(block, Function::Free, note.stack),
            Found::Untracked(object) => slots::give(object.start),
            Found::Nothing => {}
        }
    }
    Some(new)
}

/// Changes a block's size where it lies, if that can be done. A small guarded block always moves,
/// so that a use of its old address is caught.
#[inline(always)]
fn resize<const GUARDED: bool>(mut block: Block, note: Note, size: usize) -> bool {
    let (object, old) = (block.object, block.range());
    let front = old.start - object.start;
    if GUARDED
        && !(object.is_large()
            && block.note.is_released_by(Function::Free)
            && guard::damage(&block).is_none())
    {
        return false;
    }
    let before = block.note;
    block.publish(before.with(State::Resizing));
    if !alloc::fit_in_place(object, size.saturating_add(front + rear(GUARDED)), alloc::Tail::Arbitrary) {
        block.publish(before);
        return false;
    }
    // A large slot is zero beyond its block, so that growth need not touch it. A small one is not.
    let end = old.start + size;
    let stale = if object.is_large() { end..old.end.min(object.range().end) } else { old.end..end };
    // SAFETY: the range lies in the slot, and holds nothing that the program may still use.
    unsafe { (stale.start as *mut u8).write_bytes(0, stale.len()) };
    block.lay_out(note, front, size);
    if GUARDED {
        guard::arm(&block);
        guard::poison_fresh(&block, old.len());
    }
    block.publish(block.note);
    true
}

/// The bytes that the program may use, if the block has a note. It is the size that was asked for.
pub fn usable_size(object: Object) -> Option<usize> {
    slots::is_tracked(object)
        .then(|| Block::of(object).filter(|block| block.note.is_live()).map_or(0, |block| block.size()))
}

/// Makes leak checks ignore the block that contains `address`, and all that it leads to.
pub fn ignore_block(address: usize) {
    if let Some(mut block) =
        Object::containing(address).and_then(Block::of).filter(|block| block.note.is_live())
    {
        block.exchange(block.note.ignored());
    }
}

/// While the sum of this thread's changes is positive, its new blocks are ignored by leak checks.
pub fn ignore_new_blocks(change: isize) {
    if let Some(mut local) = Local::borrow() {
        local.ignoring += change;
    }
}
