//! The heap as an object graph, for the leak checker and the heap profiler.
//!
//! The roots, and the rules for what counts as a pointer, are the collector's. A search keeps its own marks, and
//! learns where each pointer lay.

mod caller_frame;
mod graph;
mod interruption;
mod label;
mod scanner;
mod seen;

use crate::heap::Object;
pub use caller_frame::{Boundary, CallerFrame};
use core::ops::Range;
pub use graph::{Graph, set_root_region, with_graph};
pub use label::Label;
pub use scanner::Scanner;
pub use seen::Seen;

/// Why a search could not be made.
pub type Failure = &'static str;

pub const NO_MEMORY: Failure = "there is not enough memory for the check";

/// An object as a search sees it. A client that knows more than the heap does, such as exact sizes, has its own.
pub trait GraphNode: Copy {
    /// `None` if the program has freed the object.
    fn of(object: Object) -> Option<Self>;

    fn object(&self) -> Object;

    /// The part of the slot that is the program's.
    fn range(&self) -> Range<usize>;

    /// Whether [`GraphNode::of`] can tell that a slot waits in a thread's cache. Such a slot may be in the cache
    /// and in the program's hands at once.
    fn knows_if_live(_slot: Object) -> bool {
        false
    }

    /// The node that `address` points into, or just past. What precedes its range in the slot counts too, since a
    /// thread that is stopped inside `malloc` or `free` may hold only the slot's address.
    #[inline(always)]
    fn at(address: usize) -> Option<Self> {
        let node = Self::of(Object::containing(address)?)?;
        (address <= node.range().end).then_some(node)
    }
}
