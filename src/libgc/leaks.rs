//! Find-leak mode, and the reports of it and of the checking allocator.
//!
//! Findings are made with the world stopped, and printed once it runs again.

use super::debug::{Checked, Header};
use super::messages::{self, Channel};
use super::variables::{Variable, variables};
use super::{control, start};
use crate::array::Array;
use crate::collect::Cause;
use crate::collect::table::{Table, Verdict};
use crate::heap::kind::KINDS;
use crate::heap::{Kind, Object};
use crate::lock::LockCell;
use crate::lock::Locked;
use core::ffi::{CStr, c_int};
use core::fmt;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

variables! {
    #[unsafe(no_mangle)] pub GC_find_leak: c_int = 0;
}

/// `GC_TYPE_DESCR_LEN`, and a terminator.
type TypeName = [u8; 41];
pub type DescribeFn = unsafe extern "C" fn(object: usize, name: &mut TypeName);

static DESCRIBERS: [Variable<Option<DescribeFn>>; KINDS] = [const { Variable::new(None) }; _];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Leak,
    /// A guard was overwritten at this address.
    Damage(usize),
    SecondFree,
}

/// An object as it was when something was found, since it may be gone by the report.
#[derive(Clone, Copy)]
struct Note {
    finding: Finding,
    address: usize,
    bytes: usize,
    kind: Kind,
    header: Option<Header>,
}

// SAFETY: the header's file name is only an address, which is probed before it is read.
unsafe impl Send for Note {}

static NOTES: LockCell<Array<Note>> = LockCell::new(Array::new());
/// The leaks that have been reported.
static KNOWN: LockCell<Table<()>> = LockCell::new(Table::new());

pub fn note(finding: Finding, object: Object) {
    let checked = Checked::of(object);
    let (address, header) = (checked.map_or(object.start, Checked::body), checked.map(Checked::header));
    let bytes = header.map_or(usize::MAX, |header| header.size).min(object.size());
    let note = Note { finding, address, bytes, kind: object.kind(), header };
    if NOTES.lock().push(note).is_err() {
        Channel::Error.line(format_args!("{note}"));
    }
}

/// In find-leak mode, notes the unmarked objects and marks them.
pub fn find(locked: &Locked) {
    if !GC_find_leak.is_on() {
        return;
    }
    let (mut known, heap) = (KNOWN.borrow_mut(locked), locked.heap());
    let is_lost = |object: &Object| !object.is_marked(heap.epoch());
    known.review(|address, ()| {
        Object::at(address).filter(is_lost).map_or(Verdict::Remove, |_| Verdict::Leave)
    });
    for object in heap.objects().filter(is_lost) {
        if known.insert(object.start, ()) != Ok(Some(())) {
            note(Finding::Leak, object);
        }
        object.mark(heap.epoch());
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.finding {
            Finding::Leak => write!(f, "Leaked")?,
            Finding::Damage(address) => write!(f, "Smashed location {address:#x} in or near")?,
            Finding::SecondFree => write!(f, "Second free of")?,
        }
        write!(f, " object at {:#x} (", self.address)?;
        if let Some(header) = self.header {
            write!(f, "{}, ", header.site)?;
        }
        write!(f, "{} bytes, ", self.bytes)?;
        // Only a leaked object is sure to be there still.
        let describe = DESCRIBERS[self.kind.index()].get().filter(|_| self.finding == Finding::Leak);
        match (describe, ["atomic", "normal", "uncollectable", "atomic uncollectable"].get(self.kind.index()))
        {
            (Some(describe), _) => {
                let mut name = [0; _];
                // SAFETY: the program gave the function for this kind's objects.
                unsafe { describe(self.address, &mut name) };
                write!(
                    f,
                    "{})",
                    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().escape_ascii()
                )
            }
            (None, Some(name)) => write!(f, "{name})"),
            (None, None) => write!(f, "kind {})", self.kind.index()),
        }
    }
}

/// Prints what has been found. The caller holds the lock.
pub fn report() {
    let notes = core::mem::replace(&mut *NOTES.lock(), Array::new());
    let leaks = notes.iter().filter(|note| note.finding == Finding::Leak).count();
    if leaks > 0 {
        Channel::Error.line(format_args!("Found {leaks} leaked objects:"));
    }
    for note in notes.iter() {
        Channel::Error.line(format_args!("{note}"));
    }
    if !notes.is_empty() && start::is_set(c"GC_ABORT_ON_LEAK") {
        messages::abort(format_args!("leaked or damaged objects were found, and GC_ABORT_ON_LEAK is set"));
    }
}

/// In find-leak mode, has the program's exit look for leaks once more. This may call `malloc`.
pub fn arrange_final_check() {
    static ARRANGED: AtomicBool = AtomicBool::new(false);

    extern "C" fn check() {
        if GC_find_leak.is_on() {
            control::collect(None, Cause::Explicit, false);
        }
    }

    if GC_find_leak.is_on() && !ARRANGED.swap(true, Relaxed) {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(check) };
    }
}

/// Has reports name the objects of a kind by the program's function. An unknown kind is ignored.
pub fn set_describer(kind: usize, describe: Option<DescribeFn>) {
    if let Some(entry) = DESCRIBERS.get(kind) {
        entry.set(describe);
    }
}
