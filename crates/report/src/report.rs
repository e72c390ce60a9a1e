//! What a report holds, whatever form it is written in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::rc::Rc;

use foldhash::HashMap;

use crate::LsanOptions;
use crate::process::{Process, Unchecked};
use crate::protocol::{ErrorKind, Reason};

/// One function of a stack. An inlined call has a frame of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub(crate) function: Option<String>,
    /// The mangled name, if the function has one.
    pub(crate) symbol: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) module_path: Option<String>,
    /// Where `module_path` leads, if it passes through a symbolic link.
    pub(crate) module_file: Option<Rc<str>>,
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

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// The blocks that one stack allocated, and the lost blocks that only they point to.
#[derive(Debug, Default)]
pub(crate) struct Group {
    pub direct: Amount,
    pub indirect: Amount,
    /// The indirect blocks, by the stacks that allocated them.
    pub held: HashMap<Stack, Amount>,
    /// If a direct leak is part of a cycle, the stacks around one such cycle, starting with its own.
    pub cycle: Vec<Stack>,
    /// Each process's share of the total.
    pub owners: Vec<(Rc<Process>, Amount)>,
}

impl Group {
    pub fn total(&self) -> Amount {
        self.direct + self.indirect
    }

    /// The stacks of the indirect blocks: those of the cycle in its order, and then the largest first.
    pub fn members(&self) -> Vec<(&Stack, Amount)> {
        let mut members: Vec<_> = self.held.iter().map(|(stack, &amount)| (stack, amount)).collect();
        members.sort_by_cached_key(|&(stack, amount)| {
            let step = self.cycle.iter().skip(1).position(|step| step == stack);
            (step.unwrap_or(self.cycle.len()), Reverse(amount), stack)
        });
        members
    }
}

#[derive(Debug, Default)]
pub(crate) struct Groups(HashMap<Stack, Group>);

impl Groups {
    pub fn add(&mut self, stack: Stack, more: Group) {
        let group = self.0.entry(stack).or_default();
        group.direct += more.direct;
        group.indirect += more.indirect;
        for (stack, amount) in more.held {
            *group.held.entry(stack).or_default() += amount;
        }
        if group.cycle.is_empty() {
            group.cycle = more.cycle;
        }
        for (process, amount) in more.owners {
            match group.owners.last_mut() {
                Some((last, share)) if Rc::ptr_eq(last, &process) => *share += amount,
                _ => group.owners.push((process, amount)),
            }
        }
    }

    fn merge(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
            return;
        }
        for (stack, group) in other.0 {
            self.add(stack, group);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sum(&self, part: impl Fn(&Group) -> Amount) -> Amount {
        self.0.values().map(part).sum()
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

/// What one suppression rule hid.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hidden {
    pub leaked: Amount,
    pub errors: u64,
}

/// The findings in one process, or in all the processes of a run.
#[derive(Debug, Default)]
pub struct Report {
    /// The processes whose heaps were searched for leaks, and on what occasion.
    pub(crate) checked: Vec<(Rc<Process>, Reason)>,
    pub(crate) leaks: Groups,
    pub(crate) reachable: Groups,
    pub(crate) errors: Vec<(Rc<Process>, HeapError)>,
    pub(crate) chain: Option<Chain>,
    pub(crate) suppressed: BTreeMap<String, Hidden>,
    /// The rules that matched nothing, each with the file and line that it is on.
    pub(crate) unused_rules: Vec<(String, String)>,
    /// The LeakSanitizer options of the last process that had a finding or a suppressed one.
    pub lsan_options: Option<Rc<LsanOptions>>,
    /// The processes that may have leaks which are not listed.
    pub unchecked: Vec<Unchecked>,
    /// What else went wrong.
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

    /// Whether it tells of no process at all.
    pub fn is_empty(&self) -> bool {
        self.checked.is_empty() && self.unchecked.is_empty()
    }

    /// Whether every check that should have been made was made in full.
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty() && self.unchecked.is_empty()
    }

    /// Whether something is missing that the run must not pass without.
    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty() || self.unchecked.iter().any(|unchecked| unchecked.is_error)
    }

    /// Whether reachable memory is listed.
    pub fn lists_reachable(&self) -> bool {
        !self.reachable.is_empty()
    }

    /// Adds `other`, which must come from the same [`Reporter`](crate::Reporter).
    pub fn merge(&mut self, other: Self) {
        self.checked.extend(other.checked);
        self.unchecked.extend(other.unchecked);
        self.lsan_options = other.lsan_options.or(self.lsan_options.take());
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
        hidden.leaked += more.leaked;
        hidden.errors += more.errors;
    }
}
