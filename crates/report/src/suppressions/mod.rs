//! Rules for findings to leave out of a report, in LeakSanitizer's format or Valgrind's. One file may have both.

mod lsan;
mod valgrind;

use std::path::{Path, PathBuf};

pub use self::lsan::write;
use crate::InputError;
use crate::protocol::ErrorKind;
use crate::report::{Frame, Stack};

const ANY_FRAMES: &str = "...";

/// A list of rules.
#[derive(Debug, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
    /// The files that have been read.
    files: Vec<PathBuf>,
    /// How many of the reporter's frames the patterns have been tried on.
    frames_seen: usize,
}

/// What a rule applies to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    /// A lost block that no other points to, or a member of a lost cycle that nothing else points to.
    DirectLeak,
    IndirectLeak,
    Error(ErrorKind),
}

/// Where in a stack the first frames of a rule must be.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Anywhere,
    AtAllocator,
}

#[derive(Debug)]
struct Rule {
    /// How a report names it.
    text: String,
    /// Its file and line.
    origin: String,
    findings: Vec<Finding>,
    start: Start,
    /// Runs of adjacent frames. Any number of frames may lie between and after the runs.
    runs: Vec<Vec<Pattern>>,
    has_matched: bool,
}

impl Suppressions {
    /// Adds the rules in the file at `path`, unless they have been added.
    pub fn add_file(&mut self, path: &Path) -> Result<(), InputError> {
        if self.has_file(path) {
            return Ok(());
        }
        self.files.push(identity(path));
        let origin = path.display().to_string();
        let bytes = std::fs::read(path)
            .map_err(|error| InputError(format!("cannot read suppressions from {origin}: {error}")))?;
        self.add(&String::from_utf8_lossy(&bytes), &origin)
    }

    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.files.contains(&identity(path))
    }

    /// Adds the rules in `text`. An error names `origin` and the line.
    pub fn add(&mut self, text: &str, origin: &str) -> Result<(), InputError> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let mut lines =
            (1..).zip(lines.map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let complain = |(number, line): (usize, &str), why: &str| {
            let shown: String = line.chars().take(80).collect();
            InputError(format!("{origin}:{number}: {why}: {shown:?}"))
        };
        while let Some(first @ (number, line)) = lines.next() {
            let rule = if line == "{" {
                let mut block = Vec::new();
                loop {
                    match lines.next() {
                        Some((_, "}")) => break,
                        Some((_, "{")) | None => return Err(complain(first, "the rule has no `}`")),
                        Some(line) => block.push(line),
                    }
                }
                valgrind::parse(&Vec::from_iter(block.iter().map(|&(_, line)| line)))
                    .map_err(|(index, why)| complain(block.get(index).copied().unwrap_or(first), why))?
            } else {
                Some(lsan::parse(line).map_err(|why| complain(first, &why))?)
            };
            self.rules.extend(rule.map(|rule| Rule { origin: format!("{origin}:{number}"), ..rule }));
        }
        Ok(())
    }

    /// The text of the first rule that suppresses `finding` at `stack`. `frames` may only grow between calls.
    pub(crate) fn rule_for(&mut self, finding: Finding, stack: &Stack, frames: &[Frame]) -> Option<&str> {
        // Many stacks share a frame, so each pattern meets each frame's text once.
        if self.frames_seen < frames.len() {
            for pattern in self.rules.iter_mut().flat_map(|rule| &mut rule.runs).flatten() {
                pattern.learn(frames);
            }
            self.frames_seen = frames.len();
        }
        let mut first = None;
        for rule in &mut self.rules {
            let is_of_interest = first.is_none() || !rule.has_matched;
            if is_of_interest && rule.findings.contains(&finding) && rule.matches(stack) {
                rule.has_matched = true;
                first.get_or_insert(rule.text.as_str());
            }
        }
        first
    }

    /// The origin and text of each rule that has matched nothing.
    pub(crate) fn unused(&self) -> impl Iterator<Item = (String, String)> {
        let unused = self.rules.iter().filter(|rule| !rule.has_matched);
        unused.map(|rule| (rule.origin.clone(), rule.text.clone()))
    }
}

/// One path for all the names of a file. A pipe has only the name that it was given by.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

impl Rule {
    fn new(text: &str, findings: Vec<Finding>, start: Start, runs: Vec<Vec<Pattern>>) -> Self {
        Self { text: text.to_owned(), origin: String::new(), findings, start, runs, has_matched: false }
    }

    fn matches(&self, stack: &Stack) -> bool {
        if !self.runs.iter().flatten().all(Pattern::may_match) {
            return false;
        }
        // Depth 0 is the allocator. Taking each run at its earliest place leaves the most room for the next.
        let mut next = 0;
        for (index, run) in self.runs.iter().enumerate() {
            let last = if index == 0 && self.start == Start::AtAllocator { 0 } else { stack.frames.len() };
            let fits = |&start: &usize| run.iter().zip(start..).all(|(it, depth)| it.matches(stack, depth));
            let Some(start) = (next..=last).find(fits) else { return false };
            next = start + run.len();
        }
        true
    }
}

#[derive(Debug)]
enum Test {
    Lsan(lsan::Template),
    Valgrind(valgrind::Location),
}

/// What one frame of a stack must look like.
#[derive(Debug)]
struct Pattern {
    test: Test,
    /// Whether it matches each of the frames seen so far.
    by_frame: Vec<bool>,
    matches_a_frame: bool,
}

impl Pattern {
    fn new(test: Test) -> Self {
        Self { test, by_frame: Vec::new(), matches_a_frame: false }
    }

    fn learn(&mut self, frames: &[Frame]) {
        for frame in &frames[self.by_frame.len()..] {
            let matches = match &self.test {
                Test::Lsan(template) => template.matches_frame(frame),
                Test::Valgrind(location) => location.matches(frame),
            };
            self.by_frame.push(matches);
            self.matches_a_frame |= matches;
        }
    }

    fn may_match(&self) -> bool {
        self.matches_a_frame || matches!(self.test, Test::Valgrind(_))
    }

    fn matches(&self, stack: &Stack, depth: usize) -> bool {
        match (depth.checked_sub(1), &self.test) {
            (Some(index), _) => stack.frames.get(index).is_some_and(|id| self.by_frame[id.index()]),
            (None, Test::Valgrind(location)) => {
                location.matches_allocator(stack.called.as_deref().unwrap_or("???"))
            }
            (None, Test::Lsan(_)) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::lsan::Template;
    use super::*;
    use crate::report::FrameId;

    fn suppresses(rules: &str, functions: &[&str]) -> bool {
        let frames: Vec<Frame> =
            functions.iter().map(|&name| Frame { function: Some(name.into()), ..Frame::default() }).collect();
        let stack =
            Stack { frames: (0..frames.len()).map(FrameId::new).collect(), called: Some("malloc".into()) };
        let mut suppressions = Suppressions::default();
        suppressions.add(rules, "rules").unwrap();
        suppressions.rule_for(Finding::DirectLeak, &stack, &frames).is_some()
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
        assert!(Template::new("src/*.c").matches_frame(&frame));
        assert!(Template::new("libtype.so").matches_frame(&frame));
        assert!(!Template::new("libother").matches_frame(&frame));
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
        assert_eq!(complaint("{\n name\n"), "rules:1: the rule has no `}`: \"{\"");
        assert!(complaint("{\nname\nMemcheck:Leak\n\nfn:malloc\n}").starts_with("rules:5: a frame is"));
    }

    #[test]
    fn a_valgrind_rule_starts_at_the_allocator() {
        let applies = |body: &str| {
            let rule = format!("{{\r\n\tname\r\n\t{}\r\n}}\r\n", body.replace(' ', "\r\n\t"));
            suppresses(&rule, &["__strdup", "parse", "load", "main"])
        };
        assert!(applies("Memcheck:Leak fun:malloc fun:strdup fun:pa?s*"));
        assert!(applies("Memcheck:Leak match-leak-kinds:reachable,definite fun:*alloc ... fun:load"));
        assert!(applies("Memcheck:Leak ... fun:load fun:main obj:*/libc.so.6"));
        assert!(applies("Memcheck:Leak obj:*/vgpreload_memcheck-amd64-linux.so obj:* fun:parse"));
        assert!(!applies("Memcheck:Leak fun:strdup"));
        assert!(!applies("Memcheck:Leak fun:calloc ... fun:load"));
        assert!(!applies("Memcheck:Leak fun:malloc ... fun:loa"));
        assert!(!applies("Memcheck:Leak match-leak-kinds:possible,reachable fun:malloc"));
        assert!(!applies("Memcheck:Param write(buf) fun:malloc"));
        assert!(!applies("Helgrind:Race fun:malloc"));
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
            let anchored = Template::new(&format!("^{pattern}$")).matches(&text);
            assert_eq!(anchored, glob(pattern.as_bytes(), text.as_bytes()), "^{pattern}$ on {text}");
            let loose = Template::new(&pattern).matches(&text);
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
            "leak:",
            "leak",
            ":",
            "\n",
            "\r\n",
            " <- ",
            "<-",
            "...",
            "*",
            "^",
            "$",
            "#",
            " ",
            "é",
            "a",
            "\0",
            "\n{\n",
            "\n}\n",
            "Memcheck:Leak\n",
            "fun:",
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
            let stack = Stack { frames: vec![FrameId::new(0); 3], called: None };
            suppressed += usize::from(suppressions.rule_for(Finding::DirectLeak, &stack, &frames).is_some());
        }
        assert!(suppressed > 100);
    }
}
