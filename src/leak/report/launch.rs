//! Carries the check into the programs that this process runs, and tells the command line to expect them.
//!
//! All of this may run in a child of `vfork` or in a signal handler, so it takes no lock and uses the stack.

use super::protocol::HEADER;
use super::wire::{Escaped, write_command};
use super::{Answer, Outcome, Reason, socket, surroundings};
use crate::array::Array;
use crate::leak::lineage;
use crate::leak::terms::{Launch, LaunchKind, Lookup, Strings};
use crate::sys::linux::file::File;
use crate::sys::{self, SavedErrno};
use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::ptr::null;

const LIBRARY: &[u8] = b"libtidemark_malloc.so";
const PRELOAD: &[u8] = b"LD_PRELOAD=";
const LIBRARY_PATH: &[u8] = b"LD_LIBRARY_PATH=";

/// Whether the next program should load the library.
#[derive(Clone, Copy, PartialEq)]
enum Library {
    Load,
    LeaveOut,
}

/// Calls `start` with the environment that the program should get. `start` returns the ID of the process that
/// it spawned, or a negative number if it failed.
///
/// # Safety
/// The pointers of `launch` must be valid as arguments of `execve`.
pub unsafe fn launch(launch: &Launch, start: impl FnOnce(Strings) -> i32) {
    lineage::note_known_child();
    let intent = if launch.kind == LaunchKind::Exec { Reason::Exec } else { Reason::Spawn };
    // SAFETY: the caller vouches for the pointers.
    let answer = unsafe { is_worth_telling(launch).then(|| tell(intent, launch)).flatten() };
    let Some(answer) = answer.and_then(|socket| Answer::receive(&socket)) else {
        start(launch.environment);
        return;
    };
    let library = if answer.outcome == Outcome::Clean { Library::Load } else { Library::LeaveOut };
    // SAFETY: the caller vouches for the environment.
    let process = unsafe { with_environment(launch.environment, library, start) };
    let outcome = match launch.kind {
        LaunchKind::Exec => Reason::ExecFailed,
        LaunchKind::Spawn if process > 0 => Reason::Spawned(process),
        LaunchKind::Spawn => return,
    };
    let _errno = SavedErrno::save();
    // SAFETY: the caller vouches for the pointers.
    unsafe { tell(outcome, launch) };
}

/// Puts our variables back into this process's environment, from which `system` and `popen` take theirs.
pub fn restore_environment() {
    lineage::note_known_child();
    if surroundings::listener().is_none() {
        return;
    }
    let _errno = SavedErrno::save();
    // SAFETY: the environment is a list of C strings. `putenv` keeps the copy that it is given.
    unsafe {
        let mut changes = Changes::new();
        changes.plan(surroundings::environment_now(), Library::Load);
        for entry in changes.entries() {
            let copy = libc::strdup(entry.as_ptr().cast());
            if !copy.is_null() {
                libc::putenv(copy);
            }
        }
    }
}

/// Many programs search `PATH` by trying to run each candidate.
///
/// # Safety
/// The file's name must be null or a C string.
unsafe fn is_worth_telling(launch: &Launch) -> bool {
    // SAFETY: the kernel checks the pointer.
    let exists =
        || unsafe { libc::syscall(libc::SYS_faccessat, libc::AT_FDCWD, launch.file, libc::F_OK, 0) } == 0;
    surroundings::listener().is_some()
        && !launch.file.is_null()
        && (launch.lookup != Lookup::Directory(libc::AT_FDCWD) || exists())
}

/// Sends a record of `launch`, and returns the connection.
///
/// # Safety
/// The pointers of `launch` must be valid.
#[inline(never)]
unsafe fn tell(reason: Reason, launch: &Launch) -> Option<File> {
    let (socket, token) = socket::to_listener()?;
    let mut out = Stream { socket: &socket, buffer: [0; _], len: 0 };
    let pid = sys::process_id();
    // SAFETY: the caller vouches for both.
    let (file, arguments) = unsafe { (CStr::from_ptr(launch.file), surroundings::each(launch.arguments)) };
    let mut write = || {
        write!(out, "{HEADER}{}\nprocess {pid} {reason} ", str::from_utf8(token).or(Err(fmt::Error))?)?;
        match launch.lookup {
            Lookup::Directory(descriptor @ 0..) if !file.to_bytes().starts_with(b"/") => {
                write!(out, "/proc/{pid}/fd/{descriptor}")?;
                if !file.is_empty() {
                    write!(out, "/{}", Escaped(file.to_bytes()))?;
                }
                writeln!(out)?;
            }
            Lookup::Directory(_) => writeln!(out, "{}\nsearch .", Escaped(file.to_bytes()))?,
            Lookup::SearchPath => {
                writeln!(out, "{}", Escaped(file.to_bytes()))?;
                if let Some(path) = sys::variable(c"PATH") {
                    writeln!(out, "search {}", Escaped(path))?;
                }
            }
        }
        let mut directory = [0u8; libc::PATH_MAX as usize];
        // SAFETY: the buffer is writable.
        let len = unsafe { libc::syscall(libc::SYS_getcwd, directory.as_mut_ptr(), directory.len()) };
        writeln!(out, "directory {}", Escaped(&directory[..len.max(1) as usize - 1]))?;
        write_command(&mut out, arguments.clone())?;
        writeln!(out, "end")?;
        out.flush()
    };
    write().ok()?;
    socket::finish(&socket)?;
    Some(socket)
}

/// Text that goes to a socket in pieces.
struct Stream<'a> {
    socket: &'a File,
    buffer: [u8; 512],
    len: usize,
}

impl Stream<'_> {
    fn flush(&mut self) -> fmt::Result {
        let len = core::mem::take(&mut self.len);
        socket::send(self.socket, &self.buffer[..len]).ok_or(fmt::Error)
    }
}

impl Write for Stream<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.len == self.buffer.len() {
                self.flush()?;
            }
            self.buffer[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

/// Calls `start` with `environment`, changed as `library` needs. Without room for the changes it is passed as
/// it is, and the command line will find that the program never started.
///
/// # Safety
/// `environment` must be null, or a list of C strings that ends in null.
#[inline(never)]
unsafe fn with_environment(
    environment: Strings,
    library: Library,
    start: impl FnOnce(Strings) -> i32,
) -> i32 {
    let mut changes = Changes::new();
    // SAFETY: the caller vouches for the list.
    let present = unsafe {
        changes.plan(environment, library);
        surroundings::each(environment)
    };
    if changes.len == 0 {
        return start(environment);
    }
    let kept = present.filter(|entry| !changes.entries().any(|change| entry.starts_with(name_of(change))));
    let entries = kept.chain(changes.entries());
    let count = entries.clone().count();
    // A mapping that a child of `vfork` makes stays in its parent, so it is only for huge environments.
    let (mut on_stack, mut mapped) = ([null::<c_char>(); 256], Array::new());
    let list: &mut [_] = if count < on_stack.len() {
        &mut on_stack
    } else if mapped.extend_to(count + 1, null()).is_ok() {
        &mut mapped
    } else {
        return start(environment);
    };
    for (slot, entry) in list.iter_mut().zip(entries) {
        *slot = entry.as_ptr().cast();
    }
    start(list.as_ptr())
}

/// `NAME=` of `NAME=value`.
fn name_of(entry: &[u8]) -> &[u8] {
    entry.split_inclusive(|&byte| byte == b'=').next().unwrap_or_default()
}

/// Entries that are to be added to an environment, or to replace those of the same names.
struct Changes {
    /// Each entry is followed by a zero byte.
    text: [u8; 4096],
    len: usize,
}

impl Changes {
    fn new() -> Self {
        Self { text: [0; _], len: 0 }
    }

    fn entries(&self) -> impl Iterator<Item = &[u8]> + Clone {
        surroundings::strings(&self.text[..self.len])
    }

    /// # Safety
    /// `environment` must be null, or a list of C strings that ends in null.
    unsafe fn plan(&mut self, environment: Strings, library: Library) {
        // SAFETY: the caller vouches for the list.
        let present = unsafe { surroundings::each(environment) };
        let value = |name| present.clone().find_map(|entry| entry.strip_prefix(name));
        let original = |name| surroundings::environment().find_map(|entry| entry.strip_prefix(name));
        let items = |list: Option<&'static [u8]>| list.unwrap_or_default().split(|byte| b": ".contains(byte));
        let is_ours = |item: &&[u8]| item.ends_with(LIBRARY);

        if library == Library::LeaveOut {
            return self.add(PRELOAD, items(value(PRELOAD)).filter(|item| !is_ours(item)));
        }
        if let Some(ours) = items(original(PRELOAD)).find(is_ours) {
            if !items(value(PRELOAD)).any(|item| is_ours(&item)) {
                self.add(PRELOAD, [ours].into_iter().chain(value(PRELOAD)));
            }
            // A path with a space cannot be preloaded, so the command line has split it between two variables.
            let directories =
                |list: Option<&'static [u8]>| list.unwrap_or_default().split(|&byte| byte == b':');
            if ours == LIBRARY
                && let Some(directory) = directories(original(LIBRARY_PATH)).find(|it| it.contains(&b' '))
                && !directories(value(LIBRARY_PATH)).any(|it| it == directory)
            {
                self.add(LIBRARY_PATH, [directory].into_iter().chain(value(LIBRARY_PATH)));
            }
        }
        for entry in surroundings::environment().filter(|entry| entry.starts_with(b"TIDEMARK_")) {
            if value(name_of(entry)).is_none() {
                self.add(entry, core::iter::empty());
            }
        }
    }

    /// Adds `start` followed by `items` with colons between them, if there is room.
    fn add<'a>(&mut self, start: &'a [u8], items: impl Iterator<Item = &'a [u8]>) {
        let items = items.filter(|item| !item.is_empty()).flat_map(|item| [b":", item]).skip(1);
        let mut end = self.len;
        for piece in [start].into_iter().chain(items).chain([&b"\0"[..]]) {
            let Some(room) = self.text.get_mut(end..end + piece.len()) else { return };
            room.copy_from_slice(piece);
            end += piece.len();
        }
        self.len = end;
    }
}
