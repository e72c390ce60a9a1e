//! Where records become reports, and reports are written out.

use std::env;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use tidemark_report::text::{Look, Printer};
use tidemark_report::{
    Reason, Record, Report, Reporter, flame_graph, json, junit, memcheck, sarif, suppressions,
};

use super::output::{self, Output};
use super::progress::Progress;
use super::settings::Settings;
use crate::FAILED;
use crate::args::{ReportOptions, TOP};

/// What a report comes to. A checked process is told this number.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Clean = 0,
    Findings = 1,
    Failed = 2,
}

impl Outcome {
    pub fn of(report: &Report) -> Self {
        match (report.has_failed(), report.has_findings()) {
            (true, _) => Self::Failed,
            (false, true) => Self::Findings,
            (false, false) => Self::Clean,
        }
    }
}

/// A form of the report that goes to a file of its own.
#[derive(Clone, Copy)]
enum Format {
    Json,
    FlameGraph,
    Sarif,
    Junit,
    Memcheck,
    Suppressions,
}

pub struct Desk {
    pub reporter: Reporter,
    settings: Settings,
    text: BufWriter<Box<dyn Write>>,
    colour: bool,
    /// Source files under this directory are named relative to it.
    directory: PathBuf,
    top: Option<usize>,
    quiet: bool,
    require_complete: bool,
    files: Vec<(Format, Output)>,
    /// Why some text was lost.
    text_error: Option<io::Error>,
}

impl Desk {
    /// A desk that prints findings to standard error.
    pub fn plain(settings: Settings) -> Result<Self> {
        Ok(Self {
            reporter: settings.reporter()?,
            settings,
            text: BufWriter::new(Box::new(io::stderr())),
            colour: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            directory: env::current_dir().ok().filter(|path| path.parent().is_some()).unwrap_or_default(),
            top: None,
            quiet: true,
            require_complete: false,
            files: Vec::new(),
            text_error: None,
        })
    }

    pub fn new(settings: Settings, options: &ReportOptions) -> Result<Self> {
        let ReportOptions { top, quiet, require_complete, .. } = *options;
        let mut desk = Self { top, quiet, require_complete, ..Self::plain(settings)? };
        for (format, path) in [
            (Format::Json, &options.json),
            (Format::FlameGraph, &options.flamegraph),
            (Format::Sarif, &options.sarif),
            (Format::Junit, &options.junit),
            (Format::Memcheck, &options.log_file),
            (Format::Suppressions, &options.write_suppressions),
        ] {
            if let Some(path) = path {
                desk.files.push((format, Output::prepare(path)?));
            }
        }
        if let Some(path) = &options.output {
            desk.text =
                BufWriter::with_capacity(output::BUFFER, Box::new(Output::prepare(path)?.into_stream()?));
            desk.colour = false;
        }
        Ok(desk)
    }

    /// Makes the report on a record from process `pid`, if that is known. A damaged record has no reason.
    pub fn read(&mut self, bytes: &[u8], pid: Option<u32>) -> (Option<Reason>, Report) {
        match Record::parse(bytes) {
            Ok(mut record) => {
                record.pid = pid.unwrap_or(record.pid);
                (Some(record.reason), self.report(&record))
            }
            Err(error) => {
                let sender = pid.map_or("the program".into(), |pid| format!("process {pid}"));
                (None, Report::failed(format!("no report from {sender}: {error}")))
            }
        }
    }

    pub fn report(&mut self, record: &Record) -> Report {
        let mut progress = Progress::new();
        let mut show = |done, total| progress.show(format_args!("naming stacks: {done} of {total}"));
        self.reporter.report(record, &mut show)
    }

    /// Prints what should not wait for the end of the run: heap errors, and chains.
    pub fn print_events(&mut self, report: &Report) {
        self.print(report, |printer| printer.events(report));
    }

    /// Prints the leaks and the totals.
    pub fn print_totals(&mut self, report: &Report) {
        if !self.quiet || report.has_findings() || !report.is_complete() || report.lists_reachable() {
            self.print(report, |printer| printer.groups(report).and_then(|()| printer.summary(report)));
        }
    }

    /// What `report` comes to, and the exit status for it.
    pub fn verdict(&self, report: &Report) -> (Outcome, u8) {
        match Outcome::of(report) {
            Outcome::Clean => (Outcome::Clean, 0),
            Outcome::Findings => (Outcome::Findings, self.settings.exit_code(report)),
            Outcome::Failed => (Outcome::Failed, FAILED),
        }
    }

    /// Writes the last report in every form that was asked for, and gives the [verdict](Self::verdict).
    pub fn finish(mut self, mut report: Report) -> (Outcome, u8) {
        for unchecked in &mut report.unchecked {
            unchecked.is_error |= self.require_complete;
        }
        let (frames, look) = (self.reporter.frames(), self.look(&report));
        let mut failures = Vec::new();
        for (format, file) in self.files.drain(..) {
            let written = file.write(|out| match format {
                Format::Json => json::write(out, &report, frames),
                Format::FlameGraph => flame_graph::write(out, &report, frames),
                Format::Sarif => sarif::write(out, &report, frames, &look.directory),
                Format::Junit => junit::write(out, &report, frames, &look),
                Format::Memcheck => memcheck::write(out, &report, frames, &look),
                Format::Suppressions => suppressions::write(out, &report, frames),
            });
            failures.extend(written.err().map(|error| format!("{error:#}")));
        }
        report.failures.extend(failures);
        self.print_totals(&report);
        // A reader such as `head` may leave when it has seen enough.
        if let Some(error) = self.text_error.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            let _ = writeln!(io::stderr(), "tidemark: cannot write the report: {error}");
            return (Outcome::Failed, FAILED);
        }
        self.verdict(&report)
    }

    fn look(&self, report: &Report) -> Look {
        let lsan = report.lsan_options.as_ref().unwrap_or(&self.settings.lsan);
        let top = self.top.or(lsan.max_leaks).unwrap_or(TOP);
        Look {
            colour: self.colour,
            top: if top == 0 { usize::MAX } else { top },
            suppressions: lsan.print_suppressions.unwrap_or(true),
            directory: self.directory.clone(),
        }
    }

    fn print(&mut self, report: &Report, part: impl FnOnce(&mut Printer) -> io::Result<()>) {
        let look = self.look(report);
        let mut printer = Printer::new(&mut self.text, self.reporter.frames(), &look);
        if let Err(error) = part(&mut printer).and_then(|()| self.text.flush()) {
            self.text_error = Some(error);
        }
    }
}
