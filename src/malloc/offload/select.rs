//! Choosing the runs of spans that are worth moving out of memory.

#![forbid(unsafe_code)]

/// An extent ends once it has this many bytes. It is the unit in which memory is dropped or reused.
pub const FULL_EXTENT: usize = 1 << 20;

/// What marking found in a span, or in adjacent spans together.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Census {
    pub start: usize,
    pub end: usize,
    /// The bytes in marked blocks.
    pub live: usize,
    /// The bytes in unmarked blocks.
    pub lost: usize,
    /// Whether the memory just before it has left the heap, and whether the memory just after it has.
    pub follows_extent: bool,
    pub precedes_extent: bool,
}

impl Census {
    pub fn len(self) -> usize {
        self.end - self.start
    }

    fn joined(self, next: Self) -> Self {
        Self {
            start: self.start,
            live: self.live + next.live,
            lost: self.lost + next.lost,
            follows_extent: self.follows_extent,
            ..next
        }
    }
}

/// How many live blocks may move along with the lost ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mixture {
    OnlyLost,
    /// At most a quarter of the bytes are live.
    MostlyLost,
}

/// What a run of spans must be like to become an extent.
#[derive(Clone, Copy)]
pub struct Criteria {
    pub mixture: Mixture,
    /// The fewest bytes that are worth more mappings. A run that fills the gap between two extents needs none.
    pub shortest: usize,
    /// What both ends must be multiples of.
    pub alignment: usize,
}

impl Criteria {
    fn admit(self, census: Census) -> bool {
        match self.mixture {
            Mixture::OnlyLost => census.live == 0,
            Mixture::MostlyLost => 3 * census.live <= census.lost,
        }
    }

    /// The longest extent that begins with the first of `spans`, and the number of its spans.
    fn longest_prefix(self, spans: &[Census]) -> Option<(Census, usize)> {
        let first = *spans
            .first()
            .filter(|first| self.admit(**first) && first.start.is_multiple_of(self.alignment))?;
        let mut run = Census { end: first.start, live: 0, lost: 0, ..first };
        let mut best = None;
        for (index, &span) in spans.iter().enumerate() {
            if span.start != run.end || run.len() >= FULL_EXTENT || !self.admit(run.joined(span)) {
                break;
            }
            run = run.joined(span);
            let is_worth_it = run.len() >= self.shortest || (run.follows_extent && run.precedes_extent);
            // A span of live blocks comes along only if it lies between others.
            if self.admit(span) && run.end.is_multiple_of(self.alignment) && is_worth_it {
                best = Some((run, index + 1));
            }
        }
        best
    }

    /// The extents among `spans`, which are in order of address, each with its own spans.
    pub fn extents(self, mut spans: &[Census]) -> impl Iterator<Item = (Census, &[Census])> {
        core::iter::from_fn(move || {
            loop {
                if let Some((extent, count)) = self.longest_prefix(spans) {
                    return Some((extent, spans.split_off(..count)?));
                }
                spans.split_off_first()?;
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    const SPAN: usize = 16 << 10;

    /// In `heap`, `x` is a lost span, `o` a live one, `m` an eighth live, `#` an extent, and a space is no candidate.
    fn extents(heap: &str, mixture: Mixture, alignment: usize) -> Vec<(usize, usize)> {
        let mut spans = Vec::new();
        for (index, letter) in heap.char_indices() {
            let live = match letter {
                'x' => 0,
                'm' => SPAN / 8,
                'o' => SPAN,
                _ => continue,
            };
            spans.push(Census {
                start: index * SPAN,
                end: (index + 1) * SPAN,
                live,
                lost: SPAN - live,
                follows_extent: heap[..index].ends_with('#'),
                precedes_extent: heap[index + 1..].starts_with('#'),
            });
        }
        let criteria = Criteria { mixture, shortest: 3 * SPAN, alignment };
        criteria.extents(&spans).map(|(extent, _)| (extent.start / SPAN, extent.end / SPAN)).collect()
    }

    #[test]
    fn lost_runs_end_at_gaps_and_live_blocks_and_short_ones_stay() {
        assert_eq!(extents("xxx xxoxxxxmxxx", Mixture::OnlyLost, SPAN), [(0, 3), (7, 11), (12, 15)]);
        assert_eq!(extents(&"x".repeat(130), Mixture::OnlyLost, SPAN), [(0, 64), (64, 128)]);
    }

    #[test]
    fn live_spans_come_along_only_between_lost_ones() {
        assert_eq!(extents("oxxxxommxxxxoo xoxoxox", Mixture::MostlyLost, SPAN), [(1, 12)]);
    }

    #[test]
    fn a_short_run_leaves_only_if_it_fills_a_gap() {
        assert_eq!(extents("#x#xx#xo#x", Mixture::OnlyLost, SPAN), [(1, 2), (3, 5)]);
    }

    #[test]
    fn both_ends_are_aligned() {
        assert_eq!(extents(" xxxxxxxxxx", Mixture::OnlyLost, 4 * SPAN), [(4, 8)]);
    }
}
