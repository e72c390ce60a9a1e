//! Settings that come from the environment as well as from options.
//!
//! A linked program has no options to give, and a daemon may outlive the `tidemark` that was given them.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use tidemark_report::{LsanOptions, Report, Reporter, Suppressions};

use crate::args::{FINDING, ReportOptions};

const SUPPRESSIONS: &str = "TIDEMARK_SUPPRESSIONS";
const DEBUG_DIRS: &str = "TIDEMARK_DEBUG_DIRS";
const EXIT_CODE: &str = "TIDEMARK_EXIT_CODE";

pub struct Settings {
    suppressions: Vec<PathBuf>,
    debug_directories: Vec<PathBuf>,
    /// The status for a finding, if one of our own settings gives it.
    exit_code: Option<u8>,
    /// This process's `LSAN_OPTIONS`, which a checked process's own take the place of.
    pub lsan: Rc<LsanOptions>,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let paths = |variable| {
            let list = env::var_os(variable).unwrap_or_default();
            env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect::<Vec<_>>()
        };
        let parse = |text: String| {
            text.trim()
                .parse()
                .ok()
                .with_context(|| format!("{EXIT_CODE} is {text:?}, not a number from 0 to 255"))
        };
        Ok(Self {
            suppressions: paths(SUPPRESSIONS),
            debug_directories: paths(DEBUG_DIRS),
            exit_code: env::var(EXIT_CODE).ok().filter(|text| !text.is_empty()).map(parse).transpose()?,
            lsan: Rc::new(LsanOptions::parse(&env::var("LSAN_OPTIONS").unwrap_or_default())?),
        })
    }

    /// The environment's settings for checking `program`, with `options` on top.
    pub fn new(options: &ReportOptions, program: &Path) -> Result<Self> {
        let mut settings = Self::from_environment()?;
        settings.suppressions.splice(..0, options.suppressions.iter().cloned());
        settings.suppressions.extend(settings.lsan.suppressions(Path::new(""), program));
        settings.debug_directories.splice(..0, options.debug_dir.iter().cloned());
        settings.exit_code = options.exit_code.or(settings.exit_code);
        Ok(settings)
    }

    /// The status for the findings of `report`.
    pub fn exit_code(&self, report: &Report) -> u8 {
        let programs = report.lsan_options.as_ref().and_then(|options| options.exit_code);
        self.exit_code.or(programs).or(self.lsan.exit_code).unwrap_or(FINDING)
    }

    pub fn reporter(&self) -> Result<Reporter> {
        let mut suppressions = Suppressions::default();
        for path in &self.suppressions {
            suppressions.add_file(path)?;
        }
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
        command.envs(self.exit_code.map(|code| (EXIT_CODE, code.to_string())));
    }
}
