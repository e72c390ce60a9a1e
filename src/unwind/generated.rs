//! Getting past generated code that has neither unwind tables nor a frame pointer.
//!
//! Such code is entered by an indirect call from compiled code. So the stack above it is searched for a word that
//! looks like the return address of one, and a second walk starts there.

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
}

impl<'a> Frames<'a> {
    /// Continues `inner` with `walk`, if it ends in generated code.
    pub(super) fn continuing(inner: &'a [Frame], walk: &'a mut LastWalk) -> Self {
        let is_generated = |frame: &&Frame| frame.site.parts().0.is_none();
        let Some(last) = inner.iter().take_while(is_generated).count().checked_sub(1) else {
            return Self { inner, outer: &[] };
        };
        // A register that was taken for a frame pointer may have led astray, so the innermost of them is tried too.
        for kept in [inner, &inner[last..]].into_iter().take(1 + last) {
            if let Some(caller) = find_caller(kept[0].registers, walk) {
                return Self { inner: kept, outer: walk.walk(caller, describe) };
            }
        }
        Self { inner, outer: &[] }
    }

    /// Tells stacks with different sites apart.
    pub fn hash(self) -> usize {
        let hash = |frames: &[Frame]| frames.last().map_or(0, |frame| frame.hash);
        mix(mix(0, hash(self.outer)), hash(self.inner))
    }

    /// Innermost first.
    pub fn sites(self) -> impl Iterator<Item = Site> + Clone {
        self.outer.iter().chain(self.inner).rev().map(|frame| frame.site)
    }
}

/// The nearest frame of compiled code above that of some generated code.
fn find_caller(generated: Caller, walk: &mut LastWalk) -> Option<Caller> {
    for at in (generated.sp..).step_by(WORD).take(REACH) {
        let pc = walk.read(at)?;
        if DEPOT.lock().modules.containing(pc).is_none() || !follows_indirect_call(pc, walk) {
            continue;
        }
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
