//! Whole call stacks, without frame pointers, at every allocation.
//!
//! 1. A return address is looked up once in its module's unwind tables. The [`Rule`] for stepping past
//!    it, and its [`Site`], then stay in a table that threads read without a lock.
//! 2. A thread's [`LastWalk`] steps only through the frames that differ from its last stack.
//! 3. The walk keeps a running 64-bit hash of the sites, so one more lookup gives the [`StackId`].
//!    Stacks are stored as a tree, in which those with the same callers share them.
//! 4. A stack that keeps coming back enters the thread's [`StackCache`], and skips all of that.

mod generated;
mod guile;
mod last_walk;
pub mod modules;
mod rule;
mod shared_map;
mod stack_cache;

use crate::array::Array;
use crate::lock::LockCell;
use crate::sys::arch::weak_symbol;
use crate::sys::{self, SavedErrno};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
pub use generated::Frames;
use last_walk::{Frame, LastWalk};
use modules::{Modules, Site};
use rule::Rule;
pub use shared_map::SharedMap;
use stack_cache::StackCache;

/// The registers of a function that is waiting for a call to return.
#[derive(Clone, Copy)]
pub struct Caller {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Caller {
    /// The registers of the function that this is inlined into, as if it were making a call.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: the instructions only copy registers. Without `nostack`, the frame is whole at this point.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!("lea {}, [rip]; mov {}, rsp; mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) fp);
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!("nop; adr {}, .; mov {}, sp; mov {}, x29", out(reg) pc, out(reg) sp, out(reg) fp);
        }
        Self { pc, sp, fp }
    }
}

/// A stack, together with the function that it called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(pub u32);

impl StackId {
    pub const BITS: u32 = 24;
    /// The stack without frames.
    pub const UNKNOWN: Self = Self(0);
}

/// Past this many nodes, a new stack keeps only its innermost frames. Recursion can make every one differ.
const ROOMY_NODES: usize = 1 << 22;
const CRAMPED_DEPTH: usize = 10;

/// From a return address to its rule and site.
static RULES: SharedMap<3> = SharedMap::new();
/// From the hash of some sites to the id of the last one's node.
static IDS: SharedMap<1> = SharedMap::new();
/// Counts the libraries that were unloaded, since other code may take their addresses.
static UNLOADS: AtomicUsize = AtomicUsize::new(0);
/// The loader's own count of unloaded libraries, if it has to be asked.
static UNLOADS_SEEN: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The start and length of the loader's code.
static LOADER: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// Its holder may add to the two tables.
pub static DEPOT: LockCell<Depot> = LockCell::new(Depot { nodes: Array::new(), modules: Modules::new() });

/// A frame, or at the tip of a stack the function called, posing as a site outside all modules.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Node {
    site: Site,
    caller: StackId,
}

/// What the ids stand for.
pub struct Depot {
    /// A node's id is one more than its index.
    nodes: Array<Node>,
    pub modules: Modules,
}

/// Adds a word to a hash.
#[inline(always)]
pub fn mix(hash: usize, word: usize) -> usize {
    let product = (hash ^ word) as u128 * 0xd6e8_feb8_6659_fd93;
    (product >> 64) as usize ^ product as usize
}

/// What one thread remembers of its stacks. All zeros is an empty one.
#[repr(C)]
pub struct Unwinder {
    /// The count of unloaded libraries for which the rest holds.
    unloads: usize,
    last_walk: LastWalk,
    cache: StackCache,
    /// For the frames beyond generated code.
    outer_walk: LastWalk,
    scheme: guile::SchemeStack,
}

impl Unwinder {
    /// The stack of `caller`, on this thread. `function` is a small number that stands for the function being called.
    #[inline(always)]
    pub fn capture(&mut self, caller: Caller, function: usize) -> StackId {
        if self.unloads != UNLOADS.load(Relaxed) {
            self.reset();
        }
        let Caller { pc, sp, fp } = caller;
        self.cache.recognise(caller, function).unwrap_or_else(|key| self.walk(key, function, pc, sp, fp))
    }

    /// The frames of `caller`, which is on this thread, even those beyond generated code. They get no id.
    pub fn frames(&mut self, caller: Caller) -> Frames<'_> {
        if self.unloads != UNLOADS.load(Relaxed) {
            self.reset();
        }
        Frames::continuing(self.last_walk.walk(caller, describe), &mut self.outer_walk)
            .with_scheme(&mut self.scheme)
    }

    #[inline(never)]
    fn walk(&mut self, key: usize, function: usize, pc: usize, sp: usize, fp: usize) -> StackId {
        let (caller, tip) = (Caller { pc, sp, fp }, Site::outside_modules(function));
        let frames = self.last_walk.walk(caller, describe);
        let Some([id]) = IDS.get(mix(frames.last().map_or(0, |frame| frame.hash), tip.0)) else {
            return intern(frames, tip);
        };
        if let Some((needs_fp, witnesses)) = self.last_walk.proof() {
            self.cache.learn(key, caller, needs_fp, witnesses, StackId(id as u32));
        }
        StackId(id as u32)
    }

    #[cold]
    pub fn reset(&mut self) {
        self.unloads = UNLOADS.load(Relaxed);
        self.last_walk.reset();
        self.outer_walk.reset();
        self.cache.forget();
    }
}

#[inline(always)]
fn describe(pc: usize) -> (Rule, Site) {
    let [a, b, site] = RULES.get(pc).unwrap_or_else(|| learn(pc));
    (Rule::from_words([a, b]), Site(site))
}

#[cold]
fn learn(pc: usize) -> [usize; 3] {
    let _errno = SavedErrno::save();
    // A return address may lie just past its function. One byte back is inside the call.
    let call = pc.wrapping_sub(1);
    let known = DEPOT.lock().modules.containing(call);
    let module = known.or_else(|| {
        list_modules();
        DEPOT.lock().modules.containing(call)
    });
    let (rule, site) = match module {
        Some(module) => {
            // SAFETY: the module is loaded, and this thread is running in it.
            let rule = unsafe { rule::decode(call, module.unwind_header(), module.range()) };
            let guess = if module.unwind_header().is_empty() { Rule::FRAME_POINTER } else { Rule::OUTERMOST };
            (rule.unwrap_or(guess), module.site(call))
        }
        None => (Rule::FRAME_POINTER, Site::outside_modules(call)),
    };
    let ([a, b], _turn) = (rule.to_words(), DEPOT.lock());
    if RULES.get(pc).is_none() {
        // Without memory, the rule is worked out again next time.
        let _ = RULES.insert(pc, [a, b, site.0]);
    }
    [a, b, site.0]
}

/// Notes the modules that were loaded since the last call.
pub fn list_modules() {
    let mut list = || {
        let mut depot = DEPOT.lock();
        // SAFETY: no library comes or goes meanwhile. One that is missed only has no names.
        unsafe { sys::modules::for_each_module(|module| _ = depot.modules.add(module)) };
        // This function of the loader's is public, and no other module stands in for it.
        if let Some(loader) = depot.modules.containing(weak_symbol!("_dl_mcount")) {
            LOADER[0].store(loader.range().start, Relaxed);
            LOADER[1].store(loader.range().len(), Relaxed);
        }
        guile::find(&depot.modules);
    };
    // Without the loader's lock, `dlclose` still waits for ours as soon as it frees something.
    if may_wait_for_loader() { sys::modules::while_locked(&mut list) } else { list() }
}

/// The loader's lock comes before ours, and a thread that a fork left behind may hold it for good.
fn may_wait_for_loader() -> bool {
    !crate::lock::is_held() && !crate::lock::lock().roots().mappings.has_lost_threads
}

#[inline(always)]
pub fn is_in_loader(pc: usize) -> bool {
    pc.wrapping_sub(LOADER[0].load(Relaxed)) < LOADER[1].load(Relaxed)
}

/// The loader is freeing `block`. If that is a library's name, the library has been unloaded.
#[cold]
pub fn loader_frees(block: usize) {
    let mut depot = DEPOT.lock();
    if let Some(range) = depot.modules.remove_named(block) {
        RULES.forget(range.start..range.end + 1);
        UNLOADS.fetch_add(1, Relaxed);
    }
}

/// From now on, [`notice_unloads`] asks the loader, whose frees are not seen.
pub fn poll_for_unloads() {
    UNLOADS_SEEN.store(sys::modules::unloads(), Relaxed);
}

/// Forgets the modules and their rules if a library has been unloaded, once [`poll_for_unloads`] has been called.
pub fn notice_unloads() {
    let seen = UNLOADS_SEEN.load(Relaxed);
    if seen == usize::MAX || !may_wait_for_loader() {
        return;
    }
    let unloads = sys::modules::unloads();
    if unloads != seen {
        // Nothing tells which library went, so all are learnt again.
        let mut depot = DEPOT.lock();
        depot.modules.remove_all();
        RULES.forget(1..usize::MAX);
        UNLOADS.fetch_add(1, Relaxed);
        UNLOADS_SEEN.store(unloads, Relaxed);
    }
}

#[cold]
fn intern(frames: &[Frame], tip: Site) -> StackId {
    let _errno = SavedErrno::save();
    let mut depot = DEPOT.lock();
    let (start, mut hash, mut id) = if depot.nodes.len() < ROOMY_NODES {
        let known = |(index, frame): (usize, &Frame)| Some((index + 1, frame.hash, IDS.get(frame.hash)?[0]));
        frames.iter().enumerate().rev().find_map(known).unwrap_or_default()
    } else {
        (frames.len().saturating_sub(CRAMPED_DEPTH), 0, 0)
    };
    for site in frames[start..].iter().map(|frame| frame.site).chain([tip]) {
        hash = mix(hash, site.0);
        match IDS
            .get(hash)
            .map(|[id]| id)
            .or_else(|| depot.add(hash, Node { site, caller: StackId(id as u32) }))
        {
            Some(next) => id = next,
            None => return StackId::UNKNOWN,
        }
    }
    StackId(id as u32)
}

impl Depot {
    fn add(&mut self, hash: usize, node: Node) -> Option<usize> {
        let id = Some(self.nodes.len() + 1).filter(|id| id >> StackId::BITS == 0)?;
        self.nodes.push(node).and_then(|()| IDS.insert(hash, [id])).ok().map(|()| id)
    }

    /// Every stack that is first met from now on has a greater id.
    pub fn newest(&self) -> StackId {
        StackId(self.nodes.len() as u32)
    }

    /// The number of the function that a stack called, and its frames from the innermost on.
    pub fn expand(&self, stack: StackId) -> (usize, impl Iterator<Item = Site>) {
        let node = |id: StackId| self.nodes.get((id.0 as usize).wrapping_sub(1)).copied();
        let mut sites =
            core::iter::successors(node(stack), move |inner| node(inner.caller)).map(|node| node.site);
        let function = sites.next().map_or(0, |tip| tip.parts().1);
        // The program comes first, and has our code in it if it links the archive.
        let own = self
            .modules
            .containing(mix as *const () as usize)
            .map(|module| module.index)
            .filter(|&index| index > 0);
        (function, sites.skip_while(move |site| own.is_some() && site.parts().0 == own))
    }
}
