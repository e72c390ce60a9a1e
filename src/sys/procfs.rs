//! What `/proc` tells about threads and mappings. It may not be mounted.

use super::file::File;
use super::print::Text;
use core::ops::Range;

/// Parses an unsigned number.
pub fn number(text: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(text).ok()?, radix).ok()
}

/// Visits the id of every thread of this process.
pub fn for_each_thread(mut visit: impl FnMut(i32)) -> Option<()> {
    File::open(c"/proc/self/task")?.for_each_entry(|name| {
        if let Some(id) = number(name, 10) {
            visit(id as i32);
        }
    })
}

/// Whether a thread is known never to run the program's code: it has ended, or it is a kernel worker.
pub fn is_inert(thread: i32) -> bool {
    const PF_IO_WORKER: usize = 0x10;
    const PF_USER_WORKER: usize = 0x4000;
    let inert = || {
        let mut buffer = [0; 200];
        let path = Text::<48>::format(format_args!("/proc/self/task/{thread}/stat"));
        let line = File::open(path.as_c_str())?.read(&mut buffer)?;
        // The fields after the name are the state, five numbers and the flags.
        let mut fields = line.rsplit(|&byte| byte == b')').next()?.trim_ascii().split(|&byte| byte == b' ');
        let ended = matches!(fields.next()?, b"Z" | b"X");
        Some(ended || number(fields.nth(5)?, 10)? & (PF_IO_WORKER | PF_USER_WORKER) != 0)
    };
    inert().unwrap_or(false)
}

/// The mapping that contains `address`.
pub fn mapping_containing(address: usize) -> Option<Range<usize>> {
    let mut found = None;
    // `/proc/self/maps` is empty once the main thread has exited.
    File::open(c"/proc/thread-self/maps")?.for_each_line(|line| {
        let mut bounds = line.split(|byte| b"- ".contains(byte)).map(|field| number(field, 16));
        if let (Some(Some(start)), Some(Some(end))) = (bounds.next(), bounds.next())
            && (start..end).contains(&address)
        {
            found = Some(start..end);
        }
    })?;
    found
}
