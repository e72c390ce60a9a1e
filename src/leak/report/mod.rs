//! What a check found, and its way to someone who can put names to it.
//!
//! The process knows only addresses. It sends them as a [`Record`] to the first of these that works:
//!
//! 1. the command line that started it, over a [`socket`];
//! 2. a `tidemark report` that it starts itself ([`reporter`]);
//! 3. its own standard error, as [`plain`] text with names from the symbol tables.
//!
//! No file is written, so there is no path that another user could plant.

pub mod launch;
mod plain;
pub mod protocol;
mod reporter;
pub mod socket;
pub mod surroundings;
mod wire;

use crate::array::Array;
pub use crate::inspect::{Label, NO_MEMORY};
use crate::sys::linux::file::File;
use crate::unwind::StackId;
use core::fmt;
pub use protocol::{ErrorKind, Reason};
pub use surroundings::remember_surroundings;

/// The status of a process that would have succeeded, but for a finding.
const FINDING_STATUS: u8 = 23;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub blocks: usize,
    pub bytes: usize,
}

impl core::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
    }
}

/// A misuse of the heap.
#[derive(Clone, Copy)]
pub struct HeapError {
    pub kind: ErrorKind,
    /// The pointer that was passed, or the first damaged byte.
    pub address: usize,
    /// The start and size of the block concerned.
    pub block: Option<(usize, usize)>,
    /// Where it was detected, freed and allocated.
    pub stacks: [Option<StackId>; 3],
}

#[derive(Clone, Copy)]
pub enum Entry {
    /// Lost blocks from one stack, and those that only they lead to.
    Leak {
        stack: StackId,
        direct: Amount,
        indirect: Amount,
    },
    /// Indirect blocks of the last `Leak`, from one stack, that blocks from the stack `holder` point to.
    Held {
        holder: StackId,
        stack: StackId,
        amount: Amount,
        in_cycle: bool,
    },
    /// The next stack on the way round the last `Leak`'s cycle.
    Step(StackId),
    Reachable {
        stack: StackId,
        amount: Amount,
    },
    Error(HeapError),
    /// The word at which a chain starts.
    Root {
        label: Label,
        address: usize,
    },
    /// A block of a chain, and where in it the pointer to the next one lies.
    Link {
        address: usize,
        size: usize,
        offset: Option<usize>,
        stack: Option<StackId>,
    },
    Suppressions(&'static [u8]),
    /// Options in LeakSanitizer's form. Later ones override earlier ones.
    Options(&'static [u8]),
    /// Why the check may have missed leaks.
    Omission(&'static str),
    /// Why the check could not be made.
    Failure(&'static str),
}

/// What one process has to say at one moment.
pub struct Record {
    reason: Reason,
    entries: Array<Entry>,
    failure: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    Findings,
    Failed,
}

/// What the reader of a record made of it, after suppressions.
#[derive(Clone, Copy)]
pub struct Answer {
    pub outcome: Outcome,
    /// The status that the process should end with in place of zero.
    pub status: u8,
}

impl Answer {
    fn receive(socket: &File) -> Option<Self> {
        let [outcome, status] = socket::receive(socket)?;
        let outcome = *[Outcome::Clean, Outcome::Findings, Outcome::Failed].get(usize::from(outcome))?;
        Some(Self { outcome, status })
    }
}

impl Record {
    pub const fn new(reason: Reason) -> Self {
        Self { reason, entries: Array::new(), failure: None }
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn add(&mut self, entry: Entry) {
        if self.entries.push(entry).is_err() {
            self.fail(NO_MEMORY);
        }
    }

    pub fn fail(&mut self, why: &'static str) {
        self.failure = Some(why);
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().copied().chain(self.failure.map(Entry::Failure))
    }

    /// Sends the record to whoever will read it, and waits for the answer.
    pub fn deliver(&self) -> Answer {
        if let Some(answer) = socket::to_listener().and_then(|(socket, token)| self.send(&socket, token)) {
            return answer;
        }
        let silent = self.reason != Reason::Why
            && self.entries().all(|entry| matches!(entry, Entry::Suppressions(_) | Entry::Options(_)));
        if silent && !reporter::has_options() {
            return Answer { outcome: Outcome::Clean, status: 0 };
        }
        let errors = surroundings::standard_error();
        reporter::start(errors.as_ref())
            .and_then(|socket| self.send(&socket, b"-"))
            .unwrap_or_else(|| plain::print(self, errors.as_ref()))
    }

    /// Sends the record over a connection, and waits for the answer.
    pub fn send(&self, socket: &File, token: &[u8]) -> Option<Answer> {
        self.post(socket, token)?;
        Answer::receive(socket)
    }

    fn post(&self, socket: &File, token: &[u8]) -> Option<()> {
        socket::send(socket, &wire::encode(self, token).0)?;
        socket::finish(socket)
    }
}

/// Tells the command line, if there is one, to expect a report from this process.
pub fn announce(reason: Reason) {
    if let Some((socket, token)) = socket::to_listener() {
        Record::new(reason).post(&socket, token);
    }
}

/// Text that grows for as long as there is memory.
struct Output(Array<u8>);

impl Output {
    fn bytes(&mut self, bytes: &[u8]) -> fmt::Result {
        self.0.extend_from_slice(bytes).map_err(|_| fmt::Error)
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes(text.as_bytes())
    }
}

/// The name of a [`Function`](crate::leak::terms::Function), by its number.
fn function_name(number: usize) -> &'static str {
    [
        "-",
        "malloc",
        "calloc",
        "realloc",
        "memalign",
        "new",
        "new[]",
        "gc_malloc",
        "free",
        "delete",
        "delete[]",
    ][number]
}
