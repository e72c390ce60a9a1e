//! The pointers that a program has left with the kernel, as the data of its epoll registrations.

use crate::sys::array::Array;
use crate::sys::file::File;
use crate::sys::print::Text;
use crate::sys::procfs;

/// Appends every registration's data to `words`. `None` means that some may be missing.
pub fn gather(words: &mut Array<usize>) -> Option<()> {
    const NAME: &[u8] = b"anon_inode:[eventpoll]";
    let (descriptors, mut complete) = (File::open(c"/proc/thread-self/fd")?, true);
    descriptors.for_each_entry(|name| {
        let Some(number) = procfs::number(name, 10) else { return };
        let (name, mut target) = (Text::<16>::format(format_args!("{number}")), [0; NAME.len() + 1]);
        // SAFETY: the name is a C string, and `target` has the room that the call is told of.
        let len = unsafe {
            libc::readlinkat(
                descriptors.descriptor(),
                name.as_c_str().as_ptr(),
                target.as_mut_ptr().cast(),
                target.len(),
            )
        };
        if target.get(..len as usize) == Some(NAME) {
            let path = Text::<48>::format(format_args!("/proc/thread-self/fdinfo/{number}"));
            let add = |line: &[u8]| complete &= data_in(line).is_none_or(|word| words.push(word).is_ok());
            let read = File::open(path.as_c_str()).and_then(|file| file.for_each_line(add));
            complete &= read.is_some();
        }
    })?;
    complete.then_some(())
}

/// A registration's line is `tfd: 5 events: 19 data: 7f00beef0010 pos:0 ...`.
fn data_in(line: &[u8]) -> Option<usize> {
    let mut fields = procfs::fields(line.strip_prefix(b"tfd:")?).skip_while(|&field| field != b"data:");
    procfs::number(fields.nth(1)?, 16)
}
