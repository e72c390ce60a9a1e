//! Room for the mark bytes of spans that have too many slots for their first page's own chunk.
//!
//! Each span gets just as many bytes as it has slots, so the mark bytes of a large heap still fit a cache.

use super::class::{CLASSES, Class};
use super::mark_bytes::CHUNK;
use super::space::{self, SPACE};
use crate::sys::memory::{self, OutOfMemory};

/// How many chunks a span's mark bytes take. An address in the waste at its end names one slot more.
pub fn chunks(class: Class) -> usize {
    let waste = class != Class::LARGE && class.slots() * class.size() < class.pages() * super::PAGE;
    (class.slots() + usize::from(waste)).div_ceil(CHUNK)
}

pub struct MarkPool {
    /// Bytes handed out so far, and bytes mapped.
    used: usize,
    mapped: usize,
    /// For each class, the first array that is not in use. Each holds the address of the next.
    spare: [usize; CLASSES],
}

impl MarkPool {
    pub const fn new() -> Self {
        Self { used: 0, mapped: 0, spare: [0; CLASSES] }
    }

    /// Returns the address of an array of free mark bytes.
    pub fn take(&mut self, class: Class) -> Result<usize, OutOfMemory> {
        let spare = &mut self.spare[class.index()];
        if *spare != 0 {
            // SAFETY: a spare array is mapped, and ours alone.
            let next = unsafe { (*spare as *mut usize).replace(0) };
            return Ok(core::mem::replace(spare, next));
        }
        let (start, bytes) = (SPACE.mark_pool(), chunks(class) * CHUNK);
        let size = space::table_size(self.used + bytes);
        if size > self.mapped {
            memory::map_at(start + self.mapped..start + size)?;
            space::use_huge_pages(start, start + self.mapped..start + size);
            self.mapped = size;
        }
        self.used += bytes;
        Ok(start + self.used - bytes)
    }

    /// Takes back an array whose mark bytes are all free.
    pub fn give(&mut self, class: Class, address: usize) {
        let next = core::mem::replace(&mut self.spare[class.index()], address);
        // SAFETY: the array is mapped, and no span uses it any more.
        unsafe { (address as *mut usize).write(next) };
    }
}
