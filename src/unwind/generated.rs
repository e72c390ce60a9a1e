//! Getting past generated code that has neither unwind tables nor a frame pointer.
//!
//! Such code is entered by an indirect call from compiled code. So the stack above it is searched for a word that
//! looks like the return address of one, and a second walk starts there.

use super::guile::{self, SchemeStack};
use super::last_walk::{Frame, LastWalk};
use super::modules::Site;
use super::{Caller, DEPOT, describe, mix};
use crate::sys::WORD;

/// How many words of the stack are searched.
const REACH: usize = 256;

/// A call stack, in two parts if frames of generated code had to be passed over.
#[derive(Clone, Copy, Default)]
pub struct Frames<'a> {
    /// Each is outermost first.
    inner: &'a [Frame],
    outer: &'a [Frame],
    /// What a virtual machine has in place of `outer`, innermost first.
    interpreted: &'a [Site],
}

impl<'a> Frames<'a> {
    /// Continues `inner` with `walk`, if it ends in generated code.
    pub(super) fn continuing(inner: &'a [Frame], walk: &'a mut LastWalk) -> Self {
        let Some(last) = inner.iter().take_while(is_generated).count().checked_sub(1) else {
            return Self { inner, ..Self::default() };
        };
        // A register that was taken for a frame pointer may have led astray, so the innermost of them is tried too.
        for kept in [inner, &inner[last..]].into_iter().take(1 + last) {
            if let Some(caller) = find_caller(kept[0].registers, walk) {
                return Self { inner: kept, outer: walk.walk(caller, describe), interpreted: &[] };
            }
        }
        Self { inner, ..Self::default() }
    }

    /// If the frames pass through Guile's virtual machine, puts its Scheme frames in place of that and its callers.
    pub(super) fn with_scheme(self, scheme: &'a mut SchemeStack) -> Self {
        let enters = |frame: &Frame| guile::enters_machine(frame.registers.pc);
        if !guile::is_loaded() || !self.outer.iter().chain(self.inner).any(enters) {
            return self;
        }
        // SAFETY: a frame of this thread enters the machine.
        let interpreted = unsafe { scheme.read() };
        if interpreted.is_empty() {
            return self;
        }
        let machine = self.inner.iter().rposition(|frame| enters(frame) || is_generated(&frame));
        Self { inner: &self.inner[machine.map_or(0, |index| index + 1)..], outer: &[], interpreted }
    }

    /// Tells stacks with different sites apart.
    pub fn hash(self) -> usize {
        if !self.interpreted.is_empty() {
            // A frame's own hash covers its callers, which were left out.
            return self.sites().fold(0, |hash, site| mix(hash, site.0));
        }
        let hash = |frames: &[Frame]| frames.last().map_or(0, |frame| frame.hash);
        mix(mix(0, hash(self.outer)), hash(self.inner))
    }

    /// Innermost first.
    pub fn sites(self) -> impl Iterator<Item = Site> + Clone {
        self.outer
            .iter()
            .chain(self.inner)
            .rev()
            .map(|frame| frame.site)
            .chain(self.interpreted.iter().copied())
    }
}

fn is_generated(frame: &&Frame) -> bool {
    frame.site.parts().0.is_none()
}

/// The nearest frame of compiled code above that of some generated code.
fn find_caller(generated: Caller, walk: &mut LastWalk) -> Option<Caller> {
    let mut places = (generated.sp..).step_by(WORD).take(REACH);
    while let Some((at, pc)) = next_return_address(&mut places, walk) {
        // The caller's frame pointer, if it needs one, is still in its register or was saved next to the address.
        for fp in [generated.fp, walk.read(at - WORD)?] {
            let caller = Caller { pc, sp: at + WORD, fp };
            let frames = walk.walk(caller, describe);
            if frames.len() > 1 && frames[frames.len() - 2].site.parts().0.is_some() {
                return Some(caller);
            }
        }
    }
    None
}

/// The next of `places` on the stack that holds the return address of an indirect call in a module, and that address.
fn next_return_address(places: impl Iterator<Item = usize>, walk: &mut LastWalk) -> Option<(usize, usize)> {
    let depot = DEPOT.lock();
    for at in places {
        let pc = walk.read(at)?;
        if depot.modules.containing(pc).is_some() && follows_indirect_call(pc, walk) {
            return Some((at, pc));
        }
    }
    None
}

fn follows_indirect_call(pc: usize, walk: &mut LastWalk) -> bool {
    let (Some(low), Some(high)) = (walk.read(pc - WORD), walk.read(pc)) else { return false };
    let code = (((high as u128) << 64 | low as u128) >> (8 * (pc % WORD))) as u64;
    if cfg!(target_arch = "aarch64") {
        // This is `blr` with any register.
        return (code >> 32) & 0xffff_fc1f == 0xd63f_0000;
    }
    // This is the opcode FF /2, in each of its lengths.
    [2, 3, 4, 6, 7].into_iter().any(|len| (code >> (64 - 8 * len)) & 0x38ff == 0x10ff)
}
