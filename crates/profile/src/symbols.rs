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
use tidemark_report::names::Names;

use crate::profile::{Frame, Holder};
use crate::snapshot::{Site, Source};

/// Every profile has some of its frames and variables, which tell little. Opening its debug file for them would take
/// a tenth of a second and 30 MB.
const LIBC: &str = "libc.so.6";

pub(crate) struct Symbols {
    names: Names,
    pid: u64,
    /// Each module's file name.
    modules: Vec<String>,
    mappings: NamedRanges,
    generated: Option<NamedRanges>,
    pub frames: Vec<Frame>,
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
            generated: None,
            frames: Vec::new(),
            frame_indices: HashMap::default(),
            at_site: HashMap::default(),
        }
    }

    pub fn add_module(&mut self, path: &[u8], build_id: &[u8]) {
        let path = Path::new(OsStr::from_bytes(path));
        self.modules.push(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        self.names.add_module(path.into(), Some(build_id.to_vec()).filter(|id| !id.is_empty()));
    }

    pub fn add_mapping(&mut self, addresses: Range<u64>, path: &str) {
        self.mappings.insert(addresses, path.rsplit('/').next().unwrap_or(path));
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
        let nameless = Frame { address: format!("{:#x}", site.address), ..Frame::default() };
        let Some(module) = site.module else {
            let map = self.generated.get_or_insert_with(|| read_perf_map(self.pid));
            return vec![Frame { function: map.name(site.address).map(str::to_owned), ..nameless }];
        };
        let module_name = &self.modules[module];
        if module_name.starts_with("libtidemark") {
            return Vec::new();
        }
        let calls = self.names.calls(module, site.address).into_iter();
        calls
            .map(|call| Frame {
                function: call.function.map(readable),
                file: call.file.map(str::to_owned),
                line: call.line,
                module: Some(module_name.clone()),
                ..nameless.clone()
            })
            .collect()
    }

    fn intern(&mut self, frame: Frame) -> usize {
        *self.frame_indices.entry(frame.identity()).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() - 1
        })
    }

    /// The holder that a root at `site` is part of, as yet with nothing to hold.
    pub fn holder(&mut self, source: &Source, site: Site) -> Holder {
        let what = &source.name;
        let name = match (&source.thread, site.module) {
            (Some((id, _)), _) if *id == self.pid => format!("the {what} of the main thread"),
            (Some((id, name)), _) if name.is_empty() => format!("the {what} of thread {id}"),
            (Some((id, name)), _) => format!("the {what} of thread {id} ({name})"),
            (None, Some(_)) if self.is_in_libc(&site) => format!("static data of {LIBC}"),
            (None, Some(module)) => match self.names.variable(module, site.address) {
                Some(name) => {
                    return Holder { name, module: Some(self.modules[module].clone()), ..Holder::default() };
                }
                None => format!("static data of {}", self.modules[module]),
            },
            (None, None) => {
                self.mappings.name(site.address).map_or(what.clone(), |name| format!("{what} ({name})"))
            }
        };
        Holder { name, ..Holder::default() }
    }
}

/// Crystal puts a star before the symbols of its methods.
fn readable(function: &str) -> String {
    function.strip_prefix('*').unwrap_or(function).to_owned()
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

    fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(name)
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
    use super::parse_perf_map;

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
