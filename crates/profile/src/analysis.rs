//! From a snapshot to a profile.
//!
//! Addresses are kept only of the objects that a cross edge, a root or a sample names. Those are known once the
//! whole snapshot has been read, so its waves are then read again.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use crate::graph::{NONE, Node};
use crate::heap::Heap;
use crate::holders::Holders;
use crate::index::Index;
use crate::input::Options;
use crate::profile::{Holder, Profile, Stack};
use crate::protocol::{GRANULE, Strength};
use crate::samples::{self, Sample, in_whole_objects};
use crate::snapshot::{Reader, Record};
use crate::symbols::Symbols;

/// Nodes, and the edges of the spanning forest and across it together, are numbered in 32 bits.
const MOST_POINTERS: usize = 4_000_000_000;
/// The most that the amounts in one snapshot may add up to, which only damage exceeds.
const MOST_IN_ALL: i64 = 1 << 61;
const TOO_LARGE: &str = "the snapshot is damaged: its sizes add up to more than any heap has";

/// What the first reading yields.
#[derive(Default)]
struct Survey {
    /// It has neither its roots nor the targets of its cross edges yet.
    heap: Heap,
    /// The objects that the roots of each strength are the first to reach.
    reached: [Range<Node>; Strength::ALL.len()],
    /// Each holder's name, module and strength, with the indices of its pointers in `root_targets`.
    roots: IndexMap<(String, Option<String>, Strength), Vec<usize>>,
    samples: Vec<Sample>,
    /// Addresses.
    cross_targets: Vec<u64>,
    root_targets: Vec<u64>,
    sampled: Vec<u64>,
    /// Why the process could not read its graph.
    failure: Option<String>,
    /// The sum of all amounts so far.
    sum: i64,
}

pub(crate) fn analyse(snapshot: Vec<u8>, options: &mut Options) -> Result<Profile> {
    let (process, reader) = Reader::open(&snapshot)?;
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
    let mut survey = Survey::default();
    survey.read(reader.clone(), &mut symbols, &mut profile, options.progress)?;
    profile.notes.append(&mut symbols.take_notes());
    profile.frames = symbols.into_frames();
    if let Some(why) = survey.failure {
        profile.notes.push(format!("holders are not known, and garbage counts as alive: {why}"));
        samples::credit_all(&mut profile, &survey.samples);
        profile.sort();
        return Ok(profile);
    }

    let objects = survey.heap.sizes.len();
    (options.progress)(&format!("linking {objects} objects"));
    let mut index =
        Index::of(&mut [&mut survey.cross_targets, &mut survey.root_targets, &mut survey.sampled]);
    locate(reader, &mut index)?;
    drop(snapshot);
    let Survey { mut heap, reached, roots, samples, cross_targets, root_targets, sampled, .. } = survey;
    let [cross_targets, root_targets, sampled] =
        [cross_targets, root_targets, sampled].map(|it| index.nodes(it));
    drop(index);

    // A pointer into what a stronger root reaches is ignored. So is one to a free slot in a thread's cache.
    heap.targets = cross_targets;
    heap.retain_edges(|from, to| reached.iter().any(|nodes| nodes.contains(&from) && nodes.contains(&to)));
    for ((name, module, strength), pointers) in roots {
        let targets = pointers.into_iter().map(|pointer| root_targets[pointer]);
        heap.add_root(targets.filter(|target| reached[strength as usize].contains(target)));
        profile.holders.push(Holder {
            name,
            module,
            doubtful: strength == Strength::Doubtful,
            ..Holder::default()
        });
    }
    ensure!(!heap.parents.contains(&NONE), "the snapshot is damaged: an object has no root");

    (options.progress)(&format!("finding the dominators of {objects} objects"));
    samples::credit(&mut profile, &Holders::find(heap), &samples, &sampled);
    profile.sort();
    profile.holders.retain(|holder| holder.live.objects > 0);
    Ok(profile)
}

impl Survey {
    /// Reads every record. The stacks, the timeline and the notes go straight into `profile`.
    fn read(
        &mut self,
        mut reader: Reader,
        symbols: &mut Symbols,
        profile: &mut Profile,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let mut stacks = IndexMap::<Vec<usize>, Stack>::new();
        // For each of the snapshot's stacks, its index in the profile. Several may have the same frames.
        let mut stack_indices = Vec::new();
        let mut source = None;
        // Most roots have the site of the one before, or none.
        let mut last_root = None;
        loop {
            match reader.record()? {
                Record::Module { path, build_id } => symbols.add_module(path, build_id),
                Record::Mapping { addresses, name } => symbols.add_mapping(addresses, &name),
                Record::Stack { allocated, peak_bytes, sites } => {
                    progress("naming the stacks");
                    let entry = stacks.entry(symbols.stack(&sites));
                    stack_indices.push(entry.index() as u32);
                    let stack = entry.or_default();
                    stack.allocated += allocated;
                    stack.peak_bytes += peak_bytes;
                    self.sum += allocated.bytes + allocated.objects + peak_bytes;
                }
                Record::Sample { address, stack, weight } => {
                    let stack = *stack_indices
                        .get(stack)
                        .context("the snapshot is damaged: a sample has no stack")?;
                    let objects = weight.objects.try_into().context(TOO_LARGE)?;
                    self.samples.push(Sample { stack, objects, bytes: weight.bytes });
                    self.sampled.push(address);
                    self.sum += weight.bytes + weight.objects;
                }
                Record::Source(next) => {
                    source = Some(next);
                    last_root = None;
                }
                Record::Root { site, strength, target } => {
                    let source = source.as_ref().context("the snapshot is damaged: a root has no source")?;
                    let holder = match last_root {
                        Some((last, holder)) if last == (site, strength) => holder,
                        _ => {
                            let (name, module) = symbols.holder(source, site);
                            let entry = self.roots.entry((name, module, strength));
                            let holder = entry.index();
                            entry.or_default();
                            holder
                        }
                    };
                    last_root = Some(((site, strength), holder));
                    self.roots[holder].push(self.root_targets.len());
                    self.root_targets.push(target);
                }
                Record::Wave { strength, seeds } => self.read_wave(&mut reader, strength, seeds, progress)?,
                Record::Moment(moment) => profile.timeline.push(moment),
                Record::Note(note) => profile.notes.push(note),
                Record::NoGraph(why) => self.failure = Some(why),
                Record::End { stopped } => {
                    profile.stopped_seconds = stopped.as_secs_f64();
                    break;
                }
            }
            ensure!(self.sum < MOST_IN_ALL, TOO_LARGE);
        }
        let pointers = self.heap.sizes.len() + self.cross_targets.len() + 2 * self.root_targets.len();
        ensure!(
            pointers + self.sampled.len() < MOST_POINTERS,
            "the heap has more than {MOST_POINTERS} pointers"
        );
        for (frames, stack) in stacks {
            let allocated = in_whole_objects(stack.allocated);
            profile.allocated += allocated;
            profile.stacks.push(Stack { frames, allocated, ..stack });
        }
        Ok(())
    }

    fn read_wave(
        &mut self,
        reader: &mut Reader,
        strength: Strength,
        seeds: u64,
        progress: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let heap = &mut self.heap;
        let first = heap.sizes.len() as Node;
        reader.expect_objects(seeds)?;
        heap.parents.extend(repeat_n(NONE, seeds as usize));
        while heap.sizes.len() < heap.parents.len() {
            let node = heap.sizes.len() as Node;
            if node.is_multiple_of(1 << 20) {
                progress(&format!("read {node} objects"));
            }
            let object = reader.object(|target| {
                heap.sources.push(node);
                self.cross_targets.push(target);
            })?;
            heap.sizes.push(object.granules);
            self.sum = self.sum.saturating_add(i64::from(object.granules) * GRANULE as i64);
            reader.expect_objects((heap.parents.len() - heap.sizes.len()) as u64 + object.children)?;
            heap.parents.extend(repeat_n(node, object.children as usize));
        }
        let reached = &mut self.reached[strength as usize];
        ensure!(
            Range::is_empty(reached) || reached.end == first,
            "the snapshot is damaged: its waves are out of order"
        );
        *reached = if Range::is_empty(reached) { first } else { reached.start }..heap.sizes.len() as Node;
        Ok(())
    }
}

/// Tells `index` the address of every object.
fn locate(mut reader: Reader, index: &mut Index) -> Result<()> {
    const BATCH: usize = 1024;
    let (mut first, mut batch) = (0, Vec::with_capacity(BATCH));
    loop {
        let mut pending = match reader.record()? {
            Record::Wave { seeds, .. } => seeds,
            Record::End { .. } => break,
            _ => 0,
        };
        while pending > 0 {
            let object = reader.object(|_| {})?;
            pending = pending - 1 + object.children;
            batch.push(object.address);
            if batch.len() == BATCH {
                index.add(first, &batch);
                first += BATCH as Node;
                batch.clear();
            }
        }
    }
    index.add(first, &batch);
    Ok(())
}
