//! From a record to a report: names the stacks, and leaves out what is suppressed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::process::{Extent, Process, Unchecked};
use crate::protocol::Reason;
use crate::record::{RawLeak, RawRoot, Record, StackIndex};
use crate::report::{Amount, Chain, Frame, Group, HeapError, Hidden, Link, Report, Stack};
use crate::suppressions::{Finding, Suppressions};
use crate::symbols::{ModuleId, Symbols};
use crate::{InputError, LsanOptions};

/// Makes reports. It keeps what it has learnt about modules, so that a run of many processes reads each once.
pub struct Reporter {
    symbols: Symbols,
    suppressions: Suppressions,
    /// The rules that programs carry within them, by their text.
    built_in: HashMap<String, Suppressions>,
    /// The rules that only some processes' options name, by their file.
    by_option: BTreeMap<Option<PathBuf>, Suppressions>,
    /// The options that a note has named as ignored.
    ignored_options: BTreeSet<String>,
}

impl Reporter {
    /// Separate debug files are sought in `debug_directories`, and then in the system's.
    pub fn new(suppressions: Suppressions, debug_directories: Vec<PathBuf>) -> Self {
        Self {
            symbols: Symbols::new(debug_directories),
            suppressions,
            built_in: HashMap::default(),
            by_option: BTreeMap::new(),
            ignored_options: BTreeSet::new(),
        }
    }

    /// The frames that the stacks of this reporter's reports refer to.
    pub fn frames(&self) -> &[Frame] {
        self.symbols.frames()
    }

    /// Lists in `report` the rules in files that have matched nothing in any report so far.
    pub fn list_unused_rules(&self, report: &mut Report) {
        let lists = [&self.suppressions].into_iter().chain(self.by_option.values());
        report.unused_rules = lists.flat_map(Suppressions::unused).collect();
    }

    /// Makes the report on `record`. `progress` is told how many stacks are named, and of how many.
    pub fn report(&mut self, record: &Record, progress: &mut dyn FnMut(usize, usize)) -> Report {
        let process = Rc::new(record.process());
        let mut report = coverage(record, &process);
        let mut fail = |error: InputError| report.failures.push(format!("{process}: {error}"));

        let options = LsanOptions::parse(&record.lsan_options).map_err(&mut fail).unwrap_or_default();
        let file = options.suppressions(&record.directory, Path::new(&record.program));
        let file = file.filter(|file| !self.suppressions.has_file(file));
        let by_option = self.by_option.entry(file.clone()).or_default();
        if let Some(Err(error)) = file.map(|file| by_option.add_file(&file)) {
            fail(error);
        }
        let built_in = self.built_in.entry(record.suppressions.clone()).or_insert_with(|| {
            let mut rules = Suppressions::default();
            rules.add(&record.suppressions, "__lsan_default_suppressions").unwrap_or_else(fail);
            rules
        });

        let mut namer = Namer {
            modules: record.modules.iter().map(|module| self.symbols.module(module)).collect(),
            symbols: &mut self.symbols,
            rules: [&mut self.suppressions, by_option, built_in],
            record,
            process,
        };
        namer.add_groups(&mut report, progress);
        namer.add_errors(&mut report);
        report.chain = (record.reason == Reason::Why && record.failures.is_empty()).then(|| namer.chain());
        report.notes = self.symbols.take_notes();
        for name in &options.ignored {
            if self.ignored_options.insert(name.clone()) {
                report.notes.push(format!("the LeakSanitizer option {name} is ignored"));
            }
        }
        if report.has_findings() || !report.suppressed.is_empty() {
            report.lsan_options = Some(Rc::new(options));
        }
        report
    }
}

/// A report that says only whether the process was checked, and how fully.
fn coverage(record: &Record, process: &Rc<Process>) -> Report {
    let mut report = Report::default();
    let mut miss = |extent, why: String| {
        let is_error = extent == Extent::Whole;
        report.unchecked.push(Unchecked { process: process.clone(), extent, why, is_error });
    };
    if !record.failures.is_empty() {
        miss(Extent::Whole, record.failures.join("; "));
    } else if record.reason.is_final() || matches!(record.reason, Reason::Request | Reason::Call) {
        let mut omissions = record.omissions.clone();
        omissions.extend(crash(record.reason).map(|signal| format!("it crashed with {signal}")));
        if !omissions.is_empty() {
            miss(Extent::Part, omissions.join("; "));
        }
        report.checked.push((process.clone(), record.reason));
    }
    report
}

/// The name of the signal, if it means that the program broke down before its work was done.
fn crash(reason: Reason) -> Option<&'static str> {
    let Reason::Signal(number) = reason else { return None };
    Some(match number {
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGILL => "SIGILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGSYS => "SIGSYS",
        libc::SIGTRAP => "SIGTRAP",
        _ => return None,
    })
}

/// Names the stacks of one record.
struct Namer<'a> {
    record: &'a Record,
    process: Rc<Process>,
    modules: Vec<ModuleId>,
    symbols: &'a mut Symbols,
    rules: [&'a mut Suppressions; 3],
}

impl Namer<'_> {
    fn add_groups(&mut self, report: &mut Report, progress: &mut dyn FnMut(usize, usize)) {
        let Record { leaks, reachable, .. } = self.record;
        let total = leaks.len() + reachable.len();
        for (done, leak) in leaks.iter().enumerate() {
            progress(done, total);
            self.add_leak(report, leak);
        }
        for (done, &(index, direct)) in reachable.iter().enumerate() {
            progress(leaks.len() + done, total);
            let owners = vec![(self.process.clone(), direct)];
            report.reachable.add(self.stack(index), Group { direct, owners, ..Group::default() });
        }
    }

    /// As in LeakSanitizer, a block that a rule matches is suppressed with all that it leads to. So a rule for
    /// any member of a cycle suppresses the whole leak, and one for another indirect block only a part.
    fn add_leak(&mut self, report: &mut Report, leak: &RawLeak) {
        let stack = self.stack(leak.stack);
        let members: Vec<Stack> = leak.held.iter().map(|held| self.stack(held.stack)).collect();
        let mut whole = self.rule_for(Finding::DirectLeak, &stack);
        let mut rules = Vec::new();
        for (held, member) in leak.held.iter().zip(&members) {
            let mut rule = self.rule_for(Finding::IndirectLeak, member);
            if held.in_cycle {
                rule = self.rule_for(Finding::DirectLeak, member).or(rule);
                whole = whole.or(rule.clone());
            }
            rules.push(rule);
        }
        if let Some(rule) = whole {
            return report.suppress(&rule, Hidden { leaked: leak.direct + leak.indirect, errors: 0 });
        }

        spread_suppressions(leak, &mut rules);
        let mut group = Group { direct: leak.direct, indirect: leak.indirect, ..Group::default() };
        for ((held, member), rule) in leak.held.iter().zip(members).zip(rules) {
            match rule {
                Some(rule) => report.suppress(&rule, Hidden { leaked: held.amount, errors: 0 }),
                None => *group.held.entry(member).or_default() += held.amount,
            }
        }
        if !leak.held.is_empty() {
            group.indirect = group.held.values().copied().sum::<Amount>();
        }
        group.cycle = leak.cycle.iter().map(|&index| self.stack(index)).collect();
        group.owners.push((self.process.clone(), group.total()));
        report.leaks.add(stack, group);
    }

    fn add_errors(&mut self, report: &mut Report) {
        for &HeapError { kind, address, place, detected, freed, allocated } in &self.record.errors {
            let stacks = [detected, freed, allocated].map(|index| index.map(|index| self.stack(index)));
            match stacks.iter().flatten().find_map(|stack| self.rule_for(Finding::Error(kind), stack)) {
                Some(rule) => report.suppress(&rule, Hidden { errors: 1, ..Hidden::default() }),
                None => {
                    let [detected, freed, allocated] = stacks;
                    let error = HeapError { kind, address, place, detected, freed, allocated };
                    report.errors.push((self.process.clone(), error));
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

    fn rule_for(&mut self, finding: Finding, stack: &Stack) -> Option<String> {
        let frames = self.symbols.frames();
        self.rules.iter_mut().find_map(|rules| rules.rule_for(finding, stack, frames)).map(str::to_owned)
    }
}

/// `rules` has the rule, if any, for each entry of `leak.held`. This gives one to each entry that the direct
/// leak leads to only through suppressed blocks.
fn spread_suppressions(leak: &RawLeak, rules: &mut [Option<String>]) {
    let mut by_holder: HashMap<StackIndex, Vec<usize>> = HashMap::default();
    for (index, held) in leak.held.iter().enumerate() {
        by_holder.entry(held.holder).or_default().push(index);
    }
    let mut visited = HashSet::default();
    let (mut exposed, mut hidden) = (vec![(leak.stack, None)], Vec::new());
    // Every stack that can be reached in the open is visited before any that lies behind a rule.
    while let Some((holder, rule)) = exposed.pop().or_else(|| hidden.pop()) {
        if !visited.insert(holder) {
            continue;
        }
        for &index in by_holder.get(&holder).into_iter().flatten() {
            rules[index] = rules[index].take().or(Option::clone(&rule));
            let list = if rules[index].is_some() { &mut hidden } else { &mut exposed };
            list.push((leak.held[index].stack, rules[index].clone()));
        }
    }
}
