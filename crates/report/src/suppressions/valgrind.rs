//! Valgrind's format, in which a rule is a block that starts at the allocator's own frame.
//!
//! ```text
//! {
//!    a name
//!    Memcheck:Leak
//!    match-leak-kinds: definite
//!    fun:malloc
//!    ...
//!    obj:*/libglib-2.0.so*
//! }
//! ```

use wildmatch::WildMatch;

use super::{ANY_FRAMES, Finding, Pattern, Rule, Start, Test};
use crate::protocol::ErrorKind;
use crate::report::Frame;

/// One line of a rule's stack.
#[derive(Debug)]
pub(super) enum Location {
    Function(WildMatch),
    Object(WildMatch),
    Source(WildMatch, Option<u32>),
}

impl Location {
    fn parse(line: &str) -> Option<Self> {
        Some(match line.split_once(':')? {
            ("fun", name) => Self::Function(WildMatch::new(name.trim_start())),
            ("obj", path) => Self::Object(WildMatch::new(path.trim_start())),
            ("src", place) => match place.rsplit_once(':') {
                Some((file, line)) => Self::Source(WildMatch::new(file), Some(line.parse().ok()?)),
                None => Self::Source(WildMatch::new(place), None),
            },
            _ => return None,
        })
    }

    pub fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::Function(pattern) => {
                // Valgrind knows glibc's `__strdup` by its public alias, and calls a nameless function `???`.
                let name = frame.function.as_deref().unwrap_or("???");
                let names = [Some(name), name.strip_prefix("__"), frame.symbol.as_deref()];
                names.into_iter().flatten().any(|name| pattern.matches(name))
            }
            Self::Object(pattern) => {
                let path = frame.module_path.as_deref().unwrap_or("???");
                pattern.matches(path) || frame.module_file.as_ref().is_some_and(|file| pattern.matches(file))
            }
            Self::Source(pattern, line) => {
                let name = frame.file.as_ref().and_then(|file| file.rsplit('/').next());
                name.is_some_and(|name| pattern.matches(name)) && (line.is_none() || *line == frame.line)
            }
        }
    }

    /// Whether it matches the frame that Valgrind would show for the allocator's function `called`.
    pub fn matches_allocator(&self, called: &str) -> bool {
        let symbols: &[&str] = match called {
            "memalign" => &["memalign", "posix_memalign", "aligned_alloc", "valloc"],
            "new" => &["_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t"],
            "new[]" => &["_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t"],
            "delete" => &["_ZdlPv", "_ZdlPvm"],
            "delete[]" => &["_ZdaPv", "_ZdaPvm"],
            "realloc" => &["realloc", "reallocarray"],
            _ => &[called],
        };
        match self {
            Self::Function(pattern) => symbols.iter().any(|symbol| pattern.matches(symbol)),
            Self::Object(pattern) => pattern.matches("") || pattern.to_string().contains("vgpreload"),
            Self::Source(..) => false,
        }
    }
}

/// Reads the lines between a rule's braces. A rule for a fault that we never report gives `None`.
/// An error has the index of its line.
pub(super) fn parse(lines: &[&str]) -> Result<Option<Rule>, (usize, &'static str)> {
    let [name, kind, rest @ ..] = lines else {
        return Err((0, "a rule has a name, a kind such as `Memcheck:Leak`, and frames"));
    };
    let (tools, kind) = kind.split_once(':').ok_or((1, "expected a kind such as `Memcheck:Leak`"))?;
    if !tools.split(',').any(|tool| tool.trim() == "Memcheck") {
        return Ok(None);
    }
    let leak_kinds = rest.first().and_then(|line| line.strip_prefix("match-leak-kinds:"));
    let findings = match kind.trim() {
        "Leak" => leak_findings(leak_kinds.unwrap_or("all"))
            .ok_or((2, "a kind of leak is definite, indirect, possible, reachable, all or none"))?,
        "Free" => [ErrorKind::DoubleFree, ErrorKind::InvalidFree, ErrorKind::MismatchedFree]
            .map(Finding::Error)
            .to_vec(),
        _ => Vec::new(),
    };
    if findings.is_empty() {
        return Ok(None);
    }

    let first_frame = 2 + usize::from(leak_kinds.is_some());
    let mut runs = vec![Vec::new()];
    for (index, &line) in lines.iter().enumerate().skip(first_frame) {
        if line == ANY_FRAMES {
            runs.push(Vec::new());
            continue;
        }
        let location = Location::parse(line).ok_or((index, "a frame is `fun:`, `obj:`, `src:` or `...`"))?;
        runs.last_mut().expect("there is always a run").push(Pattern::new(Test::Valgrind(location)));
        // Our stacks end here.
        if line == "fun:main" {
            break;
        }
    }
    let start = if runs[0].is_empty() { Start::Anywhere } else { Start::AtAllocator };
    runs.retain(|run| !run.is_empty());
    if runs.is_empty() {
        return Err((0, "the rule has no frame"));
    }
    Ok(Some(Rule::new(name, findings, start, runs)))
}

/// A block with only interior pointers, which Valgrind calls possibly lost, is reachable to us.
fn leak_findings(kinds: &str) -> Option<Vec<Finding>> {
    let mut findings = Vec::new();
    for kind in kinds.split(',') {
        match kind.trim() {
            "all" => findings.extend([Finding::DirectLeak, Finding::IndirectLeak]),
            "definite" => findings.push(Finding::DirectLeak),
            "indirect" => findings.push(Finding::IndirectLeak),
            "possible" | "reachable" | "none" => {}
            _ => return None,
        }
    }
    Some(findings)
}
