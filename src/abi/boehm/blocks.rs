//! Walking the heap's blocks. A span is a run of blocks, and is known by its first.

use crate::heap::extents::Occupancy;
use crate::heap::{Object, PAGE};
use crate::libgc::start;
use crate::lock::Locked;
use core::ffi::{c_int, c_uint, c_void};
use core::ops::Range;

/// libgc's usual block size, which programs may have compiled in.
const BLOCK: usize = 4096;
const _: () = assert!(PAGE.is_multiple_of(BLOCK));

/// `GC_heap_section_type`.
#[repr(C)]
enum Section {
    Free = 0,
    Padding = 1,
    Used = 2,
    Unmapped = 3,
    Whole = 5,
}

/// Every extent. The heap is borrowed only within each step, so the caller may run the program's code.
fn extents(locked: &Locked) -> impl Iterator<Item = (Range<usize>, Occupancy)> {
    let mut next = locked.heap().addresses().start;
    core::iter::from_fn(move || {
        let (range, occupancy) = locked.heap().extent_at(next)?;
        next = range.end;
        Some((range, occupancy))
    })
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_hblk_size() -> usize {
    BLOCK
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_apply_to_all_blocks(
    visit: unsafe extern "C-unwind" fn(block: usize, data: *mut c_void),
    data: *mut c_void,
) {
    for span in start::lock().spans() {
        // SAFETY: the caller gave the function for this data.
        unsafe { visit(span.start(), data) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_iterate_free_hblks(
    visit: unsafe extern "C-unwind" fn(block: usize, list: c_int, data: *mut c_void),
    data: *mut c_void,
) {
    for (range, occupancy) in extents(&start::lock()) {
        if matches!(occupancy, Occupancy::Free | Occupancy::Released) {
            // SAFETY: the caller gave the function for this data.
            unsafe { visit(range.start, 0, data) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn GC_foreach_heap_section_inner(
    visit: unsafe extern "C-unwind" fn(start: usize, end: usize, Section, data: *mut c_void),
    data: *mut c_void,
) {
    let report = |range: Range<usize>, section| {
        if !range.is_empty() {
            // SAFETY: the caller gave the function for this data.
            unsafe { visit(range.start, range.end, section, data) };
        }
    };
    let locked = start::lock();
    let whole = locked.heap().addresses();
    report(whole, Section::Whole);
    for (range, occupancy) in extents(&locked) {
        match occupancy {
            Occupancy::Span(span) => {
                let slots_end = range.start + span.slot_size() * span.bin().class().slots();
                report(range.start..slots_end, Section::Used);
                report(slots_end..range.end, Section::Padding);
            }
            Occupancy::Free => report(range, Section::Free),
            Occupancy::Released | Occupancy::Withdrawn => report(range, Section::Unmapped),
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_black_listed(block: usize, bytes: usize) -> usize {
    start::lock()
        .heap()
        .first_blacklisted(block..block.saturating_add(bytes.max(1)))
        .map_or(0, |page| page + PAGE)
}

#[unsafe(no_mangle)]
extern "C" fn GC_count_set_marks_in_hblk(address: usize) -> c_uint {
    let locked = start::lock();
    let epoch = locked.heap().epoch();
    let Some(slot) = Object::slot_containing(address) else { return 0 };
    slot.span().objects().filter(|object| object.is_marked(epoch)).count() as c_uint
}
