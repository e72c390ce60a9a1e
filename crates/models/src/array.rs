//! An array on `Vec`.

use crate::sys::memory::OutOfMemory;
use std::ops::{Deref, DerefMut};

pub struct Array<T>(Vec<T>);

impl<T: Copy> Array<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn shrink_to(&mut self, _capacity: usize) {}

    pub fn push(&mut self, value: T) -> Result<(), OutOfMemory> {
        self.extend_from_slice(&[value])
    }

    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<(), OutOfMemory> {
        self.0.extend_from_slice(values);
        Ok(())
    }
}

impl<T> Deref for Array<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
