//! The report as JUnit XML, in which each process is a test case.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::process::{Process, Unchecked};
use crate::report::{Amount, Frame, Group, HeapError, Report, Stack};
use crate::text::{Look, Printer};
use crate::wording::{Xml, counted};

/// What the report says of one process.
#[derive(Default)]
struct Case<'a> {
    leaks: Vec<(&'a Stack, &'a Group, Amount)>,
    errors: Vec<&'a HeapError>,
    unchecked: Option<&'a Unchecked>,
}

#[derive(PartialEq)]
enum Verdict<'a> {
    Passed,
    Failure,
    Error(&'a str),
    Skipped(&'a str),
}

impl Case<'_> {
    fn verdict(&self) -> Verdict<'_> {
        match self.unchecked {
            _ if !self.leaks.is_empty() || !self.errors.is_empty() => Verdict::Failure,
            Some(unchecked) if unchecked.is_error => Verdict::Error(&unchecked.why),
            Some(unchecked) => Verdict::Skipped(&unchecked.why),
            None => Verdict::Passed,
        }
    }

    fn write_failure(
        &self,
        out: &mut dyn Write,
        process: &Process,
        frames: &[Frame],
        look: &Look,
    ) -> io::Result<()> {
        let mut details = Vec::new();
        let mut printer = Printer::new(&mut details, frames, look);
        for error in &self.errors {
            printer.error(process, error)?;
        }
        for (stack, group, amount) in self.leaks.iter().take(look.top) {
            printer.leak(&format!("Leak of {amount}"), stack, group)?;
        }
        let mut parts = Vec::new();
        if !self.errors.is_empty() {
            parts.push(counted(self.errors.len() as u64, "heap error"));
        }
        if !self.leaks.is_empty() {
            parts.push(format!("leaked {}", self.leaks.iter().map(|leak| leak.2).sum::<Amount>()));
        }
        let kind = self.errors.first().map_or("leak", |error| error.kind.name());
        writeln!(out, r#"<failure type="{kind}" message="{}">"#, parts.join(" and "))?;
        for line in String::from_utf8_lossy(&details).trim_end().lines() {
            writeln!(out, "{}", Xml(line))?;
        }
        write!(out, "</failure>")
    }
}

/// Writes `report`, whose stacks refer to `frames`.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame], look: &Look) -> io::Result<()> {
    let mut cases: BTreeMap<&Process, Case> = BTreeMap::new();
    for (process, _) in &report.checked {
        cases.entry(process).or_default();
    }
    for (stack, group) in report.leaks.largest_first() {
        for (process, amount) in &group.owners {
            cases.entry(process).or_default().leaks.push((stack, group, *amount));
        }
    }
    for (process, error) in &report.errors {
        cases.entry(process).or_default().errors.push(error);
    }
    for unchecked in &report.unchecked {
        cases.entry(&unchecked.process).or_default().unchecked = Some(unchecked);
    }

    let count = |wanted: fn(Verdict) -> bool| cases.values().filter(|case| wanted(case.verdict())).count();
    let totals = format!(
        r#"name="tidemark" tests="{}" failures="{}" errors="{}" skipped="{}""#,
        cases.len() + report.failures.len(),
        count(|verdict| verdict == Verdict::Failure),
        count(|verdict| matches!(verdict, Verdict::Error(_))) + report.failures.len(),
        count(|verdict| matches!(verdict, Verdict::Skipped(_))),
    );
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite {totals}>")?;
    let look = Look { colour: false, ..look.clone() };
    for (process, case) in &cases {
        let (class, name) = (process.program_name(), process.command_line());
        write!(out, r#"<testcase classname="{}" name="{}">"#, Xml(class), Xml(&name))?;
        match case.verdict() {
            Verdict::Passed => {}
            Verdict::Failure => case.write_failure(out, process, frames, &look)?,
            Verdict::Error(why) => write!(out, r#"<error message="not checked: {}"/>"#, Xml(why))?,
            Verdict::Skipped(why) => write!(out, r#"<skipped message="not checked: {}"/>"#, Xml(why))?,
        }
        writeln!(out, "</testcase>")?;
    }
    for why in &report.failures {
        writeln!(
            out,
            r#"<testcase classname="tidemark" name="check"><error message="{}"/></testcase>"#,
            Xml(why)
        )?;
    }
    writeln!(out, "</testsuite>\n</testsuites>")
}
