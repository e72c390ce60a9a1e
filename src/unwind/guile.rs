//! The Scheme frames of Guile 3.0, which lie on a stack of its virtual machine's own.
//!
//! Guile's perf map would name only the innermost procedure, and not even that under a primitive. The layouts here
//! are those of its public headers `threads.h`, `vm.h` and `frames.h`. A release that differs gets stacks of C.

use super::modules::{Modules, Site};
use super::rule;
use crate::sys::WORD;
use crate::sys::arch::weak_symbol;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// How many of the innermost frames are looked at.
const DEPTH: usize = 32;
/// A frame begins with a return address in machine code, one in bytecode, and the distance to its caller's frame.
const FRAME_WORDS: usize = 3;

/// The start and length of the code of `scm_call_n`, through which a thread enters the virtual machine.
static ENTRY: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// The beginning of a `struct scm_thread`.
#[repr(C)]
struct GuileThread {
    _next: usize,
    ip: usize,
    _sp: usize,
    fp: usize,
    _limit_and_flags: [usize; 2],
    stack_words: usize,
    stack_bottom: usize,
    _hooks: [usize; 4],
    stack_top: usize,
}

/// Looks for Guile 3.0 among the loaded modules.
pub(super) fn find(modules: &Modules) {
    let entry = weak_symbol!("scm_call_n");
    let is_guile = |index| modules.path(index).to_bytes().windows(12).any(|part| part == b"libguile-3.0");
    if let Some(module) = modules.containing(entry).filter(|module| is_guile(module.index))
        // SAFETY: the module is loaded, and stays so because this library has bound one of its symbols.
        && let Some(code) = unsafe { rule::function_at(entry, module.unwind_header(), module.range()) }
    {
        ENTRY[0].store(code.start, Relaxed);
        ENTRY[1].store(code.len(), Relaxed);
    }
}

pub(super) fn is_loaded() -> bool {
    ENTRY[1].load(Relaxed) != 0
}

/// Whether a return address is that of a call into the virtual machine.
pub(super) fn enters_machine(pc: usize) -> bool {
    pc.wrapping_sub(ENTRY[0].load(Relaxed)) < ENTRY[1].load(Relaxed)
}

/// Room for a thread's Scheme frames.
pub(super) struct SchemeStack([Site; DEPTH]);

impl SchemeStack {
    /// The calling thread's places in bytecode, innermost first. Each is given once, so recursion makes few stacks.
    /// There are none if the thread's record does not have the expected layout.
    ///
    /// # Safety
    /// A return address on the thread's stack must pass [`enters_machine`].
    pub unsafe fn read(&mut self) -> &[Site] {
        // SAFETY: the thread is in Guile mode, so this function returns its handle, and only reads a thread-local
        // for that. The handle's second word points to the thread's record.
        let thread = unsafe {
            let current: extern "C" fn() -> *const *const GuileThread =
                core::mem::transmute(weak_symbol!("scm_current_thread"));
            current().add(1).read().read()
        };
        if thread.stack_top.wrapping_sub(thread.stack_bottom) / WORD != thread.stack_words {
            return &[];
        }
        let (mut ip, mut fp, mut len) = (thread.ip, thread.fp, 0);
        for _ in 0..DEPTH {
            if fp < thread.stack_bottom || thread.stack_top.saturating_sub(fp) < FRAME_WORDS * WORD {
                break;
            }
            let site = Site::outside_modules(ip);
            if !self.0[..len].contains(&site) {
                self.0[len] = site;
                len += 1;
            }
            // SAFETY: the words lie in the machine's stack, which only this thread moves or frees.
            let [_, return_address, link] = unsafe { (fp as *const [usize; FRAME_WORDS]).read_unaligned() };
            // One byte back is inside the call.
            ip = return_address.wrapping_sub(1);
            fp = fp.wrapping_add(link.wrapping_mul(WORD));
        }
        &self.0[..len]
    }
}
