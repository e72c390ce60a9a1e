//! From a snapshot to a profile.
//!
//! The records are read three times rather than kept: for the objects' addresses, for their edges, and for the
//! samples. So an object costs a few words, whether it was sampled or not.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use indexmap::IndexMap;

use crate::graph::{Graph, Index, NONE, Node};
use crate::holders::{Holders, Root};
use crate::input::Options;
use crate::profile::{Amount, Group, Held, Holder, Profile, Stack, Step};
use crate::protocol::{GRANULE, ONE_OBJECT, Strength};
use crate::snapshot::{Reader, Record};
use crate::summary::Origins;
use crate::symbols::Symbols;

/// How many of the largest groups get a path, and how many steps of each end of one are kept.
const PATHS: usize = 32;
const PATH_ENDS: usize = 5;
/// The tree of holders leaves out groups below this part of the heap.
const NEGLIGIBLE: i64 = 2000;
/// Nodes and edges are numbered in 32 bits, with room for the roots.
const MOST_NODES_AND_EDGES: usize = 4_000_000_000;
/// How many holders the graph can take without growing its arrays.
const ROOM_FOR_ROOTS: usize = 1 << 16;
/// The most that the amounts in one snapshot may add up to, which only damage exceeds.
const MOST_IN_ALL: i64 = 1 << 61;

/// What the first reading yields.
#[derive(Default)]
struct Survey {
    order: Vec<u64>,
    /// In granules.
    sizes: Vec<u32>,
    edges: usize,
    /// For each of the snapshot's stacks, its index in the profile. Several may have the same frames.
    stacks: Vec<usize>,
}

pub(crate) fn analyse(snapshot: &[u8], options: &mut Options) -> Result<Profile> {
    let (process, reader) = Reader::open(snapshot)?;
    let mut symbols = Symbols::new(process.pid, options.debug_directories.clone());
    let mut profile = Profile {
        program: process.program,
        pid: process.pid,
        taken_at: process.occasion,
        seconds: process.time.as_secs_f64(),
        sample_interval: process.interval,
        peak_bytes: process.peak_bytes as i64,
        peak_seconds: process.peak_time.as_secs_f64(),
        ..Profile::new()
    };
    (options.progress)("naming the stacks");
    let Survey { order, sizes, edges, stacks } = survey(reader.clone(), &mut symbols, &mut profile)?;
    (options.progress)(&format!("linking {} objects", order.len()));
    let index = Index::of(order).context("the snapshot is damaged: it lists an object twice")?;
    let mut graph = Graph::with_capacity(sizes.len() + ROOM_FOR_ROOTS, edges + ROOM_FOR_ROOTS);
    let roots = link(reader.clone(), &index, &mut graph, &mut symbols, &mut profile)?;
    (options.progress)(&format!("finding the dominators of {} objects", sizes.len()));
    let holders = Holders::find(graph, &sizes, roots);

    (options.progress)("adding up");
    profile.notes.append(&mut symbols.take_notes());
    profile.frames = symbols.frames;
    let samples = Samples::read(reader, &index, &stacks, &holders)?;
    let origins = samples.origins(&profile, &holders);
    add_groups(&mut profile, &holders, &origins);
    samples.credit(&mut profile, &holders, &origins);
    profile.sort();
    profile.holders.retain(|holder| holder.live.objects > 0);
    Ok(profile)
}

/// Rounds a count in units of [`ONE_OBJECT`].
fn in_whole_objects(amount: Amount) -> Amount {
    Amount { objects: (amount.objects + ONE_OBJECT as i64 / 2) / ONE_OBJECT as i64, ..amount }
}

fn survey(mut reader: Reader, symbols: &mut Symbols, profile: &mut Profile) -> Result<Survey> {
    let mut survey = Survey::default();
    let mut stacks = IndexMap::<Vec<usize>, Stack>::new();
    let mut sum = 0;
    loop {
        match reader.record()? {
            Record::Object { address, size } => {
                survey.order.push(address);
                survey.sizes.push(size.div_ceil(GRANULE).try_into().unwrap_or(u32::MAX));
                survey.edges += reader.targets.len();
                sum += size as i64;
            }
            Record::Root { .. } => survey.edges += 1,
            Record::Sample { weight, .. } => sum += weight.bytes + weight.objects,
            Record::Module { path, build_id } => symbols.add_module(path, build_id),
            Record::Stack { allocated, peak_bytes, sites } => {
                let entry = stacks.entry(symbols.stack(&sites));
                survey.stacks.push(entry.index());
                let stack = entry.or_default();
                stack.allocated += allocated;
                stack.peak_bytes += peak_bytes;
                sum += allocated.bytes + allocated.objects + peak_bytes;
            }
            Record::Mapping { addresses, name } => symbols.add_mapping(addresses, &name),
            Record::Moment(moment) => profile.timeline.push(moment),
            Record::Note(note) => profile.notes.push(note),
            Record::Source(_) => {}
            Record::End { stopped } => {
                profile.stopped_seconds = stopped.as_secs_f64();
                break;
            }
        }
        ensure!(sum < MOST_IN_ALL, "the snapshot is damaged: its sizes add up to more than any heap has");
    }
    ensure!(
        survey.order.len().max(survey.edges) < MOST_NODES_AND_EDGES,
        "the heap has more than {MOST_NODES_AND_EDGES} objects or pointers"
    );
    for (frames, stack) in stacks {
        let allocated = in_whole_objects(stack.allocated);
        profile.allocated += allocated;
        profile.stacks.push(Stack { frames, allocated, ..stack });
    }
    Ok(survey)
}

/// Objects whose targets are looked up together.
#[derive(Default)]
struct Batch {
    targets: Vec<u64>,
    /// How many of the targets each object has.
    counts: Vec<usize>,
}

impl Batch {
    const OBJECTS: usize = 1024;

    fn add_to(&mut self, graph: &mut Graph, index: &Index) {
        let mut nodes = index.nodes(&self.targets).into_iter();
        for count in self.counts.drain(..) {
            // A target that is no object is a free slot in a thread's cache.
            graph.add(nodes.by_ref().take(count).filter(|&node| node != NONE));
        }
        self.targets.clear();
    }
}

/// Adds the objects to `graph`, and a holder to `profile` for each root that is returned.
fn link(
    mut reader: Reader,
    index: &Index,
    graph: &mut Graph,
    symbols: &mut Symbols,
    profile: &mut Profile,
) -> Result<Vec<Root>> {
    let mut roots = IndexMap::<_, Root>::new();
    let mut source = None;
    let mut batch = Batch::default();
    loop {
        match reader.record()? {
            Record::Object { .. } => {
                batch.targets.extend(&reader.targets);
                batch.counts.push(reader.targets.len());
                if batch.counts.len() == Batch::OBJECTS {
                    batch.add_to(graph, index);
                }
            }
            Record::Source(next) => source = Some(next),
            Record::Root { site, doubtful, target } => {
                let source = source.as_ref().context("the snapshot is damaged: a root has no source")?;
                let holder = symbols.holder(source, site);
                let strength = if doubtful { Strength::Doubtful } else { source.strength };
                let root = roots.entry((holder.name, holder.module, doubtful));
                root.or_insert(Root { strength, targets: Vec::new() }).targets.extend(index.node(target));
            }
            Record::End { .. } => break,
            _ => {}
        }
    }
    batch.add_to(graph, index);
    let (names, roots): (Vec<_>, _) = roots.into_iter().unzip();
    let holder = |(name, module, doubtful)| Holder { name, module, doubtful, ..Holder::default() };
    profile.holders = names.into_iter().map(holder).collect();
    Ok(roots)
}

/// The live samples of one stack.
#[derive(Clone, Copy)]
struct Share {
    weight: Amount,
    /// The one that is nearest to its root, after that distance.
    nearest: (u32, Node),
}

impl Share {
    fn add(&mut self, other: Self) {
        self.weight += other.weight;
        self.nearest = self.nearest.min(other.nearest);
    }
}

/// The live samples, by group and stack.
struct Samples(BTreeMap<(usize, usize), Share>);

impl Samples {
    fn read(mut reader: Reader, index: &Index, stacks: &[usize], holders: &Holders) -> Result<Self> {
        let mut shares = HashMap::<_, Share>::default();
        loop {
            match reader.record()? {
                Record::Sample { address, stack, weight } => {
                    let stack =
                        *stacks.get(stack).context("the snapshot is damaged: a sample has no stack")?;
                    // A sample that is not in the graph is garbage.
                    let Some(object) = index.node(address) else { continue };
                    let Some(group) = holders.group_of(object) else { continue };
                    let share = Share { weight, nearest: (holders.distance_from_root(object), object) };
                    shares.entry((group, stack)).and_modify(|total| total.add(share)).or_insert(share);
                }
                Record::End { .. } => return Ok(Self(shares.into_iter().collect())),
                _ => {}
            }
        }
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
            let path = if rank < PATHS { path_to(share.nearest.1, holders, origins) } else { Vec::new() };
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
