//! From a record to a report: names the stacks, and leaves out what is suppressed.

use std::path::PathBuf;

use foldhash::HashMap;

use crate::protocol::Reason;
use crate::record::{RawRoot, Record, StackIndex};
use crate::report::{Chain, Frame, Group, HeapError, Hidden, Link, Process, Report, Stack};
use crate::suppressions::{Finding, Suppressions};
use crate::symbols::{ModuleId, Symbols};

/// Makes reports. It keeps what it has learnt about modules, so that a run of many processes reads each once.
pub struct Reporter {
    symbols: Symbols,
    suppressions: Suppressions,
    /// The rules that programs carry within them, by their text.
    built_in: HashMap<String, Suppressions>,
}

impl Reporter {
    /// Separate debug files are sought in `debug_directories`, and then in the system's.
    pub fn new(suppressions: Suppressions, debug_directories: Vec<PathBuf>) -> Self {
        Self { symbols: Symbols::new(debug_directories), suppressions, built_in: HashMap::default() }
    }

    /// The frames that the stacks of this reporter's reports refer to.
    pub fn frames(&self) -> &[Frame] {
        self.symbols.frames()
    }

    /// Makes the report on `record`. `progress` is told how many stacks are named, and of how many.
    pub fn report(&mut self, record: &Record, progress: &mut dyn FnMut(usize, usize)) -> Report {
        let Record { pid, reason, ref program, .. } = *record;
        let mut report = Report::default();
        report.failures.extend(record.failures.iter().map(|why| format!("{program} (process {pid}): {why}")));
        if report.failures.is_empty()
            && (reason.is_final() || matches!(reason, Reason::Request | Reason::Call))
        {
            report.processes.push(Process { pid, program: program.clone(), reason });
        }

        let built_in = self.built_in.entry(record.suppressions.clone()).or_insert_with(|| {
            let mut rules = Suppressions::default();
            let outcome = rules.add(&record.suppressions, &format!("{program}: __lsan_default_suppressions"));
            report.failures.extend(outcome.err().map(|error| error.to_string()));
            rules
        });
        let mut namer = Namer {
            modules: record.modules.iter().map(|module| self.symbols.module(module)).collect(),
            symbols: &mut self.symbols,
            rules: [&mut self.suppressions, built_in],
            record,
        };
        namer.add_groups(&mut report, progress);
        namer.add_errors(&mut report);
        report.chain = (reason == Reason::Why && record.failures.is_empty()).then(|| namer.chain());
        report.notes = self.symbols.take_notes();
        report
    }
}

/// Names the stacks of one record.
struct Namer<'a> {
    record: &'a Record,
    modules: Vec<ModuleId>,
    symbols: &'a mut Symbols,
    rules: [&'a mut Suppressions; 2],
}

impl Namer<'_> {
    fn add_groups(&mut self, report: &mut Report, progress: &mut dyn FnMut(usize, usize)) {
        let Record { pid, leaks, reachable, .. } = self.record;
        let total = leaks.len() + reachable.len();
        for (done, &(index, direct, indirect)) in leaks.iter().enumerate() {
            progress(done, total);
            let stack = self.stack(index);
            match self.rule_for(Finding::Leak, &stack) {
                Some(rule) => report.suppress(rule, Hidden { leaked: direct + indirect, errors: 0 }),
                None => report.leaks.add(stack, Group { direct, indirect, pids: vec![*pid] }),
            }
        }
        for (done, &(index, direct)) in reachable.iter().enumerate() {
            progress(leaks.len() + done, total);
            report.reachable.add(self.stack(index), Group { direct, pids: vec![*pid], ..Group::default() });
        }
    }

    fn add_errors(&mut self, report: &mut Report) {
        for &HeapError { pid, kind, address, place, detected, freed, allocated } in &self.record.errors {
            let stacks = [detected, freed, allocated].map(|index| index.map(|index| self.stack(index)));
            let mut known = stacks.iter().flatten();
            match known.find_map(|stack| self.rule_for(Finding::Error(kind), stack).map(str::to_owned)) {
                Some(rule) => report.suppress(&rule, Hidden { errors: 1, ..Hidden::default() }),
                None => {
                    let [detected, freed, allocated] = stacks;
                    report.errors.push(HeapError { pid, kind, address, place, detected, freed, allocated });
                }
            }
        }
    }

    fn chain(&mut self) -> Chain {
        let record = self.record;
        let root = record.root.as_ref().map(|root| self.describe(root));
        let links = record.links.iter().map(|&Link { address, size, next_at, allocated }| Link {
            address,
            size,
            next_at,
            allocated: allocated.map(|index| self.stack(index)),
        });
        Chain { root, links: links.collect() }
    }

    fn describe(&mut self, root: &RawRoot) -> String {
        let variable =
            root.variable.and_then(|site| self.symbols.variable(self.modules[site.module?], site.address));
        match variable {
            Some(variable) => format!("{}: {variable}", root.label),
            None => format!("{}, at {:#x}", root.label, root.address),
        }
    }

    fn stack(&mut self, index: StackIndex) -> Stack {
        let raw = &self.record.stacks[index];
        let sites = raw.sites.iter().map(|site| (site.module.map(|index| self.modules[index]), site.address));
        Stack { frames: self.symbols.stack(sites), called: raw.called.clone() }
    }

    fn rule_for(&mut self, finding: Finding, stack: &Stack) -> Option<&str> {
        let frames = self.symbols.frames();
        self.rules.iter_mut().find_map(|rules| rules.rule_for(finding, &stack.frames, frames))
    }
}
