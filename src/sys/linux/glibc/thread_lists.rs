//! glibc's lists of threads. A thread is on one from before it starts until it is joined or, if it is
//! detached, until it ends.

use super::Handle;
use super::layout::{self, PAIR};
use crate::sys::WORD;
use crate::sys::linux::copier::Copier;
use crate::sys::linux::threads::{Changed, Listing};
use crate::sys::memory::{self, OutOfMemory, peek};
use core::ops::Range;

/// Whether there has never been a second thread. The copy of glibc in another namespace can start threads
/// without [`super::is_single_threaded`] knowing.
pub fn is_alone() -> bool {
    is_alone_on(layout::get().thread_lists)
}

pub(super) fn is_alone_on([used, _]: [usize; 2]) -> bool {
    super::is_single_threaded() && first(used) == used
}

/// Whether a stop should take in more threads than were asked for. [`Records`] makes that needless.
pub fn prefers_stopping_all() -> bool {
    false
}

/// Visits nothing, since a thread that is being created is listed with its argument.
pub fn for_each_unborn(_registers: Range<usize>, _stack_pointer: usize, _: &mut dyn FnMut(Range<usize>)) {}

/// Visits the handle of every listed thread. All threads must be stopped.
pub fn for_each_handle(mut visit: impl FnMut(Handle)) -> Result<(), Changed> {
    layout::get().thread_lists.into_iter().try_for_each(|head| walk_stopped(head, &mut visit))
}

/// Visits the handles of the ended threads whose stacks glibc keeps for later ones. In a forked child, the
/// parent's other threads are among them. All threads must be stopped.
///
/// That list is not published. Its head has always followed the other two, and is left alone unless it
/// looks like one.
pub fn for_each_cached_handle(mut visit: impl FnMut(Handle)) {
    let [used, user] = layout::get().thread_lists;
    let head = user + PAIR;
    let mut prober = memory::Prober::default();
    let back_link = prober.word(head).and_then(|first| prober.word(first.wrapping_add(WORD)));
    if user == used + PAIR && back_link == Some(head) {
        let _ = walk_stopped(head, &mut visit);
    }
}

/// Reads the records of listed threads while other threads may be running, and unmapping them.
#[repr(align(16))]
pub struct Records {
    /// All zeros between uses, since it may lie among the roots.
    copy: [u8; Copier::MOST],
}

/// A copy of the C library's record of a thread.
struct Record<'a> {
    handle: Handle,
    bytes: &'a [u8],
}

impl Record<'_> {
    /// The kernel's id for the thread, if it has started. It may be stale once the thread has ended.
    fn id(&self) -> Option<i32> {
        Some(i32::from_ne_bytes(*self.bytes[layout::get().id..].first_chunk()?)).filter(|&id| id > 0)
    }

    fn next_link(&self) -> Option<usize> {
        Some(usize::from_ne_bytes(*self.bytes[layout::get().link..].first_chunk()?))
    }
}

impl Records {
    pub const fn new() -> Self {
        Self { copy: [0; _] }
    }

    /// Does nothing, since glibc lists a thread until it is joined.
    pub fn note(&mut self, _: Handle) -> Result<(), OutOfMemory> {
        Ok(())
    }

    /// Has nothing to find, since glibc lists a thread until it is joined.
    pub fn find_unlisted(&mut self, _heap: Range<usize>) -> Result<Listing, OutOfMemory> {
        Ok(Listing::Whole)
    }

    /// Visits nothing, since [`for_each_cached_handle`] has the threads that a fork left behind.
    pub fn for_each_unfinished(&self, _visit: impl FnMut(Handle)) {}

    /// Visits a copy of each thread's argument and result, unless `is_stopped` holds for the thread.
    pub fn for_each_contents(
        &mut self,
        is_stopped: impl Fn(Handle) -> bool,
        mut visit: impl FnMut(Range<usize>),
    ) -> Result<(), Changed> {
        self.for_each(is_stopped, |record| visit(memory::range_of(record.bytes)))
    }

    /// Visits the id and the handle of each thread that has started, unless `is_stopped` holds for it.
    pub fn for_each_id(
        &mut self,
        is_stopped: impl Fn(Handle) -> bool,
        mut visit: impl FnMut(i32, Option<Handle>),
    ) -> Listing {
        let before = newest();
        let walk = self.for_each(is_stopped, |record| {
            if let Some(id) = record.id() {
                visit(id, Some(record.handle));
            }
        });
        if walk.is_ok() && newest() == before { Listing::Whole } else { Listing::Partial }
    }

    /// Visits the record of every thread that was listed at the start and still is, other than those for which
    /// `is_stopped` holds. A record may be visited twice.
    fn for_each(
        &mut self,
        is_stopped: impl Fn(Handle) -> bool,
        mut visit: impl FnMut(&Record),
    ) -> Result<(), Changed> {
        const ATTEMPTS: usize = 16;
        let layout = layout::get();
        let copy = &mut self.copy[..layout.descriptor_size];
        let mut copier = None;
        let mut step = |handle: Handle| {
            if is_stopped(handle) {
                // SAFETY: a stopped thread's descriptor is mapped.
                return Some(unsafe { peek(handle.as_raw() + layout.link) });
            }
            if !copier.get_or_insert_with(Copier::new).copy(handle.as_raw(), copy) {
                return None;
            }
            let record = Record { handle, bytes: copy };
            visit(&record);
            record.next_link()
        };
        let is_whole = |&head: &usize| (0..ATTEMPTS).any(|_| walk(head, &mut step).is_ok());
        let is_complete = layout.thread_lists.iter().all(is_whole);
        copy.fill(0);
        if is_complete { Ok(()) } else { Err(Changed) }
    }
}

/// A value that changes when a thread is created. New threads are added at the front of a list.
fn newest() -> [usize; 2] {
    layout::get().thread_lists.map(first)
}

fn first(head: usize) -> usize {
    // SAFETY: a list's head is in glibc's static data.
    unsafe { peek(head) }
}

fn walk_stopped(head: usize, visit: &mut dyn FnMut(Handle)) -> Result<(), Changed> {
    let mut prober = memory::Prober::default();
    walk(head, &mut |handle| {
        let next = prober.word(handle.as_raw().wrapping_add(layout::get().link))?;
        visit(handle);
        Some(next)
    })
}

/// Follows a circular list. `step` takes each thread, and returns the link that its descriptor holds.
fn walk(head: usize, step: &mut dyn FnMut(Handle) -> Option<usize>) -> Result<(), Changed> {
    let (mut link, mut landmark) = (first(head), head);
    for count in 1usize.. {
        if link == head {
            break;
        }
        // A descriptor that moves to another list takes the walk with it, round and round (Brent's method).
        if link == landmark {
            return Err(Changed);
        }
        if count.is_power_of_two() {
            landmark = link;
        }
        link = step(Handle::from_raw(link.wrapping_sub(layout::get().link))).ok_or(Changed)?;
    }
    Ok(())
}
