//! Suppression files: LeakSanitizer's format, with rules that may span several frames.
//!
//! ```text
//! # One pattern, matched against every frame's function, source file and module.
//! leak:libfontconfig.so
//! # Frames in a row, innermost first. `...` stands for any number of frames.
//! leak:^xstrdup$ <- ... <- ^load_config$
//! ```

use std::path::Path;

use crate::InputError;
use crate::protocol::ErrorKind;
use crate::report::{Frame, FrameId};

const CALLED_FROM: &str = " <- ";
const ANY_FRAMES: &str = "...";

/// Rules for findings to leave out of a report.
#[derive(Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    /// How many of the reporter's frames the patterns have been tried on.
    frames_seen: usize,
}

/// What a rule applies to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    Leak,
    Error(ErrorKind),
}

#[derive(Debug)]
struct Rule {
    text: String,
    finding: Finding,
    /// Runs of adjacent frames. Any number of frames may lie before, between and after the runs.
    runs: Vec<Vec<Pattern>>,
}

impl Suppressions {
    /// Adds the rules in the file at `path`.
    pub fn add_file(&mut self, path: &Path) -> Result<(), InputError> {
        let origin = path.display().to_string();
        let bytes = std::fs::read(path)
            .map_err(|error| InputError(format!("cannot read suppressions from {origin}: {error}")))?;
        self.add(&String::from_utf8_lossy(&bytes), &origin)
    }

    /// Adds the rules in `text`. An error names `origin` and the line.
    pub fn add(&mut self, text: &str, origin: &str) -> Result<(), InputError> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (index, line) in lines.enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            self.rules.push(Rule::parse(line).map_err(|why| {
                let shown: String = line.chars().take(80).collect();
                InputError(format!("{origin}:{}: {why}: {shown:?}", index + 1))
            })?);
        }
        Ok(())
    }

    /// The text of the first rule that suppresses `finding` at `stack`. `frames` may only grow between calls.
    pub(crate) fn rule_for(&mut self, finding: Finding, stack: &[FrameId], frames: &[Frame]) -> Option<&str> {
        // Many stacks share a frame, so each pattern meets each frame's text once.
        for frame in &frames[self.frames_seen..] {
            self.rules
                .iter_mut()
                .flat_map(|rule| &mut rule.runs)
                .flatten()
                .for_each(|pattern| pattern.learn(frame));
        }
        self.frames_seen = frames.len();
        self.rules
            .iter()
            .find(|rule| rule.finding == finding && rule.matches(stack))
            .map(|rule| rule.text.as_str())
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let Some((name, frames)) = line.split_once(':') else {
            return Err(if line == "{" {
                "this is Valgrind's format; write one `leak:PATTERN` to a line".into()
            } else {
                "expected `leak:PATTERN`".into()
            });
        };
        let finding = match name.trim_end() {
            "leak" => Finding::Leak,
            name => Finding::Error(ErrorKind::named(name).ok_or_else(|| {
                format!("a rule starts with one of leak, {}", ErrorKind::ALL.map(ErrorKind::name).join(", "))
            })?),
        };
        // The spaces added here let a dangling arrow show up as an empty pattern.
        let frames = format!(" {frames} ");
        let patterns: Vec<&str> = frames.split(CALLED_FROM).map(str::trim).collect();
        let runs: Vec<Vec<Pattern>> = patterns
            .split(|&pattern| pattern == ANY_FRAMES)
            .filter(|run| !run.is_empty())
            .map(|run| run.iter().map(|pattern| Pattern::new(pattern)).collect())
            .collect();
        if runs.is_empty() || patterns.contains(&"") {
            return Err("a pattern is missing".into());
        }
        Ok(Self { text: line.to_owned(), finding, runs })
    }

    fn matches(&self, stack: &[FrameId]) -> bool {
        // Taking each run at its earliest place leaves the most room for the next.
        let after = |rest: usize, run: &Vec<Pattern>| {
            let fits =
                |window: &[FrameId]| window.iter().zip(run).all(|(id, pattern)| pattern.by_frame[id.index()]);
            stack[rest..].windows(run.len()).position(fits).map(|start| rest + start + run.len())
        };
        self.runs.iter().flatten().all(|pattern| pattern.matches_any)
            && self.runs.iter().try_fold(0, after).is_some()
    }
}

/// A substring in which `*` stands for any text, perhaps anchored by a leading `^` or a trailing `$`.
#[derive(Debug)]
struct Pattern {
    /// What lies between the stars. An end without an anchor counts as a star.
    pieces: Vec<String>,
    /// Whether it matches each of the frames seen so far.
    by_frame: Vec<bool>,
    matches_any: bool,
}

impl Pattern {
    fn new(text: &str) -> Self {
        let text = text.strip_prefix('^').map_or_else(|| format!("*{text}"), str::to_owned);
        let text = text.strip_suffix('$').map_or_else(|| format!("{text}*"), str::to_owned);
        Self {
            pieces: text.split('*').map(str::to_owned).collect(),
            by_frame: Vec::new(),
            matches_any: false,
        }
    }

    fn learn(&mut self, frame: &Frame) {
        let matches = self.matches_frame(frame);
        self.by_frame.push(matches);
        self.matches_any |= matches;
    }

    fn matches_frame(&self, frame: &Frame) -> bool {
        [&frame.function, &frame.file, &frame.module_path]
            .into_iter()
            .flatten()
            .any(|text| self.matches(text))
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = self.pieces.as_slice() else {
            return self.pieces[0] == text;
        };
        text.strip_prefix(first.as_str())
            .and_then(|rest| {
                middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
            })
            .is_some_and(|rest| rest.ends_with(last.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suppresses(rules: &str, functions: &[&str]) -> bool {
        let frames: Vec<Frame> =
            functions.iter().map(|&name| Frame { function: Some(name.into()), ..Frame::default() }).collect();
        let stack: Vec<FrameId> = (0..frames.len()).map(FrameId::new).collect();
        let mut suppressions = Suppressions::default();
        suppressions.add(rules, "rules").unwrap();
        suppressions.rule_for(Finding::Leak, &stack, &frames).is_some()
    }

    fn complaint(rules: &str) -> String {
        Suppressions::default().add(rules, "rules").unwrap_err().to_string()
    }

    #[test]
    fn a_pattern_is_a_substring_unless_anchored() {
        assert!(suppresses("leak:cache", &["fill_cache_line"]));
        assert!(suppresses("leak:^fill*line$", &["fill_cache_line"]));
        assert!(!suppresses("leak:^cache", &["fill_cache_line"]));
        assert!(!suppresses("leak:cache$", &["fill_cache_line"]));
        assert!(!suppresses("overflow:cache", &["fill_cache_line"]));
    }

    #[test]
    fn a_pattern_sees_files_and_modules() {
        let frame = Frame {
            file: Some("src/font.c".into()),
            module_path: Some("/usr/lib/libtype.so.6".into()),
            ..Frame::default()
        };
        assert!(Pattern::new("src/*.c").matches_frame(&frame));
        assert!(Pattern::new("libtype.so").matches_frame(&frame));
        assert!(!Pattern::new("libother").matches_frame(&frame));
    }

    #[test]
    fn a_rule_spans_frames_in_order() {
        let stack = ["copy", "parse", "load", "main"];
        assert!(suppresses("leak:copy <- parse", &stack));
        assert!(suppresses("leak:copy <- ... <- main", &stack));
        assert!(suppresses("leak:parse <- ... <- load", &stack));
        assert!(!suppresses("leak:copy <- load", &stack));
        assert!(!suppresses("leak:parse <- copy", &stack));
    }

    #[test]
    fn files_saved_on_other_systems_read_the_same() {
        assert!(suppresses("# known\rleak:size\r", &["size"]));
        assert!(suppresses("\u{feff}# café\r\n\r\n  leak: größe$ \t\r\n", &["größe"]));
    }

    #[test]
    fn a_bad_line_is_named() {
        assert!(
            complaint("# fine\n\nleek:x").starts_with("rules:3: a rule starts with one of leak, double-free")
        );
        assert_eq!(complaint("leak:"), "rules:1: a pattern is missing: \"leak:\"");
        assert!(complaint("leak:a <-").contains("a pattern is missing"));
        assert!(complaint("leak:...").contains("a pattern is missing"));
        assert!(complaint("{\n name\n").contains("Valgrind"));
    }

    fn random_text(random: &mut fastrand::Rng, words: &[&str], most: usize) -> String {
        (0..random.usize(..=most)).map(|_| words[random.usize(..words.len())]).collect()
    }

    #[test]
    fn patterns_agree_with_a_backtracking_matcher() {
        fn glob(pattern: &[u8], text: &[u8]) -> bool {
            match pattern {
                [] => text.is_empty(),
                [b'*', rest @ ..] => (0..=text.len()).any(|skip| glob(rest, &text[skip..])),
                [byte, rest @ ..] => text.first() == Some(byte) && glob(rest, &text[1..]),
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pattern = random_text(&mut random, &["a", "b", "é", "*"], 5);
            let text = random_text(&mut random, &["a", "b", "é"], 6);
            let anchored = Pattern::new(&format!("^{pattern}$")).matches(&text);
            assert_eq!(anchored, glob(pattern.as_bytes(), text.as_bytes()), "^{pattern}$ on {text}");
            let loose = Pattern::new(&pattern).matches(&text);
            assert_eq!(
                loose,
                glob(format!("*{pattern}*").as_bytes(), text.as_bytes()),
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn any_text_is_accepted_or_refused_with_a_line_number() {
        let words = [
            "leak:", "leak", ":", "\n", "\r\n", " <- ", "<-", "...", "*", "^", "$", "#", " ", "é", "a", "\0",
        ];
        let frames = [Frame { function: Some("aéa".into()), ..Frame::default() }];
        let mut random = fastrand::Rng::with_seed(2);
        let mut suppressed = 0;
        for _ in 0..20_000 {
            let text = format!("leak:{}", random_text(&mut random, &words, 8));
            let mut suppressions = Suppressions::default();
            if let Err(error) = suppressions.add(&text, "f") {
                let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
                assert!((1..=text.lines().count()).contains(&line), "{error} for {text:?}");
            }
            let stack = [FrameId::new(0); 3];
            suppressed += usize::from(suppressions.rule_for(Finding::Leak, &stack, &frames).is_some());
        }
        assert!(suppressed > 100);
    }
}
