//! The report as one JSON document, on one line.
//!
//! A frame stands in thousands of stacks, so each is rendered once, and the document is streamed.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::report::{Frame, Group, Groups, HeapError, Report, Stack};

/// Writes `report`, whose stacks refer to `frames`.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame]) -> io::Result<()> {
    let mut writer = Writer { out, frames: frames.iter().map(|each| frame(each).to_string()).collect() };
    let processes = report.processes.iter().map(|process| {
        json!({"pid": process.pid, "program": process.program, "checked_at": process.reason.to_string()})
    });
    let suppressed = report.suppressed.iter().map(|(rule, hidden)| {
        json!({"rule": rule, "blocks": hidden.leaked.blocks, "bytes": hidden.leaked.bytes, "errors": hidden.errors})
    });
    writer.open(json!({
        "version": 1,
        "complete": report.failures.is_empty(),
        "failures": report.failures,
        "notes": report.notes,
        "processes": Value::from_iter(processes),
        "suppressed": Value::from_iter(suppressed),
    }))?;
    // An empty list would read as "no leaks", which nobody knows if no heap was searched.
    if !report.processes.is_empty() {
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
            members["pids"] = json!(group.pids);
            writer.open(members)?;
            writer.out.write_all(b",\"stack\":")?;
            writer.stack(Some(stack))?;
            writer.out.write_all(b"}")
        })
    }

    fn error(&mut self, error: &HeapError) -> io::Result<()> {
        self.open(json!({
            "kind": error.kind.name(),
            "message": error.message(),
            "pid": error.pid,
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
