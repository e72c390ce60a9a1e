//! Memory and descriptors outside the heap, which only finalizers release.
//!
//! A small handle may own an image or a file, and the heap's own growth would bring a collection far too late. So
//! the pacer watches the process while finalizers are being registered.

use super::constants::*;
use core::time::Duration;

/// An estimate of how much memory each new finalizer holds.
///
/// When the rest of the process passes its peak, all of it is blamed on the finalizers since the last collection.
/// Its size cannot show whether that was right, because `malloc` keeps what finalizers free. So the estimate is
/// halved now and then as a probe. If the process then grows again, the next probe waits twice as long.
#[derive(Clone, Copy)]
pub struct OutsideMemory {
    /// The most resident bytes that were seen outside the heap; `None` before the first look.
    peak: Option<usize>,
    bytes_per_finalizer: usize,
    /// The collections since the estimate last changed, and how many to wait before a probe.
    collections: usize,
    patience: usize,
    is_probing: bool,
}

impl OutsideMemory {
    pub const UNSEEN: Self =
        Self { peak: None, bytes_per_finalizer: 0, collections: 0, patience: 1, is_probing: false };

    /// Takes in the `resident` bytes outside the heap, with `finalizers` registered since the last collection.
    pub fn observe(&mut self, resident: usize, finalizers: usize, headroom: usize) {
        let peak = *self.peak.get_or_insert(resident);
        if resident < peak + OUTSIDE_GROWTH.of(peak).max(LEAST_OUTSIDE.max(headroom)) {
            // What has been given back can be blamed anew.
            self.peak = Some(peak.min(2 * resident));
            return;
        }
        self.peak = Some(resident);
        self.bytes_per_finalizer = resident / finalizers.max(1);
        self.patience = if self.is_probing { 2 * self.patience } else { self.patience.div_ceil(2) };
        self.collections = 0;
    }

    /// Whether `finalizers` new ones are thought to hold enough for a collection.
    pub fn is_due(&self, finalizers: usize, headroom: usize) -> bool {
        let allowed = (self.peak.unwrap_or(0) / 2).max(LEAST_OUTSIDE).max(headroom);
        finalizers.saturating_mul(self.bytes_per_finalizer) >= allowed
    }

    pub fn after_collection(&mut self) {
        self.collections += 1;
        self.is_probing = self.collections >= self.patience && self.bytes_per_finalizer > 0;
        if self.is_probing {
            self.collections = 0;
            self.bytes_per_finalizer /= 2;
        }
    }
}

/// How near the process is to its limit on descriptors.
#[derive(Clone, Copy)]
pub struct Descriptors {
    /// The fewest that were seen open since they last brought a collection.
    fewest: Option<usize>,
    /// How many were open at the last look.
    last: usize,
    /// How many were open when they last brought a collection, until its result is known.
    asked_at: Option<usize>,
    /// How many the program was itself using, if that collection closed none. Up to this many bring no other.
    in_use: usize,
}

impl Descriptors {
    pub const UNSEEN: Self = Self { fewest: None, last: 0, asked_at: None, in_use: 0 };

    /// Takes in how many are `open`. Returns the time until the next look, which is longer far from the `limit`,
    /// and shorter while their number changes near it.
    pub fn next_look(&mut self, open: usize, limit: usize) -> Duration {
        let left = u32::try_from(limit.saturating_sub(open)).unwrap_or(u32::MAX);
        let in_time = LOOK_PER_FREE_DESCRIPTOR * left;
        if core::mem::replace(&mut self.last, open) == open {
            in_time.clamp(DESCRIPTOR_LOOK, LONGEST_DESCRIPTOR_LOOK)
        } else {
            in_time.min(DESCRIPTOR_LOOK)
        }
    }

    /// Takes in how many are `open` after a full collection, once its finalizers have run.
    pub fn settle(&mut self, open: usize) {
        if let Some(before) = self.asked_at.take() {
            // The program may have closed them itself just then, so one success does not undo all that was learned.
            self.in_use = if open >= before { before } else { self.in_use / 2 };
        }
    }

    /// Takes in how many are `open`. Returns whether they have come half way to the `limit`, which calls for a
    /// collection. If they all stay open, or the program closes them itself, that happens only a logarithmic number
    /// of times.
    pub fn observe(&mut self, open: usize, limit: usize) -> bool {
        let fewest = self.fewest.map_or(open, |fewest| fewest.min(open));
        let kept_free = SPARE_DESCRIPTORS.of(limit).max(LEAST_SPARE_DESCRIPTORS);
        let needed = fewest.max(self.in_use.min(limit.saturating_sub(kept_free)));
        let allowed = (limit.saturating_sub(needed) / 2).min(needed.max(IDLE_DESCRIPTORS));
        let is_due = open > needed + allowed;
        if is_due {
            self.asked_at = Some(open);
        }
        self.fewest = Some(if is_due { open } else { fewest });
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Registers finalizers beside a `malloc` that keeps its peak. Each `owns` bytes until the next collection, and
    /// the program `keeps` some for good. Returns the peak and the number of collections.
    fn run(finalizers: usize, owns: usize, keeps: usize) -> (usize, usize) {
        let mut outside = OutsideMemory::UNSEEN;
        let (mut pending, mut peak, mut collections) = (0, 2 * MIB, 0);
        for count in 0..finalizers {
            pending += 1;
            peak = peak.max(2 * MIB + pending * owns + count * keeps);
            if count % FINALIZERS_PER_TICK == 0 {
                outside.observe(peak, pending, 0);
            }
            if outside.is_due(pending, 0) || pending * TABLE_ENTRY_BYTES >= LEAST_OUTSIDE {
                outside.after_collection();
                pending = 0;
                collections += 1;
            }
        }
        (peak, collections)
    }

    #[test]
    fn handles_that_own_memory_keep_the_process_small_however_long_it_runs() {
        for owns in [4 * KIB, 64 * KIB, MIB] {
            let (peak, _) = run(3_000_000, owns, 0);
            assert!(peak < 100 * MIB + 100 * owns, "{} MiB for handles of {owns}", peak / MIB);
        }
    }

    #[test]
    fn three_gigabytes_that_finalizers_do_not_hold_cost_few_collections() {
        let (_, without) = run(3_000_000, 0, 0);
        let (_, with) = run(3_000_000, 0, 1000);
        assert!(with < without + 500, "{with} collections against {without}");
    }

    #[test]
    fn looks_come_in_time_for_ten_new_descriptors_in_each_microsecond() {
        for (limit, was_steady) in [(1024, false), (4096, true), (20_000, true), (1 << 20, true)] {
            let (mut descriptors, mut open) = (Descriptors::UNSEEN, 10);
            if was_steady {
                descriptors.next_look(open, limit);
            }
            while !descriptors.observe(open, limit) {
                open += 10 * descriptors.next_look(open, limit).as_micros() as usize;
            }
            assert!(open < SCARCE_DESCRIPTORS.of(limit), "{open} of {limit} are open");
        }
    }

    #[test]
    fn a_steady_number_of_descriptors_is_looked_at_less_often_far_from_the_limit() {
        let mut descriptors = Descriptors::UNSEEN;
        descriptors.next_look(10, 1024);
        assert_eq!(descriptors.next_look(10, 1024), DESCRIPTOR_LOOK);
        assert_eq!(descriptors.next_look(10, 1 << 20), LONGEST_DESCRIPTOR_LOOK);
    }

    #[test]
    fn descriptors_bring_a_collection_well_before_the_limit() {
        let mut descriptors = Descriptors::UNSEEN;
        for _ in 0..3 {
            assert_eq!((10..1024).find(|&open| descriptors.observe(open, 1024)), Some(518));
        }
        let futile = (10..1 << 20).filter(|&open| descriptors.observe(open, 1 << 20)).count();
        assert!(futile < 32, "{futile} collections while all stay open");
    }

    #[test]
    fn descriptors_that_the_program_closes_itself_soon_bring_no_collection() {
        let mut descriptors = Descriptors::UNSEEN;
        let mut collections = 0;
        for open in (0..100).flat_map(|_| 10..900) {
            descriptors.settle(open);
            collections += usize::from(descriptors.observe(open, 1024));
        }
        assert!(collections <= 6, "{collections} collections");

        // A leak that begins now is met before the limit, and soon as early as ever.
        let mut leak = || {
            descriptors.settle(10);
            (10..1024).find(|&open| descriptors.observe(open, 1024)).expect("a collection")
        };
        let levels: [usize; 10] = core::array::from_fn(|_| leak());
        assert!(levels[0] <= 961 && levels[9] == 518, "{levels:?}");
    }
}
