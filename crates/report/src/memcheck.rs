//! The report as a log for `ctest -T memcheck`.
//!
//! CTest counts defects by the headings that Valgrind gives them, on lines that start with `==PID==`.

use std::io::{self, Write};

use crate::protocol::ErrorKind;
use crate::report::{Frame, Report};
use crate::text::{Look, Printer};
use crate::wording::grouped;

/// Writes `report`, whose stacks refer to `frames`. A clean and complete one leaves the log empty.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame], look: &Look) -> io::Result<()> {
    let look = Look { colour: false, ..look.clone() };
    let mut section = |pid: u32, print: &dyn Fn(&mut Printer) -> io::Result<()>| {
        let mut text = Vec::new();
        print(&mut Printer::new(&mut text, frames, &look))?;
        for line in String::from_utf8_lossy(&text).lines() {
            writeln!(out, "=={pid}== {line}")?;
        }
        io::Result::Ok(())
    };
    for (process, error) in &report.errors {
        let heading = match error.kind {
            ErrorKind::DoubleFree | ErrorKind::InvalidFree => {
                "Invalid free() / delete / delete[] / realloc()"
            }
            ErrorKind::MismatchedFree => "Mismatched free() / delete / delete []",
            ErrorKind::Overflow | ErrorKind::WriteAfterFree => "Invalid write of size 1",
        };
        section(process.pid, &|printer| printer.line(heading).and_then(|()| printer.error(process, error)))?;
    }
    let leaks = report.leaks.largest_first();
    for (index, (stack, group)) in leaks.iter().enumerate() {
        let heading = format!(
            "{} bytes in {} blocks are definitely lost in loss record {} of {}",
            grouped(group.total().bytes),
            grouped(group.total().blocks),
            index + 1,
            leaks.len()
        );
        let pid = group.owners.first().map_or(0, |(process, _)| process.pid);
        section(pid, &|printer| printer.leak(&heading, stack, group))?;
    }
    if report.has_findings() || !report.is_complete() {
        section(std::process::id(), &|printer| printer.summary(report))?;
    }
    Ok(())
}
