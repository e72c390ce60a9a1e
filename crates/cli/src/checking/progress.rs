//! A line of progress on a terminal, for reports that turn out to be slow.

use std::fmt::Arguments;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// The line is erased when this is dropped.
pub struct Progress {
    /// When to draw next; never, without a terminal.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub fn new() -> Self {
        let capable =
            io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self { due: capable.then(|| Instant::now() + PATIENCE), drawn: false }
    }

    pub fn show(&mut self, what: Arguments) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            let _ = io::stderr().write_all(format!("{CLEAR_LINE}tidemark: {what}").as_bytes());
            self.due = Some(Instant::now() + REFRESH);
            self.drawn = true;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}

/// A writer that shows how much has gone through it.
pub struct Metered<W> {
    inner: W,
    bytes: usize,
    progress: Progress,
}

impl<W> Metered<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, bytes: 0, progress: Progress::new() }
    }
}

impl<W: Write> Write for Metered<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.progress.show(format_args!("writing the report: {} MB", self.bytes >> 20));
        let written = self.inner.write(bytes)?;
        self.bytes += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
