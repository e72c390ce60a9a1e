//! LeakSanitizer's options, from `LSAN_OPTIONS` and `__lsan_default_options`.

use std::path::{Path, PathBuf};

use crate::InputError;
use crate::protocol::{LSAN_SWITCHES, lsan_flag, lsan_options};

/// The options that shape a report. The checked process obeys those that turn its check off.
#[derive(Debug, Default)]
pub struct LsanOptions {
    suppressions: Option<PathBuf>,
    /// The exit status for a finding.
    pub exit_code: Option<u8>,
    /// How many leaks to show, where 0 means all.
    pub max_leaks: Option<usize>,
    /// Whether to say what each rule hid.
    pub print_suppressions: Option<bool>,
    /// The names of the options that have no effect here.
    pub(crate) ignored: Vec<String>,
}

impl LsanOptions {
    /// Reads options such as `a=1:b="x y",c=3`. The last value of each counts.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let mut options = Self::default();
        for (name, value) in lsan_options(text) {
            let bad = |wanted| InputError(format!("{name} in LSAN_OPTIONS is {value:?}, not {wanted}"));
            let flag = || lsan_flag(value).ok_or_else(|| bad("0 or 1"));
            match name {
                "suppressions" => options.suppressions = (!value.is_empty()).then(|| value.into()),
                "exitcode" => {
                    options.exit_code = Some(value.parse().map_err(|_| bad("a number from 0 to 255"))?);
                }
                "max_leaks" => options.max_leaks = Some(value.parse().map_err(|_| bad("a number"))?),
                "print_suppressions" => options.print_suppressions = Some(flag()?),
                _ if LSAN_SWITCHES.contains(&name) => _ = flag()?,
                _ => options.ignored.push(name.to_owned()),
            }
        }
        Ok(options)
    }

    /// The file of suppressions. A relative path is sought in `directory`, and then beside `program`.
    pub fn suppressions(&self, directory: &Path, program: &Path) -> Option<PathBuf> {
        let name = self.suppressions.as_ref()?;
        let (here, beside) = (directory.join(name), program.with_file_name(name));
        Some(if !here.exists() && beside.exists() { beside } else { here })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_sanitizers_write_them() {
        let text = "print_suppressions=0:suppressions='my rules:1.txt',exitcode=1 verbosity=2 exitcode=2 odd";
        let options = LsanOptions::parse(text).unwrap();
        assert_eq!(options.suppressions, Some("my rules:1.txt".into()));
        assert_eq!((options.exit_code, options.print_suppressions), (Some(2), Some(false)));
        assert_eq!(options.ignored, ["verbosity", "odd"]);
    }

    #[test]
    fn a_bad_value_is_named() {
        let error = LsanOptions::parse("detect_leaks=never").unwrap_err();
        assert_eq!(error.to_string(), "detect_leaks in LSAN_OPTIONS is \"never\", not 0 or 1");
    }
}
