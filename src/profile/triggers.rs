//! Starting the profiler, and when a snapshot is taken: as the process ends, when another process asks, and when
//! the program does.

use super::encoder::{Destination, Encoder};
use super::stacks::PEAK;
use super::{Hooks, LEDGER, endings, snapshot};
use crate::alloc::sampling;
use crate::array::Array;
use crate::inspect::CallerFrame;
use crate::leak::report::socket;
use crate::leak::triggers::lock_is_within_reach;
use crate::lock::{self, LockCell, Locked};
use crate::malloc::Mode;
use crate::sys::linux::file::File;
use crate::sys::memory::OutOfMemory;
use crate::sys::print::{self, Text};
use crate::sys::{self, SavedErrno, sandbox};
use crate::{settings, threads, unwind};
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicUsize};
use core::time::Duration;

/// At this interval, the estimate for a stack of 50 MB has a standard error of 2.6%.
const DEFAULT_INTERVAL: usize = 32 << 10;
/// With more, the objects that a sample stands for would not fit their field.
const LONGEST_INTERVAL: usize = 64 << 20;
/// A forked child is reported only if its peak is this much, and an eighth, above its parent's.
const LEAST_GROWTH: usize = 1 << 20;
/// How long a signal handler waits for another thread to release the lock.
const PATIENCE: Duration = Duration::from_millis(10);

/// Where the last snapshot goes. The program may overwrite its environment, so these are copies.
struct Addressees {
    /// What `tidemark heap` has put into `TIDEMARK_HEAP_TO`.
    listener: Array<u8>,
    /// A path, in which `%p` stands for the process's id.
    file: Array<u8>,
}

static ADDRESSEES: LockCell<Addressees> =
    LockCell::new(Addressees { listener: Array::new(), file: Array::new() });
/// The process that is still to send its last snapshot. A `vfork` child shares this word, and so sends none.
static PROCESS: AtomicI32 = AtomicI32::new(0);
/// The peak below which a forked child has nothing to add to what its parent tells.
static LEAST_PEAK: AtomicUsize = AtomicUsize::new(0);

/// The command looks for this section, to tell that a program has the collector linked into it.
#[used]
#[unsafe(link_section = ".tidemark")]
static MARKER: u8 = 0;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        core::hint::black_box(&MARKER);
        start_if_asked();
        if is_on() {
            endings::watch();
        }
    }
    at_load
};

pub fn is_on() -> bool {
    sampling::interval() != 0
}

/// Starts sampling if the environment asks for it. It may be called again, and from within `malloc`.
pub fn start_if_asked() {
    let _errno = SavedErrno::save();
    let variable = |name| sys::variable(name).unwrap_or_default();
    let (listener, file) = (variable(c"TIDEMARK_HEAP_TO"), variable(c"TIDEMARK_HEAP_PROFILE"));
    // A program that has gained privileges must not write where its caller says.
    // SAFETY: the call only reads the auxiliary vector.
    if (listener.is_empty() && file.is_empty()) || unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    let is_new = !is_on();
    if start().is_ok() && is_new && set_addressees(listener, file).is_err() {
        print::line(format_args!("there is no memory for a heap profile"));
    }
}

/// Starts sampling, and has the last snapshot written to `file`, if there is one. An error is its number.
pub fn start_on_call(file: Option<&[u8]>) -> Result<(), i32> {
    start()?;
    endings::watch();
    set_addressees(b"", file.unwrap_or_default()).or(Err(libc::ENOMEM))
}

fn start() -> Result<(), i32> {
    let checks = sys::variable(c"TIDEMARK_MODE").and_then(|name| Mode::named(name.trim_ascii()));
    if Mode::current().reports() || checks.is_some_and(Mode::reports) {
        return Err(libc::EBUSY);
    }
    if !is_on() {
        unwind::poll_for_unloads();
        unwind::list_modules();
    }
    let locked = lock::lock();
    if !is_on() {
        let valid = |text: &[u8]| settings::size(text).filter(|size| (1..=LONGEST_INTERVAL).contains(size));
        let interval = settings::read(c"TIDEMARK_HEAP_SAMPLE", "a size from 1 to 64M", valid);
        let seed = settings::read(c"TIDEMARK_HEAP_SEED", "a number", settings::count);
        LEDGER.borrow_mut(&locked).timeline.start();
        locked.install(&Hooks);
        let seed = seed.map_or_else(sys::now, |seed| seed as u64);
        sampling::start(&locked, &Hooks, interval.unwrap_or(DEFAULT_INTERVAL), seed);
        listen(&locked);
    }
    super::malloc::start(&locked);
    Ok(())
}

/// Sets the listener and the file, each unless it is empty. A relative path is joined to the working directory.
fn set_addressees(listener: &[u8], file: &[u8]) -> Result<(), OutOfMemory> {
    let mut addressees = ADDRESSEES.lock();
    addressees.listener.extend_from_slice(listener)?;
    if file.is_empty() {
        return Ok(());
    }
    addressees.file.clear();
    if !file.starts_with(b"/")
        && unwind::modules::append_link(&mut addressees.file, c"/proc/self/cwd").is_some()
    {
        addressees.file.push(b'/')?;
    }
    addressees.file.extend_from_slice(file)
}

/// Makes sure that the signal of `tidemark heap --pid` finds its handler. glibc replaces that when the program
/// starts its first thread.
pub(super) fn listen(locked: &Locked) {
    let _errno = SavedErrno::save();
    // Without memory for this, requests go unanswered.
    let _ = threads::accept_requests(locked, on_request);
}

/// The value names the socket to answer on. The request is repeated until it is answered, so one that comes at a
/// bad moment is dropped.
fn on_request(process: i32, request: usize, interrupted: &threads::Context) {
    static SERVED: AtomicUsize = AtomicUsize::new(0);
    let _demand = sandbox::Demand::begin();
    if lock_is_within_reach(PATIENCE)
        && SERVED.swap(request, Relaxed) != request
        && let Some(socket) = socket::to_requester(process, request)
    {
        // The requester sees a snapshot that is cut short, and says so.
        let _ =
            send(Destination::Socket(socket), b"", "a request", Some(&CallerFrame::of_request(interrupted)));
    }
}

fn send(
    to: Destination,
    token: &[u8],
    occasion: &str,
    caller_frame: Option<&CallerFrame>,
) -> Result<(), i32> {
    let mut out = Encoder::new(to).or(Err(libc::ENOMEM))?;
    if !token.is_empty() {
        for part in [socket::HEADER.as_bytes(), token, b"\n"] {
            out.raw(part);
        }
    }
    snapshot::write(&mut out, occasion, caller_frame);
    out.finish()
}

/// Writes a snapshot to a file now. An error is its number.
pub fn write_on_call(path: &[u8]) -> Result<(), i32> {
    start_on_call(None)?;
    write_file(path, "a call", None)
}

fn write_file(pattern: &[u8], occasion: &str, caller_frame: Option<&CallerFrame>) -> Result<(), i32> {
    let _demand = sandbox::Demand::begin();
    let pid = Text::<16>::format(format_args!("{}", sys::process_id()));
    let (mut path, mut rest) = (Array::new(), pattern);
    while let Some((byte, after)) = rest.split_first() {
        let part;
        (part, rest) = match rest.strip_prefix(b"%p") {
            Some(after) => (pid.as_c_str().to_bytes(), after),
            None => (core::slice::from_ref(byte), after),
        };
        path.extend_from_slice(part).or(Err(libc::ENOMEM))?;
    }
    path.push(0).or(Err(libc::ENOMEM))?;
    let path = CStr::from_bytes_with_nul(&path).or(Err(libc::EINVAL))?;
    // A snapshot shows where the program's memory lies, and a link at its path may be another user's.
    let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NOFOLLOW | libc::O_CLOEXEC;
    // SAFETY: the path is a C string.
    let file =
        File::adopt(unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o600) });
    send(Destination::File(file.ok_or_else(sys::errno)?), b"", occasion, caller_frame)
}

/// Has the calling process send a last snapshot.
pub(super) fn promise_last_snapshot() {
    PROCESS.store(sys::process_id(), Relaxed);
}

/// A child that only does an errand should not pay for a snapshot of its parent's heap, nor overwrite that one's.
pub(super) extern "C" fn after_fork_in_child() {
    promise_last_snapshot();
    let peak = PEAK.load(Relaxed);
    LEAST_PEAK.store(peak + peak / 8 + LEAST_GROWTH, Relaxed);
}

/// Sends the process's last snapshot, unless that has been done. Returns false if the calling thread was
/// interrupted inside the collector, so that it cannot be done now.
pub fn at_end(occasion: &str, caller_frame: impl FnOnce() -> Option<CallerFrame>) -> bool {
    if !is_on() || PROCESS.load(Relaxed) != sys::process_id() {
        return true;
    }
    if !lock_is_within_reach(100 * PATIENCE) {
        return false;
    }
    let (_errno, _demand) = (SavedErrno::save(), sandbox::Demand::begin());
    if PROCESS.swap(0, Relaxed) == 0 || PEAK.load(Relaxed) < LEAST_PEAK.load(Relaxed) {
        return true;
    }
    let caller_frame = caller_frame();
    // The loader's lock comes before ours, so ours cannot be held meanwhile.
    let Addressees { listener, file } = core::mem::replace(
        &mut *ADDRESSEES.lock(),
        Addressees { listener: Array::new(), file: Array::new() },
    );
    if let Some((socket, token)) = socket::to_named(&listener) {
        // The command sees a snapshot that is cut short, and says so.
        let _ = send(Destination::Socket(socket), token, occasion, caller_frame.as_ref());
    }
    if !file.is_empty()
        && let Err(error) = write_file(&file, occasion, caller_frame.as_ref())
    {
        let cause = std::io::Error::from_raw_os_error(error).kind();
        print::line(format_args!("cannot write a heap snapshot ({cause}) to {}", file.escape_ascii()));
    }
    true
}
