//! The worklist of a snapshot's breadth-first traversal.
//!
//! It may hold half of all objects at once, in a process that is short of memory. So it keeps the distance from
//! each object to the next in LEB128, which mostly takes a byte or two.

use super::protocol::{GRANULE, distance, moved};
use crate::array::Array;
use crate::sys::memory::OutOfMemory;

/// Addresses of objects, first in and first out.
pub struct Queue {
    bytes: Array<u8>,
    /// How many of the bytes have been read.
    head: usize,
    /// In granules.
    last_pushed: u64,
    last_popped: u64,
}

impl Queue {
    pub const fn new() -> Self {
        Self { bytes: Array::new(), head: 0, last_pushed: 0, last_popped: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.head == self.bytes.len()
    }

    /// On failure the queue is unchanged.
    #[inline(always)]
    pub fn push(&mut self, address: usize) -> Result<(), OutOfMemory> {
        if self.bytes.spare() < super::encoder::LONGEST_NUMBER {
            self.make_room()?;
        }
        let granule = address as u64 / GRANULE;
        let mut number = distance(self.last_pushed, granule);
        self.last_pushed = granule;
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80)?;
            number >>= 7;
        }
        self.bytes.push(number as u8)
    }

    /// Drops the bytes that have been read, and grows unless that has freed half of the array.
    #[cold]
    fn make_room(&mut self) -> Result<(), OutOfMemory> {
        let unread = self.bytes.len() - self.head;
        self.bytes.copy_within(self.head.., 0);
        self.bytes.truncate(unread);
        self.head = 0;
        self.bytes.reserve(unread + super::encoder::LONGEST_NUMBER)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<usize> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.bytes.get(self.head)?;
            self.head += 1;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                self.last_popped = moved(self.last_popped, number);
                return Some((self.last_popped * GRANULE) as usize);
            }
            shift += 7;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    #[test]
    fn addresses_leave_in_the_order_in_which_they_came() {
        let (mut queue, mut model) = (Queue::new(), VecDeque::new());
        for step in 0..60_000 {
            if step % 5 < 3 && step < 40_000 {
                let address = crate::unwind::mix(1, step) >> (17 + step % 40) << 4;
                queue.push(address).unwrap();
                model.push_back(address);
            } else {
                assert_eq!(queue.pop(), model.pop_front());
            }
            assert_eq!(queue.is_empty(), model.is_empty());
        }
    }
}
