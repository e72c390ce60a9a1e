//! The user's program, made ready to start with one of Tidemark's libraries in it.

mod contents;
mod inspect;
mod survey;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr};

use anyhow::{Error, Result};
use nix::sys::signal::{SigHandler, Signal, signal};

pub use self::contents::{has_collector, loader};
pub use self::inspect::{Unrunnable, follow_interpreters, is_executable, resolve};
pub use self::survey::{Survey, Traits};
use crate::libraries;

pub struct Program {
    pub command: Command,
    /// As the user wrote it.
    pub name: String,
}

impl Program {
    /// `words`, with Tidemark in place of libgc.
    pub fn with_libgc(words: &[OsString]) -> Result<Self> {
        Self::new(words, libraries::STAND_IN)
    }

    /// `words`, with Tidemark's `malloc` in `mode`.
    pub fn with_malloc(words: &[OsString], mode: &str) -> Result<Self> {
        let mut program = Self::new(words, libraries::MALLOC)?;
        program.command.env("TIDEMARK_MODE", mode);
        Ok(program)
    }

    fn new(words: &[OsString], library: &str) -> Result<Self> {
        let (name, arguments) = words.split_first().expect("the command line requires a program");
        inspect::check(name)?;
        let mut command = Command::new(name);
        command.args(arguments);
        libraries::preload(&mut command, library)?;
        if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
            // SAFETY: `signal` is async-signal-safe, and ignoring a signal installs no handler.
            unsafe { command.pre_exec(|| Ok(signal(Signal::SIGPIPE, SigHandler::SigIgn).map(drop)?)) };
        }
        Ok(Self { command, name: name.display().to_string() })
    }

    /// The program's file.
    pub fn path(&self) -> PathBuf {
        inspect::locate(self.command.get_program()).unwrap_or_default()
    }

    /// Leaves the library out after all.
    pub fn leave_library_out(&mut self) {
        match std::env::var_os("LD_PRELOAD") {
            Some(inherited) => self.command.env("LD_PRELOAD", inherited),
            None => self.command.env_remove("LD_PRELOAD"),
        };
    }

    /// Becomes the program. Returns only why it could not.
    pub fn exec(mut self) -> Error {
        let error = self.command.exec();
        self.unrunnable(error)
    }

    /// Starts the program as a child.
    pub fn spawn(&mut self) -> Result<Child> {
        self.command.spawn().map_err(|error| self.unrunnable(error))
    }

    fn unrunnable(&self, error: io::Error) -> Error {
        Unrunnable::from_exec(&self.name, &error).into()
    }
}

/// Rust ignores `SIGPIPE` before `main` and resets it in children, but the program should inherit what we did.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_sigpipe() {
        // SAFETY: all zeroes is a valid `sigaction`, and with a null new action the call only fills it in.
        let inherited = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            action.sa_sigaction
        };
        SIGPIPE_WAS_IGNORED.store(inherited == libc::SIG_IGN, Ordering::Relaxed);
    }
    note_sigpipe
};
