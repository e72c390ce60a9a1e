//! Predicting whether the program will write the memory that it is about to get.
//!
//! A huge page saves 511 faults where all of it is used, and wastes 2 MiB where a little is. The kernel cannot
//! say how much of one is used, but the contents can: memory that was handed out as zeros and is no longer
//! zero has been written. So the heap samples the fresh memory that it hands out, and looks at the samples later.

use crate::heap::space::SPACE;
use crate::random::Random;
use crate::sys::{memory, paging, valgrind};
use core::ops::Range;

/// The smallest page that any system has, and so the unit in which memory is or is not used.
const SMALL_PAGE: usize = 4 << 10;
/// How many samples are kept, and the bytes that earn one. Together they cover a huge page.
const SAMPLES: usize = 16;
const BYTES_PER_SAMPLE: usize = 128 << 10;
/// The most samples of one block.
const SAMPLES_PER_BLOCK: usize = SAMPLES / 2;
/// Huge pages are used while at most this many samples are unwritten, which bounds the waste at a third.
const MOST_UNWRITTEN: usize = SAMPLES / 4;
/// A block gets huge pages for up to this many times the bytes of the blocks that were seen written, which
/// covers an array that doubles. The bytes of small objects count for the inverse.
const LEVERAGE: usize = 4;

/// What is known of how memory will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    /// It holds slots so small that every system page will be written.
    Certain,
    /// It holds buffers, of which the program may write any part.
    Unknown,
}

impl Fill {
    /// The use of a span whose slots have `size` bytes.
    pub fn of_slots(size: usize) -> Self {
        if size <= SMALL_PAGE { Self::Certain } else { Self::Unknown }
    }
}

#[derive(Clone, Copy)]
enum Sample {
    Written,
    Unwritten,
    /// The system page at this heap offset was unwritten at the last look. It stands for `weight` bytes.
    Open {
        offset: usize,
        weight: usize,
    },
}

/// The latest samples of fresh memory.
pub struct FillHistory {
    samples: [Sample; SAMPLES],
    oldest: usize,
    /// Bytes handed out since the last sample.
    unsampled: usize,
    /// The most bytes of one block of unknown use that may get huge pages.
    credit: usize,
    random: Random,
}

impl FillHistory {
    pub const fn new() -> Self {
        Self { samples: [Sample::Unwritten; _], oldest: 0, unsampled: 0, credit: 0, random: Random::new() }
    }

    /// Samples a block of zeros that is being handed out.
    pub fn record(&mut self, block: Range<usize>, fill: Fill) {
        self.unsampled += block.len();
        let count = (self.unsampled / BYTES_PER_SAMPLE).min(SAMPLES_PER_BLOCK);
        let weight = self.unsampled / count.max(1);
        self.unsampled %= BYTES_PER_SAMPLE;
        for part in 0..count {
            self.close(self.oldest);
            self.samples[self.oldest] = match fill {
                Fill::Certain => {
                    self.credit += weight / LEVERAGE;
                    Sample::Written
                }
                Fill::Unknown => {
                    let length = block.len() / SMALL_PAGE / count;
                    let address = block.start + (part * length + self.random.below(length)) * SMALL_PAGE;
                    Sample::Open { offset: address - SPACE.address(0), weight }
                }
            };
            self.oldest = (self.oldest + 1) % SAMPLES;
        }
    }

    /// How many bytes of the next block should get huge pages, at most.
    pub fn huge_bytes(&mut self, fill: Fill) -> usize {
        let mut unwritten = 0;
        for index in 0..SAMPLES {
            self.look_at(index);
            unwritten += usize::from(!matches!(self.samples[index], Sample::Written));
            if unwritten > MOST_UNWRITTEN {
                return 0;
            }
        }
        if fill == Fill::Certain { usize::MAX } else { self.credit }
    }

    /// Takes a last look at the samples in memory whose contents are about to go.
    pub fn close_within(&mut self, range: Range<usize>) {
        for index in 0..SAMPLES {
            if let Sample::Open { offset, .. } = self.samples[index]
                && range.contains(&(SPACE.address(0) + offset))
            {
                self.close(index);
            }
        }
    }

    fn close(&mut self, index: usize) {
        self.look_at(index);
        if let Sample::Open { weight, .. } = self.samples[index] {
            self.samples[index] = Sample::Unwritten;
            self.credit = self.credit.saturating_sub(LEVERAGE * weight);
        }
    }

    fn look_at(&mut self, index: usize) {
        /// The program may have protected the page, so each word costs a system call, and only a few are read.
        const PLACES: [usize; 5] = [0, 4, 8, 1036, 2064];
        if let Sample::Open { offset, weight } = self.samples[index]
            && PLACES.iter().any(|place| paging::is_nonzero(SPACE.address(0) + offset + place))
        {
            self.samples[index] = Sample::Written;
            self.credit += LEVERAGE * weight;
        }
    }
}

/// Whether at least half of the system pages of a large block seem to have been written.
///
/// # Safety
/// The block must be readable, and its bounds multiples of the system's page.
pub unsafe fn looks_written(block: Range<usize>) -> bool {
    let (length, mut random) = (block.len() / SMALL_PAGE / SAMPLES_PER_BLOCK, Random::new());
    let mut written = 0;
    for part in 0..SAMPLES_PER_BLOCK {
        let page = block.start + (part * length + random.below(length)) * SMALL_PAGE;
        valgrind::define(page..page + SMALL_PAGE);
        // SAFETY: the page lies in the block, which the caller says is readable.
        written += usize::from(unsafe { memory::words(page..page + SMALL_PAGE) }.any(|word| word != 0));
    }
    written >= SAMPLES_PER_BLOCK / 2
}
