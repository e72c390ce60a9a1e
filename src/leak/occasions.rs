//! When a check is made: once as the process ends, when another process asks, and when the program does.

use super::report::{self, Answer, Entry, Reason, Record, socket};
use super::{guard, lost, tracked};
use crate::heap::Object;
use crate::inspect::CallerFrame;
use crate::leak::terms::LsanHooks;
use crate::lock::LockCell;
use crate::sys::linux::file::File;
use crate::sys::{self, SavedErrno, futex};
use crate::{inspect, unwind};
use crate::{settings, threads};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};

pub use inspect::set_root_region;

/// The process that will make a final report. A `vfork` child shares this word, and so makes none.
static PROCESS: AtomicI32 = AtomicI32::new(0);
/// Zero, then the id of the thread that is making the final report, then `DONE` plus the status that it gave.
static ENDING: AtomicU32 = AtomicU32::new(0);
const DONE: u32 = 1 << 31;

static LISTS_REACHABLE: AtomicBool = AtomicBool::new(false);
/// Whether the program's `malloc` is another one than ours.
static BYPASSED: AtomicBool = AtomicBool::new(false);
static HOOKS: LockCell<LsanHooks> =
    LockCell::new(LsanHooks { is_turned_off: None, default_suppressions: None });
/// The address of what `__lsan_default_suppressions` returned.
static SUPPRESSIONS: AtomicUsize = AtomicUsize::new(0);

/// Learns what a report needs. It may be called again, and from within `malloc`.
pub fn prepare_to_report() {
    unwind::list_modules();
    let _turn = crate::lock::lock();
    // Without the copies, a report is plain text.
    let _ = report::remember_surroundings();
}

/// Promises a final report from this process and its children. It must not be called from within `malloc`.
/// There are `hooks` if `libtidemark_malloc.so` is loaded.
pub fn promise_report(hooks: Option<LsanHooks>) {
    extern "C" fn begin_process() {
        let _errno = SavedErrno::save();
        PROCESS.store(sys::process_id(), Relaxed);
        ENDING.store(0, Relaxed);
        guard::STATUS.store(0, Relaxed);
        report::announce();
    }
    LISTS_REACHABLE
        .store(settings::read(c"TIDEMARK_REACHABLE", "0 or 1", settings::flag) == Some(true), Relaxed);
    // SAFETY: the handler suits a child.
    unsafe { libc::pthread_atfork(None, None, Some(begin_process)) };
    if let Some(hooks) = hooks {
        *HOOKS.lock() = hooks;
        // SAFETY: the hook has LeakSanitizer's type, and the block is ours to free.
        unsafe {
            SUPPRESSIONS.store(hooks.default_suppressions.map_or(0, |hook| hook() as usize), Relaxed);
            let probe = core::hint::black_box(libc::malloc(1));
            BYPASSED.store(Object::containing(probe as usize).is_none(), Relaxed);
            libc::free(probe);
        }
    }
    listen_for_requests();
    begin_process();
}

pub fn new_record(reason: Reason) -> Record {
    let mut record = Record::new(reason);
    if let address @ 1.. = SUPPRESSIONS.load(Relaxed) {
        // SAFETY: the hook returns a C string that lasts.
        record.add(Entry::Suppressions(unsafe { CStr::from_ptr(address as *const _) }.to_bytes()));
    }
    record
}

fn check(reason: Reason, list_reachable: bool, caller_frame: Option<&CallerFrame>) -> Record {
    let _demand = sys::sandbox::Demand::begin();
    let (mut record, hook) = (new_record(reason), HOOKS.lock().is_turned_off);
    // SAFETY: the hook has LeakSanitizer's type.
    let turned_off = hook.is_some_and(|hook| unsafe { hook() } != 0);
    let result = match tracked::guarded() {
        _ if BYPASSED.load(Relaxed) => {
            Err("the program has a malloc of its own, or loaded one before this library")
        }
        Some(guarded) => inspect::with_graph(caller_frame, |graph| {
            let searched = if turned_off { Ok(()) } else { lost::find(graph, list_reachable, &mut record) };
            if guarded {
                lost::find_damage(graph, &mut record);
            }
            searched
        }),
        _ => Err("the process is in neither the leaks nor the check mode"),
    };
    result.unwrap_or_else(|why| record.fail(why));
    record
}

/// A check that the program asks for.
pub fn on_call(list_reachable: bool, caller_frame: Option<&CallerFrame>) -> Answer {
    let _errno = SavedErrno::save();
    prepare_to_report();
    check(Reason::Call, list_reachable, caller_frame).deliver()
}

/// Whether this process is still to make its final report, or is making it.
pub fn is_promised() -> bool {
    PROCESS.load(Relaxed) == sys::process_id()
}

/// Whether a signal handler can use the collector: not if its own thread was interrupted while holding the lock.
pub fn lock_is_within_reach(patience: u64) -> bool {
    // The holder is noted just after the lock is taken, so only seeing it open proves that it is not ours.
    let began = sys::now();
    while !crate::lock::is_held() && sys::now() - began < patience {
        if crate::lock::is_open() {
            return true;
        }
        sys::yield_now();
    }
    false
}

/// Makes the final report, unless that has been done, and returns the status to end with in place of zero.
/// `caller_frame` is an error if no check can be made.
pub fn at_end(reason: Reason, caller_frame: Result<Option<&CallerFrame>, &'static str>) -> u8 {
    let me = sys::thread_id() as u32;
    loop {
        match ENDING.compare_exchange(0, me, AcqRel, Acquire) {
            Ok(_) => break,
            Err(done @ DONE..) => return done as u8,
            // A signal has come in the middle of this thread's report, which the reader will find cut short.
            Err(reporter) if reporter == me || caller_frame.is_err() => return 0,
            Err(reporter) => futex::wait(&ENDING, reporter, None),
        }
    }
    make_room_for_descriptors();
    let record = match caller_frame {
        Ok(caller_frame) => check(reason, LISTS_REACHABLE.load(Relaxed), caller_frame),
        Err(why) => {
            let mut record = Record::new(reason);
            record.fail(why);
            record
        }
    };
    let status = record.deliver().status.max(guard::STATUS.load(Relaxed));
    ENDING.store(DONE | u32::from(status), Release);
    futex::wake(&ENDING, i32::MAX);
    status
}

/// A program that leaks memory often leaks descriptors, until it has none left. As it is ending, the
/// limit can be raised, or else some that it only reads from can be closed.
fn make_room_for_descriptors() {
    const NEEDED: usize = 5;
    let spare = || {
        // SAFETY: making a socket disturbs nothing.
        File::adopt(unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0) }.into())
    };
    let has_room =
        || [(); NEEDED].map(|()| spare()).iter().all(Option::is_some) || sys::errno() != libc::EMFILE;
    if has_room() {
        return;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid. No buffered output can be lost with a descriptor that cannot be written.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        if !has_room() {
            let read_only = |&fd: &u64| {
                libc::syscall(libc::SYS_fcntl, fd, libc::F_GETFL) as i32 & libc::O_ACCMODE == libc::O_RDONLY
            };
            (3..limit.rlim_cur)
                .rev()
                .filter(read_only)
                .take(NEEDED)
                .for_each(|fd| _ = libc::syscall(libc::SYS_close, fd));
        }
    }
}

/// Makes sure that the signal of `tidemark leaks --pid` finds its handler.
#[cold]
pub fn listen_for_requests() {
    let _errno = SavedErrno::save();
    // Without memory for this, requests go unanswered.
    let _ = threads::accept_requests(&crate::lock::lock(), on_request);
}

/// The value names the socket to answer on, and its low bit asks for reachable memory. The request is
/// repeated until it is answered, so one that comes at a bad moment is dropped.
fn on_request(process: i32, request: usize, interrupted: &threads::Context) {
    const PATIENCE: u64 = 10_000_000;
    static SERVED: AtomicUsize = AtomicUsize::new(0);
    if lock_is_within_reach(PATIENCE)
        && SERVED.swap(request, Relaxed) != request
        && let Some(socket) = socket::to_requester(process, request)
    {
        check(Reason::Request, request & 1 == 1, Some(&CallerFrame::of_request(interrupted)))
            .send(&socket, b"-");
    }
}
