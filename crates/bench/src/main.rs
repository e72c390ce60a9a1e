//! Times Tidemark beside Boehm's collector and glibc's `malloc`, and prints Markdown tables.
//!
//! The programs are in `bench/`. Contenders take turns, round after round, so that a busy machine slows them
//! alike, and every figure is a median.

mod chart;
mod clients;
mod http;
mod lab;
mod leak_report;
mod locks;
mod memory;
mod micro;
mod pauses;
mod race;
mod scale;
mod table;
mod workloads;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::lab::Lab;

/// Times Tidemark beside its peers. Needs a C compiler and Boehm's libgc (Debian: libgc-dev)
#[derive(Parser)]
struct Cli {
    /// What to time [default: workloads, pauses, micro and report]
    #[command(subcommand)]
    suite: Option<Suite>,
    /// How often each contender runs each case
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Only the contenders that matter most: the defaults, linked dynamically
    #[arg(long, global = true)]
    quick: bool,
    /// Time the libraries in this directory, instead of building them
    #[arg(long, global = true, value_name = "DIR")]
    libraries: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Suite {
    /// Whole programs, from bench/workloads
    Workloads { names: Vec<String> },
    /// Debian's Guile, ECL, Crystal, Nix and w3m, on the scripts in bench/clients
    Clients { names: Vec<String> },
    /// Requests a second and the 99th percentile of a Crystal HTTP server, under wrk
    Http {
        /// How long each run lasts
        #[arg(long, default_value_t = http::SECONDS, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Resident memory at the peak and after a quiet spell. Fails if Tidemark's is too large
    Memory {
        names: Vec<String>,
        /// How long the quiet spell lasts
        #[arg(long, default_value_t = memory::QUIET_SECONDS)]
        seconds: u32,
    },
    /// The resident size over a long run with shifting sizes and threads, for the collector and then for malloc
    Soak {
        /// How long each of the two runs lasts
        #[arg(default_value_t = 1200, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
        /// The seconds between lines
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        interval: u32,
    },
    /// The longest pause that a program sees
    Pauses {
        #[arg(default_value = "256")]
        live_mb: Vec<u32>,
    },
    /// How often 64 threads take the collector's lock
    Locks { names: Vec<String> },
    /// One feature at a time, through each interface
    Micro {
        /// Families such as `alloc`, or cases with any number such as `alloc-200`
        names: Vec<String>,
        /// How long each run lasts
        #[arg(long, default_value_t = micro::MILLISECONDS)]
        milliseconds: u32,
    },
    /// A leak report with many distinct stacks
    Report {
        #[arg(default_value = "100000")]
        stacks: Vec<u32>,
    },
    /// Check that time and memory grow no faster than the job. One job takes 12 GB
    Scale { names: Vec<String> },
    /// Print the SVG chart of the workloads' table in a Markdown file
    Chart { file: PathBuf },
}

fn main() -> Result<()> {
    let Cli { suite, rounds, quick, libraries } = Cli::parse();
    let lab = || Lab::new(rounds, quick, libraries);
    match suite {
        Some(Suite::Workloads { names }) => workloads::run(&lab()?, &names),
        Some(Suite::Clients { names }) => clients::run(&lab()?, &names),
        Some(Suite::Http { seconds }) => http::run(&lab()?, seconds),
        Some(Suite::Memory { names, seconds }) => memory::run(&lab()?, &names, seconds),
        Some(Suite::Soak { seconds, interval }) => memory::soak(&lab()?, seconds, interval),
        Some(Suite::Pauses { live_mb }) => pauses::run(&lab()?, &live_mb),
        Some(Suite::Locks { names }) => locks::run(&lab()?, &names),
        Some(Suite::Micro { names, milliseconds }) => micro::run(&lab()?, &names, milliseconds),
        Some(Suite::Report { stacks }) => leak_report::run(&lab()?, &stacks),
        Some(Suite::Scale { names }) => scale::run(&lab()?, &names),
        Some(Suite::Chart { file }) => {
            let markdown =
                fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            print!("{}", chart::draw(&markdown)?);
            Ok(())
        }
        None => {
            let lab = lab()?;
            workloads::run(&lab, &[])?;
            pauses::run(&lab, &[256])?;
            micro::run(&lab, &[], micro::MILLISECONDS)?;
            leak_report::run(&lab, &[100_000])
        }
    }
}
