//! C++'s `operator new` and `operator delete`, in all twenty forms.
//!
//! Two jobs are left to the C++ runtime's own operators. When memory runs out, they call the new-handler
//! and throw. And when the program defines some operators itself, they forward the other forms to those,
//! as the standard demands, and end in `malloc` and `free`.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::collector::{tidemark_allocate, tidemark_free};
use crate::entry::{Frame, jump_with_caller};
use crate::next::Next;
use crate::terms::Function;

/// Every form takes at most three words, and a callee ignores those that it lacks.
type Operator = unsafe extern "C-unwind" fn(usize, usize, usize) -> *mut c_void;

/// One call of an operator.
struct Call {
    runtime: &'static Next,
    arguments: [usize; 3],
    caller: (usize, Frame),
}

macro_rules! operators {
    ($($name:ident => $method:ident $arguments:tt;)*) => {
        $(#[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            unsafe extern "C-unwind" fn run(a: usize, b: usize, c: usize, pc: usize, frame: Frame) -> *mut c_void {
                static RUNTIME: Next = Next::new(concat!(stringify!($name), "\0"));
                // SAFETY: the program called this form, with its arguments.
                unsafe { Call { runtime: &RUNTIME, arguments: [a, b, c], caller: (pc, frame) }.$method $arguments }
            }
            jump_with_caller!(run)
        })*

        // The loader fills this table with the definitions that the program gets. Rust would use its own.
        core::arch::global_asm!(
            ".pushsection .data.rel.ro,\"aw\"",
            ".p2align 3",
            ".globl tidemark_bound_operators",
            ".hidden tidemark_bound_operators",
            "tidemark_bound_operators:",
            $(concat!(".quad ", stringify!($name)),)*
            ".popsection",
        );

        unsafe extern "C" {
            #[link_name = "tidemark_bound_operators"]
            safe static BOUND: [usize; [$(stringify!($name)),*].len()];
        }
    };
}

#[derive(PartialEq)]
enum Aligned {
    No,
    Yes,
}

#[derive(PartialEq)]
enum Failure {
    Throws,
    IsNull,
}

operators! {
    _Znwm => allocate(Function::New, Aligned::No, Failure::Throws);
    _Znam => allocate(Function::NewArray, Aligned::No, Failure::Throws);
    _ZnwmRKSt9nothrow_t => allocate(Function::New, Aligned::No, Failure::IsNull);
    _ZnamRKSt9nothrow_t => allocate(Function::NewArray, Aligned::No, Failure::IsNull);
    _ZnwmSt11align_val_t => allocate(Function::New, Aligned::Yes, Failure::Throws);
    _ZnamSt11align_val_t => allocate(Function::NewArray, Aligned::Yes, Failure::Throws);
    _ZnwmSt11align_val_tRKSt9nothrow_t => allocate(Function::New, Aligned::Yes, Failure::IsNull);
    _ZnamSt11align_val_tRKSt9nothrow_t => allocate(Function::NewArray, Aligned::Yes, Failure::IsNull);
    _ZdlPv => release(Function::Delete);
    _ZdlPvm => release(Function::Delete);
    _ZdlPvRKSt9nothrow_t => release(Function::Delete);
    _ZdlPvSt11align_val_t => release(Function::Delete);
    _ZdlPvmSt11align_val_t => release(Function::Delete);
    _ZdlPvSt11align_val_tRKSt9nothrow_t => release(Function::Delete);
    _ZdaPv => release(Function::DeleteArray);
    _ZdaPvm => release(Function::DeleteArray);
    _ZdaPvRKSt9nothrow_t => release(Function::DeleteArray);
    _ZdaPvSt11align_val_t => release(Function::DeleteArray);
    _ZdaPvmSt11align_val_t => release(Function::DeleteArray);
    _ZdaPvSt11align_val_tRKSt9nothrow_t => release(Function::DeleteArray);
}

impl Call {
    #[inline(always)]
    unsafe fn allocate(&self, function: Function, aligned: Aligned, failure: Failure) -> *mut c_void {
        let ([size, second, third], (pc, frame)) = (self.arguments, self.caller);
        let alignment = if aligned == Aligned::Yes { second.max(1) } else { 1 };
        // SAFETY: the runtime's operator gets the program's arguments, and C++ allows only powers of two
        // as alignments. The block that is freed is one that nobody else has seen.
        unsafe {
            if let Some(operator) = self.forwarder() {
                return operator(size, second, third);
            }
            loop {
                let block = tidemark_allocate(size, alignment, function, pc, frame);
                if !block.is_null() {
                    return block;
                }
                let block = match runtime_operator(self.runtime) {
                    Some(operator) => operator(size, second, third),
                    None if failure == Failure::IsNull => block,
                    None => no_way_to_throw(),
                };
                if block.is_null() {
                    return block;
                }
                // The new-handler made room. The runtime's block is from `malloc`, so get one from `new`.
                tidemark_free(block, 0, Function::Other, pc, frame);
            }
        }
    }

    #[inline(always)]
    unsafe fn release(&self, function: Function) -> *mut c_void {
        let ([block, second, third], (pc, frame)) = (self.arguments, self.caller);
        // SAFETY: either function gets the program's arguments.
        unsafe {
            match self.forwarder() {
                Some(operator) => _ = operator(block, second, third),
                None => tidemark_free(block as *mut c_void, 0, function, pc, frame),
            }
        }
        core::ptr::null_mut()
    }

    /// The runtime's form of this operator, if the program defines any of its own.
    #[inline(always)]
    fn forwarder(&self) -> Option<Operator> {
        const UNKNOWN: u8 = 0;
        const ALL_OURS: u8 = 1;
        const SOME_REPLACED: u8 = 2;
        static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);

        #[cold]
        fn decide(runtime: &Next) -> Option<Operator> {
            if STATE.load(Relaxed) == UNKNOWN {
                STATE.store(if all_ours() { ALL_OURS } else { SOME_REPLACED }, Relaxed);
            }
            if STATE.load(Relaxed) == ALL_OURS { None } else { runtime_operator(runtime) }
        }
        if STATE.load(Relaxed) == ALL_OURS { None } else { decide(self.runtime) }
    }
}

fn all_ours() -> bool {
    unsafe extern "C" {
        // The linker defines these around this library's code.
        static __ehdr_start: u8;
        static _etext: u8;
    }
    let code = (&raw const __ehdr_start).addr()..(&raw const _etext).addr();
    BOUND.iter().all(|address| code.contains(address))
}

#[cold]
fn runtime_operator(runtime: &Next) -> Option<Operator> {
    let mut address = runtime.address();
    // A C program that loads a C++ library has the runtime, but not in the global scope.
    for library in [c"libstdc++.so.6", c"libc++.so.1"] {
        if address.is_null() {
            // SAFETY: the names are C strings, and nothing new is loaded.
            unsafe {
                let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                if !handle.is_null() {
                    address = libc::dlsym(handle, runtime.name().as_ptr());
                }
            }
        }
    }
    // SAFETY: the address is null or an operator's.
    unsafe { core::mem::transmute::<*mut c_void, Option<Operator>>(address) }
}

#[cold]
fn no_way_to_throw() -> ! {
    let message =
        "tidemark: operator new is out of memory, and no C++ runtime is loaded to throw bad_alloc\n";
    // SAFETY: the message is readable.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::abort()
    }
}
