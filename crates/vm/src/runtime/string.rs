//! Immutable strings: one pointer-free allocation with a header and then UTF-8.

use std::ptr::NonNull;
use std::slice;

use tidemark::Kind;

use super::fault::{Fault, Result};
use super::value::allocate;

pub const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Str(NonNull<Header>);

#[derive(Clone, Copy)]
struct Header {
    bytes: u32,
    characters: u32,
}

impl Str {
    pub fn new(text: &str) -> Result<Str> {
        Str::from_parts(text, "", text.chars().count())
    }

    pub fn concatenate(self, other: Str) -> Result<Str> {
        Str::from_parts(self.as_str(), other.as_str(), self.len() as usize + other.len() as usize)
    }

    #[inline]
    fn from_parts(first: &str, second: &str, characters: usize) -> Result<Str> {
        let bytes = first.len() + second.len();
        if bytes > MAX_BYTES {
            return Err(Fault::StringTooLong);
        }
        let header = allocate::<Header>(Kind::POINTER_FREE, bytes)?;
        // SAFETY: the allocation is new, and has room for the header and both parts.
        unsafe {
            header.write(Header { bytes: bytes as u32, characters: characters as u32 });
            let text = header.add(1).cast::<u8>().as_ptr();
            text.copy_from_nonoverlapping(first.as_ptr(), first.len());
            text.add(first.len()).copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
        Ok(Str(header))
    }

    /// The length in characters.
    #[inline(always)]
    pub fn len(self) -> u32 {
        self.header().characters
    }

    #[inline(always)]
    pub fn as_str(&self) -> &str {
        // SAFETY: UTF-8 of this length follows the header. It never changes, and an address inside the
        // object keeps it alive just as `self` does.
        unsafe {
            let text = self.0.add(1).cast::<u8>().as_ptr();
            str::from_utf8_unchecked(slice::from_raw_parts(text, self.header().bytes as usize))
        }
    }

    #[inline(always)]
    fn header(self) -> Header {
        // SAFETY: `from_parts` wrote the header, and holding its address keeps it alive.
        unsafe { self.0.read() }
    }
}

/// Where the last few strings with non-ASCII text were indexed, so that loops over them take linear time.
#[derive(Default)]
pub struct Bookmarks([Option<Bookmark>; 4]);

#[derive(Clone, Copy)]
struct Bookmark {
    string: Str,
    index: usize,
    offset: usize,
}

impl Bookmarks {
    /// The character at `index`, as a string.
    pub fn character(&mut self, string: Str, index: i64) -> Result<Str> {
        let index = Fault::check_index(index, string.len())?;
        let text = string.as_str();
        let offset = if text.len() == string.len() as usize { index } else { self.seek(string, index) };
        Str::from_parts(&text[offset..text.ceil_char_boundary(offset + 1)], "", 1)
    }

    fn seek(&mut self, string: Str, target: usize) -> usize {
        // The string's bookmark, or else the least recently used, moves to the front.
        let found = self.0.iter().position(|mark| mark.is_some_and(|mark| mark.string == string));
        let last = found.unwrap_or(self.0.len() - 1);
        self.0[..=last].rotate_right(1);
        self.0[0].take_if(|mark| mark.string != string || target < mark.index / 2);
        let mark = self.0[0].get_or_insert(Bookmark { string, index: 0, offset: 0 });

        let text = string.as_str();
        while mark.index < target {
            (mark.index, mark.offset) = (mark.index + 1, text.ceil_char_boundary(mark.offset + 1));
        }
        while mark.index > target {
            (mark.index, mark.offset) = (mark.index - 1, text.floor_char_boundary(mark.offset - 1));
        }
        mark.offset
    }
}
