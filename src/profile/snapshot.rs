//! Writes a snapshot: the ledger, and then the graph. The world stays stopped meanwhile, so that the two agree.

use super::encoder::Encoder;
use super::ledger::Ledger;
use super::{LEDGER, protocol, traversal};
use crate::alloc::sampling;
use crate::inspect::{self, CallerFrame};
use crate::sys;
use crate::sys::linux::procfs;
use crate::unwind::{self, DEPOT};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Writes all of a snapshot. If the graph cannot be read, it says why, and still has the samples.
pub fn write(out: &mut Encoder, occasion: &str, caller_frame: Option<&CallerFrame>) {
    unwind::notice_unloads();
    unwind::list_modules();
    let began = sys::now();
    let mut has_ledger = false;
    let searched = inspect::with_graph(caller_frame, |graph| {
        write_ledger(out, occasion);
        has_ledger = true;
        traversal::write(out, graph)
    });
    if !has_ledger {
        write_ledger(out, occasion);
    }
    if let Err(why) = searched {
        out.number(protocol::NO_GRAPH);
        out.text(why.as_bytes());
    }
    out.number(protocol::END);
    out.duration(Duration::from_nanos(sys::now() - began));
}

fn write_ledger(out: &mut Encoder, occasion: &str) {
    let (mut ledger, depot) = (LEDGER.lock(), DEPOT.lock());
    ledger.timeline.measure();
    ledger.note_moment();
    out.raw(protocol::MAGIC);
    out.number(protocol::VERSION);
    out.number(protocol::PROCESS);
    out.number(sys::process_id() as u64);
    out.text(depot.modules.program().to_bytes());
    out.text(occasion.as_bytes());
    out.duration(ledger.timeline.elapsed());
    out.size(sampling::interval());
    out.size(super::stacks::PEAK.load(Relaxed));
    out.duration(ledger.timeline.peak_time);
    for index in 0..depot.modules.len() {
        out.number(protocol::MODULE);
        out.text(depot.modules.path(index).to_bytes());
        out.text(depot.modules.build_id(index));
    }
    // Without the list, some roots and frames only have poorer names.
    let _ = procfs::for_each_named_mapping(|range, name| {
        out.number(protocol::MAPPING);
        out.size(range.start);
        out.size(range.end);
        out.text(name);
    });
    write_totals(out, &ledger);
    let mut last = 0;
    for (address, sample) in ledger.samples() {
        out.number(protocol::SAMPLE);
        out.distance(last, address);
        out.number(sample.stack.into());
        out.number(sample.objects.into());
        out.size(sample.bytes);
        last = address;
    }
    if ledger.is_incomplete {
        out.number(protocol::NOTE);
        out.text(b"some samples were dropped for lack of memory");
    }
}

fn write_totals(out: &mut Encoder, ledger: &Ledger) {
    for (totals, at_peak, sites) in ledger.stacks.iter() {
        out.number(protocol::STACK);
        for number in [totals.allocated_objects, totals.allocated_bytes, at_peak, sites.len()] {
            out.size(number);
        }
        for &site in sites {
            out.site(site);
        }
    }
    for moment in ledger.timeline.iter() {
        out.number(protocol::MOMENT);
        out.duration(moment.time);
        for number in [moment.in_use, moment.heap, moment.resident, moment.pauses] {
            out.size(number);
        }
        out.duration(moment.paused);
    }
}
