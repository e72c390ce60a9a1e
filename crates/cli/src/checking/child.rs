//! The checked program as a child, arranged so that its caller can hardly tell that `tidemark` stands between.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitStatus};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{dup2_stdin, dup2_stdout, getpid, getsid};
use tidemark_report::Process;

use super::processes::{children_of, describe};
use crate::program::Program;

/// The signals that stop and continue a job. The shell must see them act on this process too.
const JOB_CONTROL: [Signal; 4] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGCONT];

/// The signals with which a user or a supervisor says that the run should end.
const ENDINGS: [i32; 3] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// The program, and the descendants that lose their parents, whom the kernel hands to us.
pub struct Child {
    pid: u32,
    /// How the program ended, once it has.
    pub status: Option<ExitStatus>,
    /// Whether one of the [`ENDINGS`] came while the program ran.
    pub was_interrupted: bool,
    /// Children that this process had before it became `tidemark`, such as those of a shell's `<(...)`.
    bystanders: Vec<u32>,
    signals: SignalFd,
    inherited_mask: SigSet,
}

/// What [`Child::attend`] found.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// The program or a descendant is running.
    Running,
    /// The program and all its descendants have ended.
    Ended,
    /// The program has ended, and a signal says not to wait for the rest.
    Abandoned,
}

impl Child {
    pub fn spawn(program: &mut Program) -> Result<Self> {
        // Where this is refused, orphans go to `init`, and those that have not reported are named as unchecked.
        let _ = prctl::set_child_subreaper(true);
        let bystanders =
            if next_ended() == Err(Errno::ECHILD) { Vec::new() } else { children_of(process::id()) };
        let mut relayed = SigSet::all();
        for signal in JOB_CONTROL {
            relayed.remove(signal);
        }
        let inherited_mask = relayed.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals = SignalFd::with_flags(&relayed, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // SAFETY: the default action installs no handler. If SIGCHLD stayed ignored, the status would be lost.
        let on_child = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        // SAFETY: these calls are async-signal-safe, and `on_child` came through `exec`, so it is no handler.
        unsafe {
            program.command.pre_exec(move || {
                signal(Signal::SIGCHLD, on_child)?;
                // SIGKILL cannot be relayed in any other way.
                prctl::set_pdeathsig(Signal::SIGKILL)?;
                Ok(inherited_mask.thread_set_mask()?)
            })
        };
        let pid = program.spawn()?.id();
        // Thousands of workers may report at once. The program has kept the limit that it was meant to have.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        // Whoever is at the far end of a pipe should see the program close it.
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            dup2_stdin(&null).and_then(|()| dup2_stdout(&null))?;
        }
        Ok(Self { pid, status: None, was_interrupted: false, bystanders, signals, inherited_mask })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Becomes readable when [`Self::attend`] has work.
    pub fn alarm(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Passes on the signals that came for the program, and tells `on_end` of each child that has ended.
    pub fn attend(&mut self, mut on_end: impl FnMut(Process, ExitStatus)) -> Result<Family> {
        while let Some(info) = self.signals.read_signal()? {
            let is_ending = ENDINGS.contains(&(info.ssi_signo as i32));
            if self.status.is_none() {
                self.was_interrupted |= is_ending;
                self.relay(&info);
            } else if is_ending || info.ssi_signo == libc::SIGHUP as u32 {
                return Ok(Family::Abandoned);
            }
        }
        loop {
            let pid = match next_ended() {
                Ok(Some(pid)) => pid,
                Ok(None) if self.bystanders.is_empty() || self.status.is_none() => {
                    return Ok(Family::Running);
                }
                Ok(None) if !self.running().is_empty() => return Ok(Family::Running),
                Ok(None) | Err(Errno::ECHILD) => return Ok(Family::Ended),
                Err(error) => return Err(error).context("cannot wait for the program"),
            };
            let (process, mut status) = (describe(pid), 0);
            // SAFETY: `status` is writable.
            Errno::result(unsafe { libc::waitpid(pid as i32, &mut status, 0) })?;
            let status = ExitStatus::from_raw(status);
            if pid == self.pid {
                self.status.get_or_insert(status);
            }
            match self.bystanders.iter().position(|&bystander| bystander == pid) {
                Some(index) => _ = self.bystanders.swap_remove(index),
                None => on_end(process, status),
            }
        }
    }

    /// The children that have not been waited for.
    pub fn running(&self) -> Vec<u32> {
        children_of(process::id()).into_iter().filter(|pid| !self.bystanders.contains(pid)).collect()
    }

    /// Lets signals act on this process again. The Ctrl-C that ended the program must not end its report, but
    /// the next one should.
    pub fn stop_relaying(self) -> Result<()> {
        while self.signals.read_signal()?.is_some() {}
        Ok(self.inherited_mask.thread_set_mask()?)
    }

    fn relay(&self, info: &libc::signalfd_siginfo) {
        // The terminal signals the program too, except that only a session's leader hears of a hang-up.
        let from_a_process = info.ssi_code <= 0 && ![self.pid, process::id()].contains(&info.ssi_pid);
        let hung_up =
            info.ssi_signo == libc::SIGHUP as u32 && info.ssi_code > 0 && getsid(None) == Ok(getpid());
        // An alarm that was set before `exec` is the program's as well.
        if from_a_process || hung_up || info.ssi_signo == libc::SIGALRM as u32 && info.ssi_code > 0 {
            // SAFETY: `kill` takes no pointers. The child has not been reaped, so the ID is still its own.
            unsafe { libc::kill(self.pid as i32, info.ssi_signo as i32) };
        }
    }
}

/// A child that has ended, and is left to be waited for.
fn next_ended() -> nix::Result<Option<u32>> {
    // SAFETY: zeros are a valid `siginfo_t`, which the call fills in or leaves alone.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(
            libc::P_ALL,
            0,
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        ))?;
        Ok(Some(info.si_pid() as u32).filter(|&pid| pid != 0))
    }
}

/// Ends this process as the program ended, if it failed.
pub fn repeat_failure(status: ExitStatus) -> Option<u8> {
    let Some(number) = status.signal() else {
        return status.code().filter(|&code| code != 0).map(|code| code as u8);
    };
    // A core dump of this process would take the place of the program's.
    let _ = prctl::set_dumpable(false);
    // SAFETY: restoring the default action installs no handler, and `raise` takes no pointers.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    Some(128 + number as u8)
}
