//! Where a thread stood when it stopped running the program's code.

use crate::sys::sanitizer::FakeStack;
use crate::sys::threads::{self, Handle, Interrupted};
use crate::sys::{arch, memory};
use core::ops::Range;

/// A thread's roots begin here. It lives on that thread's stack, and is valid while the thread stands still.
#[derive(Clone)]
pub struct Context {
    /// An address in the stack that it was running on.
    pub stack_pointer: usize,
    /// How many bytes below the stack pointer may be in use.
    pub red_zone: usize,
    /// Memory that holds its registers.
    pub registers: Range<usize>,
    pub signal_stack: Range<usize>,
    pub handle: Handle,
    pub fake_stack: Option<FakeStack>,
}

impl Context {
    /// Runs `body` with the caller's context. The frames of `body` are not part of it.
    #[inline(always)]
    pub fn capture<R>(body: impl FnOnce(&Context) -> R) -> R {
        let mut body = Some(body);
        let mut result = None;
        Self::enter(&mut |context| result = body.take().map(|body| body(context)));
        result.expect("the body runs once")
    }

    /// A register that this function has not saved on the stack still holds its caller's value.
    #[inline(never)]
    fn enter(body: &mut dyn FnMut(&Context)) {
        threads::expose_keys();
        let mut registers = arch::SavedRegisters::default();
        let context = Self {
            stack_pointer: arch::save_registers(&mut registers),
            red_zone: 0,
            registers: memory::range_of(&registers),
            signal_stack: threads::signal_stack(),
            handle: Handle::current(),
            fake_stack: FakeStack::current(),
        };
        core::hint::black_box(body)(&context);
        core::hint::black_box(&registers);
    }

    /// The context of the code that a signal interrupted on the calling thread.
    pub fn interrupted(interrupted: &Interrupted) -> Self {
        threads::expose_keys();
        Self {
            stack_pointer: interrupted.stack_pointer(),
            red_zone: arch::RED_ZONE,
            registers: interrupted.registers(),
            signal_stack: interrupted.signal_stack(),
            handle: Handle::current(),
            fake_stack: FakeStack::current(),
        }
    }
}
