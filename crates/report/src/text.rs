//! The report as text for people.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use foldhash::HashMap;

use crate::report::{Chain, Frame, FrameId, Group, Groups, HeapError, Report, Stack};
use crate::wording::{Visible, counted, grouped};

const FINDING: Style = AnsiColor::Red.on_default().bold();
const NEUTRAL: Style = AnsiColor::Blue.on_default().bold();
const CLEAN: Style = AnsiColor::Green.on_default().bold();
const FUNCTION: Style = Style::new().bold();
const SOURCE: Style = AnsiColor::Cyan.on_default();
const ASIDE: Style = Style::new().dimmed();

/// How the text should look.
pub struct Look {
    /// Whether to use a terminal's colours.
    pub colour: bool,
    /// How many stacks of each list to show.
    pub top: usize,
    /// Source files under this directory are named relative to it.
    pub directory: PathBuf,
}

/// Writes the parts of a report.
pub struct Printer<'a> {
    out: &'a mut dyn Write,
    frames: &'a [Frame],
    look: &'a Look,
    /// A frame may stand in thousands of stacks, so each is rendered once.
    rendered: HashMap<FrameId, String>,
}

impl<'a> Printer<'a> {
    /// A printer for reports whose stacks refer to `frames`.
    pub fn new(out: &'a mut dyn Write, frames: &'a [Frame], look: &'a Look) -> Self {
        Self { out, frames, look, rendered: HashMap::default() }
    }

    /// Writes the heap errors, and the answer to "why is this alive?".
    pub fn events(&mut self, report: &Report) -> io::Result<()> {
        report.errors.iter().try_for_each(|error| self.error(error))?;
        report.chain.iter().try_for_each(|chain| self.chain(chain))
    }

    /// Writes the reachable memory and the leaks.
    pub fn groups(&mut self, report: &Report) -> io::Result<()> {
        self.list(report, &report.reachable, "Reachable", NEUTRAL)?;
        self.list(report, &report.leaks, "Leak", FINDING)
    }

    /// Writes the notes, the failures and the totals.
    pub fn summary(&mut self, report: &Report) -> io::Result<()> {
        for (rule, hidden) in &report.suppressed {
            let what =
                if hidden.errors > 0 { counted(hidden.errors, "error") } else { hidden.leaked.to_string() };
            self.remark(Style::new(), &format!("suppressed {what} by {rule}"))?;
        }
        for note in &report.notes {
            self.remark(Style::new(), &format!("note: {note}"))?;
        }
        if !report.reachable.is_empty() {
            self.remark(NEUTRAL, &format!("{} reachable", report.reachable.sum(Group::total)))?;
        }
        if let Some(verdict) = verdict(report) {
            self.remark(if report.has_findings() { FINDING } else { CLEAN }, &verdict)?;
        }
        report.failures.iter().try_for_each(|why| self.remark(FINDING, &format!("error: {why}")))
    }

    fn list(&mut self, report: &Report, groups: &Groups, title: &str, style: Style) -> io::Result<()> {
        let sorted = groups.largest_first();
        let (shown, rest) = sorted.split_at(self.look.top.min(sorted.len()));
        for (index, (stack, group)) in shown.iter().enumerate() {
            let heading =
                format!("{title} {} of {}: {}", index + 1, grouped(sorted.len() as u64), group.total());
            write!(self.out, "{}", self.paint(style, heading))?;
            if group.indirect.blocks > 0 {
                write!(self.out, " ({} direct, {} indirect)", group.direct, group.indirect)?;
            }
            if report.processes.len() > 1 {
                write!(self.out, ", in {}", Visible(&owners(report, &group.pids)))?;
            }
            writeln!(self.out)?;
            self.stack("allocated", stack)?;
            writeln!(self.out)?;
        }
        if let Some(amount) = rest.iter().map(|(_, group)| group.total()).reduce(|a, b| a + b) {
            let stacks = counted(rest.len() as u64, "smaller stack");
            writeln!(self.out, "... and {amount} from {stacks}. `--top 0` shows them all.\n")?;
        }
        Ok(())
    }

    fn error(&mut self, error: &HeapError) -> io::Result<()> {
        let heading =
            self.paint(FINDING, format_args!("{}: {}", error.kind.name(), Visible(&error.message())));
        writeln!(self.out, "{heading} (process {})", error.pid)?;
        for (what, stack) in error.stacks() {
            stack.map_or(Ok(()), |stack| self.stack(what, stack))?;
        }
        writeln!(self.out)
    }

    fn chain(&mut self, chain: &Chain) -> io::Result<()> {
        let heading = match &chain.root {
            Some(root) => format!("Kept alive by {}", Visible(root)),
            None => "Nothing keeps the block alive".into(),
        };
        writeln!(self.out, "{}", self.paint(NEUTRAL, heading))?;
        for link in &chain.links {
            write!(self.out, "-> block {:#x} of {}", link.address, counted(link.size, "byte"))?;
            link.next_at
                .map_or(Ok(()), |offset| write!(self.out, ", through its pointer at offset {offset}"))?;
            writeln!(self.out)?;
            link.allocated.as_ref().map_or(Ok(()), |stack| self.stack("allocated", stack))?;
        }
        writeln!(self.out)
    }

    fn stack(&mut self, what: &str, stack: &Stack) -> io::Result<()> {
        let preposition = if what == "detected" { "in" } else { "by" };
        let by = stack
            .called
            .as_ref()
            .map_or(String::new(), |called| format!(" {preposition} {}", Visible(called)));
        let place = if stack.frames.is_empty() { ", with no stack recorded" } else { " at" };
        writeln!(self.out, "  {what}{by}{place}")?;
        for (depth, id) in stack.frames.iter().enumerate() {
            if !self.rendered.contains_key(id) {
                self.rendered.insert(*id, self.frame(&self.frames[id.index()]));
            }
            writeln!(self.out, "    #{depth:<2} {}", self.rendered[id])?;
        }
        Ok(())
    }

    fn frame(&self, frame: &Frame) -> String {
        let function = self.paint(FUNCTION, Visible(frame.function.as_deref().unwrap_or("??")));
        let Some(file) = &frame.file else {
            return format!("{function} {}", self.paint(ASIDE, format_args!("({})", Visible(&frame.site()))));
        };
        let file =
            Path::new(file).strip_prefix(&self.look.directory).ok().and_then(Path::to_str).unwrap_or(file);
        let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
        let source = self.paint(SOURCE, format_args!("{}{line}", Visible(file)));
        let home = if frame.inlined { "inlined" } else { frame.module().unwrap_or_default() };
        format!("{function} {source} {}", self.paint(ASIDE, format_args!("({})", Visible(home))))
    }

    fn remark(&mut self, style: Style, text: &str) -> io::Result<()> {
        writeln!(self.out, "tidemark: {}", self.paint(style, Visible(text)))
    }

    fn paint(&self, style: Style, text: impl Display) -> String {
        if self.look.colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

/// The line that sums up. A report with a failure never claims that there are no leaks.
fn verdict(report: &Report) -> Option<String> {
    let leaks = &report.leaks;
    let mut parts = Vec::new();
    if !report.errors.is_empty() {
        parts.push(counted(report.errors.len() as u64, "heap error"));
    }
    if !leaks.is_empty() {
        parts.push(format!(
            "leaked {} ({} direct, {} indirect) from {}",
            leaks.sum(Group::total),
            grouped(leaks.sum(|group| group.direct).blocks),
            grouped(leaks.sum(|group| group.indirect).blocks),
            counted(leaks.len() as u64, "stack"),
        ));
    } else if report.failures.is_empty() && !report.processes.is_empty() {
        parts.push("no leaks".into());
    }
    let pids: Vec<u32> = report.processes.iter().map(|process| process.pid).collect();
    let place = if pids.is_empty() { String::new() } else { format!(" in {}", owners(report, &pids)) };
    (!parts.is_empty()).then(|| parts.join(" and ") + &place)
}

/// `list (process 4242)`, or `3 processes`.
fn owners(report: &Report, pids: &[u32]) -> String {
    match (pids, report.processes.iter().find(|process| pids.first() == Some(&process.pid))) {
        ([pid], Some(process)) => {
            format!("{} (process {pid})", process.program.rsplit('/').next().unwrap_or(""))
        }
        _ => counted(pids.len() as u64, "process"),
    }
}
