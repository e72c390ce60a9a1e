//! The system calls of write tracking, in batches that need no lock.
//!
//! Changing a page's protection takes longer than filling the page. So a slice only *posts* an errand. The
//! background thread performs it after it has let go of the collector's lock, and the next slice takes the result.
//!
//! An errand has the tracker to itself from before that lock opens, so it comes before every later use.

use crate::array::Array;
use crate::lock::Locked;
use crate::mutex::{Guard, Mutex};
use crate::sys::write_tracker::WriteTracker;
use core::ops::Range;

/// What an errand does with its ranges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    /// Watches them, and lists the parts that were written since they were last watched.
    Renew,
    Unwatch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Idle,
    Posted(Request),
    /// The kernel has forgotten writes that only the errand's result now tells of.
    Renewed,
    Failed,
}

/// Ranges of addresses.
pub(super) struct Ranges(Array<(usize, usize)>);

impl Ranges {
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    fn push(&mut self, range: Range<usize>) -> Option<()> {
        self.0.push((range.start, range.end)).ok()
    }
}

/// What [`Request::Renew`] has done.
pub(super) struct Renewal<'a> {
    pub watched: &'a Ranges,
    pub written: &'a Ranges,
}

/// The kernel's tracker, and the latest errand.
pub(super) struct Kernel {
    pub tracker: Option<WriteTracker>,
    progress: Progress,
    asked: Ranges,
    written: Ranges,
}

static KERNEL: Mutex<Kernel> = Mutex::new(Kernel {
    tracker: None,
    progress: Progress::Idle,
    asked: Ranges(Array::new()),
    written: Ranges(Array::new()),
});

/// Waits for the errand that is under way, if there is one. The caller must hold the collector's lock.
pub(super) fn kernel() -> Guard<'static, Kernel> {
    KERNEL.lock()
}

impl Kernel {
    /// Begins to draw up an errand.
    pub fn post(&mut self, request: Request) {
        if self.progress != Progress::Failed {
            assert!(self.progress == Progress::Idle, "an errand or its result was left behind");
            self.progress = Progress::Posted(request);
        }
        self.asked.0.clear();
        self.written.0.clear();
    }

    /// Adds whole system pages to the posted errand.
    pub fn add(&mut self, range: Range<usize>) {
        if self.asked.push(range).is_none() {
            self.progress = Progress::Failed;
        }
    }

    /// How many ranges the posted errand has.
    pub fn len(&self) -> usize {
        self.asked.0.len()
    }

    /// Takes the result of the last errand, if it has one.
    pub fn take_renewal(&mut self) -> Option<Renewal<'_>> {
        if self.progress != Progress::Renewed {
            return None;
        }
        self.progress = Progress::Idle;
        Some(Renewal { watched: &self.asked, written: &self.written })
    }

    /// Whether the tracker may be used and trusted. Ask whenever the program has run.
    pub fn is_intact(&self) -> bool {
        self.progress != Progress::Failed && self.tracker.as_ref().is_some_and(WriteTracker::is_intact)
    }

    /// Drops the tracker, which ends all watching.
    pub fn close(&mut self) {
        self.tracker = None;
        self.progress = Progress::Idle;
    }

    fn perform(&mut self) {
        if let Progress::Posted(request) = self.progress {
            self.progress = match (self.call(request), request) {
                (None, _) => Progress::Failed,
                (Some(()), Request::Renew) => Progress::Renewed,
                (Some(()), Request::Unwatch) => Progress::Idle,
            };
        }
    }

    fn call(&mut self, request: Request) -> Option<()> {
        let tracker = self.tracker.as_ref()?;
        let mut listed = Some(());
        for range in self.asked.iter() {
            match request {
                Request::Renew => {
                    tracker.renew_watch(range, |part| listed = listed.and(self.written.push(part)))?
                }
                Request::Unwatch => tracker.unwatch(range)?,
            }
        }
        listed
    }
}

/// The duty to perform the errand that a slice has posted.
#[must_use]
pub struct Errand(Guard<'static, Kernel>);

impl Errand {
    /// Claims the posted errand, if there is one. This or [`Errand::perform_now`] must follow every slice.
    pub fn claim(_: &Locked) -> Option<Self> {
        let kernel = kernel();
        matches!(kernel.progress, Progress::Posted(_)).then_some(Self(kernel))
    }

    pub fn perform(mut self) {
        self.0.perform();
    }

    /// Performs the posted errand under the lock, if there is one.
    pub fn perform_now(_: &Locked) {
        kernel().perform();
    }

    /// Waits until no errand is under way. None begins for as long as the lock is held.
    pub fn await_end(_: &Locked) {
        drop(kernel());
    }
}
