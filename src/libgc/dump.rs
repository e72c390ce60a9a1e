//! Descriptions of the heap, for people.

use super::messages::Channel::{Log, Output};
use super::start;
use super::statistics::{GC_gc_no, free_bytes, heap_size};
use crate::collect::LinkKind;
use crate::collect::stats::HISTORY;
use crate::heap::{Bin, Class, GRANULE, Heap, Kind};
use core::ffi::CStr;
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

pub fn dump(name: Option<&CStr>) {
    let locked = start::lock();
    match name {
        Some(name) => Output.line(format_args!("***GC Dump {}", name.to_bytes().escape_ascii())),
        None => Output.line(format_args!("***GC Dump collection #{}", GC_gc_no.get())),
    }
    Output.line(format_args!("{}", summary()));
    for range in locked.roots().added_ranges() {
        Output.line(format_args!("root {range:x?}"));
    }
    dump_spans(&locked.heap());
}

pub fn dump_spans(heap: &Heap) {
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

pub fn dump_finalization() {
    let locked = start::lock();
    for (kind, name) in [(LinkKind::Short, "short"), (LinkKind::Long, "long")] {
        for (link, target) in locked.weak_links().of_kind(kind).iter() {
            Output.line(format_args!("{name} link at {link:#x} to {target:#x}"));
        }
    }
    for object in locked.finalizers().objects() {
        Output.line(format_args!("finalizer for {object:#x}"));
    }
}

/// Free lists belong to threads, so this prints the caller's.
pub fn dump_free_list(kind: Kind, granules: usize) {
    let (_locked, thread) = start::enter();
    let bin = Class::fitting(granules.saturating_mul(GRANULE), 0).map(|class| Bin::new(kind, class));
    thread.mutator().for_each_slot(|slot| {
        if Some(slot.bin()) == bin {
            Output.line(format_args!("free object at {:#x}", slot.start));
        }
    });
}
