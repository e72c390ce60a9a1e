//! The report as text for people.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use foldhash::HashMap;

use crate::process::Process;
use crate::report::{Amount, Chain, Frame, FrameId, Group, Groups, HeapError, Report, Stack};
use crate::wording::{Visible, counted, grouped, places};

const FINDING: Style = AnsiColor::Red.on_default().bold();
const NEUTRAL: Style = AnsiColor::Blue.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const CLEAN: Style = AnsiColor::Green.on_default().bold();
const FUNCTION: Style = Style::new().bold();
const SOURCE: Style = AnsiColor::Cyan.on_default();
const ASIDE: Style = Style::new().dimmed();

const SHOW_ALL: &str = "`--top 0` shows them all.";
/// How many entries of a secondary list are shown, such as a leak's indirect stacks, unless all stacks are.
const FEW: usize = 10;

/// How the text should look.
#[derive(Clone)]
pub struct Look {
    /// Whether to use a terminal's colours.
    pub colour: bool,
    /// How many stacks of each list to show.
    pub top: usize,
    /// Whether to say what each suppression rule hid, and which matched nothing.
    pub suppressions: bool,
    /// Source files under this directory are named relative to it.
    pub directory: PathBuf,
}

impl Look {
    /// Splits a secondary list into the entries to show and the rest.
    fn few<'a, T>(&self, list: &'a [T]) -> (&'a [T], &'a [T]) {
        list.split_at(if self.top == usize::MAX { list.len() } else { FEW.min(list.len()) })
    }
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
        for (process, error) in &report.errors {
            self.error(process, error)?;
        }
        report.chain.as_ref().map_or(Ok(()), |chain| self.chain(chain))
    }

    /// Writes the reachable memory and the leaks.
    pub fn groups(&mut self, report: &Report) -> io::Result<()> {
        self.list(report, &report.reachable, "Reachable", NEUTRAL)?;
        self.list(report, &report.leaks, "Leak", FINDING)
    }

    /// Writes the notes, what was not checked, and the totals.
    pub fn summary(&mut self, report: &Report) -> io::Result<()> {
        if self.look.suppressions {
            self.suppressions(report)?;
        }
        for note in &report.notes {
            self.remark(Style::new(), &format!("note: {note}"))?;
        }
        let (shown, rest) = report.unchecked.split_at(self.look.top.min(report.unchecked.len()));
        for unchecked in shown {
            let (style, level) = if unchecked.is_error { (FINDING, "error") } else { (WARNING, "warning") };
            self.remark(style, &format!("{level}: {unchecked}"))?;
        }
        self.left_out(rest.len(), "more unchecked process")?;
        if !report.reachable.is_empty() {
            self.remark(NEUTRAL, &format!("{} reachable", report.reachable.sum(Group::total)))?;
        }
        if let Some(verdict) = verdict(report) {
            let style = if report.is_complete() { CLEAN } else { WARNING };
            self.remark(if report.has_findings() { FINDING } else { style }, &verdict)?;
        }
        for why in &report.failures {
            self.remark(FINDING, &format!("error: {why}"))?;
        }
        Ok(())
    }

    fn suppressions(&mut self, report: &Report) -> io::Result<()> {
        for (rule, hidden) in &report.suppressed {
            let what =
                if hidden.errors > 0 { counted(hidden.errors, "error") } else { hidden.leaked.to_string() };
            self.remark(Style::new(), &format!("suppressed {what} by {rule}"))?;
        }
        let (shown, rest) = self.look.few(&report.unused_rules);
        for (origin, rule) in shown {
            self.remark(Style::new(), &format!("unused rule, which matched nothing: {rule} ({origin})"))?;
        }
        self.left_out(rest.len(), "more unused rule")
    }

    fn left_out(&mut self, count: usize, noun: &str) -> io::Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.remark(Style::new(), &format!("... and {}. {SHOW_ALL}", counted(count as u64, noun)))
    }

    fn list(&mut self, report: &Report, groups: &Groups, title: &str, style: Style) -> io::Result<()> {
        let sorted = groups.largest_first();
        let (shown, rest) = sorted.split_at(self.look.top.min(sorted.len()));
        for (index, (stack, group)) in shown.iter().enumerate() {
            let heading =
                format!("{title} {} of {}: {}", index + 1, grouped(sorted.len() as u64), group.total());
            let mut heading = self.paint(style, heading);
            if group.indirect.blocks > 0 {
                heading += &format!(" ({} direct, {} indirect)", group.direct, group.indirect);
            }
            if report.checked.len() > 1 {
                heading += &format!(", in {}", Visible(&places(group)));
            }
            self.leak(&heading, stack, group)?;
        }
        if !rest.is_empty() {
            let amount: Amount = rest.iter().map(|(_, group)| group.total()).sum();
            let stacks = counted(rest.len() as u64, "smaller stack");
            writeln!(self.out, "... and {amount} from {stacks}. {SHOW_ALL}\n")?;
        }
        Ok(())
    }

    pub(crate) fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{text}")
    }

    /// Writes a group's stack, the way round its cycle, and the stacks of its other indirect blocks.
    pub(crate) fn leak(&mut self, heading: &str, stack: &Stack, group: &Group) -> io::Result<()> {
        self.line(heading)?;
        self.stack("allocated", stack)?;
        let mut members = group.members();
        for step in group.cycle.iter().skip(1) {
            let position = members.iter().position(|(member, _)| *member == step && step != stack);
            let amount = position.map_or("blocks".into(), |position| members.remove(position).1.to_string());
            self.stack(&format!("in a cycle, points to {amount} allocated"), step)?;
        }
        match group.cycle.len() {
            0 => {}
            1 => self.line("  is in a cycle of blocks that all come from this stack")?,
            _ => self.line("  which points back to the first")?,
        }
        let (shown, rest) = self.look.few(&members);
        for &(member, amount) in shown {
            if member == stack {
                writeln!(self.out, "  holds {amount} from the same stack")?;
            } else {
                self.stack(&format!("holds {amount} allocated"), member)?;
            }
        }
        if !rest.is_empty() {
            let amount: Amount = rest.iter().map(|&(_, amount)| amount).sum();
            writeln!(
                self.out,
                "  holds {amount} from {}. {SHOW_ALL}",
                counted(rest.len() as u64, "more stack")
            )?;
        }
        writeln!(self.out)
    }

    pub(crate) fn error(&mut self, process: &Process, error: &HeapError) -> io::Result<()> {
        let heading =
            self.paint(FINDING, format_args!("{}: {}", error.kind.name(), Visible(&error.message())));
        writeln!(self.out, "{heading} in {}", Visible(&process.to_string()))?;
        for (what, stack) in error.stacks() {
            if let Some(stack) = stack {
                self.stack(what, stack)?;
            }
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

/// The line that sums up. An incomplete report never claims that there are no leaks.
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
    } else if report.is_complete() && !report.checked.is_empty() {
        parts.push("no leaks".into());
    }
    if parts.is_empty() && !report.checked.is_empty() {
        parts.push("nothing was found".into());
    }
    if parts.is_empty() {
        return None;
    }
    let mut verdict = parts.join(" and ");
    match report.checked.as_slice() {
        [] => {}
        [(process, _)] => verdict += &format!(" in {process}"),
        several => verdict += &format!(" in {}", counted(several.len() as u64, "process")),
    }
    if !report.is_complete() {
        verdict += ", but the check is incomplete";
    }
    Some(verdict)
}
