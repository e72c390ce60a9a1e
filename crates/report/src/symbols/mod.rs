//! Turns addresses into frames.
//!
//! A hundred thousand stacks share a few thousand addresses. So each address is looked up once, each
//! distinct frame is kept once, and a module's files are opened only when a reported stack passes through it.

mod debug_file;
mod debug_info;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;

use self::debug_info::DebugInfo;
use crate::record::Module;
use crate::report::{Frame, FrameId};

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// An index into [`Symbols::modules`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ModuleId(u32);

type Address = (Option<ModuleId>, u64);

/// The frames at one address.
#[derive(Clone)]
struct Expansion {
    /// A part of [`Symbols::expanded`].
    frames: Range<usize>,
    is_main: bool,
}

#[derive(Default)]
pub(crate) struct Symbols {
    debug_directories: Vec<PathBuf>,
    modules: Vec<(Module, OnceCell<Option<DebugInfo>>)>,
    /// For each module whose path passes through a symbolic link, where it leads.
    link_targets: Vec<Option<Rc<str>>>,
    module_ids: HashMap<Module, ModuleId>,
    frames: Vec<Frame>,
    frame_ids: HashMap<Frame, FrameId>,
    expansions: HashMap<Address, Expansion>,
    expanded: Vec<FrameId>,
    notes: Vec<String>,
}

impl Symbols {
    pub fn new(mut debug_directories: Vec<PathBuf>) -> Self {
        debug_directories.push(SYSTEM_DEBUG_DIRECTORY.into());
        Self { debug_directories, ..Self::default() }
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Says which modules could not be read since the last call.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    pub fn module(&mut self, module: &Module) -> ModuleId {
        *self.module_ids.entry(module.clone()).or_insert_with(|| {
            let target = module.path.canonicalize().ok().filter(|target| *target != module.path);
            self.link_targets.push(target.map(|target| target.to_string_lossy().into()));
            self.modules.push((module.clone(), OnceCell::new()));
            ModuleId(self.modules.len() as u32 - 1)
        })
    }

    /// The frames at `addresses`, as far as `main`. What calls `main` is the same in every program.
    pub fn stack(&mut self, addresses: impl ExactSizeIterator<Item = Address>) -> Vec<FrameId> {
        let mut stack = Vec::with_capacity(addresses.len());
        for address in addresses {
            let known = self.expansions.get(&address).cloned();
            let expansion = known.unwrap_or_else(|| self.expand(address));
            stack.extend(&self.expanded[expansion.frames]);
            if expansion.is_main {
                break;
            }
        }
        stack
    }

    /// `cache+16 in /usr/bin/server`, for the variable that holds `address`.
    pub fn variable(&mut self, module: ModuleId, address: u64) -> Option<String> {
        let name = self.debug_info(module)?.variable(address)?;
        Some(format!("{name} in {}", self.path(module)))
    }

    fn expand(&mut self, (module, address): Address) -> Expansion {
        let frames = module
            .and_then(|module| self.debug_info(module))
            .map_or_else(|| vec![Frame::default()], |info| info.frames(address));
        let is_main = frames.last().is_some_and(|frame| frame.function.as_deref() == Some("main"));
        let start = self.expanded.len();
        let module_file = module.and_then(|id| self.link_targets[id.0 as usize].clone());
        for frame in frames {
            let module_path = module.map(|id| self.path(id));
            let id = self.intern(Frame { module_path, module_file: module_file.clone(), address, ..frame });
            self.expanded.push(id);
        }
        let expansion = Expansion { frames: start..self.expanded.len(), is_main };
        self.expansions.insert((module, address), expansion.clone());
        expansion
    }

    fn intern(&mut self, frame: Frame) -> FrameId {
        // An unrolled loop makes several calls of one line. They are one place to the reader.
        let key = Frame { address: if frame.line.is_some() { 0 } else { frame.address }, ..frame.clone() };
        *self.frame_ids.entry(key).or_insert_with(|| {
            self.frames.push(frame);
            FrameId::new(self.frames.len() - 1)
        })
    }

    fn path(&self, module: ModuleId) -> String {
        self.modules[module.0 as usize].0.path.display().to_string()
    }

    pub fn debug_info(&mut self, module: ModuleId) -> Option<&DebugInfo> {
        let (module, info) = &self.modules[module.0 as usize];
        let load = || {
            DebugInfo::load(module, &self.debug_directories)
                .map_err(|why| {
                    self.notes.push(format!("frames in {} have no names: {why}", module.path.display()))
                })
                .ok()
        };
        info.get_or_init(load).as_ref()
    }
}
