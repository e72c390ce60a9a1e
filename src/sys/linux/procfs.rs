//! What `/proc` tells about this process and its mappings. It may not be mounted.

use super::file::File;
use super::residence::Residence;
use core::ops::{ControlFlow, Range};

/// Parses an unsigned number.
pub fn number(text: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(text).ok()?, radix).ok()
}

/// Whether the process has io_uring's fixed buffers, RDMA's regions or other pins that the kernel counts.
/// The sandbox must allow optional calls.
#[cfg(feature = "malloc")]
pub fn has_counted_pins() -> Option<bool> {
    let [pinned] = own_status(["VmPin:"]);
    Some(pinned? > 0)
}

/// The parts of a line that spaces separate.
pub fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty())
}

/// The number that follows `key`, if the line starts with that.
pub fn value_of(line: &[u8], key: &str, radix: u32) -> Option<usize> {
    number(fields(line.strip_prefix(key.as_bytes())?).next()?, radix)
}

/// The numbers on the lines of the calling thread's `status` file that start with the `keys`.
/// The caller must have made sure that the sandbox allows optional calls.
pub(super) fn own_status<const N: usize>(keys: [&str; N]) -> [Option<usize>; N] {
    let mut values = [None; N];
    let read = File::open_unchecked(c"/proc/thread-self/status").and_then(|file| {
        file.for_each_line(|line| {
            for (value, key) in values.iter_mut().zip(keys) {
                *value = value.or_else(|| value_of(line, key, 10));
            }
        })
    });
    read.map_or([None; N], |()| values)
}

/// What is behind a mapping.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Backing {
    /// Memory of this process alone.
    Anonymous,
    /// Memory without a path, which other processes may have too.
    SharedMemory,
    /// A file, of whose pages the process gets its own copies.
    PrivateFile,
    /// A queue of io_uring or of Linux's asynchronous I/O.
    IoRing,
    /// A shared file, a device, or something of the kernel's.
    Other,
}

impl Backing {
    /// `sharing` is `s` or `p`, as in the list of mappings.
    pub(super) fn of(name: &[u8], sharing: u8) -> Self {
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let is_memory =
            name.is_empty() || is_any(&["[heap]", "[stack", "[anon", "/dev/zero", "/anon_hugepage", "/SYSV"]);
        match sharing {
            b'p' if is_memory => Self::Anonymous,
            b's' if is_memory || is_any(&["/memfd:"]) => Self::SharedMemory,
            _ if is_any(&["/[aio]", "anon_inode:[io_uring]"]) => Self::IoRing,
            b'p' if is_any(&["/"]) && (is_any(&["/dev/shm/"]) || !is_any(&["/dev/", "/sys/", "/proc/"])) => {
                Self::PrivateFile
            }
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Mapping {
    pub start: usize,
    pub end: usize,
    /// As `mprotect` takes it.
    pub protection: i32,
    pub backing: Backing,
}

impl Mapping {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        self.start < range.end && range.start < self.end
    }

    /// A line is the range, the permissions, an offset, a device, an inode and perhaps a name.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = fields(line);
        let mut bounds = fields.next()?.split(|&byte| byte == b'-').map(|bound| number(bound, 16));
        let &[read, write, execute, sharing] = fields.next()? else { return None };
        let name = fields.nth(3).unwrap_or_default();
        let backing = Backing::of(name, sharing);
        let rights = [(read, libc::PROT_READ), (write, libc::PROT_WRITE), (execute, libc::PROT_EXEC)];
        let protection = rights.iter().filter(|right| right.0 != b'-').map(|right| right.1).sum();
        Some(Self { start: bounds.next()??, end: bounds.next()??, protection, backing })
    }
}

/// Visits the mappings in the order of their addresses, until `visit` breaks.
pub fn try_for_each_mapping(mut visit: impl FnMut(Mapping) -> ControlFlow<()>) -> Option<()> {
    let mut understood = true;
    // `/proc/self/maps` is empty once the main thread has exited.
    File::open(c"/proc/thread-self/maps")?.try_for_each_line(|line| match Mapping::parse(line) {
        Some(mapping) => visit(mapping),
        None => {
            understood = false;
            ControlFlow::Break(())
        }
    })?;
    understood.then_some(())
}

/// Visits all the mappings in the order of their addresses.
pub fn for_each_mapping(mut visit: impl FnMut(Mapping)) -> Option<()> {
    try_for_each_mapping(|mapping| {
        visit(mapping);
        ControlFlow::Continue(())
    })
}

/// Visits, in order, the mappings whose touched pages `residence` is to find.
///
/// If it cannot tell them, every page of a vast reservation would have to be read. So only the mappings are visited
/// that overlap `kept`, are shared, or have a page in memory or in swap. Learning that is much slower, but unlike the
/// page map it is open to a process that is not dumpable.
pub(super) fn for_each_mapping_for(
    residence: &Residence,
    kept: Range<usize>,
    mut visit: impl FnMut(Mapping),
) -> Option<()> {
    let details = if residence.is_informed() { None } else { File::open(c"/proc/thread-self/smaps") };
    let Some(file) = details else { return for_each_mapping(visit) };
    let mut unvisited = None;
    file.for_each_line(|line| {
        let is_used = match Mapping::parse(line) {
            Some(mapping) => {
                unvisited = Some(mapping);
                mapping.backing == Backing::SharedMemory || mapping.overlaps(&kept)
            }
            None => ["Rss:", "Swap:", "Private_Hugetlb:", "Shared_Hugetlb:"]
                .iter()
                .any(|key| value_of(line, key, 10).is_some_and(|size| size > 0)),
        };
        if is_used && let Some(mapping) = unvisited.take() {
            visit(mapping);
        }
    })
}

/// Visits the addresses and the name, such as a file's path, of each mapping that has one.
#[cfg(feature = "malloc")]
pub fn for_each_named_mapping(mut visit: impl FnMut(Range<usize>, &[u8])) -> Option<()> {
    File::open(c"/proc/thread-self/maps")?.for_each_line(|line| {
        if let Some(mapping) = Mapping::parse(line)
            && let Some(name) = line.iter().position(|byte| b"/[".contains(byte))
        {
            visit(mapping.range(), &line[name..]);
        }
    })
}

/// The mapping that contains `address`.
pub fn mapping_containing(address: usize) -> Option<Range<usize>> {
    let mut last = 0..0;
    try_for_each_mapping(|mapping| {
        last = mapping.range();
        if address < last.end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    last.contains(&address).then_some(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_is_classed_by_its_name_and_sharing() {
        for (rest, protection, backing) in [
            ("rw-p 00000000 00:00 0 ", 3, Backing::Anonymous),
            ("---p 00000000 00:00 0      [anon:my arena]", 0, Backing::Anonymous),
            ("rw-s 00000000 00:01 1035   /dev/zero (deleted)", 3, Backing::SharedMemory),
            ("r-xp 00026000 fe:00 77     /opt/a b/[heap]", 5, Backing::PrivateFile),
            ("rw-s 00000000 fe:00 78     /var/data", 3, Backing::Other),
            ("rw-p 00000000 00:05 12     /dev/dri/card0", 3, Backing::Other),
            ("rw-s 00000000 00:13 4096   /[aio] (deleted)", 3, Backing::IoRing),
            ("r--p 00000000 00:00 0      [vvar]", 1, Backing::Other),
        ] {
            let mapping = Mapping::parse(std::format!("7f00a000-7f00c000 {rest}").as_bytes());
            assert_eq!(mapping, Some(Mapping { start: 0x7f00_a000, end: 0x7f00_c000, protection, backing }));
        }
    }
}
