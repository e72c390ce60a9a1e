//! Runs the collector's own lock and bias, parking list, shared worklist, marker pool, background marker, errands,
//! cards and buffers of finalizers under loom, which tries their threads in every order, and lets each load see every
//! value that weak memory ordering allows.
//!
//! The modules here mirror the collector's, and stand in for what those files use. A failure is a data
//! race, a deadlock or a broken assertion. `LOOM_MAX_PREEMPTIONS=3` searches deeper than CI does.

#![cfg(test)]

mod array;
mod bias;
mod cards;
mod errand;
mod finalizers;
mod mark;
mod mutex;
mod sys;
mod threads;

mod lock {
    /// The models take a mutex of their own beside it.
    pub struct Locked;
}

mod heap {
    pub mod entry {
        /// The number of a node.
        pub type MarkStackEntry = usize;
    }
}

/// Checks the executions of `body` in which threads are preempted at most so many times.
fn check(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    check_up_to(None, preemptions, body);
}

/// Does what [`check`] does, but stops after about so many `executions`, if given.
fn check_up_to(executions: Option<usize>, preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    // The markers keep their worklist in a static.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.max_permutations = model.max_permutations.or(executions);
    model.checkpoint_interval = 1000;
    model.check(move || {
        sys::futex::begin_execution();
        body();
    });
}

/// Plain memory, in which loom reports any access that is not ordered with the last write.
struct Plain<T>(loom::cell::Cell<T>);

// SAFETY: loom runs one thread at a time.
unsafe impl<T> Sync for Plain<T> {}

impl<T> Plain<T> {
    fn new(value: T) -> Self {
        Self(loom::cell::Cell::new(value))
    }
}
