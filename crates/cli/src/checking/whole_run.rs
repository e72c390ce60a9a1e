//! Checks every process of a program that `tidemark` starts.

use std::env;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::PollTimeout;
use nix::unistd::geteuid;
use tidemark_report::{Extent, Process, Reason, Record, Report, Unchecked};

use super::child::{Child, Family, repeat_failure};
use super::desk::{Desk, Outcome};
use super::inbox::{Inbox, Letter, Senders, secret};
use super::processes::describe;
use super::progress::Progress;
use super::roster::{Member, Roster, Selection, Stage};
use super::settings::Settings;
use crate::args::ReportOptions;
use crate::program::{self, Program, Survey, Traits};

/// The longest wait for descendants after a signal has told the run to end.
const BRIEF_WAIT: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_millis(250);

/// Runs `program`, reports on it, and returns the exit status.
pub fn whole_run(mut program: Program, options: &ReportOptions) -> Result<u8> {
    let path = program.path();
    let settings = Settings::new(options, &path)?;
    // The name is public, in /proc/net/unix. The token is only in the program's environment.
    let name = format!("tidemark-run-{:016x}", secret()?);
    let token = format!("{:016x}{:016x}", secret()?, secret()?);
    settings.export(&mut program.command);
    program.command.env("TIDEMARK_REPORT_TO", format!("{name}:{}:{token}", geteuid()));
    program.command.envs(env::current_exe().map(|path| ("TIDEMARK_REPORTER", path)));
    program.command.envs(options.reachable.then_some(("TIDEMARK_REACHABLE", "1")));
    let mut run = Run {
        desk: Desk::new(settings, options)?,
        total: Report::default(),
        roster: Roster::default(),
        selection: Selection::new(&options.only),
        survey: Survey::default(),
    };
    let traits = run.survey.traits(&path);
    if traits.has_sanitizer {
        program.leave_library_out();
    }

    let mut inbox = Inbox::listen(&name, Senders::Knowing(token))?;
    let mut child = Child::spawn(&mut program)?;
    let words = [program.command.get_program()].into_iter().chain(program.command.get_args());
    let command = words.map(|word| word.display().to_string()).collect();
    let first = Process { pid: child.pid(), program: path.display().to_string(), command };
    run.roster.exec(run.member(first, &program.name, Stage::Starting { obstacle: traits.obstacle }));
    let gave_up = run.attend(&mut inbox, &mut child, options.timeout)?;
    // From here on, a process that is left reports through a `tidemark report` of its own.
    drop(inbox);
    let (first, status) = (child.pid(), child.status.context("the program's exit status was lost")?);
    child.stop_relaying()?;

    let Run { desk, mut total, roster, .. } = run;
    total.unchecked.extend(roster.into_unchecked(gave_up.as_deref()));
    for unchecked in &mut total.unchecked {
        unchecked.is_error = unchecked.process.pid == first && unchecked.extent == Extent::Whole;
    }
    if total.is_empty() && !options.only.is_empty() {
        total.failures.push(format!("no process matched --only {}", options.only.join(" or ")));
    }
    desk.reporter.list_unused_rules(&mut total);
    let (_, verdict) = desk.finish(total);
    Ok(repeat_failure(status).unwrap_or(verdict))
}

struct Run {
    desk: Desk,
    total: Report,
    roster: Roster,
    selection: Selection,
    survey: Survey,
}

impl Run {
    /// Takes records until the program and its descendants have ended. If some are left, it says when it
    /// stopped waiting for them.
    fn attend(
        &mut self,
        inbox: &mut Inbox,
        child: &mut Child,
        mut timeout: Duration,
    ) -> Result<Option<String>> {
        let mut waiting: Option<(Instant, Progress)> = None;
        let gave_up = loop {
            let family = child.attend(|process, status| {
                self.roster.adopt(self.member(process, "", Stage::Orphan), Some(status));
            })?;
            let pause = match family {
                Family::Ended => break None,
                Family::Abandoned => break Some("when a signal ended the wait".to_owned()),
                Family::Running if child.status.is_none() => PollTimeout::NONE,
                Family::Running => {
                    if child.was_interrupted {
                        timeout = timeout.min(BRIEF_WAIT);
                    }
                    let (since, progress) = waiting.get_or_insert_with(|| (Instant::now(), Progress::new()));
                    let Some(left) = timeout.checked_sub(since.elapsed()) else {
                        break Some(format!(
                            "{timeout:?} after the program ended. --timeout sets how long to wait"
                        ));
                    };
                    progress.show(format_args!(
                        "waiting {} s more for the program's descendants",
                        left.as_secs()
                    ));
                    PollTimeout::try_from(left.min(REFRESH) + Duration::from_millis(1))?
                }
            };
            self.take(inbox.receive(Some(child.alarm()), pause)?);
        };
        self.take(inbox.receive(None, PollTimeout::ZERO)?);
        if gave_up.is_some() {
            for pid in child.running() {
                self.roster.adopt(self.member(describe(pid), "", Stage::Orphan), None);
            }
        }
        Ok(gave_up)
    }

    fn member(&self, process: Process, executed: &str, stage: Stage) -> Member {
        Member { is_selected: self.selection.includes(&process, executed), process, stage }
    }

    fn take(&mut self, letters: Vec<Letter>) {
        for letter in letters {
            let outcome = match Record::parse(&letter.bytes) {
                Ok(mut record) => {
                    let own_pid = record.pid;
                    record.pid = letter.pid.unwrap_or(own_pid);
                    if record.reason.is_lifecycle() {
                        self.follow(&record, own_pid)
                    } else {
                        self.report(&record)
                    }
                }
                // A sender that died while it wrote stays on the roster, and is named from there.
                Err(_) if !letter.bytes.ends_with(b"\nend\n") && letter.pid.is_some() => Outcome::Failed,
                Err(_) => {
                    self.total.merge(self.desk.read(&letter.bytes, letter.pid).1);
                    Outcome::Failed
                }
            };
            letter.answer(outcome as u8);
        }
    }

    /// Keeps the roster. [`Outcome::Failed`] tells the sender to leave the library out of its next program.
    fn follow(&mut self, record: &Record, own_pid: u32) -> Outcome {
        let mut process = record.process();
        let mut traits = Traits::default();
        if matches!(record.reason, Reason::Exec | Reason::Spawn | Reason::Spawned(_)) {
            let search = record.search_path.as_deref();
            if let Some(path) = program::resolve(record.program.as_ref(), search, &record.directory) {
                traits = self.survey.traits(&path);
                process.program = path.canonicalize().unwrap_or(path).display().to_string();
            }
        }
        let starting = Stage::Starting { obstacle: traits.obstacle };
        match record.reason {
            Reason::Start => {
                self.roster.start(self.member(process, &record.executed, Stage::Running), own_pid)
            }
            Reason::Fork => self.roster.fork(self.member(process, &record.executed, Stage::Running)),
            Reason::Exec => self.roster.exec(self.member(process, &record.program, starting)),
            Reason::ExecFailed => self.roster.exec_failed(record.pid),
            Reason::Spawned(pid) => {
                self.roster.spawn(self.member(
                    Process { pid: pid as u32, ..process },
                    &record.program,
                    starting,
                ));
            }
            _ => {}
        }
        if traits.has_sanitizer { Outcome::Failed } else { Outcome::Clean }
    }

    fn report(&mut self, record: &Record) -> Outcome {
        if record.reason.is_final() {
            self.roster.finish(record.pid);
        }
        let process = record.process();
        if !self.selection.includes(&process, &record.executed) {
            return Outcome::Clean;
        }
        let mut report = self.desk.report(record);
        if record.reason.is_final()
            && report.unchecked.is_empty()
            && let Some(allocator) = self.survey.traits(Path::new(&record.program)).other_allocator
        {
            let why = format!("it keeps part of its heap in {allocator}, where leaks cannot be seen");
            report.unchecked.push(Unchecked {
                process: Rc::new(process),
                extent: Extent::Part,
                why,
                is_error: false,
            });
        }
        let outcome = Outcome::of(&report);
        self.desk.print_events(&report);
        if matches!(record.reason, Reason::Call | Reason::Why) {
            // These leaks will be in the process's last record again.
            self.desk.print_totals(&report);
            self.total.notes.append(&mut report.notes);
        } else {
            self.total.merge(report);
        }
        outcome
    }
}
