//! Runs a program to its end or to a time limit, and keeps what it wrote.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fmt, thread};

use crate::Environment;

/// How many times longer a program may take under an emulator.
const EMULATOR_SLOWDOWN: u32 = 10;

/// The command that Cargo puts before executables of this target; empty for a native build.
fn runner() -> Vec<String> {
    let target = env!("TESTKIT_TARGET").to_uppercase().replace('-', "_");
    let runner = env::var("TESTKIT_RUNNER").or_else(|_| env::var(format!("CARGO_TARGET_{target}_RUNNER")));
    runner.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

/// Whether programs run under QEMU, where times and resident sizes mean nothing
/// and the system's programs cannot load our libraries.
pub fn emulated() -> bool {
    runner().first().is_some_and(|runner| runner.contains("qemu"))
}

/// Where `PATH` finds `program`, if it does.
pub fn installed(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// A program to run. It gets an empty input, 60 seconds, and the test's environment without
/// the `LD_LIBRARY_PATH` that Cargo set.
#[derive(Debug)]
pub struct Run {
    runner: Vec<String>,
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    dir: Option<PathBuf>,
    input: Vec<u8>,
    timeout: Duration,
    environment: &'static Environment,
}

impl Run {
    /// A program that was built for the target. It goes through Cargo's runner, if there is one.
    pub fn built(program: impl AsRef<OsStr>) -> Self {
        Self { runner: runner(), ..Self::host(program) }
    }

    /// A program of the machine that runs the tests.
    pub fn host(program: impl AsRef<OsStr>) -> Self {
        Self {
            runner: Vec::new(),
            words: vec![program.as_ref().into()],
            variables: Vec::new(),
            dir: None,
            input: Vec::new(),
            timeout: Duration::from_secs(60),
            environment: Environment::host(),
        }
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the working directory.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.dir = Some(dir.as_ref().into());
        self
    }

    /// Sets the standard input.
    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Sets the time after which the program and its children are killed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(crate) fn within(self, environment: &'static Environment) -> Self {
        Self { environment, ..self }
    }

    /// The variables, the program and its arguments as a shell command, for a machine that needs no runner.
    pub fn script(&self) -> String {
        let quote = |word: &OsStr| format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"));
        let mut words = Vec::new();
        for (name, value) in &self.variables {
            words.push(format!("{}={}", name.display(), quote(value)));
        }
        words.extend(self.words.iter().map(|word| quote(word)));
        words.join(" ")
    }

    /// Runs the program, and panics unless its status is 0.
    #[track_caller]
    pub fn succeed(self) -> Outcome {
        let outcome = self.finish();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }

    /// Runs the program. Panics if it cannot start, or if it or a child that holds its output overruns.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        let mut command = self.command();
        let description = format!("{command:?}");
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{description}: {error}"));
        let (group, mut stdin) = (child.id() as libc::pid_t, child.stdin.take().expect("stdin is piped"));
        let timeout = self.timeout * if emulated() { EMULATOR_SLOWDOWN } else { 1 };
        // A program is free to leave its input unread, so a failed write is no fault.
        thread::spawn(move || stdin.write_all(&self.input));
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));

        let in_time = ended.recv_timeout(timeout);
        let overran = in_time.is_err();
        let output = in_time.or_else(|_| {
            // SAFETY: `kill` touches no memory, and the group is the one made for this child.
            unsafe { libc::kill(-group, libc::SIGKILL) };
            ended.recv_timeout(Duration::from_secs(5))
        });
        let Ok(Ok(output)) = output else { panic!("{description}: its output never ended") };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let outcome = Outcome { description, status: output.status, stdout, stderr };
        assert!(!overran, "no end after {timeout:?}: {outcome}");
        outcome
    }

    fn command(&self) -> Command {
        let mut words: Vec<OsString> = self.runner.iter().map(Into::into).collect();
        let mut variables = Vec::new();
        for (name, value) in &self.variables {
            // The loader's variables are meant for the guest, and would also act on QEMU itself.
            if !self.runner.is_empty() && emulated() && name.as_encoded_bytes().starts_with(b"LD_") {
                words.extend(["-E".into(), [name.clone(), value.clone()].join(OsStr::new("="))]);
            } else {
                variables.push((name, value));
            }
        }
        words.extend_from_slice(&self.words);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_remove("LD_LIBRARY_PATH").envs(variables).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        self.environment.apply(&mut command);
        command
    }
}

/// How a program ended. It displays as the command, the status and both streams.
#[derive(Debug)]
pub struct Outcome {
    description: String,
    /// The exit status or the fatal signal.
    pub status: ExitStatus,
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
}

impl Outcome {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn output(&self) -> &str {
        assert!(self.status.success(), "{self}");
        &self.stdout
    }

    /// Panics unless that output is `expected`, apart from white space at the end.
    #[track_caller]
    pub fn assert_prints(&self, expected: &str) {
        assert_eq!(self.output().trim_end(), expected.trim_end());
    }

    /// Panics unless the status is 1 and the standard error has `message`.
    #[track_caller]
    pub fn assert_fails(&self, message: &str) {
        assert!(
            self.status.code() == Some(1) && self.stderr.contains(message),
            "expected {message:?}: {self}"
        );
    }

    /// The number on the standard error's line `name: NUMBER`.
    #[track_caller]
    pub fn statistic(&self, name: &str) -> u64 {
        let figure = self.stderr.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        figure.and_then(|figure| figure.parse().ok()).unwrap_or_else(|| panic!("no `{name}`: {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { description, status, stdout, stderr } = self;
        write!(f, "{description}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
