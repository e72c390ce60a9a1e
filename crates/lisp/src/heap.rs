//! All that the Lisp has to tell the collector.
//!
//! Every object but a string is a row of [`Value`]s, so one tracer describes the heap precisely: it
//! follows the words whose tag says "pointer". Nothing describes the stack. The collector scans it and
//! the registers conservatively, so Rust code and compiled code alike may hold a bare value across an
//! allocation.
//!
//! The one rule: memory from `malloc`, such as a `Vec` or a `Box`, is not scanned. A value that lives
//! only there must be given to [`keep`]. And [`crate::wipe`] helps the collector to keep no more than it must.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tidemark::{Kind, Tracer};

use crate::error::Fault;
use crate::value::Value;

/// Pairs have a kind to themselves, so that the collector counts them for `--cells`.
static PAIRS: LazyLock<Kind> = LazyLock::new(new_kind);
static ROWS: LazyLock<Kind> = LazyLock::new(new_kind);

/// The address of the newest link in a chain of values that live for ever. Statics are roots.
#[used]
static KEPT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// How many pairs may be in use at once.
    static CELLS: Cell<usize> = const { Cell::new(usize::MAX) };
    /// How many more may be allocated before we have to count the live ones.
    static FREE_CELLS: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn new_kind() -> Kind {
    // SAFETY: `trace` only reads the object, visits every pointer in it, and takes a zero word for nil.
    unsafe { Kind::with_tracer(trace) }.expect("the collector has room for two kinds")
}

unsafe extern "C" fn trace(object: *const usize, bytes: usize, tracer: &mut Tracer) {
    for index in 0..bytes / size_of::<Value>() {
        // SAFETY: the collector passes an object of `bytes` bytes.
        let word = unsafe { object.add(index).read() };
        if Value::is_pointer(word) {
            // The tag stays on: a pointer into an object keeps all of it.
            tracer.visit(word);
        }
    }
}

/// Allows only `cells` pairs to be in use at once.
pub fn limit_pairs(cells: usize) {
    CELLS.set(cells);
    FREE_CELLS.set(cells);
}

pub fn pairs_are_limited() -> bool {
    CELLS.get() != usize::MAX
}

/// Allocates exactly 16 bytes for a pair.
#[inline]
pub fn pair() -> Result<NonNull<Value>, Fault> {
    if FREE_CELLS.get() == 0 {
        tidemark::wipe_stack();
        reclaim_cells()?;
    }
    FREE_CELLS.set(FREE_CELLS.get() - 1);
    Ok(tidemark::allocate_exact(*PAIRS, 2 * size_of::<Value>())?.cast())
}

#[cold]
#[inline(never)]
fn reclaim_cells() -> Result<(), Fault> {
    tidemark::collect();
    FREE_CELLS.set(CELLS.get().saturating_sub(PAIRS.live_objects()));
    match FREE_CELLS.get() {
        0 => Err(Fault::new(format!("out of memory: all {} cells are in use", CELLS.get()))),
        _ => Ok(()),
    }
}

/// Allocates exactly `length` nils, for an object that is always held by its tagged address.
#[inline]
pub fn object(length: usize) -> Result<NonNull<Value>, Fault> {
    Ok(tidemark::allocate_exact(*ROWS, length * size_of::<Value>())?.cast())
}

/// Allocates `length` nils, as a `Vec` whose contents the collector sees.
///
/// An optimised loop may hold only the end of a slice, so this one has the collector's spare byte.
pub fn values(length: usize) -> Result<&'static mut [Value], Fault> {
    let start = tidemark::allocate(*ROWS, length * size_of::<Value>())?;
    // SAFETY: the memory is new, long enough and zeroed, and zero is nil.
    Ok(unsafe { NonNull::slice_from_raw_parts(start.cast(), length).as_mut() })
}

/// Allocates `length` bytes that are neither cleared nor scanned.
pub fn bytes(length: usize) -> Result<NonNull<u8>, Fault> {
    Ok(tidemark::allocate(Kind::POINTER_FREE, length)?)
}

/// Keeps `value` alive for ever, so that tables and code may refer to it.
pub fn keep(value: Value) -> Result<Value, Fault> {
    if Value::is_pointer(value.bits()) {
        let link = object(2)?;
        // SAFETY: the link has room for two words. `KEPT` holds nil or an earlier link.
        unsafe { link.cast().write([value.bits(), KEPT.load(Relaxed)]) };
        KEPT.store(link.as_ptr().expose_provenance() + crate::value::tag::BOX, Relaxed);
    }
    Ok(value)
}
