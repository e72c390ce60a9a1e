//! The report as SARIF 2.1.0, which code-scanning services show beside the source.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::protocol::ErrorKind;
use crate::report::{Frame, Report, Stack};
use crate::wording::{counted, places};

const LEAK: &str = "leak";
const SOURCE_ROOT: &str = "SRCROOT";

/// Writes `report`, whose stacks refer to `frames`. Files under `root` are named relative to it.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame], root: &Path) -> io::Result<()> {
    let writer = Writer { frames, root };
    write!(
        out,
        r#"{{"version":"2.1.0","$schema":"https://json.schemastore.org/sarif-2.1.0.json","runs":[{{"#
    )?;
    write!(out, r#""tool":{},"invocations":[{}],"#, tool(), invocation(report))?;
    if root.is_absolute() {
        let base = json!({SOURCE_ROOT: {"uri": format!("file://{}/", percent_encoded(root))}});
        write!(out, r#""originalUriBaseIds":{base},"#)?;
    }
    let leaks = report.leaks.largest_first().into_iter().map(|(stack, group)| {
        let mut stacks = vec![("allocated".to_owned(), stack)];
        for (member, amount) in group.members() {
            stacks.push((format!("holds {amount}, allocated"), member));
        }
        let cycle = match group.cycle.len() {
            0 => String::new(),
            steps => format!(" in a cycle of {}", counted(steps as u64, "stack")),
        };
        writer.result(LEAK, format!("Leaked {}{cycle} in {}", group.total(), places(group)), &stacks)
    });
    let errors = report.errors.iter().map(|(process, error)| {
        let known = error.stacks().into_iter().filter_map(|(event, stack)| Some((event.to_owned(), stack?)));
        writer.result(error.kind.name(), format!("{} in {process}", error.message()), &Vec::from_iter(known))
    });
    out.write_all(br#""results":["#)?;
    for (index, result) in leaks.chain(errors).enumerate() {
        write!(out, "{}{result}", if index > 0 { "," } else { "" })?;
    }
    out.write_all(b"]}]}\n")
}

fn tool() -> Value {
    let rule = |id, text| json!({"id": id, "shortDescription": {"text": text}});
    let mut rules = vec![rule(LEAK, "Memory became unreachable without being freed")];
    for kind in ErrorKind::ALL {
        let text = match kind {
            ErrorKind::DoubleFree => "A block was freed twice",
            ErrorKind::InvalidFree => "A pointer that is not a block's was freed",
            ErrorKind::MismatchedFree => "A block was freed by the wrong function",
            ErrorKind::Overflow => "A write landed outside a block",
            ErrorKind::WriteAfterFree => "A write landed in a freed block",
        };
        rules.push(rule(kind.name(), text));
    }
    json!({"driver": {"name": "tidemark", "version": env!("CARGO_PKG_VERSION"), "rules": rules}})
}

fn invocation(report: &Report) -> Value {
    let mut notices = BTreeSet::new();
    notices.extend(report.failures.iter().map(|why| ("error", why.clone())));
    notices.extend(
        report.unchecked.iter().map(|it| (if it.is_error { "error" } else { "warning" }, it.to_string())),
    );
    notices.extend(report.notes.iter().map(|note| ("note", note.clone())));
    let notices = notices.into_iter().map(|(level, text)| json!({"level": level, "message": message(&text)}));
    json!({
        "executionSuccessful": !report.has_failed(),
        "toolExecutionNotifications": Value::from_iter(notices),
        "properties": {"complete": report.is_complete()},
    })
}

/// Brackets would make a link of the program's text, and braces a placeholder.
fn message(text: &str) -> Value {
    let without_links = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": without_links.replace('{', "{{").replace('}', "}}")})
}

struct Writer<'a> {
    frames: &'a [Frame],
    root: &'a Path,
}

impl Writer<'_> {
    fn frames_of<'s>(&'s self, stack: &'s Stack) -> impl Iterator<Item = &'s Frame> + Clone {
        stack.frames.iter().map(|id| &self.frames[id.index()])
    }

    /// A result, which is placed by the first of `stacks`.
    fn result(&self, rule: &str, text: String, stacks: &[(String, &Stack)]) -> Value {
        let first = stacks.iter().take(1).flat_map(|(_, stack)| self.frames_of(stack));
        let in_project =
            |frame: &&Frame| frame.file.as_ref().is_some_and(|it| Path::new(it).starts_with(self.root));
        let place = (first.clone().find(in_project))
            .or_else(|| first.clone().find(|frame| frame.file.is_some()))
            .or_else(|| first.clone().next());
        // Without lines or addresses, a finding stays the same one from commit to commit.
        let mut fingerprint = crc32fast::Hasher::new();
        for frame in first {
            fingerprint.update(frame.function.as_deref().or(frame.module()).unwrap_or_default().as_bytes());
        }
        let stacks = stacks.iter().map(|(event, stack)| {
            let frames = self.frames_of(stack).map(|frame| json!({"location": self.location(frame)}));
            json!({"message": message(event), "frames": Value::from_iter(frames)})
        });
        json!({
            "ruleId": rule,
            "level": "error",
            "message": message(&text),
            "locations": Value::from_iter(place.map(|frame| self.location(frame))),
            "stacks": Value::from_iter(stacks),
            "partialFingerprints": {"functions/v1": format!("{:08x}", fingerprint.finalize())},
        })
    }

    fn location(&self, frame: &Frame) -> Value {
        let name = frame.function.clone().unwrap_or_else(|| frame.site());
        let mut location = json!({"logicalLocations": [{"fullyQualifiedName": name, "kind": "function"}]});
        if let Some(path) = frame.file.as_ref().or(frame.module_path.as_ref()).map(Path::new) {
            let artifact = match path.strip_prefix(self.root) {
                Ok(inner) if self.root.is_absolute() => {
                    json!({"uri": percent_encoded(inner), "uriBaseId": SOURCE_ROOT})
                }
                _ if path.is_absolute() => json!({"uri": format!("file://{}", percent_encoded(path))}),
                _ => json!({"uri": percent_encoded(path)}),
            };
            location["physicalLocation"] = json!({"artifactLocation": artifact});
            if let Some(line @ 1..) = frame.line {
                location["physicalLocation"]["region"] = json!({"startLine": line});
            }
        }
        location
    }
}

fn percent_encoded(path: &Path) -> String {
    let mut uri = String::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    uri
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_line_makes_no_link_and_no_placeholder() {
        assert_eq!(super::message(r"awk {0} [a](1) \n")["text"], r"awk {{0}} \[a\](1) \\n");
    }
}
