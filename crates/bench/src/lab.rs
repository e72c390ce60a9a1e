//! Builds what is timed: the libraries, and the C programs in `bench/`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::race::Contender;

/// Builds a program for `malloc`. Without `-fno-builtin`, the compiler removes a `malloc` with its `free`.
pub const MALLOC_FLAGS: [&str; 2] = ["-DUSE_MALLOC", "-fno-builtin"];

pub struct Lab {
    pub rounds: u32,
    pub quick: bool,
    /// Where Tidemark's libraries and programs are.
    pub built: PathBuf,
    build_first: bool,
    /// Where the C programs go and run.
    pub scratch: PathBuf,
}

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two levels down")
}

impl Lab {
    pub fn new(rounds: u32, quick: bool, libraries: Option<PathBuf>) -> Result<Self> {
        let executable = env::current_exe()?;
        let target =
            executable.ancestors().nth(2).context("this program is not in Cargo's target directory")?;
        let build_first = libraries.is_none();
        let built = std::path::absolute(libraries.unwrap_or_else(|| target.join("release")))?;
        let scratch = target.join("bench");
        fs::create_dir_all(scratch.join("lib"))?;
        for name in ["libgc.so.1", "libtidemark.so.0"] {
            let link = scratch.join("lib").join(name);
            let _ = fs::remove_file(&link);
            symlink(built.join("libtidemark.so"), link)?;
        }
        Ok(Self { rounds, quick, built, build_first, scratch })
    }

    /// Brings the release builds of the libraries and of `others` up to date.
    pub fn build(&self, others: &[&str]) -> Result<()> {
        if !self.build_first {
            return Ok(());
        }
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args(["build", "--release", "--quiet"]).current_dir(repository());
        // Built alone, the collector would lack its C features, which the second package turns on.
        let packages = ["tidemark-gc", "tidemark-malloc"].iter().chain(others);
        succeed(cargo.args(packages.flat_map(|package| ["--package", package])))
    }

    /// Compiles `sources`, which are relative to `bench/`, into the program `name`.
    pub fn compile(
        &self,
        name: &str,
        sources: &[impl AsRef<OsStr>],
        flags: &[impl AsRef<OsStr>],
    ) -> Result<PathBuf> {
        let program = self.scratch.join(name);
        let mut compiler = Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()));
        compiler.args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).arg(&program);
        succeed(compiler.args(sources).args(flags).current_dir(repository().join("bench")))?;
        Ok(program)
    }

    /// `program`, as it is.
    pub fn plain(&self, label: &str, program: &Path) -> Contender {
        Contender::new(label, program, &self.scratch)
    }

    /// Compiles a Crystal program with optimisation.
    pub fn compile_crystal(&self, source: &Path) -> Result<PathBuf> {
        let program = self.scratch.join(source.file_stem().context("a source has a name")?);
        let mut crystal = Command::new("crystal");
        crystal.args(["build", "--release", "--no-debug", "-o"]).arg(&program).arg(source);
        succeed(crystal.env("CRYSTAL_CACHE_DIR", self.scratch.join("crystal")))?;
        Ok(program)
    }

    /// Runs one of the system's programs in the scratch directory, and returns its output.
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = self.plain(program, Path::new(program)).args(arguments).command();
        let output = command.output().with_context(|| format!("cannot run {program}"))?;
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        ensure!(output.status.success(), "{command:?} failed:\n{out}{err}");
        Ok(out)
    }

    /// `program`, with Tidemark as its libgc or as the library that it was linked to.
    pub fn on_tidemark(&self, label: &str, program: &Path) -> Result<Contender> {
        let directory = self.scratch.join("lib");
        loading(self.plain(label, program).env("LD_LIBRARY_PATH", &directory), &directory)
    }

    /// `program` on Boehm's collector, on Tidemark, and on Tidemark with short pauses.
    pub fn collector_modes(&self, program: &Path) -> Result<[Contender; 3]> {
        let ours = self.on_tidemark("Tidemark", program)?;
        let short = ours.named("Tidemark, short pauses").env("GC_ENABLE_INCREMENTAL", "1");
        Ok([self.plain("Boehm", program), ours, short])
    }

    /// `program`, with Tidemark as its `malloc`.
    pub fn on_tidemark_malloc(&self, label: &str, program: &Path) -> Result<Contender> {
        let contender = self.preloading(label, program, &self.built.join("libtidemark_malloc.so"))?;
        Ok(contender.env("LD_LIBRARY_PATH", self.scratch.join("lib")))
    }

    /// `program`, with `library` preloaded.
    pub fn preloading(&self, label: &str, program: &Path, library: &Path) -> Result<Contender> {
        loading(self.plain(label, program).env("LD_PRELOAD", library), library)
    }
}

/// Checks that `contender` loads `library`, or one from that directory. The loader passes over a missing one, and a peer would race itself.
fn loading(contender: Contender, library: &Path) -> Result<Contender> {
    let mut command = contender.command();
    let output = command.env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let loaded = output.with_context(|| format!("cannot run {}", command.get_program().display()))?.stdout;
    ensure!(
        String::from_utf8_lossy(&loaded).contains(&*library.to_string_lossy()),
        "{} does not load {}",
        command.get_program().display(),
        library.display()
    );
    Ok(contender)
}

/// The `chosen` names, which must be among `all`, or else all. `noun` says what they name.
pub fn choose(noun: &str, all: impl IntoIterator<Item = String>, chosen: &[String]) -> Result<Vec<String>> {
    let all: BTreeSet<_> = all.into_iter().collect();
    let all = Vec::from_iter(all);
    for name in chosen {
        ensure!(all.contains(name), "there is no {noun} {name}, only {}", all.join(", "));
    }
    Ok(if chosen.is_empty() { all } else { chosen.to_vec() })
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
