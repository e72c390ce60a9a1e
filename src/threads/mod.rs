//! The program's threads: their records, their caches, and stopping them.
//!
//! A thread joins at its first call. Nothing runs when it exits, so it can allocate up to its last
//! instruction. Its record passes to a thread that the C library gives its stack, or is retired once the kernel no
//! longer knows it.

mod activity;
pub mod cache;
mod context;
mod handler;
mod large_cache;
pub mod lending;
mod parking;
mod postponed;
mod rendezvous;
mod world;

pub use activity::{Activity, BlockedAt, Suspended};
pub use cache::Mutator;
pub use context::Context;
pub use handler::accept_requests;
pub use large_cache::LargeCache;
pub use postponed::Postponed;
pub use rendezvous::Member;
pub use world::{Scope, World};

use crate::array::Array;
use crate::heap::Heap;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::threads::{self, Handle};
use crate::sys::{self, arch};
use cache::{Cache, CacheStats, IdleWatch};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

/// Stands for the id of a process's first thread, which is the process's own. So it is still right in the
/// child when that thread forks.
const FIRST: i32 = -1;
/// Stands for the id of a thread that is known to have ended.
const ENDED: i32 = 0;
/// How many of the latest threads a new one looks at for its predecessor.
const RECENT: usize = 32;

/// A thread's record. It is never unmapped, and all zeros is a valid one.
#[repr(C)]
pub struct Thread {
    pub cache: Cache,
    pub buffers: LargeCache,
    /// The kernel's id, [`FIRST`] or [`ENDED`].
    id: AtomicI32,
    handle: AtomicUsize,
    /// The top of the stack that the program says it runs on; zero if it has not said.
    pub declared_stack_top: AtomicUsize,
    pub activity: Activity,
    /// The address of what the leak checker keeps for it, which passes to the record's next thread.
    pub checks: AtomicUsize,
    /// Whether it is running finalizers.
    pub finalizing: AtomicBool,
    /// How many collections had ended when it last wiped its stack.
    pub wiped_after: AtomicUsize,
    pub clients: ClientWords,
}

/// What the layers above the collector keep for each thread. All of it is zero in a new thread.
#[repr(C)]
pub struct ClientWords {
    /// Whether the program has registered the thread through libgc's interface.
    pub registered: AtomicUsize,
    /// The number of the collection after which it began the finalizer that it is in.
    pub finalizing_since: AtomicUsize,
    /// The leak checker's state for it, while that is not in use.
    pub checker: AtomicUsize,
    /// The profiler's countdown of the bytes that no refill counts.
    pub until_sample: AtomicUsize,
}

impl ClientWords {
    fn clear(&self) {
        let Self { registered, finalizing_since, checker, until_sample } = self;
        for word in [registered, finalizing_since, checker, until_sample] {
            word.store(0, Relaxed);
        }
    }
}

impl Thread {
    /// The calling thread's record, if it has joined.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the word is null or the address of a record, and records stay mapped.
        unsafe { (arch::thread_word() as *const Self).as_ref() }
    }

    /// The C library's name for the thread.
    pub fn handle(&self) -> Handle {
        Handle::from_raw(self.handle.load(Relaxed))
    }

    /// Gives back all the free memory that it holds. It must be the caller.
    pub fn flush(&self, heap: &mut Heap) {
        self.mutator().flush(heap);
        self.buffers.flush(heap);
    }

    /// The kernel's id for the thread, unless it is known to have ended.
    fn id(&self) -> Option<i32> {
        match self.id.load(Relaxed) {
            ENDED => None,
            FIRST => Some(sys::process_id()),
            id => Some(id),
        }
    }

    fn note_end(&self) {
        self.id.store(ENDED, Relaxed);
    }

    /// Forgets what a thread that has ended said of itself.
    fn forget_owner(&self) {
        self.activity.reset();
        self.finalizing.store(false, Relaxed);
        self.declared_stack_top.store(0, Relaxed);
        self.clients.clear();
    }

    fn is(&self, other: Option<&Self>) -> bool {
        other.is_some_and(|other| core::ptr::eq(self, other))
    }
}

/// The threads that have joined. The heap's lock guards it.
pub struct Registry {
    threads: Array<&'static Thread>,
    /// Records to use again.
    retired: Array<&'static Thread>,
    /// What passed through the caches of threads that have ended.
    past: CacheStats,
    /// How many threads make it worth looking for ended ones.
    crowd: usize,
    idle_watch: IdleWatch,
}

impl Registry {
    pub const fn new() -> Self {
        let past = CacheStats { allocations: 0, freed_bytes: 0, cached_bytes: 0, unused_bytes: 0 };
        Self { threads: Array::new(), retired: Array::new(), past, crowd: 8, idle_watch: IdleWatch::new() }
    }

    /// Gives the calling thread a record.
    #[cold]
    pub fn join(&mut self, heap: &mut Heap) -> Result<&'static Thread, OutOfMemory> {
        let (handle, id) = (Handle::current(), sys::thread_id());
        world::introduce(handle)?;
        // Two threads have the same handle only if the earlier has ended. Its cache is ready for use.
        let thread = match self.threads.iter().rev().take(RECENT).find(|thread| thread.handle() == handle) {
            Some(&predecessor) => predecessor,
            None => self.add(heap)?,
        };
        thread.forget_owner();
        crate::threads::handler::keep_accepting_requests();
        thread.id.store(if id == sys::process_id() { FIRST } else { id }, Relaxed);
        thread.handle.store(handle.as_raw(), Relaxed);
        arch::set_thread_word(core::ptr::from_ref(thread) as usize);
        Ok(thread)
    }

    /// Lists a record with an empty cache.
    fn add(&mut self, heap: &mut Heap) -> Result<&'static Thread, OutOfMemory> {
        if self.threads.len() >= self.crowd {
            let process = sys::process_id();
            self.retire(heap, |thread| thread.id().is_none_or(|id| threads::is_gone(process, id)));
            self.crowd = 2 * self.threads.len() + 8;
        }
        self.threads.reserve(1)?;
        world::make_room(self.threads.len() + 16)?;
        let thread = match self.retired.pop() {
            Some(thread) => thread,
            // SAFETY: the mapping is zeroed, large enough and never removed.
            None => unsafe { memory::map(size_of::<Thread>())?.cast().as_ref() },
        };
        // SAFETY: the record is new or retired.
        unsafe { thread.cache.set_number(self.threads.len()) };
        self.threads.push(thread)?;
        Ok(thread)
    }

    /// Forgets the calling thread until it calls in again.
    pub fn leave(&mut self, heap: &mut Heap) {
        let current = Thread::current();
        arch::set_thread_word(0);
        self.retire(heap, |thread| thread.is(current));
    }

    /// Forgets all threads but the caller, which is all that a forked child has.
    pub fn keep_only_current(&mut self, heap: &mut Heap) {
        let current = Thread::current();
        self.retire(heap, |thread| !thread.is(current));
        if let Some(thread) = current {
            thread.id.store(FIRST, Relaxed);
        }
    }

    /// Frees the large blocks that threads keep. They need not be stopped.
    pub fn flush_large_caches(&self, heap: &mut Heap) {
        for thread in self.threads.iter() {
            thread.buffers.flush(heap);
        }
    }

    /// Retires the threads that a stop found to have ended, and frees the others' [`LargeCache`].
    /// Every pause must call this before it marks.
    pub fn retire_ended(&mut self, heap: &mut Heap) {
        self.flush_large_caches(heap);
        self.retire(heap, |thread| thread.id.load(Relaxed) == ENDED);
    }

    fn retire(&mut self, heap: &mut Heap, has_ended: impl Fn(&Thread) -> bool) {
        self.threads.retain(|&mut thread| {
            // The caller's id is stale after a fork that bypassed our handlers.
            if thread.is(Thread::current()) || !has_ended(thread) {
                return true;
            }
            thread.buffers.flush(heap);
            // SAFETY: the thread has ended, or has given up its record.
            self.past = self.past + unsafe { thread.cache.retire(heap) };
            thread.forget_owner();
            let _ = self.retired.push(thread);
            false
        });
    }

    /// The threads that have joined, some of which may have ended.
    pub fn threads(&self) -> &[&'static Thread] {
        &self.threads
    }

    /// The totals of all caches, past and present.
    pub fn cache_stats(&self) -> CacheStats {
        self.threads.iter().fold(self.past, |sum, thread| sum + thread.cache.stats())
    }
}
