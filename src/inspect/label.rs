//! The names of roots.

use crate::roots::Source;
use crate::sys::print::Text;
use core::ffi::CStr;

/// Why a search starts at an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// A word in one of the collector's root ranges points to it.
    Range(Source),
    /// An embedder reports it.
    Pushed,
    /// A finalizer or an ephemeron keeps it.
    Tables,
    /// The program has told the leak checker to ignore it.
    Ignored,
    Uncollectable,
}

impl Label {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Range(Source::Registers(_)) => c"registers",
            Self::Range(Source::Stack(_)) => c"stack",
            Self::Range(Source::ThreadLocals(_)) => c"thread-locals",
            Self::Range(Source::Data) => c"static data",
            Self::Range(Source::Registered) => c"a registered range",
            Self::Range(Source::Fiber) => c"a fiber's stack",
            Self::Range(Source::Mapping) => c"a mapping of the program's",
            Self::Range(Source::Code) => c"generated code",
            Self::Range(Source::Epoll) => c"an epoll set",
            Self::Range(Source::Protected) => c"a block with protected pages",
            Self::Pushed => c"what the runtime pushes, such as fibers",
            Self::Tables => c"the collector's tables",
            Self::Ignored => c"a block that the program excused",
            Self::Uncollectable => c"a block that is never collected",
        }
    }

    /// The kernel's id for the thread that the root belongs to, if that is known.
    pub fn thread(self) -> Option<i32> {
        match self {
            Self::Range(Source::Registers(id) | Source::Stack(id) | Source::ThreadLocals(id)) if id > 0 => {
                Some(id)
            }
            _ => None,
        }
    }

    pub fn text(self) -> Text<64> {
        let what = self.name().to_str().unwrap_or_default();
        match self.thread() {
            Some(thread) => Text::format(format_args!("{what} of thread {thread}")),
            None => Text::format(format_args!("{what}")),
        }
    }
}
