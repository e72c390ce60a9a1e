//! The processes of a run that still owe a final record, since silence must not pass for "no leaks".
//!
//! A process tells of its own start, and of each program that it runs. So a program that never loads the
//! library is known from the word of the one before it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tidemark_report::{Extent, Process, Unchecked};
use wildmatch::WildMatch;

/// The programs that `--only` names. An empty list stands for all.
pub struct Selection(Vec<WildMatch>);

impl Selection {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern.trim_start_matches("./"))).collect())
    }

    /// Whether a process is to be checked. `executed` is the file that it was started from, perhaps a script.
    pub fn includes(&self, process: &Process, executed: &str) -> bool {
        let paths = [process.program.as_str(), executed, process.command.first().map_or("", String::as_str)];
        let mut tails = paths
            .into_iter()
            .flat_map(|path| path.match_indices('/').map(move |(slash, _)| &path[slash + 1..]).chain([path]));
        self.0.is_empty() || tails.any(|tail| self.0.iter().any(|pattern| pattern.matches(tail)))
    }
}

/// How far a process has come.
pub enum Stage {
    /// It is starting a program. If that cannot take the library, this says why.
    Starting { obstacle: Option<String> },
    /// It has loaded the library.
    Running,
    /// It was handed to us as an orphan, and nothing else is known of it.
    Orphan,
}

pub struct Member {
    pub process: Process,
    pub stage: Stage,
    pub is_selected: bool,
}

impl Member {
    fn has_obstacle(&self) -> bool {
        matches!(self.stage, Stage::Starting { obstacle: Some(_) })
    }
}

#[derive(Default)]
pub struct Roster {
    members: BTreeMap<u32, Member>,
    /// What each process that is in `exec` was before, in case the call fails.
    before_exec: HashMap<u32, Member>,
    /// Spawned processes that have not started, and started ones whose parent has not yet told of them. Both
    /// go by the IDs in their own namespace, which is all that a parent knows.
    spawned: BTreeMap<u32, Member>,
    unclaimed: HashSet<u32>,
    /// Those that are known to have gone without a final record.
    lost: Vec<Member>,
    known: HashSet<u32>,
    /// The processes that we have waited for, and how they ended.
    ended: BTreeMap<u32, ExitStatus>,
    orphans: Vec<Member>,
}

impl Roster {
    /// Notes a process that has loaded the library, and is `own_pid` to itself.
    pub fn start(&mut self, member: Member, own_pid: u32) {
        let program = member.process.program.clone();
        match self.enter(member) {
            // A static program can go on to run a dynamic one.
            Some(earlier) if earlier.has_obstacle() && earlier.process.program != program => {
                self.lost.push(earlier)
            }
            Some(_) => {}
            None if self.spawned.remove(&own_pid).is_some() => {}
            None => _ = self.unclaimed.insert(own_pid),
        }
    }

    /// Notes a forked process.
    pub fn fork(&mut self, member: Member) {
        let earlier_with_its_id = self.enter(member);
        self.lost.extend(earlier_with_its_id);
    }

    /// Notes that a process is about to become the program that `member` describes.
    pub fn exec(&mut self, member: Member) {
        let pid = member.process.pid;
        if let Some(before) = self.enter(member) {
            self.before_exec.insert(pid, before);
        }
    }

    pub fn exec_failed(&mut self, pid: u32) {
        self.members.remove(&pid);
        self.members.extend(self.before_exec.remove_entry(&pid));
    }

    /// Notes a spawned process, which may have started and even ended by now.
    pub fn spawn(&mut self, member: Member) {
        let pid = member.process.pid;
        self.known.insert(pid);
        if member.has_obstacle() {
            self.lost.push(member);
        } else if !self.unclaimed.remove(&pid) {
            self.lost.extend(self.spawned.insert(pid, member));
        }
    }

    /// Notes that a process has sent its final record.
    pub fn finish(&mut self, pid: u32) {
        self.members.remove(&pid);
    }

    /// Notes a child of ours, which has ended if it has a `status`. Its records may still be on their way.
    pub fn adopt(&mut self, member: Member, status: Option<ExitStatus>) {
        self.ended.extend(status.map(|status| (member.process.pid, status)));
        self.orphans.push(member);
    }

    fn enter(&mut self, member: Member) -> Option<Member> {
        let pid = member.process.pid;
        self.known.insert(pid);
        self.before_exec.remove(&pid);
        self.members.insert(pid, member)
    }

    /// The selected processes that were not checked. If some descendants are left, `gave_up` says why the
    /// wait for them ended.
    pub fn into_unchecked(self, gave_up: Option<&str>) -> Vec<Unchecked> {
        let strangers = self.orphans.into_iter().filter(|member| !self.known.contains(&member.process.pid));
        let silent = self.members.into_values().chain(self.spawned.into_values()).chain(strangers);
        let mut unchecked = Vec::new();
        for member in self.lost.into_iter().chain(silent).filter(|member| member.is_selected) {
            let pid = member.process.pid;
            let is_alive = || kill(Pid::from_raw(pid as i32), None) != Err(Errno::ESRCH);
            let signal = self.ended.get(&pid).and_then(ExitStatus::signal);
            let why = match (member.stage, gave_up.filter(|_| is_alive()), signal) {
                (Stage::Starting { obstacle: Some(obstacle) }, ..) => obstacle,
                (_, Some(gave_up), _) => format!("it was still running {gave_up}"),
                (_, _, Some(number)) => match Signal::try_from(number) {
                    Ok(signal) => format!("it was killed by {signal}"),
                    Err(_) => format!("it was killed by signal {number}"),
                },
                (Stage::Running, ..) if self.ended.contains_key(&pid) => UNSEEN_END.into(),
                (Stage::Running, ..) => format!("it was killed by SIGKILL or a crash, or {UNSEEN_END}"),
                (Stage::Starting { .. } | Stage::Orphan, ..) => {
                    "it never loaded the library, or could not reach this command from its sandbox".into()
                }
            };
            unchecked.push(Unchecked {
                process: Rc::new(member.process),
                extent: Extent::Whole,
                why,
                is_error: false,
            });
        }
        unchecked
    }
}

const UNSEEN_END: &str =
    "it left by a raw system call that could not be intercepted, or could not reach this command";

#[cfg(test)]
mod tests {
    use super::*;

    fn member(pid: u32, program: &str, stage: Stage) -> Member {
        Member {
            process: Process { pid, program: program.into(), command: Vec::new() },
            stage,
            is_selected: true,
        }
    }

    fn unchecked(roster: Roster) -> Vec<String> {
        roster.into_unchecked(None).iter().map(|unchecked| unchecked.process.program.clone()).collect()
    }

    #[test]
    fn a_spawned_process_may_start_before_or_after_its_parent_tells_of_it() {
        let mut roster = Roster::default();
        let starting = || Stage::Starting { obstacle: None };
        roster.start(member(1001, "early", Stage::Running), 1);
        roster.finish(1001);
        roster.spawn(member(1, "early", starting()));
        roster.spawn(member(2, "late", starting()));
        roster.start(member(1002, "late", Stage::Running), 2);
        roster.finish(1002);
        roster.spawn(member(3, "never", starting()));
        assert_eq!(unchecked(roster), ["never"]);
    }

    #[test]
    fn a_failed_exec_and_a_reused_id_hide_nobody() {
        let mut roster = Roster::default();
        roster.fork(member(7, "killed", Stage::Running));
        roster.exec(member(7, "missing", Stage::Starting { obstacle: None }));
        roster.exec_failed(7);
        roster.fork(member(7, "checked", Stage::Running));
        roster.finish(7);
        assert_eq!(unchecked(roster), ["killed"]);
    }

    #[test]
    fn a_program_is_selected_by_the_end_of_its_path() {
        let process = Process { pid: 1, program: "/src/tests/test_io".into(), command: vec!["alias".into()] };
        let selects = |pattern: &str| Selection::new(&[pattern.into()]).includes(&process, "");
        for pattern in ["test_*", "./test_io", "tests/*", "/src/tests/test_io", "alias"] {
            assert!(selects(pattern), "{pattern}");
        }
        assert!(!selects("io") && !selects("test"));
    }
}
