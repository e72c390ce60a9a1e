//! Descriptions of the heap, for people.

use super::allocation::kind_numbered;
use super::messages::Channel::{Log, Output};
use super::start;
use super::statistics::{GC_gc_no, free_bytes, heap_size};
use crate::collect::LinkKind;
use crate::collect::stats::HISTORY;
use crate::heap::{Bin, Class, GRANULE, Heap};
use core::ffi::{CStr, c_char, c_int};
use core::fmt::Display;

fn summary() -> impl Display {
    let [heap, free, live] = [heap_size(), free_bytes(), HISTORY.live.get()].map(|bytes| bytes >> 10);
    core::fmt::from_fn(move |f| {
        write!(f, "heap {heap} KiB, {free} KiB free, {live} KiB live at the last collection")
    })
}

pub fn after_collection(logs: bool, dumps: bool) {
    if logs {
        Log.line(format_args!("tidemark: GC #{}: {}", GC_gc_no.get(), summary()));
    }
    if dumps {
        dump(None);
    }
}

fn dump(name: Option<&CStr>) {
    let locked = start::lock();
    match name {
        Some(name) => Output.line(format_args!("***GC Dump {}", name.to_bytes().escape_ascii())),
        None => Output.line(format_args!("***GC Dump collection #{}", GC_gc_no.get())),
    }
    Output.line(format_args!("{}", summary()));
    locked.roots().registered.iter().for_each(|(range, _)| Output.line(format_args!("root {range:x?}")));
    dump_spans(&locked.heap());
}

fn dump_spans(heap: &Heap) {
    for span in heap.spans() {
        let (bin, range) = (span.bin(), span.addresses());
        Output.line(format_args!(
            "span {range:x?}: kind {}, {} of {} slots of {} bytes in use",
            bin.kind().index(),
            span.used(),
            bin.class().slots(),
            span.slot_size(),
        ));
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump() {
    dump(None);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_dump_named(name: *const c_char) {
    // SAFETY: the caller passes null or a string.
    dump((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }));
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump_regions() {
    dump_spans(&start::lock().heap());
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump_finalization() {
    let locked = start::lock();
    for (kind, name) in [(LinkKind::Short, "short"), (LinkKind::Long, "long")] {
        for (link, target) in locked.weak_links().of_kind(kind).iter() {
            Output.line(format_args!("{name} link at {link:#x} to {target:#x}"));
        }
    }
    for (object, _) in locked.finalizers().table.iter() {
        Output.line(format_args!("finalizer for {object:#x}"));
    }
}

/// Free lists belong to threads, so this prints the caller's.
#[unsafe(no_mangle)]
extern "C" fn GC_print_free_list(kind: c_int, granules: usize) {
    let (_locked, thread) = start::enter();
    let bin =
        Class::fitting(granules.saturating_mul(GRANULE), 0).map(|class| Bin::new(kind_numbered(kind), class));
    thread.mutator().for_each_slot(|slot| {
        if Some(slot.bin()) == bin {
            Output.line(format_args!("free object at {:#x}", slot.start));
        }
    });
}
