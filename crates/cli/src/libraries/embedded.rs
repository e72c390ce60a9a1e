//! The libraries that a `tidemark` from `cargo install` carries within it.
//!
//! The loader needs files, so they are written to the user's cache, in a directory named for their contents.
//! Whoever could write there would run code as the user, so it must be the user's alone.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;
use tempfile::NamedTempFile;

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The directory that holds the embedded libraries, if this build has any.
pub fn unpack() -> Result<Option<PathBuf>> {
    if FILES.is_empty() {
        return Ok(None);
    }
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    // A service often has no home, and under `sudo` the home may be another user's.
    let spare = env::temp_dir().join(format!("tidemark-{}", geteuid()));
    let directory = cache.and_then(|cache| unpack_into(&cache.join("tidemark"), FILES).ok());
    directory.map_or_else(|| unpack_into(&spare, FILES), Ok).map(Some).with_context(|| {
        format!("cannot unpack the libraries into {}; name another place in XDG_CACHE_HOME", spare.display())
    })
}

fn unpack_into(cache: &Path, files: &[(&str, &[u8])]) -> Result<PathBuf> {
    let create = |directory: &Path| DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let may_replace = |owner: u32| owner == geteuid().as_raw() || owner == 0;
    let parent = cache.ancestors().skip(1).find_map(|directory| directory.metadata().ok());
    ensure!(parent.is_some_and(|parent| may_replace(parent.uid())), "it lies in another user's directory");
    create(cache)?;
    let metadata = cache.symlink_metadata()?;
    ensure!(
        metadata.is_dir() && metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0,
        "it is not a directory that only this user can write to"
    );
    ensure!(!statvfs(cache)?.flags().contains(FsFlags::ST_NOEXEC), "its file system is mounted noexec");

    let directory = cache.join(DIGEST);
    for (name, bytes) in files {
        let path = directory.join(name);
        if !fs::metadata(&path).is_ok_and(|file| file.len() == bytes.len() as u64) {
            create(path.parent().unwrap_or(&directory))?;
            // Another `tidemark` may be loading the file, so it appears whole or not at all.
            let mut file = NamedTempFile::new_in(&directory)?;
            file.write_all(bytes)?;
            file.persist(path)?;
        }
    }
    Ok(directory)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const SAMPLE: &[(&str, &[u8])] = &[("inner/library.so", b"contents")];

    #[test]
    fn a_damaged_file_is_written_again() {
        let home = tempfile::tempdir().unwrap();
        let cache = home.path().join("cache");
        let file = unpack_into(&cache, SAMPLE).unwrap().join("inner/library.so");
        fs::write(&file, "cut").unwrap();
        unpack_into(&cache, SAMPLE).unwrap();
        assert_eq!(fs::read(file).unwrap(), b"contents");
    }

    #[test]
    fn a_directory_that_others_could_have_filled_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let (open, link) = (home.path().join("open"), home.path().join("link"));
        fs::create_dir(&open).unwrap();
        symlink(&open, &link).unwrap();
        assert!(unpack_into(&link, SAMPLE).is_err());
        fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(unpack_into(&open, SAMPLE).is_err());
    }
}
