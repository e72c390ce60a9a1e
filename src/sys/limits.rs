//! How much of the machine this process may use.

/// The number of processors that the calling thread may run on.
pub fn processors() -> usize {
    // SAFETY: zeros are an empty set, which is writable and has the size given.
    unsafe {
        let mut set: libc::cpu_set_t = core::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (libc::CPU_COUNT(&set) as usize).max(1)
    }
}
