//! Room for deep recursion.

use std::{io, panic, thread};

/// Runs `work` on a stack of `bytes`, whatever `ulimit -s` says. The collector finds that thread by itself.
pub fn on_stack_of<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(bytes).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
