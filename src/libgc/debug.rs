//! The checking allocator.
//!
//! Its objects begin with a [`Header`], whose last word is a guard. Guard bytes fill the slot after the
//! program's bytes, and its last word is a guard too. Either guard word marks an object as one of these:
//! they depend on the address, and are wiped before the slot is used again. All of them are written under
//! the lock, so a collection never finds half of them.

use super::allocation::{self};
use super::leaks::{self, Finding, GC_find_leak};
use super::variables::variables;
use super::{messages, roots, start, statistics};
use crate::heap::cards;
use crate::heap::{Heap, Kind, Object};
use crate::sys::WORD;
use crate::sys::memory::{self, peek};
use core::ffi::{c_char, c_int, c_void};
use core::fmt;
use core::ptr::null_mut;

/// Where the program allocated an object.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Site {
    pub file: *const c_char,
    pub line: c_int,
}

impl Site {
    pub const UNKNOWN: Self = Self { file: c"unknown".as_ptr(), line: 0 };
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // The header may be damaged, or the file's library unloaded.
        // SAFETY: each byte is probed first.
        let byte = |at: usize| memory::is_readable(at & !(WORD - 1)).then(|| unsafe { peek::<u8>(at) });
        let length = (0..200)
            .take_while(|index| byte((self.file as usize).wrapping_add(*index)).is_some_and(|byte| byte != 0))
            .count();
        let name = match length {
            0 => b"unknown",
            // SAFETY: each of the `length` bytes has been probed.
            _ => unsafe { core::slice::from_raw_parts(self.file.cast::<u8>(), length) },
        };
        for chunk in name.utf8_chunks() {
            f.write_str(chunk.valid())?;
        }
        write!(f, ":{}", self.line)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    pub site: Site,
    /// What the program asked for, or `FREED`.
    pub size: usize,
    guard: usize,
}

pub const HEADER: usize = size_of::<Header>();
const FREED: usize = usize::MAX;
const GUARD_BYTE: u8 = 0xbd;
const POISON: u8 = 0xef;

variables! {
    #[unsafe(no_mangle)] GC_debug_header_size: usize = HEADER;
    IN_USE: bool = false;
}

/// An object of the checking allocator.
#[derive(Clone, Copy)]
pub struct Checked(Object);

impl Checked {
    pub fn of(object: Object) -> Option<Self> {
        let this = Self(object);
        // SAFETY: the words lie in the object.
        let guarded =
            || this.guards().into_iter().any(|guard| unsafe { guard.read_volatile() } == this.guard());
        (IN_USE.get() && object.size() >= HEADER + WORD && guarded()).then_some(this)
    }

    /// The object that the program knows by `address`.
    fn with_body(address: usize) -> Option<Self> {
        Object::containing(address).and_then(Self::of).filter(|checked| checked.body() == address)
    }

    fn guard(self) -> usize {
        self.0.start ^ 0xfeed_c0de_7100_3a2c
    }

    fn guards(self) -> [*mut usize; 2] {
        [self.body() - WORD, self.0.range().end - WORD].map(|address| address as *mut usize)
    }

    pub fn body(self) -> usize {
        self.0.start + HEADER
    }

    pub fn header(self) -> Header {
        // SAFETY: the header lies in the object, and any bytes are a valid one.
        unsafe { peek(self.0.start) }
    }

    /// The most that the program's bytes can be.
    fn capacity(self) -> usize {
        self.0.size() - HEADER - WORD
    }

    /// Writes the header and the guards. The caller holds the lock.
    fn seal(self, site: Site, size: usize) {
        let used = size.min(self.capacity());
        // SAFETY: all of it lies in the object, outside the program's bytes.
        unsafe {
            (self.0.start as *mut Header).write(Header { site, size, guard: self.guard() });
            ((self.body() + used) as *mut u8).write_bytes(GUARD_BYTE, self.capacity() - used);
            self.guards()[1].write(self.guard());
        }
    }

    fn unseal(self) {
        for guard in self.guards() {
            // SAFETY: the word lies in the object.
            unsafe { guard.write(0) };
        }
    }

    /// The address of the first damage.
    fn damage(self) -> Option<usize> {
        let (size, [front, back]) = (self.header().size, self.guards());
        // SAFETY: the words and bytes lie in the object.
        unsafe {
            let broken =
                |guard: *mut usize| (guard.read_volatile() != self.guard()).then_some(guard as usize);
            let impossible = (size > self.capacity() && size != FREED).then_some(front as usize - WORD);
            let mut spare = self.body() + size.min(self.capacity())..back as usize;
            broken(front)
                .or(impossible)
                .or_else(|| spare.find(|&at| peek::<u8>(at) != GUARD_BYTE))
                .or(broken(back))
        }
    }

    /// Notes any damage, and repairs it so that it is reported once.
    fn check_guards(self) {
        if let Some(address) = self.damage() {
            leaks::note(Finding::Damage(address), self.0);
            self.seal(self.header().site, self.header().size);
        }
    }
}

/// Checks every guard. The world is stopped, and what is unmarked is about to be freed.
pub fn check_heap(heap: &Heap) {
    if IN_USE.get() {
        for checked in heap.objects().filter_map(Checked::of) {
            checked.check_guards();
            // A disclaim procedure may still keep the object.
            if !checked.0.is_marked(heap.epoch()) && !heap.has_disclaimer(checked.0.kind()) {
                checked.unseal();
            }
        }
    }
}

pub fn allocate(kind: Kind, size: usize, site: Site) -> *mut c_void {
    let start = allocation::allocate_unpadded(kind, size.saturating_add(HEADER + WORD));
    let Some(object) = Object::at(start as usize) else { return null_mut() };
    let _locked = start::enter();
    IN_USE.set(true);
    roots::allow_offset(HEADER);
    Checked(object).seal(site, size);
    Checked(object).body() as *mut c_void
}

/// Finds the object that the program has passed to `function`, and complains if it is not a checked one.
fn look_up(function: &str, address: usize) -> Option<Checked> {
    let checked = Checked::with_body(address);
    if checked.is_none() {
        messages::complain(format_args!(
            "{function}({address:#x}): not from the checking allocator, or freed already"
        ));
    }
    checked
}

/// Frees an object. A collectable one is only poisoned, so that a pointer which outlives it does no further harm.
///
/// # Safety
/// The program has given the object up.
pub unsafe fn free(address: usize) {
    if address == 0 {
        return;
    }
    let (locked, _) = start::enter();
    let Some(checked) = look_up("GC_debug_free", address) else {
        if Object::at(address).is_some() {
            // SAFETY: the program has given the object up.
            unsafe { allocation::free(address) };
        }
        return;
    };
    let (object, header) = (checked.0, checked.header());
    checked.check_guards();
    if header.size == FREED {
        leaks::note(Finding::SecondFree, object);
    } else if GC_find_leak.is_on() || !object.kind().traits().collected {
        checked.unseal();
        // SAFETY: the caller gives the object up.
        unsafe { allocation::free(object.start) };
    } else {
        locked.finalizers().withdraw(object.start);
        let filler = if object.kind().traits().has_tracing_function() { 0 } else { POISON };
        // SAFETY: the bytes lie in the object.
        unsafe { (checked.body() as *mut u8).write_bytes(filler, checked.capacity()) };
        checked.seal(header.site, FREED);
        statistics::count_freed(object.size());
    }
    leaks::report();
}

/// Zeroes at most `bytes` of an object, and frees it.
///
/// # Safety
/// The program has given the object up.
pub unsafe fn wipe_and_free(address: usize, bytes: usize) {
    let room = match Checked::with_body(address) {
        Some(checked) => checked.header().size.min(checked.capacity()),
        None => Object::at(address).map_or(0, Object::size),
    };
    // SAFETY: the bytes are the program's part of the object, which nothing uses again.
    unsafe {
        if room > 0 {
            (address as *mut u8).write_bytes(0, bytes.min(room));
        }
        free(address);
    }
}

/// Moves an object to a new one, or frees it if there is no memory for that.
///
/// # Safety
/// The program gives up the old address.
pub unsafe fn resize_or_free(address: usize, size: usize, site: Site) -> *mut c_void {
    // SAFETY: the old address is given up, and a resize that fails has not freed it.
    unsafe {
        let new = resize(address, size, site);
        if new.is_null() && size != 0 {
            free(address);
        }
        new
    }
}

/// Moves an object to a new one of `size` bytes.
///
/// # Safety
/// The program gives up the old address, unless the call fails.
pub unsafe fn resize(address: usize, size: usize, site: Site) -> *mut c_void {
    if address == 0 {
        return allocate(Kind::LIBGC_SCANNED, size, site);
    }
    // SAFETY: the caller gives up the old address, and both objects hold the bytes that are copied.
    unsafe {
        let Some(old) = look_up("GC_debug_realloc", address) else {
            return allocation::resize(address, size);
        };
        let new = if size == 0 { null_mut() } else { allocate(old.0.kind(), size, site) };
        if !new.is_null() {
            cards::copy(new.cast(), address as *const u8, size.min(old.header().size).min(old.capacity()));
        }
        if !new.is_null() || size == 0 {
            free(address);
        }
        new
    }
}
