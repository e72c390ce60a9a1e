//! Where records become reports, and reports are written out.

use std::env;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use tidemark_report::text::{Look, Printer};
use tidemark_report::{Reason, Record, Report, Reporter, flame_graph, json};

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
        match (report.failures.is_empty(), report.has_findings()) {
            (false, _) => Self::Failed,
            (true, true) => Self::Findings,
            (true, false) => Self::Clean,
        }
    }

    pub fn status(self, settings: &Settings) -> u8 {
        match self {
            Self::Clean => 0,
            Self::Findings => settings.exit_code,
            Self::Failed => FAILED,
        }
    }
}

pub struct Desk {
    pub reporter: Reporter,
    text: BufWriter<Box<dyn Write>>,
    look: Look,
    quiet: bool,
    json: Option<Output>,
    flame_graph: Option<Output>,
    /// Why some text was lost.
    text_error: Option<io::Error>,
}

impl Desk {
    /// A desk that prints findings to standard error.
    pub fn plain(settings: &Settings) -> Result<Self> {
        Ok(Self {
            reporter: settings.reporter()?,
            text: BufWriter::new(Box::new(io::stderr())),
            look: Look {
                colour: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
                top: TOP,
                directory: env::current_dir().ok().filter(|path| path.parent().is_some()).unwrap_or_default(),
            },
            quiet: true,
            json: None,
            flame_graph: None,
            text_error: None,
        })
    }

    pub fn new(settings: &Settings, options: &ReportOptions) -> Result<Self> {
        let plain = Self::plain(settings)?;
        let prepare = |path: &Option<PathBuf>| path.as_deref().map(Output::prepare).transpose();
        let mut desk = Self {
            quiet: options.quiet,
            json: prepare(&options.json)?,
            flame_graph: prepare(&options.flamegraph)?,
            ..plain
        };
        desk.look.top = if options.top == 0 { usize::MAX } else { options.top };
        if let Some(file) = prepare(&options.output)? {
            desk.text = BufWriter::with_capacity(output::BUFFER, Box::new(file.into_stream()?));
            desk.look.colour = false;
        }
        Ok(desk)
    }

    /// Makes the report on a record from process `pid`, if that is known. A damaged record has no reason.
    pub fn read(&mut self, bytes: &[u8], pid: Option<u32>) -> (Option<Reason>, Report) {
        let mut progress = Progress::new();
        match Record::parse(bytes) {
            Ok(mut record) => {
                record.pid = pid.unwrap_or(record.pid);
                let mut show = |done, total| progress.show(format_args!("naming stacks: {done} of {total}"));
                (Some(record.reason), self.reporter.report(&record, &mut show))
            }
            Err(error) => {
                let sender = pid.map_or("the program".into(), |pid| format!("process {pid}"));
                (None, Report::failed(format!("no report from {sender}: {error}")))
            }
        }
    }

    /// Prints what should not wait for the end of the run: heap errors, and chains.
    pub fn print_events(&mut self, report: &Report) {
        self.print(|printer| printer.events(report));
    }

    /// Prints the leaks and the totals.
    pub fn print_totals(&mut self, report: &Report) {
        if !self.quiet || Outcome::of(report) != Outcome::Clean || report.lists_reachable() {
            self.print(|printer| printer.groups(report).and_then(|()| printer.summary(report)));
        }
    }

    /// Writes the last report in every form that was asked for.
    pub fn finish(mut self, mut report: Report) -> Outcome {
        let frames = self.reporter.frames();
        let written = [
            self.json.take().map(|file| file.write(|out| json::write(out, &report, frames))),
            self.flame_graph.take().map(|file| file.write(|out| flame_graph::write(out, &report, frames))),
        ];
        report
            .failures
            .extend(written.into_iter().flatten().filter_map(Result::err).map(|error| format!("{error:#}")));
        self.print_totals(&report);
        // A reader such as `head` may leave when it has seen enough.
        if let Some(error) = self.text_error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let _ = writeln!(io::stderr(), "tidemark: cannot write the report: {error}");
            return Outcome::Failed;
        }
        Outcome::of(&report)
    }

    fn print(&mut self, part: impl FnOnce(&mut Printer) -> io::Result<()>) {
        let mut printer = Printer::new(&mut self.text, self.reporter.frames(), &self.look);
        if let Err(error) = part(&mut printer).and_then(|()| self.text.flush()) {
            self.text_error = Some(error);
        }
    }
}
