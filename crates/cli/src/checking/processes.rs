//! What `/proc` says of other processes.

use std::fs;

use tidemark_report::Process;

/// A field of the process's `status` file.
pub fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// The children of `parent`, lowest ID first.
pub fn children_of(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| status_field(pid, "PPid") == Some(parent.to_string())).collect()
}

/// Names a process that has not told us of itself. One that has ended has only a short name left.
pub fn describe(pid: u32) -> Process {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let command = String::from_utf8_lossy(&arguments).split_terminator('\0').map(str::to_owned).collect();
    let program = match fs::read_link(format!("/proc/{pid}/exe")) {
        Ok(path) => path.display().to_string(),
        Err(_) => status_field(pid, "Name").unwrap_or_default(),
    };
    Process { pid, program, command }
}
