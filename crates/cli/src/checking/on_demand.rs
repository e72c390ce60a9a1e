//! Checks a process that is running.
//!
//! The request is a queued signal whose value names a socket to answer on. The kernel lets only the owner of
//! a process, or root, send it one.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, process};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::PollTimeout;
use nix::unistd::getuid;

use super::desk::Desk;
use super::inbox::{Inbox, Senders, secret};
use super::processes::{children_of, status_field};
use super::progress::Progress;
use super::settings::Settings;
use crate::args::ReportOptions;
use crate::program::has_collector;

/// glibc's own signal, which no thread can block, and the code that tells a request from its other uses.
const SIGNAL: i32 = 33;
const REQUEST: i32 = -0x4c4b;
/// A request is dropped if it finds its thread inside the allocator, so it is repeated.
const REPEAT_MS: u8 = 50;
const PATIENCE: Duration = Duration::from_secs(10);

/// Reports on process `pid`, and returns the exit status.
pub fn on_demand(pid: i32, options: &ReportOptions) -> Result<u8> {
    const COMMANDS: &str = "`tidemark leaks` or `tidemark check`";
    let pid = program_under(pid).unwrap_or(pid);
    ensure_checked(pid, COMMANDS)?;
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let mut desk = Desk::new(Settings::new(options, &program)?, options)?;
    let bytes = ask(pid, options.reachable, COMMANDS)?;
    let (_, report) = desk.read(&bytes, Some(pid as u32));
    Ok(desk.finish(report).1)
}

/// Signals process `pid`, which one of `commands` must have started, and returns what it sends.
pub fn ask(pid: i32, list_reachable: bool, commands: &str) -> Result<Vec<u8>> {
    let request = secret()? & !1 | u64::from(list_reachable);
    let mut inbox = Inbox::listen(&format!("tidemark-{request:016x}"), Senders::Process(pid as u32))?;

    let (began, mut progress) = (Instant::now(), Progress::new());
    let letter = loop {
        if !inbox.is_receiving() {
            ensure!(
                began.elapsed() < PATIENCE,
                "process {pid} did not answer. It may be stopped, or in another network namespace"
            );
            // The process may have become another program, which the signal would kill.
            ensure_checked(pid, commands)?;
            send(pid, request).with_context(|| format!("cannot signal process {pid}"))?;
        }
        progress.show(format_args!("process {pid} is searching its heap: {} s", began.elapsed().as_secs()));
        if let Some(letter) = inbox.receive(None, PollTimeout::from(REPEAT_MS))?.pop() {
            break letter;
        }
    };
    drop(progress);
    // A server should not wait while its frames are named, and it has no use for the outcome.
    Ok(letter.release())
}

/// The child of `pid`, if `pid` is a `tidemark`: a shell's `$!` gives the tool and not the program.
pub fn program_under(pid: i32) -> Option<i32> {
    let name = |pid: &str| fs::read_to_string(format!("/proc/{pid}/comm")).ok();
    if name(&pid.to_string())? != name("self")? {
        return None;
    }
    // The others are orphans that it has adopted, and so are younger.
    children_of(pid as u32).first().map(|&child| child as i32)
}

/// Fails unless the process has the library, and a handler for the signal.
fn ensure_checked(pid: i32, commands: &str) -> Result<()> {
    let maps = match fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => maps,
        Err(error) if error.kind() == io::ErrorKind::NotFound => bail!("there is no process {pid}"),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            bail!("process {pid} is another user's, or has changed its user; only root may check it")
        }
        Err(error) => return Err(error).with_context(|| format!("cannot look at process {pid}")),
    };
    let has_library = String::from_utf8_lossy(&maps).contains("/libtidemark")
        || has_collector(Path::new(&format!("/proc/{pid}/exe")));
    let caught =
        status_field(pid as u32, "SigCgt").and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0);
    ensure!(
        has_library && caught >> (SIGNAL - 1) & 1 == 1,
        "process {pid} was not started under {commands}, so it has no stacks to report"
    );
    Ok(())
}

/// The kernel's `siginfo_t`, as a queued signal fills it on 64-bit systems.
#[repr(C)]
#[derive(Default)]
struct QueuedSignal {
    number: i32,
    errno: i32,
    code: i32,
    padding: i32,
    pid: u32,
    uid: u32,
    value: u64,
    rest: [u64; 12],
}

const _: () = assert!(size_of::<QueuedSignal>() == size_of::<libc::siginfo_t>());

fn send(pid: i32, value: u64) -> io::Result<()> {
    let (sender, uid) = (process::id(), getuid().as_raw());
    let info =
        QueuedSignal { number: SIGNAL, code: REQUEST, pid: sender, uid, value, ..QueuedSignal::default() };
    // SAFETY: `info` has the size and layout of a `siginfo_t`, and the kernel only reads it.
    match unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, pid, SIGNAL, &raw const info) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
