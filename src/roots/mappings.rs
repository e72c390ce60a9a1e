//! The roots that a program has when the collector is its `malloc`: all the memory that it may have written.
//!
//! That is the kernel's list of mappings, less the *holes*: the collector's own memory, and what is scanned
//! more exactly elsewhere (modules' data, threads' stacks) or is dead (stacks kept for later threads).
//! Pages that the program has protected are made readable for as long as the world is stopped.

use super::{Source, Visitor, epoll};
use crate::heap::space::SPACE;
use crate::sys::array::Array;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::procfs::{self, Backing, Mapping};
use crate::sys::pthread::{self, Descriptor};
use crate::sys::{WORD, loader, own_mappings, residence};
use crate::threads::World;
use core::ops::Range;

pub struct Mappings {
    /// The program's mappings that may hold pointers, in order. A protected one that was never touched is left out.
    listed: Array<Mapping>,
    /// The start and end of each hole, sorted.
    holes: Array<(usize, usize)>,
    /// The protected ranges that have been made readable, and their protections.
    opened: Array<(usize, usize, i32)>,
    /// An address in each page of the heap that is protected. A block that has one could not be used again.
    protected: Array<usize>,
    epoll: Array<usize>,
    /// Addresses in the heap that are part of generated code.
    in_code: Array<usize>,
    /// What the system keeps for threads: their signal stacks, and even after their end their vectors of
    /// thread-locals.
    for_threads: Array<usize>,
    /// Whether this is the child of a process that had other threads. Their stacks look dead, and are not.
    pub has_lost_threads: bool,
}

impl Mappings {
    pub const fn new() -> Self {
        Self {
            listed: Array::new(),
            holes: Array::new(),
            opened: Array::new(),
            protected: Array::new(),
            epoll: Array::new(),
            in_code: Array::new(),
            for_threads: Array::new(),
            has_lost_threads: false,
        }
    }

    /// Learns the mappings and opens the protected ones, until [`Mappings::restore`].
    pub fn survey(&mut self, world: &World) -> Option<()> {
        for words in [&mut self.protected, &mut self.epoll, &mut self.in_code, &mut self.for_threads] {
            words.clear();
        }
        epoll::gather(&mut self.epoll)?;
        let mut signal_stacks = world.members().map(|(_, context)| context.signal_stack.start);
        signal_stacks.try_for_each(|start| self.for_threads.push(start)).ok()?;
        self.find_holes()?;
        // The two lists agree only if none of our own mappings changes while they are made.
        loop {
            self.listed.clear();
            let (mut count, own) = (0, own_mappings::all().count());
            self.holes.reserve(own + 1).ok()?;
            procfs::for_each_mapping(|mapping| {
                count += usize::from(may_hold_pointers(&mapping));
                if may_hold_pointers(&mapping) && self.listed.spare() > 0 {
                    let _ = self.listed.push(mapping);
                }
            })?;
            if count == self.listed.len() {
                break;
            }
            self.listed.reserve(count).ok()?;
        }
        own_mappings::all().try_for_each(|range| self.holes.push((range.start, range.end))).ok()?;
        // SAFETY: a thread that stands still has its descriptor.
        let main_runs = world.members().any(|(_, context)| unsafe { context.descriptor.stack() }.is_none());
        let frames_end = pthread::main_stack_arguments();
        let main_stack = self.listed.iter().find(|mapping| mapping.range().contains(&frames_end));
        if let Some(stack) = main_stack.filter(|_| main_runs || !self.has_lost_threads) {
            self.holes.push((stack.start, frames_end)).ok()?;
        }
        self.holes.sort_unstable();
        // A hole that lies within an earlier one would spoil the search by their ends.
        let mut end = 0;
        self.holes.retain(|hole| {
            let reaches_further = hole.1 > end;
            end = end.max(hole.1);
            reaches_further
        });
        self.open_protected()?;
        self.search_code()
    }

    /// On x86-64 a JIT compiler puts addresses into instructions at any alignment, and some are in no other place.
    fn search_code(&mut self) -> Option<()> {
        let (window, mut complete) = (SPACE.window(), true);
        let is_code =
            |mapping: &&Mapping| cfg!(target_arch = "x86_64") && mapping.protection & libc::PROT_EXEC != 0;
        for mapping in self.listed.iter().filter(is_code) {
            let mut last_end = 0;
            mapping.for_each_touched(mapping.range(), &mut |pages| {
                let follows = core::mem::replace(&mut last_end, pages.end) == pages.start;
                let starts = pages.start - if follows { WORD } else { 0 }..=pages.end - WORD;
                // SAFETY: each word lies in pages of the mapping that are readable.
                let words = starts.map(|at| unsafe { (at as *const usize).read_unaligned() });
                words
                    .filter(|&word| window.offset(word) < window.len)
                    .for_each(|word| complete &= self.in_code.push(word).is_ok());
            });
        }
        complete.then_some(())
    }

    fn find_holes(&mut self) -> Option<()> {
        self.holes.clear();
        let mut complete = true;
        let mut add = |hole: Range<usize>| complete &= self.holes.push((hole.start, hole.end)).is_ok();
        add(SPACE.extent());
        // SAFETY: all threads are stopped.
        unsafe { loader::for_each_module(|module| module.data().for_each(&mut add)) }?;
        let block = |descriptor: Descriptor| {
            // SAFETY: a listed descriptor is mapped.
            unsafe { descriptor.stack() }.map(|stack| stack.start..descriptor.static_locals().end)
        };
        let mut kept = Ok::<(), OutOfMemory>(());
        let mut add_stack = |descriptor: Descriptor| {
            block(descriptor).into_iter().for_each(&mut add);
            // SAFETY: as above.
            kept = kept.and(self.for_threads.push(unsafe { descriptor.locals_vector() }));
        };
        pthread::for_each_descriptor(&mut add_stack)?;
        if !self.has_lost_threads {
            // A stack that is missed here is only scanned.
            pthread::for_each_cached_descriptor(add_stack);
        }
        (complete && kept.is_ok()).then_some(())
    }

    fn open_protected(&mut self) -> Option<()> {
        let heap = SPACE.mapped();
        for mapping in self.listed.iter_mut().filter(|mapping| mapping.protection & libc::PROT_WRITE == 0) {
            let in_heap = mapping.start.max(heap.start)..mapping.end.min(heap.end);
            in_heap
                .clone()
                .step_by(memory::system_page())
                .try_for_each(|page| self.protected.push(page))
                .ok()?;
            if mapping.protection & libc::PROT_READ == 0 {
                let mut touched = !in_heap.is_empty();
                mapping.for_each_touched(mapping.range(), &mut |_| touched = true);
                if touched {
                    self.opened.push((mapping.start, mapping.end, mapping.protection)).ok()?;
                    mapping.protection |= libc::PROT_READ;
                    // SAFETY: this only allows more.
                    unsafe { memory::protect(mapping.range(), mapping.protection) }.then_some(())?;
                }
            }
        }
        self.listed.retain(|mapping| mapping.protection & (libc::PROT_READ | libc::PROT_WRITE) != 0);
        Some(())
    }

    /// Gives the program's pages their protections back. The world must not resume without it.
    pub fn restore(&mut self) {
        while let Some((start, end, protection)) = self.opened.pop() {
            // SAFETY: nothing of ours reads these pages any more.
            unsafe { memory::protect(start..end, protection) };
        }
    }

    pub fn for_each(&self, visit: &mut Visitor) {
        for mapping in self.listed.iter() {
            let holes = &self.holes[self.holes.partition_point(|hole| hole.1 <= mapping.start)..];
            super::for_each_part_outside(holes, mapping.range(), &mut |part| {
                let page = memory::system_page();
                mapping.for_each_touched(
                    part.start / page * page..part.end.next_multiple_of(page),
                    &mut |pages| {
                        visit(Source::Mapping, pages.start.max(part.start)..pages.end.min(part.end));
                    },
                );
            });
        }
        let lists = [
            (Source::Epoll, &self.epoll),
            (Source::Code, &self.in_code),
            (Source::Protected, &self.protected),
            (Source::ThreadLocals(0), &self.for_threads),
        ];
        lists
            .into_iter()
            .filter(|list| !list.1.is_empty())
            .for_each(|(source, words)| visit(source, memory::range_of(&**words)));
    }
}

impl Mapping {
    fn for_each_touched(&self, pages: Range<usize>, visit: &mut dyn FnMut(Range<usize>)) {
        residence::for_each_touched(pages, self.backing == Backing::SharedMemory, visit);
    }
}

fn may_hold_pointers(mapping: &Mapping) -> bool {
    match mapping.backing {
        Backing::Anonymous | Backing::SharedMemory => true,
        // Most of these are code and constants.
        Backing::PrivateFile => {
            mapping.protection & libc::PROT_WRITE != 0 || mapping.protection == libc::PROT_NONE
        }
        Backing::Other => false,
    }
}
