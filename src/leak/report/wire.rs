//! Writes a record in the form that `tidemark-report` reads, and documents.

use super::protocol::HEADER;
use super::{Entry, HeapError, Output, Record, function_name, surroundings};
use crate::array::Array;
use crate::unwind::modules::Site;
use crate::unwind::{DEPOT, Depot, StackId};
use core::fmt::{self, Display, Write};

/// If memory runs out, the text lacks its last line, which the reader takes for an error.
pub fn encode(record: &Record, token: &[u8]) -> Output {
    let depot = DEPOT.lock();
    let mut encoder =
        Encoder { out: Output(Array::new()), depot: &depot, modules: Array::new(), stacks: Array::new() };
    let _ = encoder.record(record, token);
    encoder.out
}

struct Encoder<'a> {
    out: Output,
    depot: &'a Depot,
    /// Which modules, and which stacks, have had their line.
    modules: Array<bool>,
    stacks: Array<bool>,
}

impl Encoder<'_> {
    fn record(&mut self, record: &Record, token: &[u8]) -> fmt::Result {
        self.out.write_str(HEADER)?;
        self.out.bytes(token)?;
        let program = Escaped(self.depot.modules.program().to_bytes());
        writeln!(self.out, "\nprocess {} {} {program}", crate::sys::process_id(), record.reason)?;
        write_command(&mut self.out, surroundings::arguments())?;
        let [directory, executed, _] = surroundings::paths().map(|path| Escaped(path.to_bytes()));
        writeln!(self.out, "directory {directory}\nexecuted {executed}")?;
        for entry in record.entries() {
            self.entry(entry)?;
        }
        self.out.write_str("end\n")
    }

    fn entry(&mut self, entry: Entry) -> fmt::Result {
        match entry {
            Entry::Leak { stack, direct: a, indirect: b } => {
                let stack = self.stack(Some(stack))?;
                writeln!(self.out, "leak {stack} {} {} {} {}", a.blocks, a.bytes, b.blocks, b.bytes)
            }
            Entry::Held { holder, stack, amount, in_cycle } => {
                let (holder, stack) = (self.stack(Some(holder))?, self.stack(Some(stack))?);
                let cycle = Optional(in_cycle.then_some("cycle"));
                writeln!(self.out, "held {holder} {stack} {} {} {cycle}", amount.blocks, amount.bytes)
            }
            Entry::Step(stack) => {
                let stack = self.stack(Some(stack))?;
                writeln!(self.out, "step {stack}")
            }
            Entry::Reachable { stack, amount } => {
                let stack = self.stack(Some(stack))?;
                writeln!(self.out, "reachable {stack} {} {}", amount.blocks, amount.bytes)
            }
            Entry::Error(HeapError { kind, address, block, stacks: [a, b, c] }) => {
                let (a, b, c) = (self.stack(a)?, self.stack(b)?, self.stack(c)?);
                let size = Optional(block.map(|(_, size)| size));
                let offset = Optional(block.map(|(start, _)| address.wrapping_sub(start) as isize));
                writeln!(self.out, "error {} {address:x} {size} {offset} {a} {b} {c}", kind.name())
            }
            Entry::Root { label, address } => {
                let variable = self.depot.modules.containing(address).map(|module| module.site(address));
                variable.map_or(Ok(()), |site| self.define_module(site))?;
                let label = label.text();
                writeln!(
                    self.out,
                    "root {} {address:x} {}",
                    Escaped(label.as_c_str().to_bytes()),
                    Optional(variable)
                )
            }
            Entry::Link { address, size, offset, stack } => {
                let stack = self.stack(stack)?;
                writeln!(self.out, "link {address:x} {size} {} {stack}", Optional(offset))
            }
            Entry::Suppressions(text) => writeln!(self.out, "suppressions {}", Escaped(text)),
            Entry::Options(text) => writeln!(self.out, "options {}", Escaped(text)),
            Entry::Omission(why) => writeln!(self.out, "omission {}", Escaped(why.as_bytes())),
            Entry::Failure(why) => writeln!(self.out, "failure {}", Escaped(why.as_bytes())),
        }
    }

    /// Defines a stack unless that has been done, and returns its number.
    fn stack(&mut self, stack: Option<StackId>) -> Result<Optional<u32>, fmt::Error> {
        let (Some(stack), depot) = (stack, self.depot) else { return Ok(Optional(None)) };
        if is_first_use(&mut self.stacks, stack.0 as usize)? {
            for site in depot.expand(stack).1 {
                self.define_module(site)?;
            }
            let (function, sites) = depot.expand(stack);
            write!(self.out, "stack {} {}", stack.0, function_name(function))?;
            for site in sites {
                write!(self.out, " {site}")?;
            }
            self.out.write_char('\n')?;
        }
        Ok(Optional(Some(stack.0)))
    }

    fn define_module(&mut self, site: Site) -> fmt::Result {
        let Some(index) = site.parts().0 else { return Ok(()) };
        if !is_first_use(&mut self.modules, index)? {
            return Ok(());
        }
        let (path, build_id) = (self.depot.modules.path(index), self.depot.modules.build_id(index));
        write!(self.out, "module {index} {} ", Escaped(path.to_bytes()))?;
        for byte in build_id {
            write!(self.out, "{byte:02x}")?;
        }
        self.out.write_str(if build_id.is_empty() { "-\n" } else { "\n" })
    }
}

/// Sets a flag, and returns whether it was clear.
fn is_first_use(flags: &mut Array<bool>, index: usize) -> Result<bool, fmt::Error> {
    flags.extend_to(index + 1, false).or(Err(fmt::Error))?;
    Ok(!core::mem::replace(&mut flags[index], true))
}

/// Writes the line that has a process's arguments, cut short if they are long.
pub fn write_command<'a>(out: &mut impl Write, arguments: impl Iterator<Item = &'a [u8]>) -> fmt::Result {
    out.write_str("command")?;
    let mut room = surroundings::LONGEST_COMMAND;
    for argument in arguments {
        write!(out, " {}", Escaped(&argument[..argument.len().min(room)]))?;
        room = room.saturating_sub(argument.len() + 1);
        if room == 0 {
            break;
        }
    }
    out.write_char('\n')
}

impl Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (module, address) = self.parts();
        write!(out, "{}:{address:x}", Optional(module))
    }
}

struct Optional<T>(Option<T>);

impl<T: Display> Display for Optional<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(out),
            None => out.write_char('-'),
        }
    }
}

/// Any bytes as one field of printable ASCII.
pub struct Escaped<'a>(pub &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            b"" => out.write_str("-"),
            b"-" => out.write_str("%2D"),
            bytes => bytes.iter().try_for_each(|&byte| match byte {
                b'!'..=b'~' if byte != b'%' => out.write_char(byte.into()),
                _ => write!(out, "%{byte:02X}"),
            }),
        }
    }
}
