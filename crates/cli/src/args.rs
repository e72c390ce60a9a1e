//! The command line. The comments here are the help, the man pages and the completions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};
use tidemark_manual::Shell;

/// The exit status for a report with a finding. It is LeakSanitizer's.
pub const FINDING: u8 = 23;
/// How many stacks of each list the text shows.
pub const TOP: usize = 100;

const STATUSES: &str = "\
Exit status: the program's own, if it failed; else 125 if the check could not be made, 23 if it found \
something, and 0 if not.";

/// Run unmodified programs on the Tidemark garbage collector, and find their leaks
#[derive(Parser)]
#[command(name = "tidemark", version, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program with Tidemark in place of Boehm's libgc
    Run {
        #[command(flatten)]
        program: Program,
    },
    /// Run a program with a malloc whose lost blocks leave memory
    ///
    /// free works as ever. Blocks that nothing seems to point to move to disk, and still work if the program
    /// comes back to them, up to --keep-lost.
    Collect {
        /// Make free do nothing, which ends double frees and use after free
        #[arg(long)]
        ignore_free: bool,
        /// How much lost memory to keep on disk in case the program comes back to it [default: 4G]
        #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with = "ignore_free")]
        keep_lost: Option<u64>,
        #[command(flatten)]
        program: Program,
    },
    /// Run a program, and report the blocks that it lost without freeing
    #[command(after_help = STATUSES, override_usage = "tidemark leaks [OPTIONS] -- <PROGRAM>...\n       \
                                                       tidemark leaks [OPTIONS] --pid <PID>")]
    #[command(mut_arg("words", |words| words.required(false).required_unless_present("pid")))]
    Leaks {
        /// Check a process that is already running under `tidemark leaks` or `tidemark check`
        #[arg(long, short, conflicts_with_all = ["words", "only", "timeout"], value_parser = clap::value_parser!(i32).range(1..))]
        pid: Option<i32>,
        #[command(flatten)]
        options: ReportOptions,
        #[command(flatten)]
        program: Program,
    },
    /// Like leaks, and also report bad frees, overflows and writes after free
    #[command(after_help = STATUSES)]
    Check {
        /// How much freed memory to hold back, to catch late writes and frees (such as 512K or 64M)
        #[arg(long, value_name = "SIZE", value_parser = size)]
        quarantine: Option<u64>,
        #[command(flatten)]
        options: ReportOptions,
        #[command(flatten)]
        program: Program,
    },
    /// Run a program, and report what is alive in its heap, what holds it, and what grew
    Heap(crate::profiling::HeapOptions),
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Report on the record on standard input, for a program that is linked to the library
    #[command(hide = true)]
    Report,
}

#[derive(Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

#[derive(Args)]
pub struct ReportOptions {
    /// Also write the report as JSON (- for standard output)
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also draw the report as a flame graph in SVG
    #[arg(long, value_name = "FILE")]
    pub flamegraph: Option<PathBuf>,
    /// Also write the report as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write the report as JUnit XML, with a test case for each process
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write a log in which `ctest -T memcheck` can count defects
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// Write a suppression rule for each finding to this file
    #[arg(long, value_name = "FILE")]
    pub write_suppressions: Option<PathBuf>,
    /// Write the text to a file instead of standard error
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Leave out what the rules in this file match, in LeakSanitizer's or Valgrind's format (may be repeated)
    #[arg(long, short, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// Check only the programs with this name or path, in which * stands for any text (may be repeated)
    #[arg(long, value_name = "PROGRAM")]
    pub only: Vec<String>,
    /// How long to wait for daemons and other descendants once the program has ended
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    pub timeout: Duration,
    /// Fail with status 125 if any process could not be checked in full
    #[arg(long)]
    pub require_complete: bool,
    /// Also list the memory that is still reachable, by stack
    #[arg(long)]
    pub reachable: bool,
    /// Show the N largest stacks in the text, or all with 0 [default: 100]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Look for separate debug files here as well as in /usr/lib/debug (may be repeated)
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// The exit status when something is found [default: 23]
    #[arg(long, value_name = "N")]
    pub exit_code: Option<u8>,
    /// Print nothing when nothing is found and the check is complete
    #[arg(long, short)]
    pub quiet: bool,
}

pub fn size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .and_then(|it| Duration::try_from_secs_f64(it).ok())
        .ok_or("expected a number of seconds, such as 2.5")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_a_unit() {
        assert_eq!(size("4096"), Ok(4096));
        assert_eq!(size("64m"), Ok(64 << 20));
        for bad in ["", "M", "-1", "99999999999999G"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn options_after_the_program_are_the_programs() {
        let Command::Leaks { options, program, .. } =
            Cli::parse_from(["tidemark", "leaks", "ls", "-q"]).command
        else {
            panic!("another command");
        };
        assert!(!options.quiet);
        assert_eq!(program.words, ["ls", "-q"]);
    }

    #[test]
    fn leaks_takes_either_a_program_or_a_process() {
        assert!(Cli::try_parse_from(["tidemark", "leaks", "--pid", "7"]).is_ok());
        assert!(Cli::try_parse_from(["tidemark", "leaks", "--pid", "7", "ls"]).is_err());
        assert!(Cli::try_parse_from(["tidemark", "leaks"]).is_err());
    }
}
