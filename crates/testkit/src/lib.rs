//! Builds C programs against the libraries and runs them, for the tests of every package.
//!
//! ```ignore
//! use tidemark_testkit::{Build, Link, Run, repository, scratch};
//!
//! let program = Build::new(repository().join("examples/list.c")).link(Link::Shared).program(&scratch("list"));
//! let outcome = Run::built(program).env("TIDEMARK_VERIFY", "1").succeed();
//! assert_eq!(outcome.stdout, "done\n");
//! ```
//!
//! Whatever goes wrong here is a failed test, so the functions panic with the cause.
//!
//! | Variable | Effect |
//! |---|---|
//! | `CC`, `CXX`, `CC_<target>` | The compilers, as the `cc` crate reads them |
//! | `CARGO_TARGET_<TARGET>_RUNNER` | Runs the programs that were built for the target, under `qemu-aarch64` say |
//! | `TESTKIT_LIBRARIES` | A directory of libraries to test in place of those that Cargo just built |
//! | `TESTKIT_MUSL_CC`, `TESTKIT_RUNNER` | A C compiler for musl, and a runner, for libraries of another target |
//! | `TESTKIT_DIR` | Where the tests keep their files, if not in Cargo's target directory |
//! | `TEST_ENVIRONMENTS` | The [`Environment`]s in which the C tests and the leak cases run |
//! | `TEST_EXPECTED_SKIPS` | A file like `.ci/expected-skips`. A skip that it does not list is a failure |

mod build;
mod damage;
mod environment;
mod places;
mod run;
mod sandbox;
mod skips;
mod source;

pub use build::{Build, Link, musl_compiler};
pub use damage::damaged;
pub use environment::Environment;
pub use places::{libgc_dir, library_dir, malloc_library, repository, scratch};
pub use run::{Outcome, Run, emulated, installed};
pub use skips::Skip;
pub use source::Source;
