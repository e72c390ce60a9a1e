//! Starts `tidemark report` for a process that no command line is listening to.

use super::socket::patiently;
use super::surroundings::{self, duplicate, strings, variable};
use crate::array::Array;
use crate::sys::linux::file::File;
use crate::sys::memory::OutOfMemory;
use crate::sys::threads::Masked;
use crate::unwind::DEPOT;
use core::ffi::c_void;
use core::mem::zeroed;
use core::ptr::{null, null_mut};

/// Whether the reporter has work to do even for a record without findings.
pub fn has_options() -> bool {
    let names = ["TIDEMARK_JSON_LOG", "TIDEMARK_SUPPRESSIONS", "LSAN_OPTIONS"];
    names.iter().any(|name| variable(name.as_bytes()).is_some())
}

/// What the go-between needs.
struct Launch {
    /// Paths to try, each followed by a zero byte.
    programs: Array<u8>,
    environment: Array<*const u8>,
    /// The reporter's three standard descriptors.
    streams: [i32; 3],
}

/// Starts the reporter, and returns the socket that is its input and output. If it could not be run,
/// the socket is closed at the other end.
pub fn start(errors: Option<&File>) -> Option<File> {
    const STACK: usize = 128 << 10;
    if surroundings::is_privileged() {
        return None;
    }
    let mut environment = Array::new();
    for entry in surroundings::environment() {
        if !entry.starts_with(b"LD_PRELOAD=") && !entry.starts_with(b"TIDEMARK_MODE=") {
            environment.push(entry.as_ptr()).ok()?;
        }
    }
    environment.push(null()).ok()?;
    let (mut ends, mut stack) = ([0; 2], Array::<u8>::new());
    stack.reserve(STACK).ok()?;
    // SAFETY: `ends` is writable. The child has a stack of its own, and this thread waits until it has ended.
    unsafe {
        if libc::socketpair(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0, ends.as_mut_ptr()) != 0
        {
            return None;
        }
        let [ours, theirs] = ends.map(|end| File::adopt(end.into()));
        let theirs = duplicate(theirs?.descriptor())?;
        let streams = [theirs.descriptor(), theirs.descriptor(), errors.map_or(-1, File::descriptor)];
        let mut launch = Launch { programs: candidates().ok()?, environment, streams };
        // The go-between ends without a signal and leaves the reporter an orphan, so the program meets
        // no child that it does not know.
        let masked = Masked::all();
        let top = stack.end().add(STACK).cast();
        let child =
            libc::clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, (&raw mut launch).cast());
        drop(masked);
        if child <= 0 {
            return None;
        }
        patiently(|| libc::syscall(libc::SYS_wait4, child, 0usize, libc::__WCLONE, 0usize));
        ours
    }
}

extern "C" fn go_between(launch: *mut c_void) -> i32 {
    // SAFETY: `start` passes a `Launch`, whose strings and lists all end as C expects. This process has its
    // own descriptors and directory, and `posix_spawnp` does not allocate when it is given no actions.
    unsafe {
        let launch = &*launch.cast::<Launch>();
        for (to, from) in launch.streams.into_iter().enumerate() {
            libc::dup2(from, to as i32);
        }
        let [directory, ..] = surroundings::paths();
        libc::chdir(directory.as_ptr());
        let mut attributes = zeroed();
        libc::posix_spawnattr_setflags(&mut attributes, libc::POSIX_SPAWN_SETSIGMASK as i16);
        let arguments = [c"tidemark".as_ptr(), c"report".as_ptr(), null()];
        let (arguments, environment) = (arguments.as_ptr().cast(), launch.environment.as_ptr().cast());
        let run = |path: &[u8]| {
            libc::posix_spawnp(null_mut(), path.as_ptr().cast(), null(), &attributes, arguments, environment)
        };
        i32::from(strings(&launch.programs).all(|path| run(path) != 0))
    }
}

/// Where the command may be: as the environment says, near this library, or on the search path.
fn candidates() -> Result<Array<u8>, OutOfMemory> {
    let mut paths = Array::new();
    if let Some(path) = variable(b"TIDEMARK_REPORTER") {
        paths.extend_from_slice(path).and(paths.push(0))?;
        return Ok(paths);
    }
    let depot = DEPOT.lock();
    let mut path = depot.modules.path_at(candidates as *const () as usize).unwrap_or_default().to_bytes();
    for tail in ["/tidemark\0", "/bin/tidemark\0", "/bin/tidemark\0"] {
        let Some(end) = path.iter().rposition(|&byte| byte == b'/') else { break };
        let start = paths.len();
        path = &path[..end];
        paths.extend_from_slice(path).and(paths.extend_from_slice(b"/\0"))?;
        let shared = anyone_can_write(&paths[start..]);
        paths.truncate(start);
        if shared {
            break;
        }
        paths.extend_from_slice(path).and(paths.extend_from_slice(tail.as_bytes()))?;
    }
    paths.extend_from_slice(b"tidemark\0").map(|()| paths)
}

/// In a directory such as `/tmp`, another user may have put something by our name.
fn anyone_can_write(directory: &[u8]) -> bool {
    // SAFETY: the path ends in a zero byte, and `status` is writable.
    unsafe {
        let mut status: libc::stat = zeroed();
        libc::stat(directory.as_ptr().cast(), &mut status) != 0 || status.st_mode & libc::S_IWOTH != 0
    }
}
