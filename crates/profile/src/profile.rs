//! A profile, which is also its JSON form. `docs/heap.md` describes the fields.

use std::io::{self, Write};
use std::ops::{AddAssign, Neg};

use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: &str = "tidemark-heap";
pub(crate) const VERSION: u64 = 1;

/// A heap at one moment, or the difference between two.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) format: String,
    pub(crate) version: u64,
    /// Whether each amount is what was added since an earlier profile.
    pub(crate) difference: bool,
    pub(crate) program: String,
    pub(crate) pid: u64,
    pub(crate) taken_at: String,
    pub(crate) seconds: f64,
    pub(crate) stopped_seconds: f64,
    /// The mean number of bytes between samples, which is 1 if every allocation was recorded.
    pub(crate) sample_interval: u64,
    pub(crate) live: Amount,
    pub(crate) allocated: Amount,
    pub(crate) peak_bytes: i64,
    pub(crate) peak_seconds: f64,
    pub(crate) holders: Vec<Holder>,
    pub(crate) stacks: Vec<Stack>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) timeline: Vec<Moment>,
    /// What the reader should know about the profile's limits.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub bytes: i64,
    pub objects: i64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.objects += other.objects;
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self { bytes: -self.bytes, objects: -self.objects }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// In hexadecimal, as the module's file has it.
    pub address: String,
}

impl Frame {
    pub fn name(&self) -> String {
        match (&self.function, &self.module) {
            (Some(function), _) => function.clone(),
            (None, Some(module)) => format!("{module}+{}", self.address),
            (None, None) => self.address.clone(),
        }
    }

    /// The frame without its address, if it has a name. That is the same in another run or build.
    pub fn identity(&self) -> Self {
        let address = if self.function.is_some() { String::new() } else { self.address.clone() };
        Self { address, ..self.clone() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stack {
    /// Indices into [`Profile::frames`], innermost first.
    pub frames: Vec<usize>,
    pub live: Amount,
    pub allocated: Amount,
    pub peak_bytes: i64,
    /// The live memory by holder, largest first.
    pub held: Vec<Held>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Held {
    /// An index into [`Profile::holders`].
    pub holder: usize,
    pub live: Amount,
    /// The way from the holder to the nearest of these objects. Only large groups have one.
    pub path: Vec<Step>,
}

/// A run of like objects on a path, each pointing to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub objects: u64,
    /// The size of each, or zero if they stand for a part of the path that is left out.
    pub size: u64,
    pub allocated_in: Option<String>,
}

/// A root, such as a global variable or a thread's stack.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub name: String,
    /// The program or library, if the holder is a variable of that name.
    pub module: Option<String>,
    /// Whether its words may be no pointers at all.
    pub doubtful: bool,
    /// All that is nearer to this root than to another of its strength.
    pub live: Amount,
    /// The part of that which it dominates.
    pub retained_bytes: i64,
    pub groups: Vec<Group>,
}

/// Objects of about one size, at one place in the dominator tree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Group {
    pub size: u64,
    /// Where most of them come from, if any was sampled.
    pub allocated_in: Option<String>,
    /// Whether another root reaches them too.
    pub shared: bool,
    pub own: Amount,
    /// With all that they dominate.
    pub retained_bytes: i64,
    pub groups: Vec<Group>,
}

/// The sizes are the largest since the moment before, and the pauses count from the start.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub seconds: f64,
    pub in_use_bytes: u64,
    pub heap_bytes: u64,
    pub resident_bytes: u64,
    pub pauses: u64,
    pub pause_seconds: f64,
}

impl Profile {
    pub(crate) fn new() -> Self {
        Self { format: FORMAT.into(), version: VERSION, ..Self::default() }
    }

    /// Writes the profile as one line of JSON.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)
    }

    /// Puts the largest first in every list.
    pub(crate) fn sort(&mut self) {
        let mut holders: Vec<_> = std::mem::take(&mut self.holders).into_iter().enumerate().collect();
        holders.sort_by_key(|(_, holder)| -holder.live.bytes);
        let mut new_index = vec![0; holders.len()];
        for (old, holder) in holders {
            new_index[old] = self.holders.len();
            self.holders.push(holder);
        }
        self.stacks.sort_by_key(|stack| (-stack.live.bytes, -stack.allocated.bytes));
        for stack in &mut self.stacks {
            for held in &mut stack.held {
                held.holder = new_index[held.holder];
            }
            stack.held.sort_by_key(|held| (-held.live.bytes, held.holder));
        }
    }
}
