//! No module of `src/` uses one that the table in `lib.rs` lists in a higher row.

use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The modules of each layer, from the top down.
fn layers() -> Vec<Vec<String>> {
    let text = fs::read_to_string(source().join("lib.rs")).unwrap();
    let cells = text.lines().filter_map(|line| line.strip_prefix("//! | `")?.split('|').next());
    cells.map(|cell| cell.split(',').map(|name| name.trim_matches(['`', ' ']).to_owned()).collect()).collect()
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The top-level names that code reaches through `crate::`, alone or in a group.
fn modules_named(text: &str) -> Vec<String> {
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let name =
        |path: &str| path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        match path.strip_prefix('{') {
            Some(group) => names.extend(group.split(';').next().unwrap().split(',').map(name)),
            None => names.push(name(path)),
        }
    }
    names
}

#[test]
fn paths_are_found_alone_and_in_groups() {
    let text = "use crate::{heap, sys::x};\n// crate::api\nlet _ = crate::lock::lock();";
    assert_eq!(modules_named(text), ["heap", "sys", "lock"]);
}

#[test]
fn no_module_uses_one_above_it() {
    let layers = layers();
    let depth = |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));
    let mut faults = Vec::new();
    for file in files_in(&source()) {
        let top = file.strip_prefix(source()).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        if module == "lib" {
            continue;
        }
        let own = depth(module).unwrap_or_else(|| panic!("the table in lib.rs lacks `{module}`"));
        for used in modules_named(&fs::read_to_string(&file).unwrap()) {
            if depth(&used).is_some_and(|used| used < own) {
                faults.push(format!("{} uses `{used}`", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
