//! Settings that come from the environment as well as from options.
//!
//! A linked program has no options to give, and a daemon may outlive the `tidemark` that was given them.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tidemark_report::{Reporter, Suppressions};

use crate::args::{FINDING, ReportOptions};

const SUPPRESSIONS: &str = "TIDEMARK_SUPPRESSIONS";
const DEBUG_DIRS: &str = "TIDEMARK_DEBUG_DIRS";
const EXIT_CODE: &str = "TIDEMARK_EXIT_CODE";

pub struct Settings {
    suppressions: Vec<PathBuf>,
    debug_directories: Vec<PathBuf>,
    pub exit_code: u8,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let paths = |variable| {
            let list = env::var_os(variable).unwrap_or_default();
            env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect::<Vec<_>>()
        };
        let sanitizer = env::var("LSAN_OPTIONS").unwrap_or_default();
        let mut suppressions = paths(SUPPRESSIONS);
        suppressions.extend(sanitizer_option(&sanitizer, "suppressions").map(PathBuf::from));

        let own = env::var(EXIT_CODE).ok().filter(|text| !text.is_empty());
        let code = own.as_deref().map(|text| (EXIT_CODE, text));
        let code =
            code.or_else(|| Some(("exitcode in LSAN_OPTIONS", sanitizer_option(&sanitizer, "exitcode")?)));
        let exit_code = code.map_or(Ok(FINDING), |(name, text)| {
            text.trim()
                .parse()
                .ok()
                .with_context(|| format!("{name} is {text:?}, not a number from 0 to 255"))
        })?;
        Ok(Self { suppressions, debug_directories: paths(DEBUG_DIRS), exit_code })
    }

    /// The environment's settings, with `options` on top.
    pub fn new(options: &ReportOptions) -> Result<Self> {
        let mut settings = Self::from_environment()?;
        settings.suppressions.splice(..0, options.suppressions.iter().cloned());
        settings.debug_directories.splice(..0, options.debug_dir.iter().cloned());
        settings.exit_code = options.exit_code.unwrap_or(settings.exit_code);
        Ok(settings)
    }

    pub fn reporter(&self) -> Result<Reporter> {
        let mut suppressions = Suppressions::default();
        self.suppressions.iter().try_for_each(|path| suppressions.add_file(path))?;
        Ok(Reporter::new(suppressions, self.debug_directories.clone()))
    }

    /// Hands the settings down, for processes that are still running when this one has gone.
    pub fn export(&self, command: &mut Command) {
        for (variable, paths) in [(SUPPRESSIONS, &self.suppressions), (DEBUG_DIRS, &self.debug_directories)] {
            // A pipe from the shell's `<(...)` has been read to its end.
            let lasting = paths.iter().filter(|path| path.is_file() || path.is_dir());
            let list = env::join_paths(lasting.filter_map(|path| path::absolute(path).ok()));
            command.envs(list.ok().filter(|list| !list.is_empty()).map(|list| (variable, list)));
        }
        command.env(EXIT_CODE, self.exit_code.to_string());
    }
}

/// The last value given to `name` in a sanitizer's options: `a=1:b="x y",c=3`.
fn sanitizer_option<'a>(mut options: &'a str, name: &str) -> Option<&'a str> {
    const SEPARATORS: [char; 6] = [':', ',', ' ', '\t', '\n', '\r'];
    let mut found = None;
    while let Some((key, rest)) = options.split_once('=') {
        let (value, rest) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote)?,
            _ => rest.split_once(SEPARATORS).unwrap_or((rest, "")),
        };
        if key.rsplit(SEPARATORS).next() == Some(name) {
            found = Some(value);
        }
        options = rest;
    }
    found.filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::sanitizer_option;

    #[test]
    fn sanitizer_options_are_read_as_sanitizers_write_them() {
        let options = "print_suppressions=0:suppressions='my rules:1.txt',exitcode=1 exitcode=2";
        assert_eq!(sanitizer_option(options, "suppressions"), Some("my rules:1.txt"));
        assert_eq!(sanitizer_option(options, "exitcode"), Some("2"));
        assert_eq!(sanitizer_option("print_suppressions=0", "suppressions"), None);
    }
}
