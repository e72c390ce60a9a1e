//! Where recent searches for awkward runs of pages ended.
//!
//! The page allocator's hints know only some lengths and no alignment. Without these, each request of a kind
//! would pass again all the holes that were too small for the one before.

use super::pages::Request;

const PLACES: usize = 32;

/// Nothing that starts below `from` suits a request for `count` pages with this alignment.
#[derive(Clone, Copy)]
struct Bookmark {
    count: u32,
    alignment_bits: u32,
    from: u32,
}

pub struct Bookmarks {
    places: [Bookmark; PLACES],
    /// The least count of any, so that freeing a short run costs nothing.
    shortest: usize,
}

impl Bookmarks {
    pub const fn new() -> Self {
        Self { places: [Bookmark { count: 0, alignment_bits: 0, from: 0 }; _], shortest: usize::MAX }
    }

    /// The page at which to resume the search for a request, which the caller moves on.
    pub fn of(&mut self, request: &Request) -> &mut u32 {
        let (count, alignment_bits) = (request.count as u32, request.alignment.ilog2());
        let place = &mut self.places[(count + 7 * alignment_bits) as usize % PLACES];
        if (place.count, place.alignment_bits) != (count, alignment_bits) {
            *place = Bookmark { count, alignment_bits, from: 0 };
            self.shortest = self.shortest.min(request.count);
        }
        &mut place.from
    }

    /// Allows for free pages from `first` on, which are part of a run of at most `length`.
    #[inline]
    pub fn lower(&mut self, first: usize, length: usize) {
        if length >= self.shortest {
            for place in self.places.iter_mut().filter(|place| place.count as usize <= length) {
                place.from = place.from.min((first as u32).saturating_sub(place.count));
            }
        }
    }
}
