//! The names of roots.

use crate::roots::Source;
use crate::sys::print::Text;
use core::ffi::CStr;

/// What a root is part of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RootKind {
    Registers,
    Stack,
    ThreadLocals,
    Data,
    Registered,
    Fiber,
    Mapping,
    Code,
    Epoll,
    Protected,
    Pushed,
    Tables,
    Ignored,
    Uncollectable,
}

impl RootKind {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Registers => c"registers",
            Self::Stack => c"stack",
            Self::ThreadLocals => c"thread-locals",
            Self::Data => c"static data",
            Self::Registered => c"a registered range",
            Self::Fiber => c"a fiber's stack",
            Self::Mapping => c"a mapping of the program's",
            Self::Code => c"generated code",
            Self::Epoll => c"an epoll set",
            Self::Protected => c"a block with protected pages",
            Self::Pushed => c"what the runtime pushes, such as fibers",
            Self::Tables => c"the collector's tables",
            Self::Ignored => c"a block that the program excused",
            Self::Uncollectable => c"a block that is never collected",
        }
    }
}

/// What kind of root a word is in, and for which thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub kind: RootKind,
    pub thread: Option<i32>,
}

impl Label {
    pub fn text(self) -> Text<64> {
        let what = self.kind.name().to_str().unwrap_or_default();
        match self.thread {
            Some(thread) => Text::format(format_args!("{what} of thread {thread}")),
            None => Text::format(format_args!("{what}")),
        }
    }
}

impl From<RootKind> for Label {
    fn from(kind: RootKind) -> Self {
        Self { kind, thread: None }
    }
}

impl From<Source> for Label {
    fn from(source: Source) -> Self {
        let (kind, thread) = match source {
            Source::Registers(thread) => (RootKind::Registers, Some(thread)),
            Source::Stack(thread) => (RootKind::Stack, Some(thread)),
            Source::ThreadLocals(thread) => (RootKind::ThreadLocals, Some(thread).filter(|&id| id > 0)),
            Source::Data => (RootKind::Data, None),
            Source::Registered => (RootKind::Registered, None),
            Source::Fiber => (RootKind::Fiber, None),
            Source::Mapping => (RootKind::Mapping, None),
            Source::Code => (RootKind::Code, None),
            Source::Epoll => (RootKind::Epoll, None),
            Source::Protected => (RootKind::Protected, None),
        };
        Self { kind, thread }
    }
}
