//! Finds Tidemark's libraries, and has the loader put one into a program.

mod embedded;
mod names;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use self::names::COLLECTOR;
pub use self::names::{MALLOC, STAND_IN};

/// Makes `command`, and the programs that it runs, load `library` before any other.
pub fn preload(command: &mut Command, library: &str) -> Result<()> {
    let path = directory_with(library)?.join(library);
    let has = |byte: u8| path.as_os_str().as_bytes().contains(&byte);
    if has(b':') {
        bail!("the loader cannot preload {}, as its path has a colon", path.display());
    }
    match (path.parent(), path.file_name()) {
        // A space separates the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH.
        (Some(directory), Some(name)) if has(b' ') => {
            prepend(command, "LD_LIBRARY_PATH", directory.as_os_str());
            prepend(command, "LD_PRELOAD", name);
        }
        _ => prepend(command, "LD_PRELOAD", path.as_os_str()),
    }
    Ok(())
}

fn prepend(command: &mut Command, variable: &str, entry: &OsStr) {
    let mut list = OsString::from(entry);
    let pending = command.get_envs().find(|&(name, _)| name == variable).and_then(|(_, value)| value);
    if let Some(rest) =
        pending.map(OsStr::to_owned).or_else(|| env::var_os(variable)).filter(|rest| !rest.is_empty())
    {
        list.extend([OsStr::new(":"), &rest]);
    }
    command.env(variable, list);
}

/// The directory that holds both `library` and the collector that it needs.
fn directory_with(library: &str) -> Result<PathBuf> {
    let candidates =
        if let Some(directory) = env::var_os("TIDEMARK_LIB_DIR").filter(|value| !value.is_empty()) {
            vec![std::path::absolute(directory)?]
        } else if let Some(directory) = embedded::unpack()? {
            vec![directory]
        } else {
            let executable = env::current_exe().context("cannot find this program's own path")?;
            let bin = executable.parent().unwrap_or(Path::new("/"));
            let prefix = bin.parent().unwrap_or(bin);
            let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
            vec![bin.to_owned(), prefix.join("lib"), prefix.join(multiarch), prefix.join("lib64")]
        };
    let holds_both =
        |directory: &&PathBuf| [library, COLLECTOR].iter().all(|name| directory.join(name).exists());
    candidates.iter().find(holds_both).cloned().with_context(|| {
        let places: Vec<_> = candidates.iter().map(|directory| directory.display().to_string()).collect();
        format!(
            "cannot find {library} and {COLLECTOR} in {}. Build them with `cargo build --workspace`, install them \
             with `make install`, or name their directory in TIDEMARK_LIB_DIR",
            places.join(", ")
        )
    })
}
