//! `sys` is the porting boundary: the collector above it names nothing of Linux or the C library.

use std::fs;
use std::path::Path;

/// The back end, and the layers that stand in for parts of a Linux system or look into one.
const EXEMPT: &[&str] = &["sys", "abi", "libgc", "malloc", "leak", "profile", "unwind", "inspect"];
const FORBIDDEN: &[&str] =
    &["libc::", "linux::", "linux_raw_sys", "/proc", "ucontext", "pthread_", "weak_symbol"];

/// Adds the lines of code under `path` that name something forbidden. Comments and tests may.
fn find_offences(path: &Path, offences: &mut Vec<String>) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            find_offences(&entry.unwrap().path(), offences);
        }
        return;
    }
    let text = fs::read_to_string(path).unwrap();
    for (index, line) in text.lines().take_while(|&line| line != "mod tests {").enumerate() {
        let code = line.split("//").next().unwrap_or_default();
        if FORBIDDEN.iter().any(|name| code.contains(name)) {
            offences.push(format!("{}:{}: {}", path.display(), index + 1, line.trim()));
        }
    }
}

#[test]
fn only_the_back_end_and_the_stand_ins_name_the_system() {
    let mut offences = Vec::new();
    let mut exempted = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let is_exempt = EXEMPT.iter().any(|layer| path.ends_with(layer));
        find_offences(&path, if is_exempt { &mut exempted } else { &mut offences });
    }
    assert!(!exempted.is_empty(), "the search finds nothing even in `sys`");
    assert!(offences.is_empty(), "these lines belong in `sys`:\n{}", offences.join("\n"));
}
