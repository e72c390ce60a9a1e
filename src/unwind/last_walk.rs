//! A thread's walk up its own stack, which repeats as little of its last walk as it can.
//!
//! A walk is a function of three registers and of the stack words that it reads, its *witnesses*.
//! So once it meets a frame of the last walk, with the same registers, and that frame's witnesses
//! still hold their values, the rest is known. A step costs a table lookup and a chain of dependent
//! loads; a witness costs one load that depends on nothing.

use super::modules::Site;
use super::rule::Rule;
use super::{Caller, mix};
use crate::sys::memory::{self, peek};
use crate::sys::{SavedErrno, WORD};
use core::hint::select_unpredictable;

/// The most frames that a stack has. A deeper one loses its outermost.
pub const DEPTH: usize = 256;

/// A frame of the last walk.
#[derive(Clone, Copy)]
pub struct Frame {
    pub registers: Caller,
    pub site: Site,
    /// Names the sites from the outermost frame to this one.
    pub hash: usize,
    /// How many witnesses lead from here to the outermost frame.
    witnesses: u32,
    /// Whether that way depends on the frame pointer here. Most code uses the register for other things.
    needs_fp: bool,
}

/// A frame of the present walk, and where it found its caller's registers.
#[derive(Clone, Copy)]
struct Step {
    registers: Caller,
    site: Site,
    flags: u32,
    pc: Witness,
    fp: Witness,
}

/// A word that a walk read.
#[derive(Clone, Copy)]
pub struct Witness {
    pub address: usize,
    pub value: usize,
}

impl Witness {
    pub fn always() -> Self {
        static ZERO: usize = 0;
        Self { address: memory::range_of(&ZERO).start, value: 0 }
    }

    /// The word as it is now, if that differs.
    ///
    /// # Safety
    /// The walk's registers must be the present ones, and its earlier witnesses unchanged. A real walk would
    /// then read this word too.
    #[inline(always)]
    pub unsafe fn change(&self) -> Option<Self> {
        // SAFETY: a real walk would read the word, so it is on the stack.
        let value = unsafe { peek(self.address) };
        (value != self.value).then_some(Self { value, ..*self })
    }
}

/// All zeros is an empty one.
#[repr(C)]
pub struct LastWalk {
    /// How many of `frames` the next walk may use.
    len: usize,
    stack: Probe,
    /// Outermost first, like `witnesses`.
    frames: [Frame; DEPTH],
    witnesses: [Witness; 2 * DEPTH],
    steps: [Step; DEPTH],
}

impl LastWalk {
    /// Forgets all that it knew of the stack and the code.
    pub fn reset(&mut self) {
        self.len = 0;
        self.stack = Probe { start: 0, len: 0, known: [0; _] };
    }

    /// The aligned word that contains `address`, if it is readable.
    pub fn read(&mut self, address: usize) -> Option<usize> {
        self.stack.read(address).map(|word| word.value)
    }

    /// The frames of the stack that `registers` belong to, outermost first. `describe` gives the
    /// rule and the site for a return address.
    #[inline(always)]
    pub fn walk(&mut self, mut registers: Caller, describe: impl Fn(usize) -> (Rule, Site)) -> &[Frame] {
        // The old frames below `kept` may still be on the stack.
        let (mut kept, mut new, mut whole) = (self.len.min(DEPTH), 0, true);
        while !self.meets_old_frame(registers, &mut kept, DEPTH - new) {
            let (rule, site) = describe(registers.pc);
            let caller = self.stack.step(registers, rule);
            let Some((sp, pc, fp)) = caller.filter(|_| new + 1 < DEPTH) else {
                // Without a witness of its own, the last frame repeats one that always holds.
                let always = Witness::always();
                self.steps[new % DEPTH] = Step { registers, site, flags: 0, pc: always, fp: always };
                kept = 0;
                new += 1;
                whole = caller.is_none();
                break;
            };
            self.steps[new % DEPTH] = Step { registers, site, flags: rule.flags, pc, fp };
            new += 1;
            let fp = select_unpredictable(rule.has(Rule::SAVES_FP), fp.value, registers.fp);
            registers = Caller { pc: without_signature(pc.value), sp, fp };
        }
        self.adopt(kept, new);
        self.len = if whole { kept + new } else { 0 };
        &self.frames[..kept + new]
    }

    /// Whether the last walk depends on the frame pointer that it began with, and its witnesses,
    /// unless it was cut short.
    #[inline(always)]
    pub fn proof(&self) -> Option<(bool, &[Witness])> {
        let innermost = self.frames.get(self.len.wrapping_sub(1))?;
        Some((innermost.needs_fp, &self.witnesses[..innermost.witnesses as usize]))
    }

    /// Lowers `kept` past the old frames that have returned, and says whether the walk can end at the next.
    #[inline(always)]
    fn meets_old_frame(&self, registers: Caller, kept: &mut usize, room: usize) -> bool {
        let innermost = |kept: usize| &self.frames[kept.wrapping_sub(1) % DEPTH];
        while *kept > 0 && innermost(*kept).registers.sp < registers.sp {
            *kept -= 1;
        }
        let old = innermost(*kept);
        let same = (old.registers.sp == registers.sp) & (old.registers.pc == registers.pc);
        if !same || *kept == 0 || *kept > room || (old.needs_fp && old.registers.fp != registers.fp) {
            return false;
        }
        // SAFETY: going outwards and stopping at the first change reads only what a real walk would.
        let changed = |witness: &Witness| unsafe { witness.change() }.is_some();
        let Some(index) = self.witnesses[..old.witnesses as usize].iter().rposition(changed) else {
            return true;
        };
        while *kept > 0 && innermost(*kept).witnesses as usize > index {
            *kept -= 1;
        }
        false
    }

    /// Puts the first `new` steps on top of the first `kept` frames.
    #[inline(always)]
    fn adopt(&mut self, kept: usize, new: usize) {
        let below = self.frames.get(kept.wrapping_sub(1));
        let (mut hash, mut count, mut needs_fp) =
            below.map_or((0, 0, false), |it| (it.hash, it.witnesses as usize, it.needs_fp));
        for (frame, step) in self.frames[kept..].iter_mut().zip(self.steps[..new].iter().rev()) {
            let saves_fp = step.flags & Rule::SAVES_FP != 0;
            self.witnesses[count % (2 * DEPTH)] = step.fp;
            count += usize::from(saves_fp & needs_fp);
            self.witnesses[count % (2 * DEPTH)] = step.pc;
            count += 1;
            needs_fp = (step.flags & Rule::FROM_FP != 0) | (needs_fp & !saves_fp);
            hash = mix(hash, step.site.0);
            *frame =
                Frame { registers: step.registers, site: step.site, hash, witnesses: count as u32, needs_fp };
        }
    }
}

/// Removes the signature that pointer authentication puts into a saved return address.
#[inline(always)]
fn without_signature(address: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    {
        let stripped;
        // SAFETY: this is `xpaclri`, which changes only x30, and does nothing on older processors.
        unsafe {
            core::arch::asm!("hint #7", inout("x30") address => stripped, options(pure, nomem, nostack))
        };
        stripped
    }
    #[cfg(not(target_arch = "aarch64"))]
    address
}

/// Reads the stack without trusting the addresses: the top of a coroutine's may hold anything.
struct Probe {
    /// The pages around the last read that are known to be readable.
    start: usize,
    len: usize,
    /// Other such pages, for threads that switch stacks.
    known: [usize; 128],
}

impl Probe {
    /// No system has smaller pages.
    const PAGE: usize = 4096;
    const WIDEST_FRAME: usize = 256 << 10;

    /// The caller's stack pointer, and where its return address and frame pointer are saved.
    #[inline(always)]
    fn step(&mut self, registers: Caller, rule: Rule) -> Option<(usize, Witness, Witness)> {
        let base = select_unpredictable(rule.has(Rule::FROM_FP), registers.fp, registers.sp);
        let mut cfa = base.wrapping_add_signed(rule.cfa as isize);
        let (mut pc_from, mut fp_from) = (cfa, cfa);
        if rule.has(Rule::UNUSUAL) {
            if rule.has(Rule::LAST) {
                return None;
            }
            if rule.has(Rule::CFA_STORED) {
                cfa = self.read(cfa)?.value;
            }
            let origin = |at_base| if rule.has(at_base) { base } else { cfa };
            pc_from = origin(Rule::PC_AT_BASE);
            fp_from = origin(Rule::FP_AT_BASE);
        } else if cfa <= registers.sp {
            return None;
        }
        let pc =
            self.read(pc_from.wrapping_add_signed(rule.pc as isize)).filter(|pc| pc.value >= Self::PAGE)?;
        Some((cfa, pc, self.read(fp_from.wrapping_add_signed(rule.fp as isize))?))
    }

    #[inline(always)]
    fn read(&mut self, address: usize) -> Option<Witness> {
        let address = address & !(WORD - 1);
        let readable = address.wrapping_sub(self.start) < self.len || self.reach(address);
        // SAFETY: the page is readable.
        readable.then(|| Witness { address, value: unsafe { peek(address) } })
    }

    /// Widens the readable range to `address` if that is near, and otherwise moves it there.
    #[cold]
    fn reach(&mut self, address: usize) -> bool {
        let _errno = SavedErrno::save();
        let (page, end) = (address & !(Self::PAGE - 1), self.start + self.len);
        if !self.is_readable(page) {
            return false;
        }
        let gap = if page < self.start { page..self.start } else { end..page };
        let joined =
            gap.len() <= Self::WIDEST_FRAME && gap.step_by(Self::PAGE).all(|page| self.is_readable(page));
        let range =
            if joined { self.start.min(page)..end.max(page + Self::PAGE) } else { page..page + Self::PAGE };
        self.start = range.start;
        self.len = range.len();
        true
    }

    fn is_readable(&mut self, page: usize) -> bool {
        let known = &mut self.known[page / Self::PAGE % 127];
        let readable = page != 0 && (*known == page || memory::is_readable(page));
        if readable {
            *known = page;
        }
        readable
    }
}
