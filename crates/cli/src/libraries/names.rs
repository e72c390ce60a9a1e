// The libraries' paths within their directory. The build script includes this file too.

/// The collector, by its soname.
pub const COLLECTOR: &str = "libtidemark.so.0";
/// The replacement for `malloc`.
pub const MALLOC: &str = "libtidemark_malloc.so";
/// The stand-in for libgc. It has a directory of its own, so that it never shadows Boehm's unasked.
/// Only its soname is `libgc.so.1`: asked for by that name, the loader might find Boehm's first.
pub const STAND_IN: &str = "tidemark-compat/libtidemark_libgc.so";
