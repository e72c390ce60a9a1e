//! Looking for ways to write to the heap that bypass this process's page tables.
//!
//! The kernel *pins* a page to let a device, or itself, write there later. Pinning a watched page counts as
//! a write, so only a pin that is older than the watch can hide one. An audit right after each watch
//! therefore also covers the pins that come and go between two audits.
//!
//! Linux does not say which pages are pinned, and counts only some pins. So the audit also fails if the
//! process merely has the means to pin a page.

use super::{Refusal, mappings};
use crate::sys::linux::descriptors;
use crate::sys::linux::procfs::{self, Backing};
use core::ops::{ControlFlow, Range};

/// How long an audit may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Stop after a few hundred microseconds' worth of descriptors and mappings.
    Brief,
    Complete,
}

/// What is assumed of writes to pinned pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pins {
    MayHidePointers,
    Harmless,
}

/// An audit that found nothing.
pub struct Audit {
    /// How many descriptors and mappings it looked at.
    pub items: usize,
    /// Whether it got to the end of both lists.
    pub is_complete: bool,
}

/// Fails if a write to a watched page of `heap` could go unseen. The sandbox must allow optional calls.
pub fn audit(heap: Range<usize>, pins: Pins, effort: Effort) -> Result<Audit, Refusal> {
    const BRIEF_ITEMS: usize = 256;
    let minds_pins = pins == Pins::MayHidePointers;
    let [pinned, all, data, stack] = procfs::own_status(["VmPin:", "VmSize:", "VmData:", "VmStk:"]);
    if minds_pins && pinned.ok_or(Refusal::Unavailable)? > 0 {
        return Err(Refusal::Pinned);
    }
    let mut outcome = Ok(Audit { items: 0, is_complete: true });
    let mut record = |finding: Option<Refusal>| {
        match (&mut outcome, finding) {
            (Err(_), _) => {}
            (Ok(_), Some(refusal)) => outcome = Err(refusal),
            (Ok(audit), None) if effort == Effort::Brief && audit.items == BRIEF_ITEMS => {
                audit.is_complete = false
            }
            (Ok(audit), None) => {
                audit.items += 1;
                return ControlFlow::Continue(());
            }
        }
        ControlFlow::Break(())
    };
    if minds_pins {
        descriptors::try_for_each(|file| record(file.pinning().map(|_| Refusal::Pinned)))
            .ok_or(Refusal::Unavailable)?;
    }
    if let (Some(all), Some(data), Some(stack)) = (all, data, stack)
        && let Some(size_beyond_data) = all.checked_sub(data + stack)
        && mappings::rule_out_rings_and_aliases(&heap, size_beyond_data)
    {
        return outcome;
    }
    procfs::try_for_each_mapping(|mapping| match mapping.backing {
        // A ring outlives the descriptors that its requests were made with.
        Backing::IoRing if minds_pins => record(Some(Refusal::Pinned)),
        Backing::Anonymous => record(None),
        _ if mapping.overlaps(&heap) => record(Some(Refusal::Aliased)),
        _ if mapping.start >= heap.end && !minds_pins => ControlFlow::Break(()),
        _ => record(None),
    })
    .ok_or(Refusal::Unavailable)?;
    outcome
}
