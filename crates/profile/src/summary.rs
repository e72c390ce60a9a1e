//! The answer in one sentence, and the words that the text and the page share.

use std::collections::BTreeMap;
use std::fmt::Write;

use tidemark_report::counted;

use crate::guile;
use crate::profile::{Amount, Frame, Group, Holder, Profile, Stack, Step};
use crate::symbols::{ANONYMOUS, file_name};

/// `43.2 MB`, in powers of ten.
pub(crate) fn size(bytes: i64) -> String {
    let mut scaled = bytes as f64;
    for unit in ["B", "kB", "MB", "GB"] {
        if scaled.abs() < 999.5 {
            let decimals = usize::from(unit != "B" && scaled.abs() < 99.95);
            return format!("{scaled:.decimals$} {unit}");
        }
        scaled /= 1000.0;
    }
    format!("{scaled:.1} TB")
}

/// Tells the program's own frames from those of allocators and of the system's libraries.
pub(crate) struct Origins {
    is_allocator: Vec<bool>,
    is_library: Vec<bool>,
}

impl Origins {
    pub fn new(profile: &Profile) -> Self {
        let is_allocator = |frame: &Frame| {
            let name = frame.function.as_deref().unwrap_or_default();
            ["malloc", "calloc", "realloc", "operator new", "strdup"].iter().any(|word| name.contains(word))
        };
        let is_library = |frame: &Frame| {
            let starts = |text: &Option<String>, prefixes: &[&str]| {
                text.as_ref().is_some_and(|text| prefixes.iter().any(|prefix| text.starts_with(prefix)))
            };
            frame.function.is_none()
                || is_allocator(frame)
                || starts(&frame.file, &["/usr/include/", "/usr/lib/", "/usr/share/", "/rustc/"])
                || starts(&frame.file, &guile::OWN_SOURCES)
                || starts(&frame.module, &["libc.so", "libstdc++.so", guile::LIBRARY])
                || starts(&frame.function, &["std::", "alloc::", "core::", "__gnu_cxx::"])
        };
        Self {
            is_allocator: profile.frames.iter().map(is_allocator).collect(),
            is_library: profile.frames.iter().map(is_library).collect(),
        }
    }

    /// A stack from the innermost frame that says something about the program.
    pub fn own_frames<'a>(&self, stack: &'a Stack) -> &'a [usize] {
        let first_not = |flags: &[bool]| stack.frames.iter().position(|&frame| !flags[frame]);
        &stack.frames[first_not(&self.is_library).or_else(|| first_not(&self.is_allocator)).unwrap_or(0)..]
    }
}

impl Profile {
    /// A size, with a sign if it is a growth.
    pub(crate) fn change(&self, bytes: i64) -> String {
        let sign = if self.difference && bytes > 0 { "+" } else { "" };
        format!("{sign}{}", size(bytes))
    }

    /// "43.2 MB more, allocated in `login`, held by `recent_visits`."
    pub(crate) fn headline(&self) -> String {
        let holder = self.holders.first();
        let largest = holder.map(|holder| holder.live).or(self.stacks.first().map(|stack| stack.live));
        let Some(Amount { bytes: bytes @ 1.., .. }) = largest else {
            return if self.difference { "Nothing grew." } else { "Nothing is alive." }.into();
        };
        let mut sentence = format!("{} {}", size(bytes), if self.difference { "more" } else { "alive" });
        if let Some(function) = self.chief_function() {
            write!(sentence, ", allocated in `{function}`").expect("a string takes any text");
        }
        match holder {
            Some(Holder { name, module: Some(_), doubtful: false, .. }) => {
                format!("{sentence}, held by `{name}`.")
            }
            Some(holder) => format!("{sentence}, held by {}.", holder.title()),
            None => sentence + ".",
        }
    }

    /// The function that best accounts for the largest holder, or without holders for the largest stack.
    ///
    /// A helper that also allocates for other holders, or that makes only a part of this one's, yields to its caller.
    fn chief_function(&self) -> Option<String> {
        const CANDIDATES: usize = 3;
        let origins = Origins::new(self);
        let share = |stack: &Stack| match self.holders.is_empty() {
            true => stack.live.bytes,
            false => stack.held.iter().find(|held| held.holder == 0).map_or(0, |held| held.live.bytes),
        };
        let largest = self.stacks.iter().filter(|stack| share(stack) > 0).max_by_key(|stack| share(stack))?;
        let names: Vec<_> = self.frames.iter().map(Frame::name).collect();
        let mut best: Option<(&str, i64)> = None;
        let (innermost, callers) = origins.own_frames(largest).split_first()?;
        let own_callers = callers.iter().filter(|&&frame| !origins.is_library[frame]);
        for &frame in [innermost].into_iter().chain(own_callers).take(CANDIDATES) {
            let name = &names[frame];
            let through =
                self.stacks.iter().filter(|stack| stack.frames.iter().any(|&it| names[it] == *name));
            let score: i64 =
                through.map(|stack| share(stack) - (stack.live.bytes - share(stack)).max(0)).sum();
            if best.is_none_or(|(_, best)| !is_vague(name) && score > best + best.abs() / 16) {
                best = Some((name, score));
            }
        }
        best.map(|(name, _)| name.to_owned())
    }

    /// What the profile is of, and its totals.
    pub(crate) fn overview(&self) -> [String; 2] {
        let name = file_name(&self.program);
        let mut subject = format!("{name} (process {})", self.pid);
        if !self.difference {
            subject += &format!(" at {}", self.taken_at);
        }
        if self.seconds != 0.0 {
            subject += &format!(", {} {:.1} s", if self.difference { "over" } else { "after" }, self.seconds);
        }
        let mut totals = format!("{} alive in {}", self.change(self.live.bytes), objects(self.live));
        // The other two totals are estimates, and cannot truly be less than what is alive.
        let estimate = |bytes: i64| size(bytes.max(self.live.bytes));
        if self.peak_bytes > 0 {
            totals += &format!("; peak {} at {:.1} s", estimate(self.peak_bytes), self.peak_seconds);
        }
        if self.allocated.bytes > 0 {
            totals += &format!("; {} allocated", estimate(self.allocated.bytes));
        }
        [subject, totals]
    }

    /// Whether the program had emptied its heap before it ended, as interpreters do, so that the holders say little.
    pub(crate) fn was_emptied(&self) -> bool {
        const LEAST_PEAK: i64 = 8 << 20;
        self.taken_at == "exit" && self.peak_bytes > LEAST_PEAK && self.live.bytes < self.peak_bytes / 20
    }

    /// The largest sizes of the timeline, and its pauses.
    pub(crate) fn footprint(&self) -> Option<String> {
        let last = self.timeline.last()?;
        let heap = self.timeline.iter().map(|moment| moment.heap_bytes).max()?;
        let resident = self.timeline.iter().map(|moment| moment.resident_bytes).max()?;
        let mut text = format!("heap at most {}, resident {}", size(heap as i64), size(resident as i64));
        if last.pauses > 0 {
            text +=
                &format!("; {}, {:.0} ms in all", counted(last.pauses, "pause"), last.pause_seconds * 1e3);
        }
        Some(text)
    }

    /// For each holder, the path to the largest of its groups that has one.
    pub(crate) fn chief_paths(&self) -> BTreeMap<usize, &[Step]> {
        let mut all: Vec<_> = self.stacks.iter().flat_map(|stack| &stack.held).collect();
        all.retain(|held| !held.path.is_empty());
        all.sort_by_key(|held| held.live.bytes);
        all.into_iter().map(|held| (held.holder, &held.path[..])).collect()
    }
}

/// Whether a name says nothing about what is allocated: `main`, `app::main`, `__crystal_main` or `lambda`.
fn is_vague(name: &str) -> bool {
    name == ANONYMOUS || name.rsplit([':', '_', '.']).next() == Some("main")
}

pub(crate) fn objects(amount: Amount) -> String {
    let sign = if amount.objects < 0 { "-" } else { "" };
    format!("{sign}{}", counted(amount.objects.unsigned_abs(), "object"))
}

impl Holder {
    pub(crate) fn title(&self) -> String {
        if self.doubtful { format!("a doubtful word in {}", self.name) } else { self.name.clone() }
    }
}

fn origin(function: &Option<String>) -> String {
    function.as_ref().map_or(String::new(), |function| format!(" from {function}"))
}

impl Group {
    pub(crate) fn title(&self) -> String {
        let shared = if self.shared { ", shared with another root" } else { "" };
        format!("{} of {}{}{shared}", objects(self.own), size(self.size as i64), origin(&self.allocated_in))
    }
}

/// `-> 32 B from login (x 150) -> 208 B from text`.
pub(crate) fn path(steps: &[Step]) -> String {
    let step = |step: &Step| match (step.size, step.objects) {
        (0, objects) => format!("-> ({})", counted(objects, "object")),
        (bytes, 1) => format!("-> {}{}", size(bytes as i64), origin(&step.allocated_in)),
        (bytes, objects) => format!("-> {}{} (x {objects})", size(bytes as i64), origin(&step.allocated_in)),
    };
    steps.iter().map(step).collect::<Vec<_>>().join(" ")
}
