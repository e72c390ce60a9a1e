//! The files that reports go to.
//!
//! A report shows how a program is built and where its memory lies, so a new file is its owner's alone. It is
//! often written to `/tmp` by root, so nothing that another user put at its path is ever written through.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use tempfile::NamedTempFile;

use super::progress::Metered;

pub const BUFFER: usize = 1 << 16;

pub struct Output {
    path: PathBuf,
    /// Open already if it is a device, a pipe or a link. A regular file is replaced when the report is whole.
    stream: Option<File>,
}

impl Output {
    /// Makes sure that `path` can be written, so that a long run does not end in nothing.
    pub fn prepare(path: &Path) -> Result<Self> {
        let stream = Self::open_stream(path).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), stream })
    }

    fn open_stream(path: &Path) -> Result<Option<File>> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            return Ok(Some(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        if path == Path::new("/dev/stderr") {
            return Ok(Some(io::stderr().as_fd().try_clone_to_owned()?.into()));
        }
        refuse_planted(path)?;
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => Ok(Some(private().write(true).truncate(true).open(path)?)),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(draft_of(path).map(|_probe| None)?),
        }
    }

    /// Has `contents` write the whole file.
    pub fn write(self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill = |file: &File| {
            // Progress would scribble over a report that goes to the same terminal.
            let file: Box<dyn Write> =
                if file.is_terminal() { Box::new(file) } else { Box::new(Metered::new(file)) };
            let mut out = BufWriter::with_capacity(BUFFER, file);
            contents(&mut out).and_then(|()| out.flush())
        };
        match &self.stream {
            Some(file) => fill(file),
            None => draft_of(&self.path).and_then(|draft| {
                fill(draft.as_file())?;
                Ok(draft.persist(&self.path).map(drop)?)
            }),
        }
        .with_context(|| cannot_write(&self.path))
    }

    /// The file, for a report that is written bit by bit.
    pub fn into_stream(self) -> Result<File> {
        let create = || Ok::<_, io::Error>(draft_of(&self.path)?.persist(&self.path)?);
        self.stream.map_or_else(create, Ok).with_context(|| cannot_write(&self.path))
    }
}

/// Adds `bytes` to the log at `path`, in one piece, since many processes may share it.
pub fn append(path: &Path, bytes: &[u8]) -> Result<()> {
    let append = || {
        refuse_planted(path)?;
        // The path may have changed since it was looked at, so it is the open file that counts.
        let mut file = private().append(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        let found = file.metadata()?;
        ensure!(found.uid() == geteuid().as_raw(), "it belongs to another user");
        ensure!(found.nlink() == 1, "it is a hard link");
        Ok(file.write_all(bytes)?)
    };
    append().with_context(|| cannot_write(path))
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

/// Fails if `path`, or a directory on the way, is a link or a special file that another user made.
fn refuse_planted(path: &Path) -> Result<()> {
    for part in path.ancestors() {
        let Ok(found) = fs::symlink_metadata(part) else { continue };
        let trusted = found.uid() == 0 || found.uid() == geteuid().as_raw();
        let directory =
            part.parent().filter(|directory| *directory != Path::new("")).unwrap_or(Path::new("."));
        // As in the kernel's protected_symlinks, the owner of a directory may arrange it as they like.
        let at_home =
            part != path && directory.metadata().is_ok_and(|directory| directory.uid() == found.uid());
        ensure!(
            trusted || at_home || found.is_file() || found.is_dir(),
            "{} is a link or special file that another user made",
            part.display()
        );
    }
    Ok(())
}

/// A new private file that can be renamed to `path`.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    // The whole error would name a temporary file that the user never asked for.
    tempfile::Builder::new().prefix(".tidemark").tempfile_in(directory).map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::other("its directory does not exist"),
        kind => kind.into(),
    })
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
