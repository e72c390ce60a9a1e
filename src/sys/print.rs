//! Messages that are formatted on the stack.

use core::fmt::{self, Write};

/// Text of at most `N - 1` bytes, followed by a zero byte. What does not fit is cut off.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    pub fn format(arguments: fmt::Arguments) -> Self {
        let mut text = Self { bytes: [0; N], len: 0 };
        let _ = text.write_fmt(arguments);
        text
    }

    pub fn as_c_str(&self) -> &core::ffi::CStr {
        core::ffi::CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let count = text.len().min(N - 1 - self.len);
        self.bytes[self.len..][..count].copy_from_slice(&text.as_bytes()[..count]);
        self.len += count;
        Ok(())
    }
}

/// Writes one line to standard error, in one piece.
pub fn line(arguments: fmt::Arguments) {
    let _errno = super::SavedErrno::save();
    let mut text = Text::<400>::format(format_args!("tidemark: {arguments}"));
    text.bytes[text.len] = b'\n';
    // SAFETY: the bytes are initialised.
    unsafe { libc::syscall(libc::SYS_write, libc::STDERR_FILENO, text.bytes.as_ptr(), text.len + 1) };
}

/// Says why the process cannot go on, and aborts it.
#[cold]
pub fn fatal(arguments: fmt::Arguments) -> ! {
    line(arguments);
    // SAFETY: aborting is always sound.
    unsafe { libc::abort() }
}
