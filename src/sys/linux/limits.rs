//! How much of the machine this process may use.
//!
//! Control groups, of either version, are looked for where systemd and container runtimes mount them. That
//! takes a dozen system calls, so nothing asks at start-up.

use super::file::File;
use super::print::Text;
use super::procfs::{fields, number, value_of};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::time::Duration;

/// The number of processors that the calling thread may run on, or 1 if the sandbox forbids asking.
pub fn processors() -> usize {
    if !super::sandbox::allows_optional_calls() {
        return 1;
    }
    // SAFETY: zeros are an empty set, which is writable and has the size given.
    unsafe {
        let mut set: libc::cpu_set_t = core::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (libc::CPU_COUNT(&set) as usize).max(1)
    }
}

/// How often the process's threads have had to give their processor to another, if the sandbox allows asking.
pub fn preemptions() -> Option<usize> {
    if !super::sandbox::allows_optional_calls() {
        return None;
    }
    Some(usage(libc::RUSAGE_SELF)?.ru_nivcsw as usize)
}

/// The page faults of the children that have been waited for. Any child that ran a program has some.
#[cfg(feature = "malloc")]
pub fn childrens_faults() -> i64 {
    usage(libc::RUSAGE_CHILDREN).map_or(0, |usage| usage.ru_minflt)
}

fn usage(whose: i32) -> Option<libc::rusage> {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        (libc::getrusage(whose, &mut usage) == 0).then_some(usage)
    }
}

/// How many processors' time the control groups allow, rounded up. The answer may be some seconds old.
pub fn processor_quota() -> usize {
    const LIFETIME: Duration = Duration::from_secs(10);
    static QUOTA: AtomicUsize = AtomicUsize::new(usize::MAX);
    static EXPIRY: AtomicU64 = AtomicU64::new(0);
    let now = super::now();
    if now >= EXPIRY.load(Relaxed) {
        QUOTA.store(least_of_groups("cpu", |group| group.processors()).max(1), Relaxed);
        EXPIRY.store(now + LIFETIME.as_nanos() as u64, Relaxed);
    }
    QUOTA.load(Relaxed)
}

/// How many bytes the control groups leave for a heap that now takes `heap` of them, if they set a limit.
pub fn memory_for_heap(heap: usize) -> Option<usize> {
    let least = least_of_groups("memory", |group| {
        let limit = group.memory_limit()?;
        Some(limit.saturating_sub(group.unreclaimable_memory().unwrap_or(0).saturating_sub(heap)))
    });
    (least != usize::MAX).then_some(least)
}

/// The bytes of the process's own memory that are resident, without those of files.
pub fn resident_bytes() -> Option<usize> {
    let mut buffer = [0; 128];
    // The fields are counts of pages: mapped, resident, and resident for files.
    let mut counts =
        fields(File::open(c"/proc/thread-self/statm")?.read(&mut buffer)?).map(|field| number(field, 10));
    let (resident, for_files) = (counts.nth(1)??, counts.next()??);
    Some(resident.saturating_sub(for_files) * super::memory::system_page())
}

/// How many descriptors are open at least, and how many may be.
pub struct Descriptors {
    pub open: usize,
    pub limit: usize,
}

/// Counts the descriptors below the lowest free one.
pub fn descriptors() -> Option<Descriptors> {
    if !super::sandbox::allows_optional_calls() {
        return None;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is writable, and opening a path alone touches no file.
    let probe = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        File::adopt(libc::syscall(
            libc::SYS_openat,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::O_PATH | libc::O_CLOEXEC,
        ))
    };
    let limit = limit.rlim_cur as usize;
    match probe {
        Some(file) => Some(Descriptors { open: file.descriptor() as usize, limit }),
        None => (super::errno() == libc::EMFILE).then_some(Descriptors { open: limit, limit }),
    }
}

/// The directory of a control group.
struct Group<'a> {
    /// The directory under `/sys/fs/cgroup`: a controller's name in version 1, and empty in version 2.
    hierarchy: &'a str,
    path: &'a str,
}

impl Group<'_> {
    /// The first answer that `parse` has for a line of a file.
    fn read<T>(&self, file: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let path = Text::<320>::format(format_args!("/sys/fs/cgroup/{}{}/{file}", self.hierarchy, self.path));
        let mut answer = None;
        File::open(path.as_c_str())?.for_each_line(|line| answer = answer.take().or_else(|| parse(line)))?;
        answer
    }

    /// A field of a file, or `None` for `max` and -1, which both mean that there is no limit.
    fn number(&self, file: &str, field: usize) -> Option<usize> {
        self.read(file, |line| number(fields(line).nth(field)?, 10))
    }

    fn processors(&self) -> Option<usize> {
        let (quota, period) = match self.hierarchy {
            "" => (self.number("cpu.max", 0)?, self.number("cpu.max", 1)?),
            _ => (self.number("cpu.cfs_quota_us", 0)?, self.number("cpu.cfs_period_us", 0)?),
        };
        Some(quota.div_ceil(period.max(1)))
    }

    fn memory_limit(&self) -> Option<usize> {
        /// Version 1 writes no limit as a number above this.
        const UNLIMITED: usize = 1 << 62;
        match self.hierarchy {
            "" => ["memory.max", "memory.high"].into_iter().filter_map(|file| self.number(file, 0)).min(),
            _ => self.number("memory.limit_in_bytes", 0).filter(|&limit| limit < UNLIMITED),
        }
    }

    /// What the group's processes use, without the page cache, which the kernel reclaims when it must.
    fn unreclaimable_memory(&self) -> Option<usize> {
        let keys =
            if self.hierarchy.is_empty() { ["anon ", "shmem "] } else { ["total_rss ", "total_shmem "] };
        let value = |key: &str| self.read("memory.stat", |line| value_of(line, key, 10));
        keys.into_iter().filter_map(value).reduce(usize::saturating_add)
    }
}

/// The least `limit` of this process's group and the groups above it.
///
/// A container may see its own group at the top and a path that leads nowhere; the climb ends at the top too.
fn least_of_groups(controller: &str, limit: impl Fn(&Group) -> Option<usize>) -> usize {
    let climb = |hierarchy, path: &str| {
        let parent = |path: &_| str::rsplit_once(path, '/').map(|(parent, _)| parent.len());
        let lengths =
            core::iter::successors(Some(path.trim_end_matches('/').len()), |&len| parent(&path[..len]));
        lengths.filter_map(|len| limit(&Group { hierarchy, path: &path[..len] })).min()
    };
    let (mut version_1, mut unified) = (None, None);
    // A line is a number, the controllers of a hierarchy of version 1 or else nothing, and a path.
    let listed = File::open(c"/proc/self/cgroup").and_then(|file| {
        file.for_each_line(|line| {
            let mut parts =
                line.utf8_chunks().next().map_or("", |chunk| chunk.valid()).splitn(3, ':').skip(1);
            match (parts.next(), parts.next()) {
                (Some(""), Some(path)) if version_1.is_none() => unified = climb("", path),
                (Some(names), Some(path)) if names.split(',').any(|name| name == controller) => {
                    version_1 = Some(climb(controller, path))
                }
                _ => {}
            }
        })
    });
    let found = if listed.is_some() {
        version_1.unwrap_or(unified)
    } else {
        climb("", "").or_else(|| climb(controller, ""))
    };
    found.unwrap_or(usize::MAX)
}
