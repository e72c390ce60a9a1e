//! System calls that go straight to the kernel.
//!
//! They leave `errno` alone and need next to no stack, so signal handlers and helper threads can make them.

use crate::sys::arch;

/// The kernel's number for an error.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Errno(i32);

impl Errno {
    pub const AGAIN: Self = Self(libc::EAGAIN);
    pub const NO_SUCH_THREAD: Self = Self(libc::ESRCH);
}

/// Makes the system call with this number. Arguments that are not given are zero.
///
/// # Safety
/// The arguments must be valid for the call, and its effect must be sound.
#[inline(always)]
pub unsafe fn syscall<const N: usize>(number: u32, arguments: [usize; N]) -> Result<usize, Errno> {
    const LARGEST_ERROR: isize = 4095;
    let mut all = [0; 6];
    all[..N].copy_from_slice(&arguments);
    // SAFETY: the caller vouches for the call.
    let result = unsafe { arch::syscall(number as usize, all) };
    if (-LARGEST_ERROR..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as usize) }
}

/// The address of a value that the kernel is to read.
pub fn input<T>(value: &T) -> usize {
    core::ptr::from_ref(value) as usize
}

/// The address of a value that the kernel is to write.
pub fn output<T>(value: &mut T) -> usize {
    core::ptr::from_mut(value) as usize
}
