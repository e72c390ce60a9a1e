//! The difference between two profiles. Stacks and holders are matched by their names, so the profiles may come
//! from different runs.

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use crate::profile::{Amount, Frame, Group, Held, Holder, Profile, Stack};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    New,
    Old,
}

impl Side {
    fn bytes(self, bytes: i64) -> i64 {
        if self == Self::Old { -bytes } else { bytes }
    }

    fn amount(self, amount: Amount) -> Amount {
        if self == Self::Old { -amount } else { amount }
    }
}

#[derive(Default)]
struct Sum {
    frames: IndexMap<Frame, Frame>,
    holders: IndexMap<(String, Option<String>, bool), Holder>,
    stacks: IndexMap<Vec<usize>, (Stack, IndexMap<usize, Held>)>,
}

impl Sum {
    fn add(&mut self, profile: &Profile, side: Side) {
        let frames: Vec<_> = profile.frames.iter().map(|frame| self.add_frame(frame)).collect();
        let holders: Vec<_> = profile.holders.iter().map(|holder| self.add_holder(holder, side)).collect();
        for stack in &profile.stacks {
            let key = stack.frames.iter().map(|&frame| frames[frame]).collect();
            let (total, by_holder) = self.stacks.entry(key).or_default();
            total.live += side.amount(stack.live);
            total.allocated += side.amount(stack.allocated);
            for held in &stack.held {
                let holder = holders[held.holder];
                let first = || Held { holder, live: Amount::default(), path: held.path.clone() };
                by_holder.entry(holder).or_insert_with(first).live += side.amount(held.live);
            }
        }
    }

    fn add_frame(&mut self, frame: &Frame) -> usize {
        let entry = self.frames.entry(frame.identity());
        let index = entry.index();
        entry.or_insert_with(|| frame.clone());
        index
    }

    fn add_holder(&mut self, holder: &Holder, side: Side) -> usize {
        let entry = self.holders.entry((holder.name.clone(), holder.module.clone(), holder.doubtful));
        let index = entry.index();
        let total = entry.or_default();
        total.live += side.amount(holder.live);
        total.retained_bytes += side.bytes(holder.retained_bytes);
        add_groups(&mut total.groups, &holder.groups, side);
        index
    }
}

/// Groups are matched by their sizes, since one that is small may have no sample in either profile.
fn add_groups(totals: &mut Vec<Group>, groups: &[Group], side: Side) {
    let mut by_size: IndexMap<_, _> =
        totals.drain(..).map(|group| ((group.size, group.shared), group)).collect();
    for group in groups {
        let total = by_size.entry((group.size, group.shared)).or_insert_with(|| Group {
            size: group.size,
            allocated_in: group.allocated_in.clone(),
            shared: group.shared,
            ..Group::default()
        });
        total.own += side.amount(group.own);
        total.retained_bytes += side.bytes(group.retained_bytes);
        add_groups(&mut total.groups, &group.groups, side);
    }
    totals.extend(by_size.into_values());
    totals.sort_by_key(|group| -group.retained_bytes);
}

impl Profile {
    /// What this profile has more than `old`.
    pub fn growth_since(mut self, mut old: Self) -> Result<Self> {
        ensure!(!self.difference && !old.difference, "one of the profiles is a difference already");
        // A holder that only one side could know of has not grown.
        if self.lacks_holders() || old.lacks_holders() {
            self.forget_holders();
            old.forget_holders();
        }
        let mut sum = Sum::default();
        sum.add(&self, Side::New);
        sum.add(&old, Side::Old);
        self.difference = true;
        self.live += -old.live;
        self.allocated += -old.allocated;
        self.peak_bytes = 0;
        self.sample_interval = self.sample_interval.max(old.sample_interval);
        if (self.pid, &self.program) == (old.pid, &old.program) {
            self.seconds -= old.seconds;
        } else {
            self.seconds = 0.0;
        }
        if self.seconds < 0.0 {
            self.notes.push("the second profile is the earlier one; swap them to see what grew".into());
        }
        if self.program != old.program {
            self.notes.push(format!("the older profile is of another program, {}", old.program));
        }
        old.notes.retain(|note| !self.notes.contains(note));
        self.notes.append(&mut old.notes);

        self.frames = sum.frames.into_values().collect();
        let holder = |((name, module, doubtful), total)| Holder { name, module, doubtful, ..total };
        self.holders = sum.holders.into_iter().map(holder).collect();
        self.stacks.clear();
        for (frames, (total, by_holder)) in sum.stacks {
            let held: Vec<_> = by_holder.into_values().filter(|held| held.live.bytes != 0).collect();
            if total.live.bytes != 0 || total.allocated.bytes != 0 || !held.is_empty() {
                self.stacks.push(Stack { frames, held, ..total });
            }
        }
        self.sort();
        Ok(self)
    }

    fn lacks_holders(&self) -> bool {
        self.holders.is_empty() && self.live.bytes != 0
    }

    fn forget_holders(&mut self) {
        self.holders.clear();
        for stack in &mut self.stacks {
            stack.held.clear();
        }
    }
}
