//! LeakSanitizer's format, extended with rules that span several frames.
//!
//! ```text
//! # One pattern, matched against every frame's function, source file and module.
//! leak:libfontconfig.so
//! # Frames in a row, innermost first. `...` stands for any number of frames.
//! leak:^xstrdup$ <- ... <- ^load_config$
//! ```

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::{ANY_FRAMES, Finding, Pattern, Rule, Start, Test};
use crate::protocol::ErrorKind;
use crate::report::{Frame, Report, Stack};

const CALLED_FROM: &str = " <- ";
/// How many frames a written rule has. More would tie it to callers that have nothing to do with the leak.
const WRITTEN_FRAMES: usize = 6;

/// A substring in which `*` stands for any text, perhaps anchored by a leading `^` or a trailing `$`.
#[derive(Debug)]
pub(super) struct Template {
    /// What lies between the stars. An end without an anchor counts as a star.
    pieces: Vec<String>,
}

impl Template {
    pub fn new(text: &str) -> Self {
        let text = text.strip_prefix('^').map_or_else(|| format!("*{text}"), str::to_owned);
        let text = text.strip_suffix('$').map_or_else(|| format!("{text}*"), str::to_owned);
        Self { pieces: text.split('*').map(str::to_owned).collect() }
    }

    pub fn matches_frame(&self, frame: &Frame) -> bool {
        let texts = [&frame.function, &frame.file, &frame.module_path];
        texts.into_iter().flatten().any(|text| self.matches(text))
    }

    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = self.pieces.as_slice() else {
            return self.pieces[0] == text;
        };
        let Some(mut rest) = text.strip_prefix(first.as_str()) else { return false };
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece.as_str()) else { return false };
            rest = after;
        }
        rest.ends_with(last.as_str())
    }
}

/// Reads a rule, or says what is wrong with it.
pub(super) fn parse(line: &str) -> Result<Rule, String> {
    let (name, frames) = line.split_once(':').ok_or("expected `leak:PATTERN`")?;
    let findings = match name.trim_end() {
        "leak" => vec![Finding::DirectLeak, Finding::IndirectLeak],
        name => vec![Finding::Error(ErrorKind::named(name).ok_or_else(|| {
            format!("a rule starts with one of leak, {}", ErrorKind::ALL.map(ErrorKind::name).join(", "))
        })?)],
    };
    // The spaces added here let a dangling arrow show up as an empty pattern.
    let frames = format!(" {frames} ");
    let patterns: Vec<&str> = frames.split(CALLED_FROM).map(str::trim).collect();
    let runs: Vec<Vec<Pattern>> = patterns
        .split(|&pattern| pattern == ANY_FRAMES)
        .filter(|run| !run.is_empty())
        .map(|run| run.iter().map(|text| Pattern::new(Test::Lsan(Template::new(text)))).collect())
        .collect();
    if runs.is_empty() || patterns.contains(&"") {
        return Err("a pattern is missing".into());
    }
    Ok(Rule::new(line, findings, Start::Anywhere, runs))
}

/// Writes a rule for each finding of `report`. The rules name no line or address, so they outlast a rebuild.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame]) -> io::Result<()> {
    let mut findings = Vec::new();
    for (stack, group) in report.leaks.largest_first() {
        findings.push(("leak", group.total().to_string(), Some(stack)));
    }
    for (_, error) in &report.errors {
        let stack =
            error.stacks().into_iter().find_map(|(_, stack)| stack.filter(|it| !it.frames.is_empty()));
        findings.push((error.kind.name(), on_one_line(&error.message()), stack));
    }
    let mut written = BTreeSet::new();
    for (kind, description, stack) in findings {
        match stack.and_then(|stack| patterns_for(stack, frames)) {
            Some(patterns) if written.insert((kind, patterns.clone())) => {
                writeln!(out, "# {description}\n{kind}:{patterns}")?;
            }
            Some(_) => {}
            None => writeln!(out, "# {description}: no rule can match, as no frame has a name")?,
        }
    }
    Ok(())
}

fn patterns_for(stack: &Stack, frames: &[Frame]) -> Option<String> {
    let mut patterns = Vec::new();
    for id in stack.frames.iter().take(WRITTEN_FRAMES) {
        let frame = &frames[id.index()];
        patterns.push(match (&frame.function, frame.module()) {
            (Some(function), _) => format!("^{}$", on_one_line(function)),
            (None, Some(module)) => format!("/{}$", on_one_line(module)),
            (None, None) => ANY_FRAMES.to_owned(),
        });
    }
    patterns.iter().any(|pattern| pattern != ANY_FRAMES).then(|| patterns.join(CALLED_FROM))
}

/// Puts a star for whatever would end a pattern or a line.
fn on_one_line(text: &str) -> String {
    text.replace(CALLED_FROM, "*").replace(char::is_control, "*")
}
