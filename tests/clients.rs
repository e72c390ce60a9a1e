//! Runs the system's own libgc programs, unmodified, with our library as their `libgc.so.1`.
//! A program that is not installed is skipped.

use libtest_mimic::Arguments;
use tidemark_testkit::{Environment, Run, Skip, emulated, installed, libgc_dir, repository, scratch};

struct Client {
    program: &'static str,
    arguments: &'static [&'static str],
    input: String,
    expected: String,
}

impl Client {
    fn new(program: &'static str, arguments: &'static [&'static str], expected: &str) -> Self {
        Self { program, arguments, input: String::new(), expected: expected.to_owned() }
    }

    fn test(self) -> Vec<Skip> {
        if emulated() || installed(self.program).is_none() {
            return vec![Skip::whole(format!("{} is not installed for this target", self.program))];
        }
        let home = scratch(&format!("clients/{}", self.program));
        let outcome = Run::host(self.program)
            .args(self.arguments)
            .input(self.input)
            .dir(repository().join("tests/clients"))
            .env("HOME", &home)
            .env("LD_LIBRARY_PATH", libgc_dir())
            .env("TIDEMARK_LOG", "1")
            .env("TIDEMARK_VERIFY", "1")
            .env("GC_INITIAL_HEAP_SIZE", "1M") // or Nix would take 384 MB before it collects
            .succeed();
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words(&outcome.stdout) == words(&self.expected), "wrong output: {outcome}");
        assert!(outcome.stderr.contains("tidemark"), "our collector never ran: {outcome}");
        Vec::new()
    }
}

fn main() -> std::process::ExitCode {
    let rows = || (0..5000).map(|row| (row, row * row));
    let table: String = rows().map(|(row, square)| format!("<tr><td>{row}<td><b>{square}</b>")).collect();
    let text: String = rows().map(|(row, square)| format!("{row} {square}\n")).collect();
    let clients = [
        Client::new("guile-3.0", &["--no-auto-compile", "objects.scm"], "(999000000 #t #t #t)"),
        Client::new("ecl", &["--norc", "--shell", "objects.lisp"], "((35660 35660) T T T)"),
        Client::new(
            "nix-instantiate",
            &["--store", "dummy://", "--readonly-mode", "--eval", "sets.nix"],
            "119800000",
        ),
        Client {
            input: format!("<table>{table}</table>"),
            ..Client::new("w3m", &["-dump", "-T", "text/html"], &text)
        },
    ];
    let trials = clients.map(|client| Environment::host().trial(client.program, || Ok(client.test())));
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}
