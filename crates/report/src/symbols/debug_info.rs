//! Looks up addresses in one module's DWARF and symbol table.

use std::borrow::Cow;
use std::path::PathBuf;

use addr2line::Loader;

use super::debug_file::Elf;
use crate::record::Module;
use crate::report::Frame;

pub(crate) struct DebugInfo(Loader);

impl DebugInfo {
    /// Opens the best file that describes `module`, or says why there is none.
    pub fn load(module: &Module, directories: &[PathBuf]) -> Result<Self, String> {
        let build_id = module.build_id.as_deref();
        let binary = match Elf::open(module.path.clone()) {
            None => Err("the file cannot be read"),
            Some(file) if build_id.is_some_and(|id| !file.has_build_id(id)) => {
                Err("the file has changed since it was loaded")
            }
            Some(file) => Ok(file),
        };
        let separate = || {
            build_id
                .and_then(|id| Elf::by_build_id(id, directories))
                .or_else(|| binary.as_ref().ok()?.linked_debug_file(directories))
        };
        let separate = if binary.as_ref().is_ok_and(Elf::has_dwarf) { None } else { separate() };
        let open = |file: &Elf| {
            let supplement = file.supplement(directories).map(|file| file.path);
            Loader::new_with_sup(&file.path, supplement).map(Self).map_err(|error| error.to_string())
        };
        separate.and_then(|file| open(&file).ok()).map_or_else(|| open(&binary?), Ok)
    }

    /// The functions at `address`, innermost first: those that were inlined, and then the one that holds them.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        // Damaged DWARF leaves the frames read so far, and the symbol table.
        if let Ok(mut found) = self.0.find_frames(address) {
            while let Ok(Some(frame)) = found.next() {
                let location = frame.location.as_ref();
                frames.push(Frame {
                    function: frame.function.and_then(|name| name.raw_name().ok().map(Cow::into_owned)),
                    file: location.and_then(|location| location.file).map(str::to_owned),
                    line: location.and_then(|location| location.line),
                    inlined: true,
                    ..Frame::default()
                });
            }
        }
        let mut outer = Frame { inlined: false, ..frames.pop().unwrap_or_default() };
        // `_init` has no size, so in a stripped library it would seem to hold the nameless code after it.
        if let Some(symbol) = self.0.find_symbol(address).filter(|&symbol| symbol != "_init") {
            // For a static C++ function, only the symbol has the namespace and the parameters.
            if outer.function.as_deref().is_none_or(|name| is_mangled(symbol) && !is_mangled(name)) {
                outer.function = Some(symbol.to_owned());
            }
        }
        frames.push(outer);
        for frame in &mut frames {
            frame.symbol = frame.function.clone().filter(|name| is_mangled(name));
            frame.function = frame.function.as_deref().map(readable);
        }
        frames
    }

    /// The name of the variable that holds `address`.
    pub fn variable_name(&self, address: u64) -> Option<String> {
        self.0.find_symbol(address).map(readable)
    }

    /// `name`, or `name+OFFSET`, for the variable that holds `address`.
    pub fn variable(&self, address: u64) -> Option<String> {
        let symbol = self.0.find_symbol_info(address)?;
        let name = readable(symbol.name());
        Some(match address - symbol.address() {
            0 => name,
            offset => format!("{name}+{offset}"),
        })
    }
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Demangles `name`, and drops a symbol version and the prefix of glibc's internal aliases.
fn readable(name: &str) -> String {
    let name = name.split_once('@').map_or(name, |(name, _version)| name);
    if is_mangled(name) {
        addr2line::demangle_auto(name.into(), None).into_owned()
    } else {
        name.strip_prefix("__GI_").unwrap_or(name).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_are_shown_as_their_authors_wrote_them() {
        assert_eq!(readable("_ZN5cache4fillEi"), "cache::fill(int)");
        assert_eq!(readable("_ZN5cache4fill17h0123456789abcdefE"), "cache::fill");
        assert_eq!(readable("_RNvCs1234_5cache4fill"), "cache::fill");
        assert_eq!(readable("fopen@@GLIBC_2.2.5"), "fopen");
        // These are also the mangled forms of the types `float` and `int`.
        assert_eq!(readable("f"), "f");
        assert_eq!(readable("i"), "i");
    }
}
