//! Joins the samples with the holders: which stacks are alive, what holds them, and where each group comes from.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::graph::{NONE, Node};
use crate::holders::Holders;
use crate::profile::{Amount, Group, Held, Profile, Step};
use crate::protocol::ONE_OBJECT;
use crate::summary::Origins;

/// How many of the largest groups get a path, and how many steps of each end of one are kept.
const PATHS: usize = 32;
const PATH_ENDS: usize = 5;
/// The tree of holders leaves out groups below this part of the heap.
const NEGLIGIBLE: i64 = 2000;

/// What a sampled object stands for.
pub(crate) struct Sample {
    /// An index into [`Profile::stacks`].
    pub stack: u32,
    /// In units of [`ONE_OBJECT`].
    pub objects: u32,
    pub bytes: i64,
}

impl Sample {
    fn weight(&self) -> Amount {
        Amount { bytes: self.bytes, objects: self.objects.into() }
    }
}

/// Rounds a count in units of [`ONE_OBJECT`].
pub(crate) fn in_whole_objects(amount: Amount) -> Amount {
    Amount { objects: (amount.objects + ONE_OBJECT as i64 / 2) / ONE_OBJECT as i64, ..amount }
}

/// Fills in what is alive and what holds it. `objects` has the node of each sample.
pub(crate) fn credit(profile: &mut Profile, holders: &Holders, samples: &[Sample], objects: &[Node]) {
    let shares = Shares::of(samples, objects, holders);
    let origins = shares.origins(profile, holders);
    add_groups(profile, holders, &origins);
    shares.credit(profile, holders, &origins);
}

/// Counts every sample as alive, for want of a graph.
pub(crate) fn credit_all(profile: &mut Profile, samples: &[Sample]) {
    for sample in samples {
        profile.stacks[sample.stack as usize].live += sample.weight();
    }
    for stack in &mut profile.stacks {
        stack.live = in_whole_objects(stack.live);
        profile.live += stack.live;
    }
}

/// The live samples of one stack.
#[derive(Clone, Copy)]
struct Share {
    weight: Amount,
    /// The one that is nearest to its root, which has the least number.
    nearest: Node,
}

impl Share {
    fn add(&mut self, other: Self) {
        self.weight += other.weight;
        self.nearest = self.nearest.min(other.nearest);
    }
}

/// The live samples, by group and stack.
struct Shares(BTreeMap<(usize, usize), Share>);

impl Shares {
    fn of(samples: &[Sample], objects: &[Node], holders: &Holders) -> Self {
        let mut shares = HashMap::<_, Share>::default();
        // A sample that is not in the graph is garbage.
        for (sample, &object) in samples.iter().zip(objects).filter(|&(_, &object)| object != NONE) {
            let share = Share { weight: sample.weight(), nearest: object };
            let key = (holders.group_of(object), sample.stack as usize);
            shares.entry(key).and_modify(|total| total.add(share)).or_insert(share);
        }
        Self(shares.into_iter().collect())
    }

    /// For each group, the function that allocated most of it.
    fn origins(&self, profile: &Profile, holders: &Holders) -> Vec<Option<String>> {
        let origins = Origins::new(profile);
        let of_group = |group| {
            let mut totals = BTreeMap::<_, i64>::new();
            for (&(_, stack), share) in self.0.range((group, 0)..(group + 1, 0)) {
                *totals.entry(origins.own_frames(&profile.stacks[stack]).first().copied()).or_default() +=
                    share.weight.bytes;
            }
            let (frame, _) = totals.into_iter().max_by_key(|&(_, bytes)| bytes)?;
            Some(profile.frames[frame?].name())
        };
        (0..holders.groups.len()).map(of_group).collect()
    }

    /// Gives each stack its live memory, by holder.
    fn credit(&self, profile: &mut Profile, holders: &Holders, origins: &[Option<String>]) {
        let mut by_holder = BTreeMap::<_, Share>::new();
        for (&(group, stack), &share) in &self.0 {
            let key = (stack, holders.groups[group].root);
            by_holder.entry(key).and_modify(|total| total.add(share)).or_insert(share);
        }
        let mut shares: Vec<_> = by_holder.into_iter().collect();
        shares.sort_by_key(|(_, share)| -share.weight.bytes);
        for (rank, ((stack, holder), share)) in shares.into_iter().enumerate() {
            let path = if rank < PATHS { path_to(share.nearest, holders, origins) } else { Vec::new() };
            let live = in_whole_objects(share.weight);
            profile.stacks[stack].live += live;
            profile.stacks[stack].held.push(Held { holder, live, path });
        }
    }
}

fn mean_size(amount: Amount) -> u64 {
    (amount.bytes / amount.objects.max(1)) as u64
}

fn path_to(object: Node, holders: &Holders, origins: &[Option<String>]) -> Vec<Step> {
    let step = |&(group, objects): &(usize, u64)| Step {
        objects,
        size: mean_size(holders.groups[group].own),
        allocated_in: origins[group].clone(),
    };
    let path = holders.path_to(object);
    if path.len() <= 2 * PATH_ENDS + 1 {
        return path.iter().map(step).collect();
    }
    let (first, rest) = path.split_at(PATH_ENDS);
    let (middle, last) = rest.split_at(rest.len() - PATH_ENDS);
    let gap = Step { objects: middle.iter().map(|&(_, objects)| objects).sum(), size: 0, allocated_in: None };
    first.iter().map(step).chain([gap]).chain(last.iter().map(step)).collect()
}

/// Gives each holder its amounts and its tree of groups.
fn add_groups(profile: &mut Profile, holders: &Holders, origins: &[Option<String>]) {
    for group in &holders.groups {
        profile.live += group.own;
        profile.holders[group.root].live += group.own;
    }
    let mut trees = vec![Group::default(); holders.groups.len()];
    for (index, group) in holders.groups.iter().enumerate().rev() {
        let Group { retained_bytes: below, mut groups, .. } = std::mem::take(&mut trees[index]);
        groups.sort_by_key(|child| -child.retained_bytes);
        let Some(parent) = group.parent else {
            profile.holders[index].groups = groups;
            profile.holders[index].retained_bytes = below;
            continue;
        };
        let retained_bytes = below + group.own.bytes;
        if !group.shared {
            trees[parent].retained_bytes += retained_bytes;
        }
        if retained_bytes >= profile.live.bytes / NEGLIGIBLE {
            trees[parent].groups.push(Group {
                size: mean_size(group.own),
                allocated_in: origins[index].clone(),
                shared: group.shared,
                own: group.own,
                retained_bytes,
                groups,
            });
        }
    }
}
