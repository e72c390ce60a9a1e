//! The roots that a program has when the collector is its `malloc`: all the memory that it may have written.
//!
//! That is the whole address space, less the *holes*: the collector's own memory, and what is scanned
//! more exactly elsewhere (modules' data, threads' stacks) or is dead (stacks kept for later threads).
//! Pages that the program has protected are made readable for as long as the world is stopped.

use super::{Source, Visitor};
use crate::array::Array;
use crate::heap::space::SPACE;
use crate::sys::address_space::{self, AddressSpace, Region, TouchedBy};
use crate::sys::threads::{self, Handle};
use crate::sys::{WORD, memory, modules, own_mappings, print, sandbox};
use crate::threads::World;
use core::ops::Range;

pub struct Mappings {
    space: AddressSpace,
    /// The start and end of each hole, sorted.
    holes: Array<(usize, usize)>,
    /// An address in each page of the heap that is protected. A block that has one could not be used again.
    protected: Array<usize>,
    /// The values that the kernel holds for the program.
    in_kernel: Array<usize>,
    /// Addresses in the heap that are part of generated code.
    in_code: Array<usize>,
    /// What the system keeps for threads: their signal stacks, and even after their end their vectors of
    /// thread-locals.
    for_threads: Array<usize>,
    /// Whether this is the child of a process that had other threads. Their stacks look dead, and are not.
    pub has_lost_threads: bool,
    has_explained_sandbox: bool,
}

impl Mappings {
    pub const fn new() -> Self {
        Self {
            space: AddressSpace::new(),
            holes: Array::new(),
            protected: Array::new(),
            in_kernel: Array::new(),
            in_code: Array::new(),
            for_threads: Array::new(),
            has_lost_threads: false,
            has_explained_sandbox: false,
        }
    }

    /// Learns the mappings and makes the protected ones readable, until [`Mappings::restore`].
    /// Returns how many mappings and descriptors it looked at, each of which costs about a microsecond.
    pub fn survey(&mut self, world: &World) -> Option<usize> {
        if !sandbox::allows_optional_calls() {
            self.explain_sandbox();
            return None;
        }
        for words in [&mut self.protected, &mut self.in_kernel, &mut self.in_code, &mut self.for_threads] {
            words.clear();
        }
        let descriptors = address_space::gather_kernel_held(&mut self.in_kernel)?;
        for (_, context) in world.members() {
            self.for_threads.push(context.signal_stack.start).ok()?;
        }
        self.find_holes()?;
        // The regions and our own mappings agree only if none of ours moves while they are listed. The list
        // of regions may itself be a new one, and the main stack is one more hole.
        self.holes.reserve(own_mappings::all().count() + 3).ok()?;
        let mappings = self.space.list(SPACE.mapped())?;
        for own in own_mappings::all() {
            self.holes.push((own.start, own.end)).ok()?;
        }
        if let Some(frames) = self.main_frames(world) {
            self.holes.push((frames.start, frames.end)).ok()?;
        }
        super::order_holes(&mut self.holes);
        self.lift_barriers()?;
        self.search_code()?;
        Some(descriptors + mappings)
    }

    fn explain_sandbox(&mut self) {
        if !core::mem::replace(&mut self.has_explained_sandbox, true) {
            print::line(format_args!(
                "nothing is collected from now on: the program added a seccomp filter, which may kill for listing \
                 its mappings; if it allows the calls in docs/sandboxes.md, set TIDEMARK_IGNORE_SECCOMP=1"
            ));
        }
    }

    /// The main stack below the program's arguments, unless its thread was lost in a fork.
    fn main_frames(&self, world: &World) -> Option<Range<usize>> {
        // SAFETY: a stopped thread's handle is valid.
        let main_runs = world.members().any(|(_, context)| unsafe { context.handle.stack() }.is_none());
        if self.has_lost_threads && !main_runs {
            return None;
        }
        let end = threads::main_stack_arguments();
        let stack = self.space.regions().iter().find(|region| region.range().contains(&end))?;
        Some(stack.range().start..end)
    }

    fn lift_barriers(&mut self) -> Option<()> {
        let mut complete = true;
        self.space.lift_barriers(SPACE.mapped(), &mut |pages| {
            for page in pages.step_by(memory::system_page()) {
                complete &= self.protected.push(page).is_ok();
            }
        })?;
        complete.then_some(())
    }

    /// A JIT compiler may put addresses into instructions at any alignment, and some are in no other place.
    fn search_code(&mut self) -> Option<()> {
        let window = SPACE.window();
        let mut complete = true;
        for region in self.space.regions().iter().filter(|region| region.may_embed_addresses()) {
            let mut last_end = 0;
            self.space.for_each_touched(region.touched_by(), region.range(), &mut |pages| {
                let first = if last_end == pages.start { pages.start - WORD } else { pages.start };
                last_end = pages.end;
                for at in first..=pages.end - WORD {
                    // SAFETY: the word lies in these pages and the ones just before, which are readable.
                    let word = unsafe { (at as *const usize).read_unaligned() };
                    if window.offset(word) < window.len {
                        complete &= self.in_code.push(word).is_ok();
                    }
                }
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
        unsafe { modules::for_each_module(|module| module.data().for_each(&mut add)) }?;
        let mut has_vectors = true;
        let mut add_stack = |handle: Handle| {
            // SAFETY: a listed handle is valid.
            let (stack, vector) = unsafe { (handle.stack(), handle.locals_vector()) };
            if let Some(stack) = stack {
                add(stack.start..handle.static_locals().end);
            }
            has_vectors &= self.for_threads.push(vector).is_ok();
        };
        threads::for_each_handle(&mut add_stack).ok()?;
        if !self.has_lost_threads {
            // A stack that is missed here is only scanned.
            threads::for_each_cached_handle(add_stack);
        }
        (complete && has_vectors).then_some(())
    }

    /// Gives the program's pages their protections back. The world must not resume without it.
    pub fn restore(&mut self) {
        self.space.restore();
    }

    /// The regions that other processes may have too.
    pub fn shared(&self) -> impl Iterator<Item = &Region> {
        self.space.regions().iter().filter(|region| region.is_shared())
    }

    /// Visits these pages of a region.
    pub fn visit_region(&self, region: &Region, pages: TouchedBy, visit: &mut Visitor) {
        super::for_each_part_outside(&self.holes, region.range(), &mut |part| {
            self.space.for_each_touched(pages, part, &mut |touched| visit(Source::Mapping, touched));
        });
    }

    /// Visits all but the shared regions.
    pub fn for_each(&self, visit: &mut Visitor) {
        for region in self.space.regions().iter().filter(|region| !region.is_shared()) {
            self.visit_region(region, TouchedBy::ThisProcess, visit);
        }
        for (source, words) in [
            (Source::Epoll, &self.in_kernel),
            (Source::Code, &self.in_code),
            (Source::Protected, &self.protected),
            (Source::ThreadLocals(0), &self.for_threads),
        ] {
            if !words.is_empty() {
                visit(source, memory::range_of(&**words));
            }
        }
    }
}
