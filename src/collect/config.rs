//! What the environment and the program have asked of the collector.

#![forbid(unsafe_code)]

use crate::heap::Kind;
use crate::settings::{Generations, Settings};
use crate::threads::Scope;
use core::time::Duration;

/// Whose expectations the collector meets. Each set of rules keeps all that the one before it keeps, and a
/// process that uses several interfaces gets the last of their rules.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Rules {
    /// Only threads that have called in are scanned, and the program may restrict roots and interior pointers.
    Libgc,
    /// Every thread, all static data and every interior pointer counts.
    Native,
    /// The collector is the program's `malloc`, so all of the process's memory counts, and tags are ignored.
    Malloc,
}

/// When collections happen, unless the program has disabled them for a while.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Schedule {
    /// As allocation requires, and on request.
    Automatic,
    /// On request, and when memory runs out.
    Manual,
    /// Never, because a leak check must see every lost block. This choice is final.
    Never,
}

/// The collector's settings.
pub struct Config {
    settings: Settings,
    rules: Rules,
    /// The threads to stop even if the rules ask for fewer.
    least_scope: Scope,
    /// Whether the lock's holder could not take the loader's lock, and has to stop every thread instead.
    pub(super) lacks_loader_lock: bool,
    schedule: Schedule,
    /// How many calls of [`Config::disable`] have not been undone.
    disabled: usize,
    /// A bit for each kind whose slots a thread takes one at a time, so that every allocation is a slow one.
    unbatched_kinds: u64,
    headroom_percent: usize,
    expects_frees: bool,
}

impl Config {
    pub(super) const fn new() -> Self {
        Self {
            settings: Settings::DEFAULT,
            rules: Rules::Libgc,
            least_scope: Scope::Joined,
            lacks_loader_lock: false,
            schedule: Schedule::Automatic,
            disabled: 0,
            unbatched_kinds: 0,
            headroom_percent: 100,
            expects_frees: false,
        }
    }

    pub(super) fn load(&mut self, settings: Settings) {
        self.settings = settings;
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub(super) fn adopt(&mut self, rules: Rules) {
        self.rules = self.rules.max(rules);
    }

    /// The threads that a collection stops and scans.
    pub fn scope(&self) -> Scope {
        match self.rules {
            Rules::Libgc if self.lacks_loader_lock => Scope::All,
            Rules::Libgc => self.least_scope,
            Rules::Native => Scope::All,
            Rules::Malloc => Scope::EvenBlocked,
        }
    }

    /// Has collections stop even the threads that never called in.
    pub(super) fn stop_every_thread(&mut self) {
        self.least_scope = Scope::All;
    }

    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    pub fn set_schedule(&mut self, schedule: Schedule) {
        if self.schedule != Schedule::Never {
            self.schedule = schedule;
        }
    }

    /// Holds all collections off until the matching [`Locked::enable_collections`](crate::lock::Locked::enable_collections).
    pub fn disable(&mut self) {
        self.disabled += 1;
    }

    /// Undoes one [`Config::disable`], if there is one to undo.
    pub(super) fn enable(&mut self) {
        self.disabled = self.disabled.saturating_sub(1);
    }

    pub(super) fn allows_collection(&self) -> bool {
        self.disabled == 0 && self.schedule != Schedule::Never
    }

    /// Whether each allocation of this kind takes the slow path.
    pub fn is_unbatched(&self, kind: Kind) -> bool {
        self.unbatched_kinds >> kind.index() & 1 == 1
    }

    /// Sends each allocation down the slow path, for the kinds whose bits are set.
    pub fn unbatch(&mut self, kinds: u64) {
        self.unbatched_kinds |= kinds;
    }

    /// When minor collections are used.
    pub fn generations(&self) -> Generations {
        // Tracking writes takes a descriptor, and would need the program's protected pages left alone.
        if self.rules == Rules::Malloc { Generations::Off } else { self.settings.generations }
    }

    /// Makes every collection a full one, in one pause.
    pub fn forbid_write_tracking(&mut self) {
        self.settings.generations = Generations::Off;
    }

    /// Asks for short pauses, with the goal that was set last.
    pub fn request_short_pauses(&mut self) {
        self.settings.incremental = true;
    }

    /// Asks for pauses within `goal`, or with `None` for collections in one pause.
    pub fn set_pause_goal(&mut self, goal: Option<Duration>) {
        self.settings.incremental = goal.is_some();
        self.settings.pause_goal = goal.unwrap_or(self.settings.pause_goal);
    }

    /// The pause goal, within the range that the collector can aim at.
    pub(super) fn pause_goal(&self) -> Duration {
        self.settings.pause_goal.clamp(Duration::from_micros(100), Duration::from_secs(3600))
    }

    pub(super) fn wants_short_pauses(&self) -> bool {
        self.settings.incremental && self.generations() != Generations::Off
    }

    pub(super) fn set_stress(&mut self, every: usize) {
        self.settings.stress = every;
    }

    /// Lets the heap reach `bytes` without collecting, unless it may reach more already.
    pub fn raise_least_heap(&mut self, bytes: usize) {
        self.settings.least_heap = self.settings.least_heap.max(bytes);
    }

    /// The headroom that the heap gets for garbage, as a percentage of the default.
    pub fn headroom_percent(&self) -> usize {
        self.headroom_percent
    }

    pub fn set_headroom_percent(&mut self, percent: usize) {
        self.headroom_percent = percent;
    }

    /// Whether the program frees most of what it drops, so that growth is seldom garbage.
    pub fn expects_frees(&self) -> bool {
        self.expects_frees
    }

    pub fn expect_frees(&mut self) {
        self.expects_frees = true;
    }
}
