//! Which system calls the process may risk.
//!
//! A seccomp filter may kill the process for any call, and cannot be asked beforehand. One that was there
//! when the library loaded comes from a service manager or a container runtime, and allows what ordinary
//! programs do. One that appears later is the program's own, written for the program's calls alone.
//!
//! A call is *optional* unless `docs/sandboxes.md` lists it as essential. Code that makes one first asks
//! [`allows_optional_calls`], and does without it if the answer is no.

use super::file::{File, Kept};
use super::{SavedErrno, procfs};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize};

/// The strictest kind of seccomp filter that the process is known to have.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Filter {
    /// Every call is safe to try.
    None,
    /// Filters were there at start-up. The calls of systemd's `@system-service` are safe to try.
    Inherited,
    /// A filter was added after start-up. Only essential calls are safe.
    Added,
}

/// Looks for filters now. It costs one system call, or about 20 µs under an inherited filter.
/// It takes no lock, keeps `errno`, and may be called from a signal handler.
pub fn filter() -> Filter {
    let _errno = SavedErrno::save();
    let at_start = START.filter();
    if TRUSTED.load(Relaxed) {
        return if is_filtered() { Filter::Inherited } else { Filter::None };
    }
    let is_added =
        ADDED.load(Relaxed) || if at_start == Filter::None { is_filtered() } else { has_another_filter() };
    if !is_added {
        return at_start;
    }
    ADDED.store(true, Relaxed);
    if DEMANDS.load(Relaxed) > 0 { Filter::Inherited } else { Filter::Added }
}

/// Whether calls beyond the essential ones may be made. Ask again whenever the program has run.
pub fn allows_optional_calls() -> bool {
    filter() != Filter::Added
}

/// Makes added filters count as inherited for good, because the user vouches for them.
pub fn trust_added_filters() {
    TRUSTED.store(true, Relaxed);
}

/// While one exists, an added filter counts as inherited. It is for work that the user asked for and that
/// cannot be done with the essential calls alone, such as a leak report.
pub struct Demand(());

impl Demand {
    pub fn begin() -> Self {
        DEMANDS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        DEMANDS.fetch_sub(1, Relaxed);
    }
}

static TRUSTED: AtomicBool = AtomicBool::new(false);
static DEMANDS: AtomicUsize = AtomicUsize::new(0);
/// Whether an added filter has been seen. Filters cannot be removed, so it never goes back to false.
static ADDED: AtomicBool = AtomicBool::new(false);

/// What was true when the library loaded.
struct Start {
    /// Zero until it is recorded, and then one more than the [`Filter`].
    state: AtomicU8,
    no_new_privileges: AtomicBool,
    /// How many filters there were, or zero if they need not or cannot be counted.
    count: AtomicUsize,
}

static START: Start =
    Start { state: AtomicU8::new(0), no_new_privileges: AtomicBool::new(false), count: AtomicUsize::new(0) };

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    let _errno = SavedErrno::save();
    START.filter();
    if START.count.load(Relaxed) > 0 {
        // SAFETY: the handlers take no lock and call nothing of the program's.
        unsafe { libc::pthread_atfork(Some(before_fork), None, Some(after_fork_in_child)) };
    }
}

impl Start {
    /// The first call records the state. As `malloc`, the library is called before its constructors run.
    fn filter(&self) -> Filter {
        if self.state.load(Acquire) == 0 {
            self.state.store(1 + self.record() as u8, Release);
        }
        if self.state.load(Relaxed) == 1 + Filter::None as u8 { Filter::None } else { Filter::Inherited }
    }

    fn record(&self) -> Filter {
        if !is_filtered() {
            return Filter::None;
        }
        let no_new_privileges = has_no_new_privileges();
        self.no_new_privileges.store(no_new_privileges, Relaxed);
        // Only an administrator can add a filter without setting that flag, which is cheaper to watch.
        if let Some(status) = Status::of(OWN_STATUS)
            && (no_new_privileges || status.is_administrator)
        {
            self.count.store(status.filters, Relaxed);
            WITNESS.renew();
        }
        Filter::Inherited
    }
}

/// Whether the calling thread has any filter. A kernel without seccomp, or an emulator, answers `EINVAL`.
pub(super) fn is_filtered() -> bool {
    // SAFETY: the call only reads a flag.
    let mode = unsafe { libc::prctl(libc::PR_GET_SECCOMP, 0usize, 0usize, 0usize, 0usize) };
    mode > 0 || (mode < 0 && super::errno() != libc::EINVAL)
}

fn has_no_new_privileges() -> bool {
    // SAFETY: the call only reads a flag.
    unsafe { libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0usize, 0usize, 0usize, 0usize) != 0 }
}

/// Whether a filter lies on top of the inherited ones.
fn has_another_filter() -> bool {
    if !START.no_new_privileges.load(Relaxed) && has_no_new_privileges() {
        return true;
    }
    let inherited = START.count.load(Relaxed);
    if inherited == 0 {
        return false;
    }
    let has_more = |status: &Option<Status>| status.as_ref().is_some_and(|status| status.filters > inherited);
    let main = WITNESS.take().and_then(|file| Status::read(&file));
    if has_more(&main) {
        return true;
    }
    // Each thread has its own filters, and the witness speaks only for the main one.
    let is_answered = main.is_some() && super::thread_id() == super::process_id();
    if !is_answered && has_more(&Status::of(OWN_STATUS)) {
        return true;
    }
    WITNESS.renew();
    false
}

const OWN_STATUS: &CStr = c"/proc/thread-self/status";

/// What a thread's `status` file says about filters.
struct Status {
    filters: usize,
    is_administrator: bool,
}

impl Status {
    fn of(path: &CStr) -> Option<Self> {
        Self::read(&File::open_unchecked(path)?)
    }

    fn read(file: &File) -> Option<Self> {
        let (mut filters, mut capabilities) = (None, None);
        file.for_each_line(|line| {
            filters = filters.or_else(|| procfs::value_of(line, "Seccomp_filters:", 10));
            capabilities = capabilities.or_else(|| procfs::value_of(line, "CapPrm:", 16));
        })?;
        let is_administrator = capabilities? >> linux_raw_sys::general::CAP_SYS_ADMIN & 1 == 1;
        Some(Self { filters: filters?, is_administrator })
    }
}

/// The main thread's `status` file, opened ahead of need and not yet read.
///
/// Only that file counts filters, and a new filter may kill for opening or rewinding it. The kernel writes
/// its text at the first `read`, which is an essential call. So each look uses up one witness, and opens
/// the next once it has shown that to be safe.
struct Witness {
    /// [`Witness::NONE`], [`Witness::BUSY`] or a descriptor, whose taker owns the other fields.
    descriptor: AtomicI32,
    identity: [AtomicU64; 2],
    process: AtomicI32,
}

static WITNESS: Witness = Witness {
    descriptor: AtomicI32::new(Witness::NONE),
    identity: [const { AtomicU64::new(0) }; 2],
    process: AtomicI32::new(0),
};

impl Witness {
    const NONE: i32 = -1;
    const BUSY: i32 = -2;

    /// `None` if another thread has it, the program has closed it, or it describes the parent process.
    fn take(&self) -> Option<File> {
        let claim = |descriptor| (descriptor >= 0).then_some(Self::BUSY);
        let descriptor = self.descriptor.fetch_update(Acquire, Relaxed, claim).ok()?;
        let identity = (self.identity[0].load(Relaxed), self.identity[1].load(Relaxed));
        let is_ours = self.process.load(Relaxed) == super::process_id();
        self.descriptor.store(Self::NONE, Release);
        Kept::from_parts(descriptor, identity).into_file().filter(|_| is_ours)
    }

    fn renew(&self) {
        if self.descriptor.compare_exchange(Self::NONE, Self::BUSY, Acquire, Relaxed).is_err() {
            return;
        }
        let kept = File::open_unchecked(c"/proc/self/status").and_then(Kept::new);
        let (descriptor, identity) = kept.map_or((Self::NONE, (0, 0)), Kept::into_parts);
        self.identity[0].store(identity.0, Relaxed);
        self.identity[1].store(identity.1, Relaxed);
        self.process.store(super::process_id(), Relaxed);
        self.descriptor.store(descriptor, Release);
    }
}

/// The child needs a witness of its own, and has to know whether it may open one.
extern "C" fn before_fork() {
    filter();
}

extern "C" fn after_fork_in_child() {
    let _errno = SavedErrno::save();
    drop(WITNESS.take());
    // A thread that did not come along may have been using it.
    WITNESS.descriptor.store(Witness::NONE, Relaxed);
    if !ADDED.load(Relaxed) {
        WITNESS.renew();
    }
}
