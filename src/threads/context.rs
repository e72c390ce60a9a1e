//! Where a thread stood when it stopped running the program's code.

use crate::sys::pthread::Descriptor;
use crate::sys::sanitizer::FakeStack;
use crate::sys::{arch, memory, signal};
use core::ops::Range;

/// A thread's roots begin here. It lives on that thread's stack, and is valid while the thread stands still.
pub struct Context {
    /// The lowest address in use on the stack that it was running on.
    pub stack_pointer: usize,
    /// Memory that holds its registers.
    pub registers: Range<usize>,
    pub signal_stack: Range<usize>,
    pub descriptor: Descriptor,
    pub fake_stack: Option<FakeStack>,
}

impl Context {
    /// Runs `body` with the caller's context. The frames of `body` are not part of it.
    #[inline(always)]
    pub fn capture<R>(body: impl FnOnce(&Context) -> R) -> R {
        let (mut body, mut result) = (Some(body), None);
        Self::enter(&mut |context| result = body.take().map(|body| body(context)));
        result.expect("the body runs once")
    }

    /// A register that this function has not saved on the stack still holds its caller's value.
    #[inline(never)]
    fn enter(body: &mut dyn FnMut(&Context)) {
        let mut registers = arch::SavedRegisters::default();
        let stack_pointer = arch::save_registers(&mut registers);
        let context = Self::new(stack_pointer, memory::range_of(&registers), signal::alternate_stack());
        core::hint::black_box(body)(&context);
        core::hint::black_box(&registers);
    }

    /// The context of the code that a signal interrupted.
    ///
    /// The kernel saves every register above `interrupted`: up to the old stack pointer, red zone included,
    /// or up to the top of the signal stack if it switched to that.
    pub fn interrupted(interrupted: &libc::ucontext_t) -> Self {
        let stack_pointer = arch::interrupted_stack_pointer(interrupted) - arch::RED_ZONE;
        let (frame, signal_stack) =
            (memory::range_of(interrupted).start, signal::stack_range(&interrupted.uc_stack));
        let switched = signal_stack.contains(&frame) && !signal_stack.contains(&stack_pointer);
        Self::new(stack_pointer, frame..if switched { signal_stack.end } else { stack_pointer }, signal_stack)
    }

    fn new(stack_pointer: usize, registers: Range<usize>, signal_stack: Range<usize>) -> Self {
        Self {
            stack_pointer,
            registers,
            signal_stack,
            descriptor: Descriptor::current(),
            fake_stack: FakeStack::current(),
        }
    }
}
