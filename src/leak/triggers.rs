//! When a check is made: once as the process ends, when another process asks, and when the program does.

use super::elf::Elf;
use super::lineage::{self, Standing};
use super::report::{self, Answer, Entry, Reason, Record, socket, surroundings};
use super::{guard, lost, lsan, shared_memory, tracked};
use crate::heap::Object;
use crate::inspect::{Boundary, CallerFrame, Failure};
use crate::leak::terms::LsanHooks;
use crate::sys::linux::file::File;
use crate::sys::threads::Interrupted;
use crate::sys::{self, SavedErrno, futex};
use crate::unwind::DEPOT;
use crate::{inspect, unwind};
use crate::{settings, threads};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use core::time::Duration;

pub use inspect::set_root_region;

/// Zero, then the id of the thread that is making the final report, then `DONE` plus the status that it gave.
static ENDING: AtomicU32 = AtomicU32::new(0);
const DONE: u32 = 1 << 31;

static LISTS_REACHABLE: AtomicBool = AtomicBool::new(false);
/// Whether the program's `malloc` is another one than ours.
static BYPASSED: AtomicBool = AtomicBool::new(false);

const INSIDE: Failure = "it ended while it was inside the allocator";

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
    extern "C" fn before_fork() {
        lineage::note_known_child();
        shared_memory::before_fork();
    }
    extern "C" fn after_fork_in_child() {
        shared_memory::after_fork_in_child();
        begin_process(Reason::Fork);
    }
    LISTS_REACHABLE
        .store(settings::read(c"TIDEMARK_REACHABLE", "0 or 1", settings::flag) == Some(true), Relaxed);
    // SAFETY: the handlers suit a parent and a child, and stay loaded.
    unsafe { libc::pthread_atfork(Some(before_fork), None, Some(after_fork_in_child)) };
    if let Some(hooks) = hooks {
        // SAFETY: the block is ours to free.
        unsafe {
            let probe = core::hint::black_box(libc::malloc(1));
            BYPASSED.store(Object::containing(probe as usize).is_none(), Relaxed);
            libc::free(probe);
        }
        let program = open_program();
        lsan::ask(hooks, program.as_ref().map(|(file, bias)| (file, *bias)));
        // Without a command line to give the verdict, the status of a raw exit would say nothing.
        #[cfg(target_arch = "x86_64")]
        if let Some((file, bias)) = program.filter(|_| surroundings::listener().is_some()) {
            super::raw_exit::intercept(&file, bias);
        }
    }
    listen_for_requests();
    begin_process(Reason::Start);
}

fn begin_process(reason: Reason) {
    let _errno = SavedErrno::save();
    lineage::begin();
    ENDING.store(0, Relaxed);
    guard::STATUS.store(0, Relaxed);
    report::announce(reason);
}

/// The program's file, and what is added to the addresses in it.
fn open_program() -> Option<(Elf, usize)> {
    // SAFETY: the call only reads the auxiliary vector.
    let [headers, loader] =
        [libc::AT_PHDR, libc::AT_BASE].map(|key| unsafe { libc::getauxval(key) } as usize);
    // Only `exe` is sure to be the file that was loaded, but for `ld.so PROGRAM` it is the loader.
    let file =
        if loader != 0 { Elf::open(c"/proc/self/exe") } else { Elf::open(DEPOT.lock().modules.program()) }?;
    let in_file = file.segments().find(|segment| segment.p_type == libc::PT_PHDR)?.p_vaddr as usize;
    Some((file, headers - in_file))
}

pub fn new_record(reason: Reason) -> Record {
    let mut record = Record::new(reason);
    lsan::add_to(&mut record);
    record
}

fn check(reason: Reason, list_reachable: bool, caller_frame: Option<&CallerFrame>) -> Record {
    let _demand = sys::sandbox::Demand::begin();
    let mut record = new_record(reason);
    if let Err(why) = search(&mut record, list_reachable, caller_frame) {
        record.fail(why);
    }
    record
}

fn search(
    record: &mut Record,
    list_reachable: bool,
    caller_frame: Option<&CallerFrame>,
) -> Result<(), Failure> {
    if sys::sanitizer::has_allocator() {
        return Err("it is built with a sanitizer, which has a malloc of its own. Check a build without it");
    }
    if BYPASSED.load(Relaxed) {
        return Err("it has a malloc of its own, or loaded one before this library");
    }
    let guarded = tracked::guarded().ok_or("the process is in neither the leaks nor the check mode")?;
    let turned_off = lsan::why_turned_off(record.reason());
    let in_libgc =
        has_boehms_collector().then_some("it keeps part of its heap in libgc, where leaks cannot be seen");
    let unknown_children = (record.reason().is_final() && surroundings::listener().is_some() && lineage::had_unknown_children()).then_some(
        "it started children by its own system calls, so a static one or one with a cleaned environment would go unseen",
    );
    for why in [turned_off, in_libgc, unknown_children].into_iter().flatten() {
        record.add(Entry::Omission(why));
    }
    if turned_off.is_some() && !guarded {
        return Ok(());
    }
    inspect::with_graph(caller_frame, |graph| {
        if let Reason::Signal(signal) = record.reason() {
            graph.interruption().is_dying_of(signal);
        }
        if turned_off.is_none() {
            lost::find(graph, list_reachable, record)?;
        }
        if guarded {
            lost::find_damage(graph, record);
        }
        Ok(())
    })
}

/// Whether a `libgc.so` is loaded that is not this library under that name.
fn has_boehms_collector() -> bool {
    let depot = DEPOT.lock();
    let own = depot.modules.path_at(has_boehms_collector as *const () as usize);
    let is_libgc = |path: &CStr| {
        path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libgc.so"))
    };
    depot.modules.paths().any(|path| is_libgc(path) && Some(path) != own)
}

/// A check that the program asks for.
pub fn on_call(list_reachable: bool, caller_frame: Option<&CallerFrame>) -> Answer {
    let _errno = SavedErrno::save();
    prepare_to_report();
    check(Reason::Call, list_reachable, caller_frame).deliver()
}

/// Whether a signal handler can use the collector: not if its own thread was interrupted while holding the lock.
pub fn lock_is_within_reach(patience: Duration) -> bool {
    // The holder is noted just after the lock is taken, so only seeing it open proves that it is not ours.
    let began = sys::now();
    while !crate::lock::is_held() && Duration::from_nanos(sys::now() - began) < patience {
        if crate::lock::is_open() {
            return true;
        }
        sys::yield_now();
    }
    false
}

/// Whether this process, which is ending, is to make a final check. One that should but cannot says so.
fn owes_check(reason: Reason) -> bool {
    let standing = lineage::standing();
    // A thread that the copy lacks may have held the lock, which every record needs.
    if standing == Standing::RawCopy && surroundings::listener().is_some() && crate::lock::is_open() {
        at_end(reason, Err("it was made by clone or _Fork, which run no fork handlers"));
    }
    // A child of `vfork` that ends here has run no other program, whatever faults it took.
    if standing == Standing::Exempt {
        lineage::note_known_child();
    }
    standing == Standing::Promised
}

/// Makes the final report of a process that is exiting, and returns the status to end with in place of zero.
pub fn at_exit(boundary: Boundary) -> u8 {
    let _errno = SavedErrno::save();
    if !owes_check(Reason::Exit) {
        return 0;
    }
    // Many a signal handler calls `_exit`.
    if !lock_is_within_reach(Duration::from_secs(10)) {
        return at_end(Reason::Exit, Err(INSIDE));
    }
    at_end(Reason::Exit, Ok(CallerFrame::at(boundary).as_ref()))
}

/// Makes the final report for a fatal signal. If that cannot be done now and the signal `can_wait`, it returns
/// false instead.
pub fn at_fatal_signal(signal: i32, interrupted: &Interrupted, can_wait: bool) -> bool {
    if !owes_check(Reason::Signal(signal)) {
        return true;
    }
    if lock_is_within_reach(Duration::from_millis(if can_wait { 1 } else { 2000 })) {
        at_end(Reason::Signal(signal), Ok(Some(&CallerFrame::of_signal(interrupted))));
    } else if can_wait {
        return false;
    } else {
        at_end(Reason::Signal(signal), Err(INSIDE));
    }
    true
}

/// Makes the final report, unless that has been done, and returns the status to end with in place of zero.
/// `caller_frame` is an error if no check can be made.
fn at_end(reason: Reason, caller_frame: Result<Option<&CallerFrame>, Failure>) -> u8 {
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
            for fd in (3..limit.rlim_cur).rev().filter(read_only).take(NEEDED) {
                libc::syscall(libc::SYS_close, fd);
            }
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
    static SERVED: AtomicUsize = AtomicUsize::new(0);
    if lock_is_within_reach(Duration::from_millis(10))
        && SERVED.swap(request, Relaxed) != request
        && let Some(socket) = socket::to_requester(process, request)
    {
        check(Reason::Request, request & 1 == 1, Some(&CallerFrame::of_request(interrupted)))
            .send(&socket, b"-");
    }
}
