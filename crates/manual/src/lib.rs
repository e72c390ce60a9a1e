//! Man pages and shell completions for Tidemark's programs.
//!
//! They are made from the definition of each command line, so they cannot fall behind it. `make install`
//! runs each program as `PROGRAM --write-manual PREFIX/share`.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, io, process};

use clap::{Command, Parser};
pub use clap_complete::Shell;

/// Where under `share` each shell looks.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/", ""),
    (Shell::Fish, "fish/vendor_completions.d/", ".fish"),
    (Shell::Zsh, "zsh/site-functions/_", ""),
];

/// Like [`Parser::parse`], but answers `--write-manual DIR` and exits.
pub fn parse<P: Parser>() -> P {
    parse_from(env::args_os().collect())
}

/// Like [`Parser::parse_from`], but answers `--write-manual DIR` and exits.
pub fn parse_from<P: Parser>(arguments: Vec<OsString>) -> P {
    if let [_, flag, share] = arguments.as_slice()
        && flag == "--write-manual"
    {
        let written = write(P::command(), Path::new(share));
        let written =
            written.inspect_err(|error| eprintln!("cannot write into {}: {error}", share.display()));
        process::exit(written.is_err().into());
    }
    P::parse_from(arguments)
}

/// The script that completes `command` in `shell`.
pub fn completions(mut command: Command, shell: Shell) -> Vec<u8> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    script
}

fn write(command: Command, share: &Path) -> io::Result<()> {
    for (shell, before, after) in COMPLETIONS {
        let path = share.join(format!("{before}{}{after}", command.get_name()));
        fs::create_dir_all(path.parent().unwrap_or(share))?;
        fs::write(path, completions(command.clone(), shell))?;
    }
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(command, pages)
}
