//! The reporting side of `leaks` and `check`.
//!
//! A checked process connects to a socket, sends one record of raw addresses, and waits for a two-byte
//! answer. No file lies between the two, so a process can report after it has closed every descriptor or
//! changed its user or root. Records arrive in three ways, and all end on a [`desk::Desk`]:
//!
//! - [`whole_run`]: from every process of a program that `tidemark` started;
//! - [`on_demand`]: from one running process, when signalled;
//! - [`linked`]: from a process that started `tidemark report` itself, having nobody else to tell.

pub mod child;
mod desk;
pub mod inbox;
mod linked;
pub mod on_demand;
pub mod output;
mod processes;
pub mod progress;
mod roster;
mod settings;
mod whole_run;

pub use self::linked::linked;
pub use self::on_demand::on_demand;
pub use self::whole_run::whole_run;
