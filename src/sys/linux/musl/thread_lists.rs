//! Finding threads. musl publishes no list, so the running ones come from the kernel's, and those that have
//! ended from a search of memory.

use super::Handle;
use super::handle::{self, LARGEST_DESCRIPTOR};
use super::search::{self, LastId};
use crate::array::Array;
use crate::sys::linux::copier::Copier;
use crate::sys::linux::tasks;
use crate::sys::linux::threads::{Changed, Listing, on_fork};
use crate::sys::memory::{self, OutOfMemory, Prober};
use crate::sys::{self, WORD};
use core::ops::Range;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Whether it is known that there has never been a second thread. musl does not tell.
pub fn is_alone() -> bool {
    false
}

/// Whether a stop should take in every thread, even if only those that have joined were asked for.
/// The argument of another thread can be found only on its stack.
pub fn prefers_stopping_all() -> bool {
    tasks::count().is_some()
}

/// Fails, for lack of a list. Only the `malloc` library needs this.
pub fn for_each_handle(_visit: impl FnMut(Handle)) -> Result<(), Changed> {
    Err(Changed)
}

/// Visits nothing, since musl keeps no stacks for later threads.
pub fn for_each_cached_handle(_visit: impl FnMut(Handle)) {}

/// The id of QEMU's own thread, which never takes a signal; otherwise zero.
static EMULATOR: AtomicI32 = AtomicI32::new(0);

/// Under an emulator, learns which thread is the emulator's, now and in every forked child.
/// The program must have one thread.
pub(super) fn note_emulator() {
    extern "C" fn nothing() {}
    extern "C" fn note() {
        let (own, mut others, mut other) = (sys::thread_id(), 0, 0);
        tasks::for_each_host_id(|id| {
            if id != own {
                others += 1;
                other = id;
            }
        });
        EMULATOR.store(if others == 1 { other } else { 0 }, Relaxed);
    }
    if memory::is_emulated() {
        note();
        on_fork(nothing, nothing, note);
    }
}

/// Reads the records of threads while other threads may be running, and unmapping them.
#[repr(align(16))]
pub struct Records {
    /// All zeros between uses, since it may lie among the roots.
    copy: [u8; LARGEST_DESCRIPTOR],
    /// The threads that have been seen and may not have been joined yet, in order.
    seen: Array<Handle>,
    /// The latest moment at which `seen` was known to have every thread.
    whole_at: Option<LastId>,
    /// How long it takes at least for an id to be given out again, as of the last search.
    id_cycle: Duration,
}

impl Records {
    pub const fn new() -> Self {
        Self { copy: [0; _], seen: Array::new(), whole_at: None, id_cycle: Duration::ZERO }
    }

    /// Takes note of a thread, so that its result can be found once it has ended, even if no search can be made.
    pub fn note(&mut self, handle: Handle) -> Result<(), OutOfMemory> {
        if let Err(place) = self.seen.binary_search(&handle) {
            self.seen.push(handle)?;
            self.seen[place..].rotate_right(1);
        }
        Ok(())
    }

    /// Takes note of the threads that have ended, or were lost in a fork, without having been noted. None of them
    /// has its descriptor in `heap`.
    pub fn find_unlisted(&mut self, heap: Range<usize>) -> Result<Listing, OutOfMemory> {
        let (earlier, last_id) = (self.whole_at.take(), LastId::read());
        if !last_id.zip(earlier).is_some_and(|(now, then)| now.is_unchanged_since(then, self.id_cycle)) {
            self.id_cycle = search::shortest_id_cycle().unwrap_or(Duration::ZERO);
            // The loader may keep this descriptor in memory that is not anonymous.
            let mut outcome = handle::main_thread().map_or(Ok(()), |main| self.note(main));
            let search =
                search::for_each_mapped_handle(heap, |handle| outcome = outcome.and(self.note(handle)));
            outcome?;
            if search.is_none() && !search::has_never_started_a_thread() {
                return Ok(Listing::Unavailable);
            }
        }
        self.whole_at = last_id;
        Ok(Listing::Whole)
    }

    /// Visits the threads that were noted and have not ended. In a forked child, the parent's are among them.
    /// No thread may be unmapping a descriptor.
    pub fn for_each_unfinished(&self, mut visit: impl FnMut(Handle)) {
        for &handle in self.seen.iter().filter(|handle| !handle.is_known_to_have_exited()) {
            visit(handle);
        }
    }

    /// Visits a copy of the record of each thread that was noted and has not been joined, other than those for
    /// which `is_stopped` holds.
    pub fn for_each_contents(
        &mut self,
        is_stopped: impl Fn(Handle) -> bool,
        mut visit: impl FnMut(Range<usize>),
    ) -> Result<(), Changed> {
        let mut copier = None;
        self.seen.retain(|&mut handle| {
            if is_stopped(handle) {
                return true;
            }
            let record = handle.static_locals();
            let copy = &mut self.copy[..record.len()];
            let copier = copier.get_or_insert_with(Copier::new);
            let is_there = copier.copy(record.start, copy) && handle::is_descriptor(handle, copier);
            if is_there {
                visit(memory::range_of(copy));
            }
            is_there
        });
        self.copy.fill(0);
        Ok(())
    }

    /// Visits the id of every thread. The listing is whole only if each of them was known before the call.
    pub fn for_each_id(
        &mut self,
        _is_stopped: impl Fn(Handle) -> bool,
        mut visit: impl FnMut(i32, Option<Handle>),
    ) -> Listing {
        let (count, emulator) = (tasks::count(), EMULATOR.load(Relaxed));
        let listed = tasks::for_each_host_id(|id| {
            if id != emulator {
                visit(id, None);
            }
        });
        match listed {
            Some(_) if listed == count => Listing::Whole,
            Some(_) => Listing::Partial,
            None if search::has_never_started_a_thread() => Listing::Whole,
            None => Listing::Unavailable,
        }
    }
}

/// Visits memory that may hold the argument of a thread that a stopped one is creating.
///
/// `pthread_create` stores the argument on the new stack before the kernel knows of the thread, and need not keep
/// it elsewhere. It does keep that address. So if the thread seems to be in that function, whatever its
/// registers and its last frames point at is a root.
pub fn for_each_unborn(registers: Range<usize>, stack_pointer: usize, visit: &mut dyn FnMut(Range<usize>)) {
    /// Bounds on the function's code, on the general registers in a signal's frame, and on the frames.
    const CODE: usize = 2048;
    const REGISTERS: usize = 64 * WORD;
    const FRAMES: usize = 96 * WORD;
    /// How far from such an address the argument may be.
    const REACH: usize = 8 * WORD;
    // Only a signal stops a thread within the C library, and its frame is larger than any other's registers.
    if registers.len() < REGISTERS {
        return;
    }
    let entry = libc::pthread_create as *const () as usize;
    let for_each_word = |visit: &mut dyn FnMut(usize)| {
        let mut read = |part: Range<usize>| {
            // SAFETY: the part is readable, and its thread stands still.
            for word in unsafe { memory::words(part) } {
                visit(word);
            }
        };
        read(registers.start..registers.start + REGISTERS);
        memory::for_each_readable(stack_pointer..stack_pointer.saturating_add(FRAMES), read);
    };
    let mut is_creating = false;
    for_each_word(&mut |word| is_creating |= (entry + 1..entry + CODE).contains(&word));
    if !is_creating {
        return;
    }
    let mut prober = Prober::default();
    for_each_word(&mut |word| {
        if word % WORD == 0 && (memory::system_page()..isize::MAX as usize).contains(&word) {
            prober.for_each_readable(word - REACH..word + REACH, &mut *visit);
        }
    });
}
