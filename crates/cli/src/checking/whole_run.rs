//! Checks every process of a program that `tidemark` starts.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::PollTimeout;
use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use tidemark_report::{Reason, Report};

use super::child::{Child, repeat_failure};
use super::desk::{Desk, Outcome};
use super::inbox::{Inbox, Letter, Senders, secret};
use super::settings::Settings;
use crate::args::ReportOptions;
use crate::program::Program;

/// How long to wait, once the program has ended, for the rest of a record that another process has begun.
const LINGER: Duration = Duration::from_secs(10);

/// Runs `program`, reports on it, and returns the exit status.
pub fn whole_run(mut program: Program, options: &ReportOptions) -> Result<u8> {
    let settings = Settings::new(options)?;
    let mut run = Run {
        desk: Desk::new(&settings, options)?,
        total: Report::default(),
        started: BTreeSet::new(),
        unchecked: BTreeSet::new(),
    };
    // The name is public, in /proc/net/unix. The token is only in the program's environment.
    let name = format!("tidemark-run-{:016x}", secret()?);
    let token = format!("{:016x}{:016x}", secret()?, secret()?);
    settings.export(&mut program.command);
    program.command.env("TIDEMARK_REPORT_TO", format!("{name}:{}:{token}", geteuid()));
    program.command.envs(env::current_exe().map(|path| ("TIDEMARK_REPORTER", path)));
    program.command.envs(options.reachable.then_some(("TIDEMARK_REACHABLE", "1")));

    let mut inbox = Inbox::listen(&name, Senders::Knowing(token))?;
    let mut child = Child::spawn(&mut program)?;
    let status = loop {
        run.take(inbox.receive(Some(child.alarm()), PollTimeout::NONE)?);
        if let Some(status) = child.attend()? {
            break status;
        }
    };
    run.take(inbox.receive(None, PollTimeout::ZERO)?);
    let deadline = Instant::now() + LINGER;
    while inbox.is_receiving() && Instant::now() < deadline {
        run.take(inbox.receive(None, PollTimeout::from(100u8))?);
    }
    // From here on, a process that is left reports through a `tidemark report` of its own.
    drop(inbox);

    run.account_for_silence(&program.name, child.pid(), status);
    let outcome = run.desk.finish(run.total);
    Ok(repeat_failure(status).unwrap_or(outcome.status(&settings)))
}

struct Run {
    desk: Desk,
    total: Report,
    /// The processes that loaded the library.
    started: BTreeSet<u32>,
    /// Those of them that have not sent their last record.
    unchecked: BTreeSet<u32>,
}

impl Run {
    fn take(&mut self, letters: Vec<Letter>) {
        for letter in letters {
            let (reason, mut report) = self.desk.read(&letter.bytes, Some(letter.pid));
            let outcome = Outcome::of(&report);
            if self.started.insert(letter.pid) || reason == Some(Reason::Start) {
                self.unchecked.insert(letter.pid);
            }
            if reason.is_none_or(Reason::is_final) {
                self.unchecked.remove(&letter.pid);
            }
            self.desk.print_events(&report);
            if matches!(reason, Some(Reason::Call | Reason::Why)) {
                // These leaks will be in the process's last record again.
                self.desk.print_totals(&report);
                self.total.notes.append(&mut report.notes);
            } else {
                self.total.merge(report);
            }
            letter.answer(outcome as u8);
        }
    }

    /// Says which processes were not checked, since silence must not pass for "no leaks".
    fn account_for_silence(&mut self, name: &str, main: u32, status: ExitStatus) {
        let why = if !self.started.contains(&main) {
            Some("it ended before the library was loaded, or it does not use the C library's malloc".into())
        } else if !self.unchecked.remove(&main) {
            None
        } else if let Some(number) = status.signal() {
            let signal =
                Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
            Some(format!("{signal} ended it first"))
        } else {
            Some(
                "it exited by a raw system call, or became a program that is static, setuid or was given \
                  an environment without LD_PRELOAD"
                    .into(),
            )
        };
        self.total
            .failures
            .extend(why.map(|why: String| format!("{name} (process {main}) was not checked: {why}")));

        if !self.unchecked.is_empty() {
            let mut pids: Vec<String> = self.unchecked.iter().take(8).map(u32::to_string).collect();
            pids.extend((self.unchecked.len() > 8).then(|| format!("{} more", self.unchecked.len() - 8)));
            self.total.notes.push(format!(
                "not checked, being killed, still running, or replaced by a program without the library: process {}",
                pids.join(", ")
            ));
        }
    }
}
