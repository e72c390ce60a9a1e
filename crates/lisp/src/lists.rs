//! Building, measuring and comparing lists, any of which may be cyclic.

#![forbid(unsafe_code)]

use std::collections::HashSet;
use std::iter;

use crate::error::Fault;
use crate::operation::expected;
use crate::value::Value;

/// How many pairs `equal` compares before it starts to look for cycles, which is slower.
const UNCHECKED_PAIRS: usize = 1 << 16;

/// The list of `items`, ending in `tail`.
pub fn prepend(items: &[Value], tail: Value) -> Result<Value, Fault> {
    items.iter().try_rfold(tail, |rest, &item| Value::cons(item, rest))
}

/// The number of items in a list that ends in nil.
pub fn length(list: Value) -> Result<usize, Fault> {
    // A walk that is caught in a cycle returns to its landmark, once that is left alone for long enough.
    let (mut rest, mut landmark, mut length) = (list, list, 0_usize);
    while let Some(pair) = rest.as_pair() {
        (rest, length) = (pair.cdr.get(), length + 1);
        if rest == landmark {
            break;
        } else if length.is_power_of_two() {
            landmark = rest;
        }
    }
    if rest.is_nil() { Ok(length) } else { Err(expected("a list that ends in nil", list)) }
}

/// The items of a list that ends in nil.
pub fn items(list: Value) -> Result<impl Iterator<Item = Value>, Fault> {
    length(list)?;
    Ok(iter::successors(list.as_pair(), |pair| pair.cdr.get().as_pair()).map(|pair| pair.car.get()))
}

pub fn reverse(list: Value) -> Result<Value, Fault> {
    items(list)?.try_fold(Value::NIL, |rest, item| Value::cons(item, rest))
}

/// A copy of `list` that ends in `tail`.
pub fn append(list: Value, tail: Value) -> Result<Value, Fault> {
    let (mut joined, mut reversed) = (tail, reverse(list)?);
    while let Some(pair) = reversed.as_pair() {
        (joined, reversed) = (reversed, pair.cdr.replace(joined));
    }
    Ok(joined)
}

/// Whether two values have the same shape and contents. Like the printer, it may keep values in a `Vec`
/// because it allocates nothing from the collector.
pub fn equal(left: Value, right: Value) -> bool {
    let (mut pending, mut seen, mut steps) = (Vec::new(), HashSet::new(), 0);
    let mut next = Some((left, right));
    while let Some((left, right)) = next.take().or_else(|| pending.pop()) {
        match (left.as_pair(), right.as_pair()) {
            _ if left == right => {}
            (Some(first), Some(second)) => {
                steps += 1;
                if steps < UNCHECKED_PAIRS || seen.insert((left, right)) {
                    next = Some((first.car.get(), second.car.get()));
                    pending.push((first.cdr.get(), second.cdr.get()));
                }
            }
            _ if left.as_string().is_some_and(|text| right.as_string() == Some(text)) => {}
            _ => return false,
        }
    }
    true
}
