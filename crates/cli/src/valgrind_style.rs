//! The command line that `ctest -T memcheck` gives to a checker of the type `Valgrind`.
//!
//! CTest writes `--log-file=FILE`, then the configured options or else Valgrind's usual ones, then
//! `--suppressions=FILE` if there is one, and then the test.

use std::ffi::OsString;

/// Valgrind's options that ask for what we do anyway, or for what we have no use for.
const IDLE: [&str; 8] = [
    "--tool=",
    "--leak-check=",
    "--show-reachable=",
    "--show-leak-kinds=",
    "--errors-for-leak-kinds=",
    "--num-callers=",
    "--trace-children=",
    "--track-origins=",
];

/// Turns such a command line into one of `check`, or of `leaks` if it names that. Any other stays as it is.
pub fn translate(arguments: Vec<OsString>) -> Vec<OsString> {
    let starts = |word: &OsString, prefix: &str| word.as_encoded_bytes().starts_with(prefix.as_bytes());
    let [name, log, rest @ ..] = arguments.as_slice() else { return arguments };
    if !starts(log, "--log-file=") {
        return arguments;
    }
    let (command, rest) = match rest {
        [command, rest @ ..] if command == "leaks" || command == "check" => (command.clone(), rest),
        _ => ("check".into(), rest),
    };
    let mut translated = vec![name.clone(), command, log.clone()];
    // CTest gives the test's full path, so neither it nor a word before it needs `--` to be told apart.
    let mut words = rest.iter();
    while let Some(word) = words.next() {
        if let Some(code) = word.to_str().and_then(|word| word.strip_prefix("--error-exitcode=")) {
            translated.push(format!("--exit-code={code}").into());
        } else if word != "--" && !IDLE.iter().any(|option| starts(word, option)) {
            translated.push(word.clone());
            if !starts(word, "-") && crate::program::is_executable(word.as_ref()) {
                translated.extend(words.by_ref().cloned());
            }
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    fn translate(line: &str) -> String {
        super::translate(line.split(' ').map(Into::into).collect()).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn the_tests_own_arguments_are_left_alone() {
        assert_eq!(
            translate("t --log-file=log -q --tool=memcheck --error-exitcode=9 /bin/sh --tool=saw -- x"),
            "t check --log-file=log -q --exit-code=9 /bin/sh --tool=saw -- x"
        );
        assert_eq!(
            translate("t --log-file=log leaks --top 3 -- --suppressions=rules /bin/sh"),
            "t leaks --log-file=log --top 3 --suppressions=rules /bin/sh"
        );
    }
}
