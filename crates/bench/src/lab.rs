//! Builds what is timed: the libraries, and the C programs in `bench/`.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::race::Contender;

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

    /// Brings the release builds of `packages` up to date.
    pub fn build(&self, packages: &[&str]) -> Result<()> {
        if !self.build_first {
            return Ok(());
        }
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args(["build", "--release", "--quiet"]).current_dir(repository());
        succeed(cargo.args(packages.iter().flat_map(|package| ["--package", package])))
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

    /// `program`, with Tidemark as its libgc.
    pub fn on_tidemark(&self, label: &str, program: &Path) -> Result<Contender> {
        let directory = self.scratch.join("lib");
        let contender = self.plain(label, program).env("LD_LIBRARY_PATH", &directory);
        // The loader passes over a missing library in silence, and Boehm would race against itself.
        let loaded = contender.command().env("LD_TRACE_LOADED_OBJECTS", "1").output()?.stdout;
        ensure!(
            String::from_utf8_lossy(&loaded).contains(&*directory.to_string_lossy()),
            "{} does not load the libtidemark.so in {}",
            program.display(),
            self.built.display()
        );
        Ok(contender)
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
