//! `tidemark report`, which a checked process runs when no `tidemark` is listening.
//!
//! The record comes on standard input, and the answer goes to standard output.

use std::env;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tidemark_report::{Reason, json};

use super::desk::{Desk, Outcome};
use super::output;
use super::settings::Settings;
use crate::FAILED;

/// Reports on one record. Returns the status that the process is told to exit with.
pub fn linked() -> Result<u8> {
    let result = report();
    let (outcome, status) = *result.as_ref().unwrap_or(&(Outcome::Failed, FAILED));
    let mut out = io::stdout();
    let answered = out.write_all(&[outcome as u8, status]).and_then(|()| out.flush());
    result.and(answered.context("cannot answer the program")).map(|()| status)
}

fn report() -> Result<(Outcome, u8)> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read the record")?;
    let mut desk = Desk::plain(Settings::from_environment()?)?;
    let (reason, report) = desk.read(&bytes, None);
    desk.print_events(&report);
    if let Some(path) = env::var_os("TIDEMARK_JSON_LOG").filter(|path| !path.is_empty()) {
        let mut line = Vec::new();
        json::write(&mut line, &report, desk.reporter.frames())?;
        if let Err(error) = output::append(Path::new(&path), &line) {
            desk.print_totals(&report);
            return Err(error);
        }
    }
    // A heap error has been printed, and the totals come with the process's last record.
    let is_only_an_error = reason == Some(Reason::Error) && report.is_complete();
    Ok(if is_only_an_error { desk.verdict(&report) } else { desk.finish(report) })
}
