//! The environment, command line, directory and standard error that the process started with.
//!
//! By the time of a report the program may have changed or closed any of them, so they are copied at the start.

use crate::array::Array;
use crate::leak::terms::Strings;
use crate::sys::linux::file::File;
use crate::sys::memory::{self, OutOfMemory};
use crate::unwind::modules::append_link;
use core::ffi::CStr;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// How many bytes of a command line are kept.
pub const LONGEST_COMMAND: usize = 4096;

/// Never changed once published.
struct Surroundings {
    /// Strings that are each followed by a zero byte, all in one mapping: the directory, the file that was
    /// executed, the path of standard error, the environment and the arguments.
    text: Array<u8>,
    environment_start: usize,
    arguments_start: usize,
    /// A copy of standard error, and the identity that tells whether the program has closed that too.
    errors: Option<(File, (u64, u64))>,
}

static SURROUNDINGS: AtomicPtr<Surroundings> = AtomicPtr::new(null_mut());

fn surroundings() -> Option<&'static Surroundings> {
    // SAFETY: the pointer is null or to a value that lives for good.
    unsafe { SURROUNDINGS.load(Acquire).as_ref() }
}

/// Takes the copies, unless that has been done. A privileged program passes no environment on.
pub fn remember_surroundings() -> Result<(), OutOfMemory> {
    if surroundings().is_some() {
        return Ok(());
    }
    // SAFETY: the C library keeps the environment as a list of C strings.
    let entries = unsafe { each(environment_now()) }.filter(|_| !is_privileged());
    // The command line has a standard error of its own, and a copy here would keep its pipe open.
    let keeps_errors = !entries.clone().any(|entry| entry.starts_with(b"TIDEMARK_REPORT_TO="));

    let mut text = Array::new();
    append_link(&mut text, c"/proc/thread-self/cwd");
    text.push(0)?;
    // SAFETY: the call only reads the auxiliary vector.
    if let address @ 1.. = unsafe { libc::getauxval(libc::AT_EXECFN) } {
        // SAFETY: the kernel put a C string there.
        text.extend_from_slice(unsafe { CStr::from_ptr(address as *const _) }.to_bytes())?;
    }
    text.push(0)?;
    if keeps_errors {
        append_link(&mut text, c"/proc/thread-self/fd/2");
    }
    text.push(0)?;
    let environment_start = text.len();
    for entry in entries {
        text.extend_from_slice(entry)?;
        text.push(0)?;
    }
    let arguments_start = text.len();
    if let Some(file) = File::open(c"/proc/self/cmdline") {
        text.extend_to(arguments_start + LONGEST_COMMAND, 0)?;
        let len = file.read(&mut text[arguments_start..]).map_or(0, <[u8]>::len);
        text.truncate(arguments_start + len);
    }

    let copy = keeps_errors.then(|| duplicate(libc::STDERR_FILENO)).flatten().map(File::out_of_the_way);
    let errors = copy.and_then(|copy| copy.identity().map(|identity| (copy, identity)));
    let home = memory::map(size_of::<Surroundings>())?.cast();
    // SAFETY: the mapping is new and large enough.
    unsafe { home.write(Surroundings { text, environment_start, arguments_start, errors }) };
    SURROUNDINGS.store(home.as_ptr(), Release);
    Ok(())
}

pub fn is_privileged() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The strings in `text`, without the zero byte that follows each.
pub fn strings(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split_inclusive(|&byte| byte == 0).map(|string| string.strip_suffix(b"\0").unwrap_or(string))
}

/// The strings of a list such as `argv`.
///
/// # Safety
/// `list` must be null, or C strings followed by null, and stay so while the result is in use.
pub unsafe fn each<'a>(list: Strings) -> impl Iterator<Item = &'a [u8]> + Clone {
    (0..).map_while(move |index| {
        // SAFETY: no earlier entry was null, so this one is within the list.
        let string = unsafe { list.as_ref().and_then(|_| list.add(index).read().as_ref()) }?;
        // SAFETY: an entry that is not null is a C string.
        Some(unsafe { CStr::from_ptr(string) }.to_bytes())
    })
}

/// The C library's `environ`.
pub fn environment_now() -> Strings {
    unsafe extern "C" {
        static mut environ: Strings;
    }
    // SAFETY: this reads one pointer, as `getenv` does.
    unsafe { environ }
}

/// The entries of the environment. A zero byte follows each in memory.
pub fn environment() -> impl Iterator<Item = &'static [u8]> + Clone {
    strings(surroundings().map_or(&[][..], |it| &it.text[it.environment_start..it.arguments_start]))
}

pub fn arguments() -> impl Iterator<Item = &'static [u8]> {
    strings(surroundings().map_or(&[][..], |it| &it.text[it.arguments_start..]))
}

/// The working directory, the file that was executed, and the path of standard error. Each may be empty.
pub fn paths() -> [&'static CStr; 3] {
    let text = surroundings().map_or(&[][..], |it| &it.text);
    let mut paths = text.split_inclusive(|&byte| byte == 0).map(CStr::from_bytes_with_nul);
    core::array::from_fn(|_| paths.next().and_then(Result::ok).unwrap_or_default())
}

/// A variable's value, unless it was empty.
pub fn variable(name: &[u8]) -> Option<&'static [u8]> {
    environment()
        .find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="))
        .filter(|value| !value.is_empty())
}

/// How to reach the command line that started this process, if one did.
pub fn listener() -> Option<&'static [u8]> {
    variable(b"TIDEMARK_REPORT_TO")
}

/// A copy that is none of the standard streams.
pub fn duplicate(descriptor: i32) -> Option<File> {
    // SAFETY: duplicating a descriptor disturbs nothing.
    File::adopt(unsafe { libc::syscall(libc::SYS_fcntl, descriptor, libc::F_DUPFD_CLOEXEC, 3) })
}

/// The standard error that the program started with, if it can still be had, and else its present one.
pub fn standard_error() -> Option<File> {
    let original = || {
        let (copy, identity) = surroundings()?.errors.as_ref()?;
        let same = |file: &File| file.identity() == Some(*identity);
        duplicate(copy.descriptor()).filter(same).or_else(|| {
            let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_NOCTTY | libc::O_CLOEXEC | libc::O_NONBLOCK;
            let [.., path] = paths();
            // SAFETY: the path is a C string. Nothing is created, and another file is not written to.
            unsafe {
                let file = File::adopt(libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags));
                let file = file.filter(same)?;
                libc::syscall(libc::SYS_fcntl, file.descriptor(), libc::F_SETFL, libc::O_APPEND);
                Some(file)
            }
        })
    };
    original().or_else(|| duplicate(libc::STDERR_FILENO))
}
