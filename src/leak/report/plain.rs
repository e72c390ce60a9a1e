//! The report of last resort, which needs no other program: no lines, no demangling, no suppressions.

use super::socket::patiently;
use super::wire::Escaped;
use super::{Answer, Entry, FINDING_STATUS, Outcome, Output, Reason, Record, function_name, surroundings};
use crate::array::Array;
use crate::leak::elf::Elf;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs;
use crate::unwind::modules::Site;
use crate::unwind::{DEPOT, Depot, StackId};
use core::fmt::{self, Write};

pub fn print(record: &Record, errors: Option<&File>) -> Answer {
    let mut out = Output(Array::new());
    let _ = describe(&mut out, &DEPOT.lock(), record);
    let (mut bytes, descriptor) = (&out.0[..], errors.map_or(-1, File::descriptor));
    while !bytes.is_empty() {
        // SAFETY: the bytes are readable.
        let count =
            patiently(|| unsafe { libc::syscall(libc::SYS_write, descriptor, bytes.as_ptr(), bytes.len()) });
        bytes = bytes.get(count as usize..).unwrap_or_default();
    }
    let chosen = surroundings::variable(b"TIDEMARK_EXIT_CODE")
        .and_then(|text| procfs::number(text, 10)?.try_into().ok());
    if record.failure.is_some() || surroundings::variable(b"TIDEMARK_JSON_LOG").is_some() {
        Answer { outcome: Outcome::Failed, status: 1 }
    } else if record.entries().any(|entry| matches!(entry, Entry::Leak { .. } | Entry::Error(_))) {
        Answer { outcome: Outcome::Findings, status: chosen.unwrap_or(FINDING_STATUS) }
    } else {
        Answer { outcome: Outcome::Clean, status: 0 }
    }
}

fn describe(out: &mut Output, depot: &Depot, record: &Record) -> fmt::Result {
    let program = Escaped(depot.modules.program().to_bytes());
    writeln!(out, "tidemark: report of process {} ({program})", crate::sys::process_id())?;
    if record.reason == Reason::Why && record.entries().next().is_none() {
        writeln!(out, "Nothing keeps the block alive")?;
    }
    for entry in record.entries() {
        match entry {
            Entry::Leak { stack, direct: a, indirect: b } => {
                writeln!(
                    out,
                    "Leak of {} bytes in {} blocks, which hold {} bytes in {} more",
                    a.bytes, a.blocks, b.bytes, b.blocks
                )?;
                describe_stack(out, depot, "allocated", Some(stack))?;
            }
            Entry::Reachable { stack, amount } => {
                writeln!(out, "Reachable: {} bytes in {} blocks", amount.bytes, amount.blocks)?;
                describe_stack(out, depot, "allocated", Some(stack))?;
            }
            Entry::Error(error) => {
                writeln!(out, "Heap error: {} at {:#x}", error.kind.name(), error.address)?;
                for (event, stack) in ["detected", "freed", "allocated"].into_iter().zip(error.stacks) {
                    describe_stack(out, depot, event, stack)?;
                }
            }
            Entry::Root { label, address } => {
                writeln!(
                    out,
                    "The word at {address:#x}, in {}",
                    label.text().as_c_str().to_str().unwrap_or_default()
                )?;
                depot
                    .modules
                    .containing(address)
                    .map_or(Ok(()), |module| describe_site(out, depot, module.site(address)))?;
            }
            Entry::Link { address, size, stack, .. } => {
                writeln!(out, "holds the block of {size} bytes at {address:#x}")?;
                describe_stack(out, depot, "allocated", stack)?;
            }
            Entry::Failure(why) => writeln!(out, "The check failed: {why}")?,
            Entry::Omission(why) => writeln!(out, "The check is incomplete: {why}")?,
            Entry::Held { stack, amount, .. } => {
                writeln!(out, "  holding {} bytes in {} blocks", amount.bytes, amount.blocks)?;
                describe_stack(out, depot, "allocated", Some(stack))?;
            }
            Entry::Step(_) | Entry::Suppressions(_) | Entry::Options(_) => {}
        }
    }
    writeln!(
        out,
        "tidemark: `tidemark report` could not be run, so there are no source lines, suppressions or files"
    )
}

fn describe_stack(out: &mut Output, depot: &Depot, event: &str, stack: Option<StackId>) -> fmt::Result {
    let Some((function, mut sites)) = stack.map(|stack| depot.expand(stack)) else { return Ok(()) };
    writeln!(out, "  {event} by {}", function_name(function))?;
    sites.try_for_each(|site| describe_site(out, depot, site))
}

fn describe_site(out: &mut Output, depot: &Depot, site: Site) -> fmt::Result {
    let (module, address) = site.parts();
    let path = module.map_or(c"", |index| depot.modules.path(index));
    let file = Elf::open(path);
    write!(out, "    {}", Escaped(file.as_ref().and_then(|file| file.name_at(address)).unwrap_or(b"?")))?;
    writeln!(out, " ({}+{address:#x})", Escaped(path.to_bytes()))
}
