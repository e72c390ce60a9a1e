//! Sizes and pauses over time. No thread or timer is needed: they change only when a sample is taken or freed,
//! or a collection ends. The steps grow longer as the process ages, so that their number stays bounded.

use crate::array::Array;
use crate::collect::stats::HISTORY;
use crate::heap::PAGE;
use crate::heap::usage::USAGE;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs;
use crate::sys::{self, memory};
use core::time::Duration;

const FIRST_STEP: Duration = Duration::from_millis(4);
const MOST_MOMENTS: usize = 1024;

/// The sizes are the largest since the moment before. The times and the pauses count from the start.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Duration,
    pub in_use: usize,
    pub heap: usize,
    pub resident: usize,
    pub pauses: usize,
    pub paused: Duration,
}

impl Moment {
    const ZERO: Self =
        Self { time: Duration::ZERO, in_use: 0, heap: 0, resident: 0, pauses: 0, paused: Duration::ZERO };

    fn followed_by(self, later: Self) -> Self {
        Self {
            in_use: self.in_use.max(later.in_use),
            heap: self.heap.max(later.heap),
            resident: self.resident.max(later.resident),
            ..later
        }
    }
}

/// Which step a moment falls into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Same,
    Next,
}

pub struct Timeline {
    began: Duration,
    step: Duration,
    moments: Array<Moment>,
    /// The step that is under way, when that began, and the last moment in it.
    open: Moment,
    opened: Duration,
    latest: Moment,
    /// The most that has been in use, and when.
    peak: usize,
    pub peak_time: Duration,
}

/// It is read at every sample, and a step is no shorter than its usual tick.
fn clock() -> Duration {
    Duration::from_nanos(sys::coarse_now())
}

fn resident_bytes() -> Option<usize> {
    let _errno = sys::SavedErrno::save();
    let mut buffer = [0; 128];
    let pages = procfs::fields(File::open(c"/proc/self/statm")?.read(&mut buffer)?).nth(1)?;
    Some(procfs::number(pages, 10)? * memory::system_page())
}

impl Timeline {
    pub const fn new() -> Self {
        Self {
            began: Duration::ZERO,
            step: FIRST_STEP,
            moments: Array::new(),
            open: Moment::ZERO,
            opened: Duration::ZERO,
            latest: Moment::ZERO,
            peak: 0,
            peak_time: Duration::ZERO,
        }
    }

    pub fn start(&mut self) {
        self.began = clock();
    }

    pub fn elapsed(&self) -> Duration {
        clock().saturating_sub(self.began)
    }

    /// Reads the resident size, which is too slow to do at every moment.
    pub fn measure(&mut self) {
        self.latest.resident = resident_bytes().unwrap_or(0);
        self.open.resident = self.open.resident.max(self.latest.resident);
    }

    /// Notes the present, at which `in_use` bytes are in use.
    pub fn note(&mut self, in_use: usize) -> Step {
        let time = self.elapsed();
        if in_use > self.peak {
            self.peak = in_use;
            self.peak_time = time;
        }
        let step = if time >= self.opened + self.step { Step::Next } else { Step::Same };
        if step == Step::Next {
            self.close_step(time);
        }
        self.latest = Moment {
            time,
            in_use,
            heap: USAGE.resident_pages.get() * PAGE,
            resident: self.latest.resident,
            pauses: HISTORY.pauses.get(),
            paused: Duration::from_nanos(HISTORY.total_pause.get() as u64),
        };
        self.open = self.open.followed_by(self.latest);
        step
    }

    fn close_step(&mut self, now: Duration) {
        self.measure();
        self.push(self.open);
        // A quiet time is level, and not a slope towards what ended it.
        if now >= self.latest.time + 2 * self.step {
            self.push(self.latest);
            let pause =
                Duration::from_nanos(HISTORY.total_pause.get() as u64).saturating_sub(self.latest.paused);
            self.push(Moment { time: now.saturating_sub(pause).max(self.latest.time), ..self.latest });
        }
        self.open = Moment::ZERO;
        self.opened = now;
    }

    fn push(&mut self, moment: Moment) {
        if self.moments.len() == MOST_MOMENTS {
            for index in 0..MOST_MOMENTS / 2 {
                self.moments[index] = self.moments[2 * index].followed_by(self.moments[2 * index + 1]);
            }
            self.moments.truncate(MOST_MOMENTS / 2);
            self.step *= 2;
        }
        // Without memory, the timeline has a gap.
        let _ = self.moments.push(moment);
    }

    pub fn iter(&self) -> impl Iterator<Item = Moment> {
        self.moments.iter().copied().chain([self.open, self.latest])
    }
}
