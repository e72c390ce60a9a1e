//! Starts `tidemark report` for a process that no command line is listening to.
//!
//! By then the program may have changed its directory, overwritten its environment and closed its
//! standard error, so all three are remembered from the start.

use super::socket::patiently;
use crate::array::Array;
use crate::sys::linux::file::File;
use crate::sys::memory::{self, OutOfMemory};
use crate::sys::threads::Masked;
use crate::unwind::DEPOT;
use crate::unwind::modules::append_link;
use core::ffi::{CStr, c_char, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Never changed once published.
struct Surroundings {
    /// `NAME=value`, each followed by a zero byte. So are the two paths.
    environment: Array<u8>,
    directory: Array<u8>,
    errors_path: Array<u8>,
    /// A copy of standard error, and the identity that tells whether the program has closed that too.
    errors: Option<(File, (u64, u64))>,
}

static SURROUNDINGS: AtomicPtr<Surroundings> = AtomicPtr::new(null_mut());

fn surroundings() -> Option<&'static Surroundings> {
    // SAFETY: the pointer is null or to a value that lives for good.
    unsafe { SURROUNDINGS.load(Acquire).as_ref() }
}

/// Takes the copies, unless that has been done. A privileged program passes no environment on.
pub fn remember_surroundings() -> Result<(), OutOfMemory> {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    if surroundings().is_some() {
        return Ok(());
    }
    let mut new = Surroundings {
        environment: Array::new(),
        directory: Array::new(),
        errors_path: Array::new(),
        errors: None,
    };
    // SAFETY: the environment is null, or a list of C strings that ends in null.
    unsafe {
        let entries =
            (0..).map_while(|index| environ.as_ref().and_then(|_| environ.add(index).read().as_ref()));
        for entry in
            entries.filter(|_| !is_privileged()).map(|entry| CStr::from_ptr(entry).to_bytes_with_nul())
        {
            if !entry.starts_with(b"LD_PRELOAD=") && !entry.starts_with(b"TIDEMARK_MODE=") {
                new.environment.extend_from_slice(entry)?;
            }
        }
    }
    // The command line has a standard error of its own, and a copy here would keep its pipe open.
    if !strings(&new.environment).any(|entry| entry.starts_with(b"TIDEMARK_REPORT_TO=")) {
        append_link(&mut new.directory, c"/proc/thread-self/cwd");
        append_link(&mut new.errors_path, c"/proc/thread-self/fd/2");
        new.directory.push(0).and(new.errors_path.push(0))?;
        new.errors = duplicate(libc::STDERR_FILENO)
            .map(File::out_of_the_way)
            .and_then(|it| it.identity().map(|id| (it, id)));
    }
    let home = memory::map(size_of::<Surroundings>())?.cast();
    // SAFETY: the mapping is new and large enough.
    unsafe { home.write(new) };
    SURROUNDINGS.store(home.as_ptr(), Release);
    Ok(())
}

fn is_privileged() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

fn strings(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == 0)
}

/// A variable as it was at the start, unless it was empty.
pub fn variable(name: &[u8]) -> Option<&'static [u8]> {
    let value = |entry: &'static [u8]| entry.strip_prefix(name)?.strip_prefix(b"=")?.strip_suffix(b"\0");
    strings(&surroundings()?.environment).find_map(value).filter(|value| !value.is_empty())
}

/// Whether the reporter has work to do even for a record without findings.
pub fn has_options() -> bool {
    let names = ["TIDEMARK_JSON_LOG", "TIDEMARK_SUPPRESSIONS", "LSAN_OPTIONS"];
    names.iter().any(|name| variable(name.as_bytes()).is_some())
}

/// A copy that is none of the standard streams.
pub fn duplicate(descriptor: i32) -> Option<File> {
    // SAFETY: duplicating a descriptor disturbs nothing.
    File::adopt(unsafe { libc::syscall(libc::SYS_fcntl, descriptor, libc::F_DUPFD_CLOEXEC, 3) })
}

/// The standard error that the program started with, if it can still be had, and else its present one.
pub fn standard_error() -> Option<File> {
    let original = || {
        let surroundings = surroundings()?;
        let (copy, identity) = surroundings.errors.as_ref()?;
        let same = |file: &File| file.identity() == Some(*identity);
        duplicate(copy.descriptor()).filter(same).or_else(|| {
            let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_NOCTTY | libc::O_CLOEXEC | libc::O_NONBLOCK;
            // SAFETY: the path ends in a zero byte. Nothing is created, and another file is not written to.
            unsafe {
                let path = surroundings.errors_path.as_ptr();
                let file =
                    File::adopt(libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags)).filter(same)?;
                libc::syscall(libc::SYS_fcntl, file.descriptor(), libc::F_SETFL, libc::O_APPEND);
                Some(file)
            }
        })
    };
    original().or_else(|| duplicate(libc::STDERR_FILENO))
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
    let surroundings = surroundings().filter(|_| !is_privileged())?;
    let mut environment = Array::new();
    let entries = strings(&surroundings.environment).map(<[u8]>::as_ptr);
    entries.chain([null()]).try_for_each(|entry| environment.push(entry)).ok()?;
    let (mut ends, mut stack) = ([0; 2], Array::<u8>::new());
    stack.reserve(STACK).ok()?;
    // SAFETY: `ends` is writable. The child has a stack of its own, and this thread waits until it has ended.
    unsafe {
        (libc::socketpair(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0, ends.as_mut_ptr()) == 0)
            .then_some(())?;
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
        (child > 0)
            .then(|| patiently(|| libc::syscall(libc::SYS_wait4, child, 0usize, libc::__WCLONE, 0usize)))?;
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
        if let Some(directory) = surroundings().map(|it| &it.directory).filter(|it| !it.is_empty()) {
            libc::chdir(directory.as_ptr().cast());
        }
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
