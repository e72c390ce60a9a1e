//! Where the program's part of the checking thread's stack ends.
//!
//! The frames of `exit` and of the check are built over dead ones, and their unused slots still hold what
//! those held. Scanned, they would hide just the leaks that a program made last.

use crate::sys::memory;
use crate::sys::threads::Interrupted;
use crate::threads::Context;
use core::ffi::{c_int, c_void};
use core::ops::Range;

/// The DWARF numbers of the registers that a call preserves.
#[cfg(target_arch = "x86_64")]
const PRESERVED: [c_int; 6] = [3, 6, 12, 13, 14, 15];
#[cfg(target_arch = "aarch64")]
const PRESERVED: [c_int; 19] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79];

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
}

/// The calling thread as it was when it left the program's code.
pub struct CallerFrame {
    pub stack_pointer: usize,
    preserved: [usize; PRESERVED.len()],
    /// Where the kernel saved the registers, if a signal was the way in.
    signal_frame: Option<Range<usize>>,
    /// The program's context, if the search runs on a stack of the collector's own.
    pub(super) context: Option<Context>,
}

/// Which frame is the program's innermost.
#[derive(Clone, Copy)]
pub enum Boundary {
    /// The one with this stack pointer.
    Frame(usize),
    /// The caller of the function at this address.
    CallerOf(usize),
}

struct Search {
    boundary: Boundary,
    found: Option<CallerFrame>,
}

impl CallerFrame {
    /// `None` if the stack cannot be unwound that far. All of it must then be scanned.
    pub fn at(boundary: Boundary) -> Option<Self> {
        unsafe extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes a frame and our argument, and knows each preserved register.
            unsafe {
                let (search, stack_pointer) = (&mut *search.cast::<Search>(), _Unwind_GetCFA(frame));
                match search.boundary {
                    Boundary::Frame(least) if stack_pointer >= least => {
                        let preserved = PRESERVED.map(|register| _Unwind_GetGR(frame, register));
                        search.found =
                            Some(CallerFrame { stack_pointer, preserved, signal_frame: None, context: None });
                    }
                    Boundary::CallerOf(function) if _Unwind_GetRegionStart(frame) == function => {
                        search.boundary = Boundary::Frame(0);
                    }
                    _ => {}
                }
                search.found.is_some().into()
            }
        }
        let mut search = Search { boundary, found: None };
        // SAFETY: `visit` expects a `Search`, which outlives the call.
        unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
        search.found
    }

    pub fn of_signal(interrupted: &Interrupted) -> Self {
        let Context { stack_pointer, registers, .. } = Context::interrupted(interrupted);
        Self { stack_pointer, preserved: [0; _], signal_frame: Some(registers), context: None }
    }

    /// The frame that another process's request interrupted.
    pub fn of_request(context: &Context) -> Self {
        Self {
            stack_pointer: context.stack_pointer,
            preserved: [0; _],
            signal_frame: Some(context.registers.clone()),
            context: Some(context.clone()),
        }
    }

    /// Memory that holds the program's registers.
    pub fn registers(&self) -> Range<usize> {
        self.signal_frame.clone().unwrap_or(memory::range_of(&self.preserved))
    }
}
