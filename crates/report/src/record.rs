//! Reads the record that a checked process sends.
//!
//! A record is lines of fields, with addresses where a report has names:
//!
//! ```text
//! tidemark-record 1 TOKEN
//! process 4242 exit /usr/bin/list
//! command ./list --long
//! module 0 /usr/bin/list 5f1c09aa
//! stack 0 malloc 0:11b4 0:1263
//! leak 0 1 32 999 31968
//! held 0 0 999 31968 -
//! end
//! ```
//!
//! A `held` line counts the blocks of one stack that those of another point to, and says if they are part of a
//! cycle. `step` lines go round that cycle. Both belong to the `leak` line before them.
//!
//! Text is percent-encoded, `-` stands for an absent field, and an id is defined before it is used.
//! Unknown lines and extra fields are skipped, so that the library may be newer than this reader.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::{FromStr, Split};

use foldhash::HashMap;

use crate::InputError;
use crate::process::Process;
use crate::protocol::{ErrorKind, HEADER, Reason};
use crate::report::{Amount, HeapError, Link, Place};

/// A program or library that was loaded at some time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Module {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
}

/// An address as a module's ELF file has it or, without a module, as the process had it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Site {
    pub module: Option<usize>,
    pub address: u64,
}

#[derive(Debug)]
pub(crate) struct RawStack {
    pub called: Option<String>,
    pub sites: Vec<Site>,
}

/// An index into [`Record::stacks`].
pub(crate) type StackIndex = usize;

#[derive(Debug)]
pub(crate) struct RawRoot {
    pub label: String,
    pub address: u64,
    pub variable: Option<Site>,
}

/// Direct leaks from one stack, and the blocks that only they lead to.
#[derive(Debug)]
pub(crate) struct RawLeak {
    pub stack: StackIndex,
    pub direct: Amount,
    pub indirect: Amount,
    pub held: Vec<Held>,
    /// The stacks on the shortest way from a direct leak back to itself, starting with its own.
    pub cycle: Vec<StackIndex>,
}

/// Indirect leaks from `stack`, to which blocks from `holder` point.
#[derive(Debug)]
pub(crate) struct Held {
    pub holder: StackIndex,
    pub stack: StackIndex,
    pub amount: Amount,
    /// Whether they lead back to the direct leak.
    pub in_cycle: bool,
}

/// What one process had to say at one moment.
#[derive(Debug, Default)]
pub struct Record {
    /// The sender's process ID.
    pub pid: u32,
    /// Why it was sent.
    pub reason: Reason,
    /// The path of the sender's program or, if it is about to run another, the name that it has for that one.
    pub program: String,
    /// The arguments of `program`.
    pub command: Vec<String>,
    /// The file that was executed. For a script, `program` is its interpreter.
    pub executed: String,
    /// The directory that relative paths start from.
    pub directory: PathBuf,
    /// The directories in which `program` is sought, if it is a bare name.
    pub search_path: Option<OsString>,
    /// Why the check could not be made.
    pub failures: Vec<String>,
    /// Why the check may have missed leaks.
    pub(crate) omissions: Vec<String>,
    pub(crate) lsan_options: String,
    pub(crate) modules: Vec<Module>,
    pub(crate) stacks: Vec<RawStack>,
    pub(crate) leaks: Vec<RawLeak>,
    pub(crate) reachable: Vec<(StackIndex, Amount)>,
    pub(crate) errors: Vec<HeapError<StackIndex>>,
    pub(crate) root: Option<RawRoot>,
    pub(crate) links: Vec<Link<StackIndex>>,
    pub(crate) suppressions: String,
}

impl Record {
    /// The first line of a record that carries `token`.
    pub fn first_line(token: &str) -> String {
        format!("{HEADER}{token}\n")
    }

    /// The process that the record is about.
    pub fn process(&self) -> Process {
        Process { pid: self.pid, program: self.program.clone(), command: self.command.clone() }
    }

    /// Reads a whole record.
    pub fn parse(bytes: &[u8]) -> Result<Self, InputError> {
        let fail = |why: &str| InputError(why.to_owned());
        let text = str::from_utf8(bytes).map_err(|_| fail("the record is not text"))?;
        let body = text.strip_suffix("\nend\n").ok_or_else(|| fail("the record was cut short"))?;
        if !body.starts_with(HEADER) {
            return Err(fail("the record is not in a format that this version of tidemark reads"));
        }
        let mut parser = Parser::default();
        for (index, line) in body.split('\n').enumerate().skip(1) {
            parser
                .line(Fields(line.split(' ')))
                .ok_or_else(|| InputError(format!("line {} of the record is damaged", index + 1)))?;
        }
        if parser.has_process { Ok(parser.record) } else { Err(fail("the record names no process")) }
    }
}

/// Every method gives `None` for a damaged line.
#[derive(Default)]
struct Parser {
    record: Record,
    has_process: bool,
    module_ids: HashMap<u64, usize>,
    stack_ids: HashMap<u64, StackIndex>,
}

impl Parser {
    fn line(&mut self, mut fields: Fields) -> Option<()> {
        let (record, stack_ids, module_ids) = (&mut self.record, &mut self.stack_ids, &mut self.module_ids);
        let stack = |field: &str| stack_ids.get(&field.parse().ok()?).copied();
        let site = |field: &str| {
            let (module, address) = field.split_once(':')?;
            let module = optional(module, |id| module_ids.get(&id.parse().ok()?).copied())?;
            Some(Site { module, address: hex(address)? })
        };
        match fields.next()? {
            "process" => {
                record.pid = fields.number()?;
                record.reason = Reason::named(fields.next()?)?;
                record.program = fields.text()?;
                self.has_process = true;
            }
            "command" => record.command = fields.0.map(text).collect::<Option<_>>()?,
            "executed" => record.executed = fields.text()?,
            "directory" => record.directory = fields.bytes()?.into(),
            "search" => record.search_path = Some(fields.bytes()?),
            "module" => {
                module_ids.insert(fields.number()?, record.modules.len());
                let path = fields.bytes()?.into();
                record.modules.push(Module { path, build_id: fields.optional(hex_bytes)? });
            }
            "stack" => {
                stack_ids.insert(fields.number()?, record.stacks.len());
                let called = fields.optional(|name| Some(name.to_owned()))?;
                record.stacks.push(RawStack { called, sites: fields.0.map(site).collect::<Option<_>>()? });
            }
            "leak" => record.leaks.push(RawLeak {
                stack: stack(fields.next()?)?,
                direct: fields.amount()?,
                indirect: fields.amount()?,
                held: Vec::new(),
                cycle: Vec::new(),
            }),
            "held" => record.leaks.last_mut()?.held.push(Held {
                holder: stack(fields.next()?)?,
                stack: stack(fields.next()?)?,
                amount: fields.amount()?,
                in_cycle: fields.next()? == "cycle",
            }),
            "step" => record.leaks.last_mut()?.cycle.push(stack(fields.next()?)?),
            "reachable" => record.reachable.push((stack(fields.next()?)?, fields.amount()?)),
            "error" => record.errors.push(HeapError {
                kind: ErrorKind::named(fields.next()?)?,
                address: hex(fields.next()?)?,
                place: Option::zip(fields.optional_number()?, fields.optional_number()?)
                    .map(|(size, offset)| Place { size, offset }),
                detected: fields.optional(stack)?,
                freed: fields.optional(stack)?,
                allocated: fields.optional(stack)?,
            }),
            "root" => {
                let (label, address) = (fields.text()?, hex(fields.next()?)?);
                record.root = Some(RawRoot { label, address, variable: fields.optional(site)? });
            }
            "link" => record.links.push(Link {
                address: hex(fields.next()?)?,
                size: fields.number()?,
                next_at: fields.optional_number()?,
                allocated: fields.optional(stack)?,
            }),
            "suppressions" => record.suppressions = fields.text()?,
            "options" => record.lsan_options += &(fields.text()? + " "),
            "omission" => record.omissions.push(fields.text()?),
            "failure" => record.failures.push(fields.text()?),
            _ => {}
        }
        Some(())
    }
}

struct Fields<'a>(Split<'a, char>);

impl<'a> Fields<'a> {
    fn next(&mut self) -> Option<&'a str> {
        self.0.next()
    }

    fn number<T: FromStr>(&mut self) -> Option<T> {
        self.next()?.parse().ok()
    }

    fn amount(&mut self) -> Option<Amount> {
        Some(Amount { blocks: self.number()?, bytes: self.number()? })
    }

    fn text(&mut self) -> Option<String> {
        text(self.next()?)
    }

    fn bytes(&mut self) -> Option<OsString> {
        percent_decode(self.next()?).map(OsString::from_vec)
    }

    fn optional<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
        optional(self.next()?, parse)
    }

    fn optional_number<T: FromStr>(&mut self) -> Option<Option<T>> {
        self.optional(|field| field.parse().ok())
    }
}

/// `Some(None)` for an absent field, and `None` for a damaged one.
fn optional<T>(field: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
    if field == "-" { Some(None) } else { parse(field).map(Some) }
}

fn text(field: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&percent_decode(field)?).into_owned())
}

fn hex(field: &str) -> Option<u64> {
    u64::from_str_radix(field, 16).ok()
}

fn hex_byte(text: &str, start: usize) -> Option<u8> {
    u8::from_str_radix(text.get(start..start + 2)?, 16).ok()
}

fn hex_bytes(field: &str) -> Option<Vec<u8>> {
    (0..field.len()).step_by(2).map(|start| hex_byte(field, start)).collect()
}

fn percent_decode(field: &str) -> Option<Vec<u8>> {
    let mut pieces = if field == "-" { "" } else { field }.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        bytes.push(hex_byte(piece, 0)?);
        bytes.extend(&piece.as_bytes()[2..]);
    }
    Some(bytes)
}
