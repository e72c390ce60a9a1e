//! Names for a snapshot's stacks and roots.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use tidemark_report::names::{DebugFiles, Names};

use crate::guile;
use crate::profile::Frame;
use crate::snapshot::{Site, Source};

const LIBC: &str = "libc.so.6";
/// Every profile has some frames and variables of the C library, which tell little. Opening its debug files for them
/// would take a tenth of a second and 30 MB.
const C_LIBRARY: [&str; 3] = [LIBC, "libm.so", "ld-linux"];

pub(crate) struct Symbols {
    names: Names,
    pid: u64,
    /// Each module's file name.
    modules: Vec<String>,
    /// The paths of mapped files.
    mappings: NamedRanges,
    /// For the start of each mapping that a frame is in, its module if it is a file of Guile's.
    mapped_modules: HashMap<u64, Option<usize>>,
    /// The procedures of each such module.
    procedures: HashMap<usize, NamedRanges>,
    generated: Option<NamedRanges>,
    frames: Vec<Frame>,
    frame_indices: HashMap<Frame, usize>,
    at_site: HashMap<Site, Vec<usize>>,
}

impl Symbols {
    pub fn new(pid: u64, debug_directories: Vec<PathBuf>) -> Self {
        Self {
            names: Names::new(debug_directories),
            pid,
            modules: Vec::new(),
            mappings: NamedRanges::default(),
            mapped_modules: HashMap::default(),
            procedures: HashMap::default(),
            generated: None,
            frames: Vec::new(),
            frame_indices: HashMap::default(),
            at_site: HashMap::default(),
        }
    }

    pub fn add_module(&mut self, path: &[u8], build_id: &[u8]) {
        let path = Path::new(OsStr::from_bytes(path));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_c_library = C_LIBRARY.iter().any(|prefix| name.starts_with(prefix));
        let debug_files = if is_c_library { DebugFiles::Skip } else { DebugFiles::Use };
        self.names.add_module(path.into(), Some(build_id.to_vec()).filter(|id| !id.is_empty()), debug_files);
        self.modules.push(name);
    }

    pub fn add_mapping(&mut self, addresses: Range<u64>, path: &str) {
        self.mappings.insert(addresses, path);
    }

    pub fn into_frames(self) -> Vec<Frame> {
        self.frames
    }

    pub fn take_notes(&mut self) -> Vec<String> {
        self.names.take_notes()
    }

    /// The frames from the program's call of the allocator up to `main`.
    pub fn stack(&mut self, sites: &[Site]) -> Vec<usize> {
        let mut stack = Vec::with_capacity(sites.len());
        for &site in self.without_start_up(sites) {
            if !self.at_site.contains_key(&site) {
                let frames = self.frames_at(site).into_iter().map(|frame| self.intern(frame)).collect();
                self.at_site.insert(site, frames);
            }
            stack.extend(&self.at_site[&site]);
        }
        let is_main = |&index: &usize| self.frames[index].function.as_deref() == Some("main");
        if let Some(main) = stack.iter().position(is_main) {
            stack.truncate(main + 1);
        }
        // The collector's frames have inlined ones of Rust's library among them.
        let is_rusts = |frame: &Frame| frame.file.as_deref().is_some_and(|file| file.starts_with("/rustc/"));
        let inner = stack.iter().map(|&index| &self.frames[index]);
        let inner: Vec<_> = inner.take_while(|frame| is_collectors(frame) || is_rusts(frame)).collect();
        stack.split_off(inner.iter().rposition(|frame| is_collectors(frame)).map_or(0, |last| last + 1))
    }

    fn is_in_libc(&self, site: &Site) -> bool {
        site.module.is_some_and(|module| self.modules[module] == LIBC)
    }

    /// A stack without the C library's frames that start a thread, or `_start` and those that start the program.
    fn without_start_up<'a>(&self, sites: &'a [Site]) -> &'a [Site] {
        let sites = match sites {
            [.., called, Site { module: Some(0), .. }] if self.is_in_libc(called) => {
                &sites[..sites.len() - 1]
            }
            _ => sites,
        };
        &sites[..sites.iter().rposition(|site| !self.is_in_libc(site)).map_or(sites.len(), |last| last + 1)]
    }

    fn frames_at(&mut self, site: Site) -> Vec<Frame> {
        let site = self.in_bytecode(site).unwrap_or(site);
        let nameless = Frame { address: format!("{:#x}", site.address), ..Frame::default() };
        let Some(module) = site.module else {
            if self.modules.iter().any(|name| name.starts_with(guile::LIBRARY)) {
                // This is the stub of a primitive, or of a call from C.
                return Vec::new();
            }
            let map = self.generated.get_or_insert_with(|| read_perf_map(self.pid));
            return vec![Frame { function: map.name(site.address).map(str::to_owned), ..nameless }];
        };
        let module_name = &self.modules[module];
        if module_name.starts_with("libtidemark") {
            return Vec::new();
        }
        let procedure = self.procedures.get(&module).map(|it| it.name(site.address).unwrap_or(ANONYMOUS));
        let calls = self.names.calls(module, site.address).into_iter();
        calls
            .map(|call| Frame {
                function: procedure.map(str::to_owned).or_else(|| call.function.map(readable)),
                file: call.file.map(str::to_owned),
                line: call.line,
                module: Some(module_name.clone()),
                ..nameless.clone()
            })
            .collect()
    }

    /// The place in a file of Guile's that an address in memory stands for.
    fn in_bytecode(&mut self, site: Site) -> Option<Site> {
        let (start, path) = self.mappings.containing(site.address).filter(|_| site.module.is_none())?;
        if !self.mapped_modules.contains_key(&start) {
            let path = path.to_owned();
            let module = self.add_guile_module(&path);
            self.mapped_modules.insert(start, module);
        }
        Some(Site { module: Some(self.mapped_modules[&start]?), address: site.address - start })
    }

    fn add_guile_module(&mut self, path: &str) -> Option<usize> {
        let mut procedures = NamedRanges::default();
        for (offsets, name) in guile::procedures(path)? {
            procedures.insert(offsets, &name);
        }
        let module = self.modules.len();
        self.add_module(path.as_bytes(), &[]);
        self.procedures.insert(module, procedures);
        Some(module)
    }

    fn intern(&mut self, frame: Frame) -> usize {
        *self.frame_indices.entry(frame.identity()).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() - 1
        })
    }

    /// The name of the holder that a root at `site` is part of, and its module if it is a variable.
    pub fn holder(&mut self, source: &Source, site: Site) -> (String, Option<String>) {
        let what = &source.name;
        let name = match (&source.thread, site.module) {
            (Some((id, _)), _) if *id == self.pid => format!("the {what} of the main thread"),
            (Some((id, name)), _) if name.is_empty() => format!("the {what} of thread {id}"),
            (Some((id, name)), _) => format!("the {what} of thread {id} ({name})"),
            (None, Some(module)) => match self.names.variable(module, site.address) {
                Some(name) => return (name, Some(self.modules[module].clone())),
                None => format!("static data of {}", self.modules[module]),
            },
            (None, None) => match self.mappings.name(site.address) {
                Some(path) if guile::is_compiled(path) => format!("the variables of {}", file_name(path)),
                Some(path) => format!("{what} ({})", file_name(path)),
                None => what.clone(),
            },
        };
        (name, None)
    }
}

/// What a function without a name is called.
pub(crate) const ANONYMOUS: &str = "lambda";

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Crystal puts a star before the symbols of its methods. It calls a proc `->`, which reads as a step of a path.
fn readable(function: &str) -> String {
    match function.strip_prefix('*').unwrap_or(function) {
        "->" => ANONYMOUS.to_owned(),
        name => name.to_owned(),
    }
}

/// Whether a frame is in a copy of the collector that was linked into the program.
fn is_collectors(frame: &Frame) -> bool {
    const PREFIXES: [&str; 8] = [
        "tidemark::",
        "<tidemark::",
        "tidemark_",
        "GC_",
        "gc_malloc",
        "gc_realloc",
        "gc_memalign",
        "gc_strdup",
    ];
    frame.function.as_deref().is_some_and(|name| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}

/// For the start of each range of addresses, its end and its name.
#[derive(Default)]
struct NamedRanges(BTreeMap<u64, (u64, String)>);

impl NamedRanges {
    /// Replaces the ranges that start within the new one.
    fn insert(&mut self, addresses: Range<u64>, name: &str) {
        while let Some((&covered, _)) = self.0.range(addresses.start..).next()
            && covered < addresses.end
        {
            self.0.remove(&covered);
        }
        self.0.insert(addresses.start, (addresses.end, name.to_owned()));
    }

    /// The start and the name of the range that holds `address`.
    fn containing(&self, address: u64) -> Option<(u64, &str)> {
        let (&start, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start, name))
    }

    fn name(&self, address: u64) -> Option<&str> {
        self.containing(address).map(|(_, name)| name)
    }
}

/// The names that a runtime has given its generated code for `perf`.
fn read_perf_map(pid: u64) -> NamedRanges {
    // Anyone can put something at this path, such as a pipe that would never end.
    let opened =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(format!("/tmp/perf-{pid}.map"));
    let mut bytes = Vec::new();
    if let Ok(mut file) = opened
        && file.metadata().is_ok_and(|found| found.is_file())
    {
        // What could be read is still of use.
        let _ = file.read_to_end(&mut bytes);
    }
    parse_perf_map(&String::from_utf8_lossy(&bytes))
}

/// Each line is `START SIZE NAME`, with the numbers in hexadecimal.
fn parse_perf_map(text: &str) -> NamedRanges {
    fn entry(line: &str) -> Option<(Range<u64>, &str)> {
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let (start, rest) = line.trim().split_once(' ')?;
        let (size, name) = rest.trim_start().split_once(' ')?;
        let start = number(start)?;
        Some((start..start.checked_add(number(size)?)?, name.trim_start()))
    }
    let mut map = NamedRanges::default();
    for (addresses, name) in text.trim_start_matches('\u{feff}').lines().filter_map(entry) {
        map.insert(addresses, name);
    }
    map
}

#[cfg(test)]
mod tests {
    use super::{parse_perf_map, readable};

    #[test]
    fn the_names_of_crystal_read_as_words() {
        assert_eq!(["*Shop::page", "->", "operator->"].map(readable), ["Shop::page", "lambda", "operator->"]);
    }

    #[test]
    fn a_perf_map_names_the_latest_code_at_an_address() {
        let map = parse_perf_map(
            "\u{feff}1000 10 first\r\n\r\nnonsense\n2010 8 old\n0x2000 0x20 JS:*café x.js:1\n",
        );
        assert_eq!(map.name(0x100f), Some("first"));
        assert_eq!(map.name(0x1010), None);
        assert_eq!(map.name(0x2012), Some("JS:*café x.js:1"));
    }
}
