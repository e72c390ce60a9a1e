//! Compiles each lambda to machine code with Cranelift, when it is first called.
//!
//! Compiled code keeps values wherever the register allocator puts them, and records nothing about it:
//! there are no stack maps and no safepoints. The collector scans these frames like any others.
//!
//! # How compiled code calls
//!
//! Every function has one signature, in Cranelift's convention for tail calls: the closure, the
//! [`Call`] that was written in the source, and [`REGISTERS`] arguments. If there are more arguments
//! than that, they are all in a row on the heap, and the first register points to it.
//!
//! A caller jumps straight to a closure that is compiled and takes just that many arguments. Any other
//! call goes to the [dispatcher](stubs), which has the same signature and asks Rust what to do.
//!
//! After an error a function returns [`Value::FAILED`], and so does each of its callers in turn.

mod calls;
mod emitter;
mod operations;
mod runtime;
mod stubs;
mod translate;

use std::cell::{Cell, RefCell};
use std::{mem, ptr};

use cranelift_codegen::Context;
use cranelift_codegen::ir::Signature;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};

use self::emitter::{Emitter, c_signature, lisp_signature};
use crate::error::{Error, Fault};
use crate::tree::{Arity, Call, Lambda, Node};
use crate::value::{Closure, Value};
use crate::{eval, primitives};

/// How many arguments a call passes in registers.
const REGISTERS: usize = 4;

/// The size of the largest lambda that is compiled; the evaluator runs any larger one. Register allocation
/// takes time and memory in proportion to the square of the size, at worst.
const LARGEST_LAMBDA: usize = 5000;

/// The address of a compiled function.
type Code = *const u8;

/// Calls a closure without arguments, from Rust.
type Entry = unsafe extern "C" fn(closure: Value, call: &Call) -> Value;

/// The JIT's part of a lambda. Compiled code reads it at each call.
pub struct Compiled {
    code: Cell<Code>,
    /// The number of arguments with which a caller may jump to `code`; an impossible one if none may.
    direct_count: Cell<usize>,
}

impl Default for Compiled {
    fn default() -> Compiled {
        Compiled { code: Cell::new(ptr::null()), direct_count: Cell::new(usize::MAX) }
    }
}

struct Jit {
    backend: Backend,
    entry: Entry,
    dispatcher: Code,
    /// The lambdas that have code, and how many primitives were redefined when it was made.
    lambdas: Vec<&'static Lambda>,
    redefined: usize,
    compilations: usize,
}

thread_local! {
    static JIT: RefCell<Option<Jit>> = const { RefCell::new(None) };
}

fn with_jit<T>(work: impl FnOnce(&mut Jit) -> T) -> T {
    JIT.with_borrow_mut(|jit| work(jit.as_mut().expect("the JIT was started")))
}

/// Sets the JIT up. This must come before the other functions here.
pub fn start() -> Result<(), Fault> {
    let mut backend = Backend::new()?;
    let dispatcher = backend.compile(lisp_signature(), stubs::dispatcher)?;
    let signature = c_signature(backend.module.target_config(), 2);
    let entry = backend.compile(signature, |emitter| stubs::entry(emitter, dispatcher))?;
    // SAFETY: the entry was compiled with this signature, and code is never freed.
    let entry = unsafe { mem::transmute::<Code, Entry>(entry) };
    JIT.set(Some(Jit { backend, entry, dispatcher, lambdas: Vec::new(), redefined: 0, compilations: 0 }));
    Ok(())
}

/// How many functions have been compiled.
pub fn compilations() -> usize {
    with_jit(|jit| jit.compilations)
}

/// Discards all code if a primitive that it may have inlined has since been redefined. It is called
/// between analysing a program and running it, when no compiled code is on the stack.
pub fn discard_stale_code() {
    let redefined = primitives::count_redefined();
    with_jit(|jit| {
        if mem::replace(&mut jit.redefined, redefined) != redefined {
            for lambda in jit.lambdas.drain(..) {
                lambda.compiled.code.set(ptr::null());
                lambda.compiled.direct_count.set(usize::MAX);
            }
        }
    });
}

/// Runs a top-level form.
pub fn run(form: &'static Call) -> Result<Value, Error> {
    let Node::Lambda(lambda) = *form.callee else { unreachable!("a top-level form calls a lambda") };
    if is_plain_definition(&lambda.body) {
        return eval::run(form);
    }
    let closure = Closure::new(lambda).map_err(|fault| fault.at(&form.location))?;
    let entry = with_jit(|jit| jit.entry);
    // SAFETY: `form` has no arguments, and the entry passes none.
    runtime::outcome(unsafe { entry(closure.into(), form) })
}

/// Most top-level forms only name a lambda or a constant, which is not worth compiling.
fn is_plain_definition(node: &Node) -> bool {
    matches!(node, Node::Define(_, value) if matches!(**value, Node::Lambda(_) | Node::Constant(_)))
}

/// The code of a lambda, which is compiled now if it has none.
fn code_of(lambda: &'static Lambda) -> Result<Code, Fault> {
    if lambda.compiled.code.get().is_null() {
        with_jit(|jit| jit.compile(lambda))?;
    }
    Ok(lambda.compiled.code.get())
}

impl Jit {
    #[cold]
    fn compile(&mut self, lambda: &'static Lambda) -> Result<(), Fault> {
        let translate = |emitter: &mut Emitter| translate::lambda(emitter, lambda, self.dispatcher);
        lambda.compiled.code.set(self.backend.compile(lisp_signature(), translate)?);
        if let Arity::Exactly(count) = lambda.arity {
            lambda.compiled.direct_count.set(count);
        }
        self.lambdas.push(lambda);
        self.compilations += 1;
        Ok(())
    }
}

/// Cranelift, and the memory that it reuses from one function to the next.
struct Backend {
    module: JITModule,
    context: Context,
    builder: FunctionBuilderContext,
}

impl Backend {
    fn new() -> Result<Backend, Fault> {
        let flags = [
            ("opt_level", "speed"),
            // Cranelift's tail calls need them.
            ("preserve_frame_pointers", "true"),
            ("unwind_info", "false"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ];
        let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        Ok(Backend { context: module.make_context(), module, builder: FunctionBuilderContext::new() })
    }

    fn compile(&mut self, signature: Signature, emit: impl FnOnce(&mut Emitter)) -> Result<Code, Fault> {
        self.module.clear_context(&mut self.context);
        let id = self.module.declare_anonymous_function(&signature)?;
        self.context.func.signature = signature;

        let mut emitter =
            Emitter::new(&mut self.context.func, &mut self.builder, self.module.target_config());
        emit(&mut emitter);
        emitter.finish();

        self.module.define_function(id, &mut self.context)?;
        self.module.finalize_definitions()?;
        Ok(self.module.get_finalized_function(id))
    }
}

impl From<ModuleError> for Fault {
    fn from(cause: ModuleError) -> Fault {
        Fault::new(format!("cannot compile to machine code: {cause}"))
    }
}
