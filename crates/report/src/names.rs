//! The symbolizer, for reports of other kinds than this crate writes.

use std::path::PathBuf;

use crate::record::Module;
use crate::report::Frame;
use crate::symbols::{ModuleId, Symbols};

/// Names the functions and variables of one process. A module is known by the order in which it was added.
pub struct Names {
    symbols: Symbols,
    modules: Vec<ModuleId>,
}

/// One function at an address. Inlining gives an address several.
pub struct Call<'a> {
    /// Demangled.
    pub function: Option<&'a str>,
    /// The source file.
    pub file: Option<&'a str>,
    /// The line in that file.
    pub line: Option<u32>,
}

impl Names {
    /// Separate debug files are sought in these directories, and in the system's.
    pub fn new(debug_directories: Vec<PathBuf>) -> Self {
        Self { symbols: Symbols::new(debug_directories), modules: Vec::new() }
    }

    /// Adds a program or library. It is opened when it is first needed.
    pub fn add_module(&mut self, path: PathBuf, build_id: Option<Vec<u8>>) {
        self.modules.push(self.symbols.module(&Module { path, build_id }));
    }

    /// The functions at an address in a module's file, innermost first.
    pub fn calls(&mut self, module: usize, address: u64) -> Vec<Call<'_>> {
        let ids = self.symbols.stack([(Some(self.modules[module]), address)].into_iter());
        let call = |id: crate::report::FrameId| {
            let Frame { function, file, line, .. } = &self.symbols.frames()[id.index()];
            Call { function: function.as_deref(), file: file.as_deref(), line: *line }
        };
        ids.into_iter().map(call).collect()
    }

    /// The variable that contains an address in a module's file.
    pub fn variable(&mut self, module: usize, address: u64) -> Option<String> {
        self.symbols.debug_info(self.modules[module])?.variable_name(address)
    }

    /// Says which modules could not be read.
    pub fn take_notes(&mut self) -> Vec<String> {
        self.symbols.take_notes()
    }
}
