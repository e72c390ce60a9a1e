//! Checks the README and the manual: their examples work, their links resolve, and their lists are complete.
//!
//! Each block of C, C++ or Rust is a whole program, which must end with status 0. If it has `// prints: TEXT`
//! comments, they are the lines of its output.

use std::path::{Path, PathBuf};
use std::{env, fs};

use libtest_mimic::{Arguments, Failed, Trial};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use tidemark_testkit::{Build, Link, Run, emulated, repository, scratch};

fn main() -> std::process::ExitCode {
    let mut trials = vec![
        Trial::test("the_readme_lists_every_page", the_readme_lists_every_page),
        Trial::test("every_variable_is_described", every_variable_is_described),
        Trial::test("every_function_is_described", every_function_is_described),
        Trial::test(
            "the_listed_system_calls_are_the_tested_ones",
            the_listed_system_calls_are_the_tested_ones,
        ),
    ];
    let others = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "bench/README.md", "bench/micro.md"]
        .map(PathBuf::from);
    for path in others.into_iter().chain(files_under("docs", "md")) {
        let mut page = Page::read(&path);
        for (index, example) in page.examples.drain(..).enumerate() {
            let name = format!("{}/example-{}", path.display(), index + 1);
            let is_ignored = emulated() && example.extension == "rs";
            let trial = Trial::test(name.clone(), move || example.run(&scratch(&name)));
            trials.push(trial.with_ignored_flag(is_ignored));
        }
        trials.push(Trial::test(format!("{}/links", path.display()), move || page.check_links()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

#[derive(Default)]
struct Page {
    dir: PathBuf,
    examples: Vec<Example>,
    links: Vec<String>,
    anchors: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { dir: repository().join(path).with_file_name(""), ..Self::default() };
        let (mut text, mut language) = (String::new(), String::new());
        for event in Parser::new(&read(path)) {
            match event {
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))) => {
                    (text, language) = (String::new(), label.into_string())
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.examples.extend(Example::new(&std::mem::take(&mut language), &text))
                }
                _ => {}
            }
        }
        page
    }

    fn check_links(&self) -> Result<(), Failed> {
        let resolves = |link: &str| match link.split_once('#') {
            None => self.dir.join(link).exists(),
            Some(("", anchor)) => self.has(anchor),
            Some((file, anchor)) => {
                self.dir.join(file).exists() && Self::read(&self.dir.join(file)).has(anchor)
            }
        };
        let relative = self.links.iter().filter(|link| !link.contains("://"));
        none("these links lead nowhere", relative.filter(|link| !resolves(link)))
    }

    fn has(&self, anchor: &str) -> bool {
        self.anchors.iter().any(|own| own == anchor)
    }
}

/// The name by which a link finds a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !is_in_word(c) && c != '-', "")
}

struct Example {
    extension: &'static str,
    code: String,
}

impl Example {
    fn new(language: &str, code: &str) -> Option<Self> {
        let extension = match language {
            "c" => "c",
            "cpp" | "c++" => "cpp",
            "rust" => "rs",
            _ => return None,
        };
        Some(Self { extension, code: code.to_owned() })
    }

    fn run(&self, dir: &Path) -> Result<(), Failed> {
        let source = dir.join("example").with_extension(self.extension);
        fs::write(&source, &self.code)?;
        let program = match self.extension {
            "rs" => build_rust(&source)?,
            _ if self.code.contains("<tidemark_malloc.h>") => {
                Build::new(source).link(Link::Malloc).program(dir)
            }
            _ => Build::new(source).link(Link::Shared).program(dir),
        };
        let outcome = Run::built(program).dir(dir).succeed();
        let promised: Vec<_> =
            self.code.lines().filter_map(|line| Some(line.split_once("// prints: ")?.1)).collect();
        assert!(promised.is_empty() || outcome.stdout.lines().eq(promised), "wrong output: {outcome}");
        Ok(())
    }
}

/// Builds a program against the crate that Cargo left beside this test.
fn build_rust(source: &Path) -> Result<PathBuf, Failed> {
    let (crates, program) = (env::current_exe()?.with_file_name(""), source.with_extension(""));
    Run::host(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
        .args(["--edition=2024", "-Dwarnings", "-Cstrip=debuginfo", "--extern"])
        .arg(format!("tidemark={}", crates.join("libtidemark.rlib").display()))
        .args([Path::new("-L"), &crates, source, Path::new("-o"), &program])
        .succeed();
    Ok(program)
}

fn the_readme_lists_every_page() -> Result<(), Failed> {
    let links = Page::read(Path::new("README.md")).links;
    let pages = files_under("docs", "md").into_iter().map(|page| page.display().to_string());
    none("README.md does not link to", pages.filter(|page| !links.contains(page)))
}

fn every_variable_is_described() -> Result<(), Failed> {
    let sources = ["src", "crates/cli"].into_iter().flat_map(|dir| files_under(dir, "rs"));
    check_mentions("docs/settings.md", &sources.map(read).collect::<String>(), "TIDEMARK_")
}

fn every_function_is_described() -> Result<(), Failed> {
    check_mentions("docs/c.md", &read("include/tidemark.h"), "gc_")
}

/// The C tests run each mode under a filter that allows only the calls in the header's list for it.
fn the_listed_system_calls_are_the_tested_ones() -> Result<(), Failed> {
    let (page, header) = (read("docs/sandboxes.md"), read("c-tests/core/system_calls.h"));
    for (row, list) in [
        ("| Essential", "ESSENTIAL"),
        ("| The collector", "COLLECTOR"),
        ("| Tracking writes", "TRACKING"),
        ("| `malloc`", "MALLOC"),
        ("| `tidemark collect`", "OFFLOAD"),
        ("| Leak reports", "REPORT"),
    ] {
        let line = page.lines().find(|line| line.starts_with(row)).ok_or(row)?;
        let listed: Vec<_> = line.split('|').nth(2).ok_or(row)?.split('`').skip(1).step_by(2).collect();
        let definition = header.split("\n\n").find(|part| part.starts_with(&format!("#define {list}_CALLS")));
        let words = definition.ok_or(list)?.split(|c| !is_in_word(c));
        assert_eq!(listed, words.filter_map(|word| word.strip_prefix("SYS_")).collect::<Vec<_>>());
    }
    Ok(())
}

/// The page must have each of the words in `source` that start with `prefix`.
fn check_mentions(page: &str, source: &str, prefix: &str) -> Result<(), Failed> {
    let names = |text: &str| -> std::collections::BTreeSet<_> {
        text.split(|c| !is_in_word(c))
            .filter(|word| word.starts_with(prefix) && *word != prefix)
            .map(str::to_owned)
            .collect()
    };
    assert!(!names(source).is_empty(), "no name starts with {prefix}");
    none(&format!("{page} does not mention"), names(source).difference(&names(&read(page))))
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn none(complaint: &str, faults: impl Iterator<Item = impl ToString>) -> Result<(), Failed> {
    let faults: Vec<_> = faults.map(|fault| fault.to_string()).collect();
    if faults.is_empty() { Ok(()) } else { Err(format!("{complaint}: {}", faults.join(", ")).into()) }
}

fn read(path: impl AsRef<Path>) -> String {
    let path = repository().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The files at any depth under `dir`, as paths from the repository's root.
fn files_under(dir: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(repository().join(&dir)).expect("the directory exists").flatten() {
        let path = dir.as_ref().join(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_under(path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            files.push(path);
        }
    }
    files.sort();
    files
}
