//! The options of `tidemark heap`. The comments here are its help, its man page and its completions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum, ValueHint};

/// The library takes no longer interval.
const LONGEST_INTERVAL: u64 = 64 << 20;

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true))]
#[command(override_usage = "tidemark heap [OPTIONS] -- <PROGRAM>...\n       \
                            tidemark heap [OPTIONS] --pid <PID>\n       \
                            tidemark heap [OPTIONS] --diff <OLD> <NEW>\n       \
                            tidemark heap [OPTIONS] --open <FILE>")]
#[command(
    after_help = "Exit status: the program's own, if it failed; else 125 if there is no profile, and 0 if there is."
)]
pub struct HeapOptions {
    /// Profile a process that is already running under `tidemark heap`, now
    #[arg(long, short, group = "subject", value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// Show what grew between two profiles: files from --json, snapshots, or leak reports made with --reachable
    #[arg(long, group = "subject", num_args = 2, value_names = ["OLD", "NEW"], action = clap::ArgAction::Set)]
    pub diff: Vec<PathBuf>,
    /// Show a file from --json, or a snapshot that a program wrote itself
    #[arg(long, group = "subject", value_name = "FILE")]
    pub open: Option<PathBuf>,
    /// Also write the profile as JSON (- for standard output)
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write the profile for pprof
    #[arg(long, value_name = "FILE")]
    pub pprof: Option<PathBuf>,
    /// Also write the profile as a page, with a timeline, flame graphs and the tree of holders
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the text to a file instead of standard error
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Show the N largest entries of each list in the text, or all in full with 0
    #[arg(long, value_name = "N", default_value_t = 4)]
    pub top: usize,
    /// Record every allocation, which is slower
    #[arg(long, conflicts_with_all = ["sample", "pid", "diff", "open"])]
    pub exact: bool,
    /// The mean distance between sampled allocations, in bytes allocated [default: 32K]
    #[arg(long, value_name = "SIZE", value_parser = interval, conflicts_with_all = ["pid", "diff", "open"])]
    pub sample: Option<u64>,
    /// Which heap to profile, if the program's libraries do not tell, as for a script that starts another program
    #[arg(long, value_name = "HEAP", conflicts_with_all = ["pid", "diff", "open"])]
    pub allocator: Option<Allocator>,
    /// Look for separate debug files here as well as in /usr/lib/debug (may be repeated)
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(group = "subject", value_name = "PROGRAM", trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Allocator {
    /// Blocks from malloc and new, and any collected objects
    Malloc,
    /// Only the objects of libgc or Tidemark
    Gc,
}

fn interval(text: &str) -> Result<u64, String> {
    match crate::args::size(text).map_err(|error| error.to_string())? {
        bytes @ 1..=LONGEST_INTERVAL => Ok(bytes),
        _ => Err("it must be from 1 to 64M".into()),
    }
}
