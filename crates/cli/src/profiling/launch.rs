//! Works out which heap a program has, and so which libraries it needs.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::args::Allocator;
use crate::libraries;
use crate::program::{Program, follow_interpreters, has_collector, loader, resolve};

/// `words`, made ready to run on Tidemark, and the binary that they run.
pub fn prepare(words: &[OsString], allocator: Option<Allocator>) -> Result<(Program, PathBuf)> {
    // The stand-in costs nothing unless it is used, and keeps a child or a plugin from loading Boehm's collector.
    let mut program = Program::with_libgc(words)?;
    let binary = binary_of(program.path());
    if has_collector(&binary) {
        // A second copy of the collector would have another heap.
        program.leave_library_out();
    } else if allocator.map_or_else(|| loads_collector(&binary) != Some(true), |it| it == Allocator::Malloc) {
        libraries::preload(&mut program.command, libraries::MALLOC)?;
    }
    Ok((program, binary))
}

/// Follows a script to its interpreter, and through `#!/usr/bin/env NAME`.
fn binary_of(script: PathBuf) -> PathBuf {
    let Ok((_, binary)) = follow_interpreters(script.clone()) else { return script };
    let through_env = || {
        let mut line = String::new();
        BufReader::new(File::open(&script).ok()?).read_line(&mut line).ok()?;
        let mut words = line.strip_prefix("#!")?.split_whitespace().skip(1);
        let name = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        let path = resolve(OsStr::new(name), std::env::var_os("PATH").as_deref(), Path::new(""))?;
        Some(follow_interpreters(path).ok()?.1)
    };
    if binary.ends_with("env") { through_env().unwrap_or(binary) } else { binary }
}

/// Whether the loader would give the binary libgc or Tidemark. `None` if it cannot be asked.
fn loads_collector(binary: &Path) -> Option<bool> {
    // The loader lists the libraries without running any. In this mode, it goes on past those that are missing.
    let listing = Command::new(loader(binary)?)
        .arg(binary.canonicalize().ok()?)
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let is_collector =
        |line: &str| ["libgc.so", "libtidemark.so"].iter().any(|name| line.trim().starts_with(name));
    Some(String::from_utf8_lossy(&listing.stdout).lines().any(is_collector))
}
