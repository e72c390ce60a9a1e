//! Heap profiles.

use crate::profile::triggers;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Starts the heap profiler, as `TIDEMARK_HEAP_PROFILE` does. When the process ends, a snapshot is written to
/// `path`, for `tidemark heap` to read. Until then, `tidemark heap --pid` gets one on request.
///
/// In the path, `%p` stands for the process's id. Objects that exist already have holders, but no stacks.
/// It fails in a process that is being checked for leaks.
pub fn profile_heap(path: impl AsRef<Path>) -> io::Result<()> {
    triggers::start_on_call(Some(path.as_ref().as_os_str().as_bytes())).map_err(io::Error::from_raw_os_error)
}

/// Writes a snapshot of the heap to `path` now, and starts the profiler if that is still to do. The other threads
/// stand still meanwhile. In the path, `%p` stands for the process's id.
///
/// ```
/// let path = std::env::temp_dir().join(format!("tidemark-{}.heap", std::process::id()));
/// let _held = tidemark::Root::new([0u8; 4096]);
/// tidemark::write_heap_snapshot(&path)?;
/// assert!(std::fs::read(&path)?.starts_with(b"tidemark-heap-snapshot"));
/// std::fs::remove_file(path)?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn write_heap_snapshot(path: impl AsRef<Path>) -> io::Result<()> {
    triggers::write_on_call(path.as_ref().as_os_str().as_bytes()).map_err(io::Error::from_raw_os_error)
}
