//! Tells, before a program runs, whether the loader will put a library into it.
//!
//! Where it will not, it says nothing, and the program would run as if all were well.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, ptr};

use nix::sys::prctl::get_no_new_privs;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access, getgid, getuid};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object, ReadCache, elf};

/// The kernel reads this much of a script's first line, and follows this many interpreters.
const SCRIPT_HEAD: u64 = 256;
const SCRIPT_DEPTH: usize = 4;
const NATIVE: Architecture =
    if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

/// Why a program cannot run on Tidemark.
#[derive(Debug)]
pub struct Unrunnable {
    message: String,
    missing: bool,
}

impl Unrunnable {
    pub fn from_exec(name: &str, error: &io::Error) -> Self {
        Self { message: format!("cannot run {name}: {error}"), missing: error.kind() == ErrorKind::NotFound }
    }

    /// The exit status that a shell would give.
    pub fn status(&self) -> u8 {
        if self.missing { 127 } else { 126 }
    }
}

impl fmt::Display for Unrunnable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Unrunnable {}

/// Checks the program that `name` stands for. What cannot be read is left for `exec` to judge.
pub fn check(name: &OsStr) -> Result<(), Unrunnable> {
    let refuse = |why: String, missing| Unrunnable {
        message: format!("cannot run {}: {why}", name.display()),
        missing,
    };
    let path = locate(name).map_err(|why| refuse(why, true))?;
    let (subject, path) = follow_interpreters(path).map_err(|why| refuse(why, true))?;
    match obstacle(&path) {
        Some(obstacle) => Err(refuse(format!("{subject} {obstacle}"), false)),
        None => Ok(()),
    }
}

/// The binary that runs when `path` is executed, and how to refer to it. It fails if that does not exist.
pub fn follow_interpreters(mut path: PathBuf) -> Result<(String, PathBuf), String> {
    let mut subject = "it".to_owned();
    for _ in 0..SCRIPT_DEPTH {
        let Some(interpreter) = interpreter(&path) else { break };
        subject = format!("its interpreter {interpreter:?}");
        if !interpreter.exists() {
            return Err(format!("{subject} does not exist"));
        }
        path = interpreter;
    }
    Ok((subject, path))
}

/// Why the loader puts no library into the binary at `path`, as a predicate.
pub(super) fn obstacle(path: &Path) -> Option<String> {
    privilege(path).or_else(|| linkage(path))
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// The file that `execvp` runs for `name`, in a process that has this `PATH` and working directory.
pub fn resolve(name: &OsStr, search: Option<&OsStr>, directory: &Path) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(directory.join(name));
    }
    let places = env::split_paths(search.unwrap_or("/bin:/usr/bin".as_ref()));
    places.map(|place| directory.join(place).join(name)).find(|path| is_executable(path))
}

pub(super) fn locate(name: &OsStr) -> Result<PathBuf, String> {
    match resolve(name, env::var_os("PATH").as_deref(), Path::new("")) {
        Some(path) if matches!(path.try_exists(), Ok(false)) => Err("there is no such file".into()),
        Some(path) => Ok(path),
        None => {
            let hint = format!("; for the one in this directory, write ./{}", name.display());
            Err(format!(
                "there is no such program on PATH{}",
                if Path::new(name).is_file() { &hint } else { "" }
            ))
        }
    }
}

fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// What the `#!` line of a script names.
fn interpreter(path: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    open(path)?.take(SCRIPT_HEAD).read_to_end(&mut head).ok()?;
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}

fn privilege(path: &Path) -> Option<String> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    let has = |bits| file.mode() & bits == bits;
    let how = if has(libc::S_ISUID) && file.uid() != getuid().as_raw() {
        "is setuid"
    } else if has(libc::S_ISGID | libc::S_IXGRP) && file.gid() != getgid().as_raw() {
        "is setgid"
    } else if !getuid().is_root() && has_capabilities(path) {
        "has file capabilities"
    } else {
        return None;
    };
    let disarmed = statvfs(path).ok()?.flags().contains(FsFlags::ST_NOSUID) || get_no_new_privs() == Ok(true);
    (!disarmed).then(|| {
        format!(
            "{how}, and the loader preloads no library into a program that gains privileges. Run a plain copy"
        )
    })
}

fn has_capabilities(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both strings end in NUL, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0) > 0 }
    })
}

fn linkage(path: &Path) -> Option<String> {
    let foreign = || Some(format!("is not a 64-bit {} program, which the libraries need", env::consts::ARCH));
    let data = &ReadCache::new(open(path)?);
    if object::FileKind::parse(data).ok()? == object::FileKind::Elf32 {
        return foreign();
    }
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    if file.architecture() != NATIVE {
        return foreign();
    }
    let loader =
        file.elf_program_headers().iter().find(|header| header.p_type(file.endian()) == elf::PT_INTERP);
    match loader.and_then(|header| header.interpreter(file.endian(), data).ok()?) {
        Some(loader) if loader.starts_with(b"/lib/ld-musl") => {
            Some("is built for musl, and Tidemark for glibc".into())
        }
        Some(_) => None,
        // The loader names no loader either, and it does preload into the program that it is given.
        None if path.canonicalize().ok()?.file_name()?.as_bytes().starts_with(b"ld-") => None,
        None => Some("is statically linked, so no library can be loaded into it. Link it dynamically".into()),
    }
}
