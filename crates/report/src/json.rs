//! The report as one JSON document, on one line.
//!
//! A frame stands in thousands of stacks, so each is rendered once, and the document is streamed.

use std::io::{self, Write};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::process::{Extent, Process};
use crate::report::{Frame, Group, Groups, HeapError, Report, Stack};

/// Writes `report`, whose stacks refer to `frames`.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame]) -> io::Result<()> {
    let mut writer = Writer { out, frames: frames.iter().map(|each| frame(each).to_string()).collect() };
    let named = |process: &Process| json!({"pid": process.pid, "program": process.program, "command": process.command});
    let processes = report.checked.iter().map(|(process, reason)| {
        let mut members = named(process);
        members["checked_at"] = json!(reason.to_string());
        members
    });
    let unchecked = report.unchecked.iter().map(|unchecked| {
        let mut members = named(&unchecked.process);
        members["reason"] = json!(unchecked.why);
        members["partly_checked"] = json!(unchecked.extent == Extent::Part);
        members
    });
    let failures = report.failures.iter().cloned().chain(report.unchecked.iter().map(ToString::to_string));
    let unused = report.unused_rules.iter().map(|(origin, rule)| json!({"rule": rule, "origin": origin}));
    let suppressed = report.suppressed.iter().map(|(rule, hidden)| {
        json!({"rule": rule, "blocks": hidden.leaked.blocks, "bytes": hidden.leaked.bytes, "errors": hidden.errors})
    });
    writer.open(json!({
        "version": 1,
        "complete": report.is_complete(),
        "failures": Value::from_iter(failures),
        "unchecked": Value::from_iter(unchecked),
        "unused_suppressions": Value::from_iter(unused),
        "notes": report.notes,
        "processes": Value::from_iter(processes),
        "suppressed": Value::from_iter(suppressed),
    }))?;
    // An empty list would read as "no leaks", which nobody knows if no heap was searched.
    if !report.checked.is_empty() {
        writer.groups("leaks", &report.leaks, |Group { direct, indirect, .. }| {
            json!({"direct_blocks": direct.blocks, "direct_bytes": direct.bytes,
                   "indirect_blocks": indirect.blocks, "indirect_bytes": indirect.bytes})
        })?;
    }
    if !report.reachable.is_empty() {
        let counts = |group: &Group| json!({"blocks": group.direct.blocks, "bytes": group.direct.bytes});
        writer.groups("reachable", &report.reachable, counts)?;
    }
    writer.out.write_all(b",\"errors\":")?;
    writer.array(&report.errors, Writer::error)?;
    writer.out.write_all(b"}\n")
}

fn frame(frame: &Frame) -> Value {
    json!({
        "function": frame.function,
        "file": frame.file,
        "line": frame.line,
        "module": frame.module(),
        "address": format!("{:#x}", frame.address),
        "inlined": frame.inlined,
    })
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    frames: Vec<String>,
}

impl Writer<'_> {
    /// Writes an object without its closing brace, so that more members can follow.
    fn open(&mut self, object: Value) -> io::Result<()> {
        let text = object.to_string();
        self.out.write_all(&text.as_bytes()[..text.len() - 1])
    }

    fn array<T>(
        &mut self,
        items: &[T],
        mut each: impl FnMut(&mut Self, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.out.write_all(b"[")?;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.out.write_all(b",")?;
            }
            each(self, item)?;
        }
        self.out.write_all(b"]")
    }

    fn groups(&mut self, name: &str, groups: &Groups, counts: impl Fn(&Group) -> Value) -> io::Result<()> {
        write!(self.out, ",\"{name}\":")?;
        self.array(&groups.largest_first(), |writer, (stack, group)| {
            let mut members = counts(group);
            members["allocator"] = json!(stack.called);
            members["pids"] = group.owners.iter().map(|(process, _)| process.pid).collect();
            writer.open(members)?;
            writer.out.write_all(b",\"stack\":")?;
            writer.stack(Some(stack))?;
            writer.members(group)?;
            writer.out.write_all(b"}")
        })
    }

    /// Writes the fields that describe a leak's indirect blocks, if it has any.
    fn members(&mut self, group: &Group) -> io::Result<()> {
        if !group.held.is_empty() {
            self.out.write_all(b",\"indirect\":")?;
            self.array(&group.members(), |writer, (stack, amount)| {
                writer.allocation(json!({"blocks": amount.blocks, "bytes": amount.bytes}), stack)
            })?;
        }
        if !group.cycle.is_empty() {
            self.out.write_all(b",\"cycle\":")?;
            self.array(&group.cycle, |writer, stack| writer.allocation(json!({}), stack))?;
        }
        Ok(())
    }

    /// Writes an object that has `members`, and says where blocks were allocated.
    fn allocation(&mut self, mut members: Value, stack: &Stack) -> io::Result<()> {
        members["allocator"] = json!(stack.called);
        self.open(members)?;
        self.out.write_all(b",\"stack\":")?;
        self.stack(Some(stack))?;
        self.out.write_all(b"}")
    }

    fn error(&mut self, (process, error): &(Rc<Process>, HeapError)) -> io::Result<()> {
        self.open(json!({
            "kind": error.kind.name(),
            "message": error.message(),
            "pid": process.pid,
            "address": format!("{:#x}", error.address),
            "size": error.place.map(|place| place.size),
            "offset": error.place.map(|place| place.offset),
        }))?;
        for (lead, (name, stack)) in [",\"stacks\":{", ",", ","].into_iter().zip(error.stacks()) {
            write!(self.out, "{lead}\"{name}\":")?;
            self.stack(stack)?;
        }
        self.out.write_all(b"}}")
    }

    fn stack(&mut self, stack: Option<&Stack>) -> io::Result<()> {
        let frames = stack.map_or(&[][..], |stack| &stack.frames);
        self.array(frames, |writer, id| writer.out.write_all(writer.frames[id.index()].as_bytes()))
    }
}
