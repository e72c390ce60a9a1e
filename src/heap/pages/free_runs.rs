//! A tree of summaries over a bitmap of free pages, which finds the first run of a length in logarithmic time.
//!
//! The idea is that of Go's page allocator (Knyszek and Clements, "Scaling the Go page allocator", 2019). Here
//! a change only discards the summaries above it, and the next search computes them again. So a sweep that
//! frees a million pages pays for each word of the bitmap once.

use crate::array::Array;
use crate::sys::memory::OutOfMemory;
use core::ops::Range;

/// The pages under a leaf, which are one word of the bitmap.
const LEAF: usize = u64::BITS as usize;
const ROOT: usize = 1;

/// The lengths of the runs of free pages under a node: at its start, anywhere, and at its end.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
struct Summary {
    leading: u32,
    longest: u32,
    trailing: u32,
}

/// The start and the length of each run of ones in a word, in ascending order.
fn runs(mut word: u64) -> impl Iterator<Item = (u32, u32)> {
    core::iter::from_fn(move || {
        let start = core::num::NonZero::new(word)?.trailing_zeros();
        let length = (word >> start).trailing_ones();
        word &= word.wrapping_add(1 << start);
        Some((start, length))
    })
}

impl Summary {
    fn of_word(word: u64) -> Self {
        let longest = runs(word).map(|(_, length)| length).max().unwrap_or(0);
        Self { leading: word.trailing_ones(), longest, trailing: word.leading_ones() }
    }

    /// Joins the summaries of two neighbours that cover `half` pages each.
    fn join(low: Self, high: Self, half: u32) -> Self {
        Self {
            leading: if low.leading == half { half + high.leading } else { low.leading },
            longest: low.longest.max(high.longest).max(low.trailing + high.leading),
            trailing: if high.trailing == half { half + low.trailing } else { high.trailing },
        }
    }
}

/// A search in progress.
struct Search<F> {
    from: usize,
    count: usize,
    /// How many free pages come just before the node that is visited next.
    carried: usize,
    bitmap: F,
}

/// The summaries. Methods take the bitmap as a function from the index of a word to its bits.
pub struct FreeRuns {
    /// A binary tree in which node `n` has the children `2 * n` and `2 * n + 1`. A node whose summary is
    /// discarded has only such ancestors.
    nodes: Array<Option<Summary>>,
}

impl FreeRuns {
    pub const fn new() -> Self {
        Self { nodes: Array::new() }
    }

    /// The number of leaves, which is also the index of the first.
    fn leaves(&self) -> usize {
        self.nodes.len() / 2
    }

    /// The number of pages under a node.
    fn width(&self, node: usize) -> usize {
        (self.leaves() * LEAF) >> node.ilog2()
    }

    /// Covers at least `pages` pages.
    pub fn cover(&mut self, pages: usize) -> Result<(), OutOfMemory> {
        let leaves = pages.div_ceil(LEAF).next_power_of_two();
        if leaves > self.leaves() {
            self.nodes.extend_to(2 * leaves, None)?;
            self.nodes.fill(None);
        }
        Ok(())
    }

    /// Notes that the bits of some pages have changed.
    #[inline]
    pub fn invalidate(&mut self, pages: Range<usize>) {
        for leaf in pages.start / LEAF..pages.end.div_ceil(LEAF) {
            let mut node = self.leaves() + leaf;
            while self.nodes[node].take().is_some() {
                node /= 2;
            }
        }
    }

    /// The first page of the first run of `count` free pages from page `from` on.
    pub fn first_fit(&mut self, from: usize, count: usize, bitmap: impl Fn(usize) -> u64) -> Option<usize> {
        self.search(ROOT, 0..self.width(ROOT), &mut Search { from, count, carried: 0, bitmap })
    }

    fn search(
        &mut self,
        node: usize,
        pages: Range<usize>,
        search: &mut Search<impl Fn(usize) -> u64>,
    ) -> Option<usize> {
        if pages.end <= search.from {
            return None;
        }
        if pages.start >= search.from {
            let summary = self.summary(node, &search.bitmap);
            if search.carried + summary.leading as usize >= search.count {
                return Some(pages.start - search.carried);
            }
            if (summary.longest as usize) < search.count {
                let is_all_free = summary.leading as usize == pages.len();
                search.carried = summary.trailing as usize + if is_all_free { search.carried } else { 0 };
                return None;
            }
        }
        if pages.len() == LEAF {
            let word =
                (search.bitmap)(pages.start / LEAF) & u64::MAX << search.from.saturating_sub(pages.start);
            search.carried = word.leading_ones() as usize;
            let (start, _) = runs(word).find(|&(_, length)| length as usize >= search.count)?;
            return Some(pages.start + start as usize);
        }
        let middle = pages.start + pages.len() / 2;
        self.search(2 * node, pages.start..middle, search)
            .or_else(|| self.search(2 * node + 1, middle..pages.end, search))
    }

    #[inline]
    fn summary(&mut self, node: usize, bitmap: &impl Fn(usize) -> u64) -> Summary {
        self.nodes[node].unwrap_or_else(|| self.summarize(node, bitmap))
    }

    fn summarize(&mut self, node: usize, bitmap: &impl Fn(usize) -> u64) -> Summary {
        let summary = match node.checked_sub(self.leaves()) {
            Some(leaf) => Summary::of_word(bitmap(leaf)),
            None => {
                let (low, high) = (self.summary(2 * node, bitmap), self.summary(2 * node + 1, bitmap));
                Summary::join(low, high, self.width(2 * node) as u32)
            }
        };
        self.nodes[node] = Some(summary);
        summary
    }

    /// Panics if a summary that is kept disagrees with the bitmap.
    pub fn check(&self, bitmap: impl Fn(usize) -> u64) {
        for node in (ROOT..self.nodes.len()).filter(|&node| self.nodes[node].is_some()) {
            let expected = match node.checked_sub(self.leaves()) {
                Some(leaf) => Some(Summary::of_word(bitmap(leaf))),
                None => self.nodes[2 * node]
                    .zip(self.nodes[2 * node + 1])
                    .map(|(low, high)| Summary::join(low, high, self.width(2 * node) as u32)),
            };
            assert_eq!(self.nodes[node], expected, "the summary of free pages at node {node}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn first_fit_agrees_with_trying_each_page_as_the_bitmap_changes_and_grows() {
        let (mut tree, mut free, mut random) = (FreeRuns::new(), std::vec::Vec::new(), Random::new());
        let mut found = 0;
        for step in 0..6000 {
            free.resize(64 + step / 4, false);
            tree.cover(free.len()).unwrap();
            let start = random.below(free.len());
            let longest = 1 << random.below(9);
            let pages = start..free.len().min(start + 1 + random.below(longest));
            free[pages.clone()].fill(random.below(2) == 0);
            tree.invalidate(pages);

            let bitmap = |word: usize| {
                (0..64).filter(|bit| free.get(64 * word + bit) == Some(&true)).map(|bit| 1 << bit).sum()
            };
            let (from, count) = (random.below(2) * random.below(free.len()), 1 + random.below(longest));
            let expected = free[from..].windows(count).position(|run| !run.contains(&false));
            assert_eq!(tree.first_fit(from, count, bitmap), expected.map(|place| from + place));
            tree.check(bitmap);
            found += usize::from(expected.is_some());
        }
        assert!((1000..5900).contains(&found), "{found} searches succeeded");
    }
}
