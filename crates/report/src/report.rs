//! What a report holds, whatever form it is written in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Add;

use foldhash::HashMap;

use crate::protocol::{ErrorKind, Reason};

/// One function of a stack. An inlined call has a frame of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) module_path: Option<String>,
    /// As the module's ELF file has it.
    pub(crate) address: u64,
    /// Whether the compiler merged this function into the next frame's.
    pub(crate) inlined: bool,
}

impl Frame {
    pub(crate) fn module(&self) -> Option<&str> {
        self.module_path.as_deref()?.rsplit('/').next()
    }

    /// `libz.so.1+0x4f2a`: what `addr2line` needs, once the debug file is at hand.
    pub(crate) fn site(&self) -> String {
        match self.module() {
            Some(module) => format!("{module}+{:#x}", self.address),
            None => format!("{:#x}", self.address),
        }
    }
}

/// An index into [`Reporter::frames`](crate::Reporter::frames).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(u32);

impl FrameId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Stack {
    /// Innermost first.
    pub frames: Vec<FrameId>,
    /// The function of the allocator that the innermost frame called.
    pub called: Option<String>,
}

/// Blocks, and the bytes that were requested for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            blocks: self.blocks.saturating_add(other.blocks),
        }
    }
}

/// The blocks that one stack allocated, and the lost blocks that only they point to.
#[derive(Debug, Default)]
pub(crate) struct Group {
    pub direct: Amount,
    pub indirect: Amount,
    pub pids: Vec<u32>,
}

impl Group {
    pub fn total(&self) -> Amount {
        self.direct + self.indirect
    }
}

#[derive(Debug, Default)]
pub(crate) struct Groups(HashMap<Stack, Group>);

impl Groups {
    pub fn add(&mut self, stack: Stack, more: Group) {
        let group = self.0.entry(stack).or_default();
        group.direct = group.direct + more.direct;
        group.indirect = group.indirect + more.indirect;
        group.pids.extend(more.pids);
        group.pids.dedup();
    }

    fn merge(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
        } else {
            other.0.into_iter().for_each(|(stack, group)| self.add(stack, group));
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sum(&self, part: impl Fn(&Group) -> Amount) -> Amount {
        self.0.values().map(part).fold(Amount::default(), Add::add)
    }

    pub fn largest_first(&self) -> Vec<(&Stack, &Group)> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_unstable_by_key(|&(stack, group)| (Reverse(group.total()), stack));
        groups
    }
}

/// Where an address lies, relative to a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub size: u64,
    pub offset: i64,
}

/// A misuse of the heap. `S` is a stack, before or after naming.
#[derive(Debug)]
pub(crate) struct HeapError<S = Stack> {
    pub pid: u32,
    pub kind: ErrorKind,
    /// The pointer that was freed, or the first damaged byte.
    pub address: u64,
    pub place: Option<Place>,
    pub detected: Option<S>,
    pub freed: Option<S>,
    pub allocated: Option<S>,
}

impl HeapError {
    pub fn stacks(&self) -> [(&'static str, Option<&Stack>); 3] {
        [("detected", &self.detected), ("freed", &self.freed), ("allocated", &self.allocated)]
            .map(|(name, stack)| (name, stack.as_ref()))
    }
}

/// A block on the way from a root to the block that was asked about.
#[derive(Debug)]
pub(crate) struct Link<S = Stack> {
    pub address: u64,
    pub size: u64,
    /// Where in this block the pointer to the next lies.
    pub next_at: Option<u64>,
    pub allocated: Option<S>,
}

/// The answer to "why is this alive?".
#[derive(Debug)]
pub(crate) struct Chain {
    /// In words. Without a root, nothing keeps the block alive.
    pub root: Option<String>,
    pub links: Vec<Link>,
}

/// A process whose heap was searched for leaks.
#[derive(Debug)]
pub(crate) struct Process {
    pub pid: u32,
    pub program: String,
    pub reason: Reason,
}

/// What one suppression rule hid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hidden {
    pub leaked: Amount,
    pub errors: u64,
}

/// The findings in one process, or in all the processes of a run.
#[derive(Debug, Default)]
pub struct Report {
    pub(crate) processes: Vec<Process>,
    pub(crate) leaks: Groups,
    pub(crate) reachable: Groups,
    pub(crate) errors: Vec<HeapError>,
    pub(crate) chain: Option<Chain>,
    pub(crate) suppressed: BTreeMap<String, Hidden>,
    /// Why the report is incomplete.
    pub failures: Vec<String>,
    /// What else its reader should know.
    pub notes: Vec<String>,
}

impl Report {
    /// A report that says only why there is none.
    pub fn failed(why: String) -> Self {
        Self { failures: vec![why], ..Self::default() }
    }

    /// Whether there is a leak or a heap error that no rule suppressed.
    pub fn has_findings(&self) -> bool {
        !self.leaks.is_empty() || !self.errors.is_empty()
    }

    /// Whether reachable memory is listed.
    pub fn lists_reachable(&self) -> bool {
        !self.reachable.is_empty()
    }

    /// Adds `other`, which must come from the same [`Reporter`](crate::Reporter).
    pub fn merge(&mut self, other: Self) {
        self.processes.extend(other.processes);
        self.leaks.merge(other.leaks);
        self.reachable.merge(other.reachable);
        self.errors.extend(other.errors);
        self.failures.extend(other.failures);
        self.notes.extend(other.notes);
        for (rule, hidden) in other.suppressed {
            self.suppress(&rule, hidden);
        }
    }

    pub(crate) fn suppress(&mut self, rule: &str, more: Hidden) {
        let hidden = self.suppressed.entry(rule.to_owned()).or_default();
        hidden.leaked = hidden.leaked + more.leaked;
        hidden.errors += more.errors;
    }
}
