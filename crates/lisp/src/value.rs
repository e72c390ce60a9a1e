//! Values: one tagged word each.
//!
//! An odd word is a fixnum. Any other word has a [`tag`] in its low four bits, which are free because
//! objects are aligned to 16 bytes. Objects need no header, so a pair is just its two fields.
//!
//! References to objects are `'static` here, meaning "for as long as the collector can see this
//! reference". [`crate::heap`] says where it looks.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;

use crate::error::Fault;
use crate::heap;
use crate::primitives::Primitive;
use crate::symbol::Symbol;
use crate::tree::Lambda;

/// The low bits of a word.
pub mod tag {
    pub const MASK: usize = 0xf;
    /// Set in every fixnum, whatever the other bits are.
    pub const FIXNUM: usize = 0x1;
    /// Nil, t and the markers; also the address of a closure's lambda, which is outside the heap.
    pub const IMMEDIATE: usize = 0x0;
    pub const PRIMITIVE: usize = 0x2;
    // From here on, the word points into the heap.
    pub const PAIR: usize = 0x4;
    pub const CLOSURE: usize = 0x6;
    pub const SYMBOL: usize = 0x8;
    pub const STRING: usize = 0xa;
    /// Holds a variable that can change. Programs never see one.
    pub const BOX: usize = 0xc;
}

/// Any Lisp value. `==` is Lisp's `eq`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(usize);

#[repr(C)]
pub struct Pair {
    pub car: Cell<Value>,
    pub cdr: Cell<Value>,
}

/// The address of a lambda, followed by the values that it captured.
#[derive(Clone, Copy)]
pub struct Closure(NonNull<Value>);

impl Value {
    /// Zero, so that new memory is full of nils and a test for truth is a test for zero.
    pub const NIL: Value = Value(0);
    pub const T: Value = Value(0x10);
    /// What a variable holds until it is defined. Programs never see it.
    pub const UNBOUND: Value = Value(0x20);
    /// What compiled code returns after an error. Programs never see it.
    pub const FAILED: Value = Value(0x30);

    pub const MAX_FIXNUM: i64 = i64::MAX >> 1;
    pub const MIN_FIXNUM: i64 = i64::MIN >> 1;

    pub fn bits(self) -> usize {
        self.0
    }

    /// Whether a value with these bits points into the heap.
    pub fn is_pointer(bits: usize) -> bool {
        bits & tag::FIXNUM == 0 && bits & tag::MASK >= tag::PAIR
    }

    fn tagged<T>(object: NonNull<T>, tag: usize) -> Value {
        Value(object.as_ptr().expose_provenance() + tag)
    }

    /// # Safety
    /// Objects with this tag must begin with a `T`.
    unsafe fn untagged<T>(self, tag: usize) -> Option<NonNull<T>> {
        let address = self.0.wrapping_sub(tag);
        // SAFETY: only `tagged` makes a word with a pointer's tag, and never from null.
        (address & tag::MASK == 0)
            .then(|| unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(address)) })
    }

    /// # Safety
    /// As for [`Value::untagged`].
    unsafe fn object<T>(self, tag: usize) -> Option<&'static T> {
        // SAFETY: the caller vouches for the type, and the reference keeps the object alive.
        unsafe { self.untagged(tag).map(|object| object.as_ref()) }
    }

    pub fn is_nil(self) -> bool {
        self == Value::NIL
    }

    /// `None` if the number needs more than 63 bits.
    pub fn fixnum(number: i64) -> Option<Value> {
        number.checked_mul(2).map(|doubled| Value(doubled as usize | tag::FIXNUM))
    }

    pub fn as_fixnum(self) -> Option<i64> {
        (self.0 & tag::FIXNUM != 0).then_some(self.0 as i64 >> 1)
    }

    #[inline]
    pub fn cons(car: Value, cdr: Value) -> Result<Value, Fault> {
        let pair = heap::pair()?;
        // SAFETY: the object is new and has room for two values.
        unsafe { pair.cast().write([car, cdr]) };
        Ok(Value::tagged(pair, tag::PAIR))
    }

    pub fn as_pair(self) -> Option<&'static Pair> {
        // SAFETY: `cons` gives this tag to two values.
        unsafe { self.object(tag::PAIR) }
    }

    #[inline]
    pub fn new_box(contents: Value) -> Result<Value, Fault> {
        let object = heap::object(1)?;
        // SAFETY: the object is new and has room for one value.
        unsafe { object.write(contents) };
        Ok(Value::tagged(object, tag::BOX))
    }

    pub fn as_box(self) -> Option<&'static Cell<Value>> {
        // SAFETY: `new_box` gives this tag to one value.
        unsafe { self.object(tag::BOX) }
    }

    pub fn string(text: &str) -> Result<Value, Fault> {
        Value::join(&[text], |text| Ok(text))
    }

    /// A string of the text of each part. A string is its length in bytes, followed by those bytes.
    pub fn join<T>(parts: &[T], text_of: fn(&T) -> Result<&str, Fault>) -> Result<Value, Fault> {
        let length = parts.iter().map(|part| text_of(part).map(str::len)).sum::<Result<usize, _>>()?;
        let object = heap::bytes(size_of::<usize>() + length)?.cast::<usize>();
        // SAFETY: the object is new and has room for the length and the bytes.
        let mut space: &mut [MaybeUninit<u8>] = unsafe {
            object.write(length);
            slice::from_raw_parts_mut(object.add(1).as_ptr().cast(), length)
        };
        for part in parts {
            let text = text_of(part)?;
            space
                .split_off_mut(..text.len())
                .expect("the part was measured")
                .write_copy_of_slice(text.as_bytes());
        }
        assert!(space.is_empty());
        Ok(Value::tagged(object, tag::STRING))
    }

    pub fn as_string(self) -> Option<&'static str> {
        // SAFETY: `join` gives this tag to a length and that much UTF-8, and neither changes.
        unsafe {
            let length = self.untagged::<usize>(tag::STRING)?;
            Some(str::from_utf8_unchecked(slice::from_raw_parts(
                length.add(1).as_ptr().cast(),
                length.read(),
            )))
        }
    }

    pub fn as_symbol(self) -> Option<&'static Symbol> {
        // SAFETY: only a symbol is given this tag, below.
        unsafe { self.object(tag::SYMBOL) }
    }

    pub fn as_primitive(self) -> Option<&'static Primitive> {
        // SAFETY: only a primitive is given this tag, below.
        unsafe { self.object(tag::PRIMITIVE) }
    }

    pub fn as_closure(self) -> Option<Closure> {
        // SAFETY: only a closure is given this tag, below.
        unsafe { self.untagged(tag::CLOSURE).map(Closure) }
    }
}

impl Closure {
    /// A closure whose captured values are still nil.
    #[inline]
    pub fn new(lambda: &'static Lambda) -> Result<Closure, Fault> {
        let object = heap::object(1 + lambda.captures.len())?;
        // SAFETY: the object is new and has at least one word.
        unsafe { object.write(Value::tagged(NonNull::from(lambda), tag::IMMEDIATE)) };
        Ok(Closure(object))
    }

    pub fn lambda(self) -> &'static Lambda {
        // SAFETY: `new` wrote this word, and lambdas are never freed.
        unsafe { &*ptr::with_exposed_provenance(self.0.read().0) }
    }

    pub fn captured(self) -> &'static [Cell<Value>] {
        // SAFETY: `new` made room for this many values after the first word.
        unsafe { slice::from_raw_parts(self.0.add(1).as_ptr().cast(), self.lambda().captures.len()) }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Value {
        if truth { Value::T } else { Value::NIL }
    }
}

impl From<Closure> for Value {
    fn from(closure: Closure) -> Value {
        Value::tagged(closure.0, tag::CLOSURE)
    }
}

impl From<&'static Symbol> for Value {
    fn from(symbol: &'static Symbol) -> Value {
        Value::tagged(NonNull::from(symbol), tag::SYMBOL)
    }
}

impl From<&'static Primitive> for Value {
    fn from(primitive: &'static Primitive) -> Value {
        Value::tagged(NonNull::from(primitive), tag::PRIMITIVE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixnums_have_63_bits() {
        for number in [Value::MIN_FIXNUM, -1, 0, 1, Value::MAX_FIXNUM] {
            assert_eq!(Value::fixnum(number).unwrap().as_fixnum(), Some(number));
        }
        assert!(Value::fixnum(Value::MAX_FIXNUM + 1).is_none());
        assert!(Value::fixnum(Value::MIN_FIXNUM - 1).is_none());
    }

    #[test]
    fn the_tracer_follows_no_fixnum_that_looks_like_an_address() {
        let Ok(pair) = Value::cons(Value::NIL, Value::NIL) else { panic!("out of memory") };
        let lookalike = Value::fixnum(pair.bits() as i64 >> 1).unwrap();
        assert_eq!(lookalike.bits() & !tag::MASK, pair.bits() & !tag::MASK);
        assert!(Value::is_pointer(pair.bits()));
        assert!(!Value::is_pointer(lookalike.bits()));
    }
}
