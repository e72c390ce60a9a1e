//! The checked program as a child, arranged so that its caller can hardly tell that `tidemark` stands between.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{dup2_stdin, dup2_stdout, getpid, getsid};

use crate::program::Program;

/// The signals that stop and continue a job. The shell must see them act on this process too.
const JOB_CONTROL: [Signal; 4] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGCONT];

pub struct Child {
    process: process::Child,
    signals: SignalFd,
    inherited_mask: SigSet,
}

impl Child {
    pub fn spawn(program: &mut Program) -> Result<Self> {
        let mut relayed = SigSet::all();
        JOB_CONTROL.into_iter().for_each(|signal| relayed.remove(signal));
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
        let process = program.spawn()?;
        // Thousands of workers may report at once. The program has kept the limit that it was meant to have.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        // Whoever is at the far end of a pipe should see the program close it.
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            dup2_stdin(&null).and_then(|()| dup2_stdout(&null))?;
        }
        Ok(Self { process, signals, inherited_mask })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Becomes readable when [`Self::attend`] has work.
    pub fn alarm(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Passes on the signals that came for the program, and returns its status once it has ended.
    pub fn attend(&mut self) -> Result<Option<ExitStatus>> {
        while let Some(info) = self.signals.read_signal()? {
            // The terminal signals the program too, except that only a session's leader hears of a hang-up.
            let from_a_process = info.ssi_code <= 0 && ![self.pid(), process::id()].contains(&info.ssi_pid);
            let hung_up =
                info.ssi_signo == libc::SIGHUP as u32 && info.ssi_code > 0 && getsid(None) == Ok(getpid());
            // An alarm that was set before `exec` is the program's as well.
            if from_a_process || hung_up || info.ssi_signo == libc::SIGALRM as u32 && info.ssi_code > 0 {
                // SAFETY: `kill` takes no pointers. The child has not been reaped, so the ID is still its own.
                unsafe { libc::kill(self.pid() as i32, info.ssi_signo as i32) };
            }
        }
        let status = self.process.try_wait().context("cannot wait for the program")?;
        if status.is_some() {
            // The Ctrl-C that ended the program must not end its report, but the next one should.
            while self.signals.read_signal()?.is_some() {}
            self.inherited_mask.thread_set_mask()?;
        }
        Ok(status)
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
