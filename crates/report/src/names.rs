//! The symbolizer, for reports of other kinds than this crate writes.

use std::path::PathBuf;

use crate::record::Module;
use crate::report::Frame;
use crate::symbols::{ModuleId, Symbols};

/// Names the functions and variables of one process. A module is known by the order in which it was added.
pub struct Names {
    /// One for each value of [`DebugFiles`].
    symbols: [Symbols; 2],
    modules: Vec<(DebugFiles, ModuleId)>,
}

/// Whether a module's separate debug files are sought.
#[derive(Clone, Copy)]
pub enum DebugFiles {
    /// They are sought in the debug directories.
    Use,
    /// Names come from the module's own file.
    Skip,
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
        Self { symbols: [Symbols::new(debug_directories), Symbols::default()], modules: Vec::new() }
    }

    /// Adds a program or library. It is opened when it is first needed.
    pub fn add_module(&mut self, path: PathBuf, build_id: Option<Vec<u8>>, debug_files: DebugFiles) {
        let id = self.symbols[debug_files as usize].module(&Module { path, build_id });
        self.modules.push((debug_files, id));
    }

    /// The functions at an address in a module's file, innermost first.
    pub fn calls(&mut self, module: usize, address: u64) -> Vec<Call<'_>> {
        let (debug_files, module) = self.modules[module];
        let symbols = &mut self.symbols[debug_files as usize];
        let ids = symbols.stack([(Some(module), address)].into_iter());
        let call = |id: crate::report::FrameId| {
            let Frame { function, file, line, .. } = &symbols.frames()[id.index()];
            Call { function: function.as_deref(), file: file.as_deref(), line: *line }
        };
        ids.into_iter().map(call).collect()
    }

    /// The variable that contains an address in a module's file.
    pub fn variable(&mut self, module: usize, address: u64) -> Option<String> {
        let (debug_files, module) = self.modules[module];
        self.symbols[debug_files as usize].debug_info(module)?.variable_name(address)
    }

    /// Says which modules could not be read.
    pub fn take_notes(&mut self) -> Vec<String> {
        self.symbols.iter_mut().flat_map(Symbols::take_notes).collect()
    }
}
