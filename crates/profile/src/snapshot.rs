//! Decodes the records of a snapshot, which [`crate::protocol`] describes.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::profile::{Amount, Moment};
use crate::protocol::{self, Strength, moved};

const CUT_SHORT: &str = "the snapshot is cut short";
/// No address, size or total is larger, so that adding a few cannot overflow.
const LARGEST: u64 = 1 << 56;

/// What a snapshot says about its process, before all else.
pub struct Process {
    /// The process's id, as it sees that itself.
    pub pid: u64,
    /// The path of its program.
    pub program: String,
    /// The most memory that it has had in use.
    pub peak_bytes: u64,
    pub(crate) peak_time: Duration,
    pub(crate) occasion: String,
    pub(crate) time: Duration,
    pub(crate) interval: u64,
}

impl Process {
    /// Reads only the head of a snapshot.
    pub fn of(snapshot: &[u8]) -> Result<Self> {
        Ok(Reader::open(snapshot)?.0)
    }
}

/// An address in a module's file or, without a module, in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub module: Option<usize>,
    pub address: u64,
}

pub(crate) struct Source {
    pub name: String,
    /// The thread's id and name.
    pub thread: Option<(u64, String)>,
}

/// Objects are known by their addresses, in granules. Counts of objects are in units of [`protocol::ONE_OBJECT`].
pub(crate) enum Record<'a> {
    Module {
        path: &'a [u8],
        build_id: &'a [u8],
    },
    Stack {
        allocated: Amount,
        peak_bytes: i64,
        sites: Vec<Site>,
    },
    Mapping {
        addresses: Range<u64>,
        name: String,
    },
    Moment(Moment),
    Source(Source),
    Root {
        site: Site,
        strength: Strength,
        target: u64,
    },
    /// [`Reader::object`] must be called for each seed, and for each child, before the next record.
    Wave {
        strength: Strength,
        seeds: u64,
    },
    Sample {
        address: u64,
        stack: usize,
        weight: Amount,
    },
    Note(String),
    NoGraph(String),
    End {
        stopped: Duration,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    modules: usize,
    last_root: u64,
    last_object: u64,
    last_sample: u64,
}

pub(crate) struct Object {
    pub address: u64,
    pub granules: u32,
    pub children: u64,
}

impl<'a> Reader<'a> {
    pub fn open(snapshot: &'a [u8]) -> Result<(Process, Self)> {
        let rest = snapshot.strip_prefix(protocol::MAGIC).context("it is not a heap snapshot")?;
        let mut reader = Self { rest, ..Self::default() };
        let version = reader.number()?;
        ensure!(
            version == protocol::VERSION,
            "it is a snapshot of version {version}, and this tidemark reads version {}",
            protocol::VERSION
        );
        ensure!(reader.number()? == protocol::PROCESS, "the snapshot is damaged: it names no process");
        let process = Process {
            pid: reader.number()?,
            program: reader.text()?,
            occasion: reader.text()?,
            time: reader.duration()?,
            interval: reader.number()?,
            peak_bytes: reader.number()?,
            peak_time: reader.duration()?,
        };
        Ok((process, reader))
    }

    /// The next object of a wave. `cross_edge` is given the target of each of its cross edges.
    #[inline(always)]
    pub fn object(&mut self, mut cross_edge: impl FnMut(u64)) -> Result<Object> {
        self.last_object = moved(self.last_object, self.number()?);
        let granules = self.number()?.clamp(1, u32::MAX.into()) as u32;
        loop {
            let number = self.number()?;
            if number % 2 == 1 {
                return Ok(Object { address: self.last_object, granules, children: number / 2 });
            }
            cross_edge(moved(self.last_object, number / 2));
        }
    }

    /// Fails unless what is left is long enough for `count` objects.
    #[inline(always)]
    pub fn expect_objects(&self, count: u64) -> Result<()> {
        ensure!(count <= self.rest.len() as u64, CUT_SHORT);
        Ok(())
    }

    /// The next record. The last is [`Record::End`].
    pub fn record(&mut self) -> Result<Record<'a>> {
        Ok(match self.number()? {
            protocol::WAVE => Record::Wave { strength: self.strength()?, seeds: self.number()? },
            protocol::SAMPLE => {
                self.last_sample = moved(self.last_sample, self.number()?);
                let stack = self.number()? as usize;
                Record::Sample { address: self.last_sample, stack, weight: self.amount()? }
            }
            protocol::ROOT => {
                let (site, strength) = (self.site()?, self.strength()?);
                self.last_root = moved(self.last_root, self.number()?);
                Record::Root { site, strength, target: self.last_root }
            }
            protocol::MODULE => {
                self.modules += 1;
                Record::Module { path: self.bytes()?, build_id: self.bytes()? }
            }
            protocol::STACK => Record::Stack {
                allocated: self.amount()?,
                peak_bytes: self.number()? as i64,
                sites: (0..self.number()?).map(|_| self.site()).collect::<Result<_>>()?,
            },
            protocol::MOMENT => Record::Moment(Moment {
                seconds: self.duration()?.as_secs_f64(),
                in_use_bytes: self.number()?,
                heap_bytes: self.number()?,
                resident_bytes: self.number()?,
                pauses: self.number()?,
                pause_seconds: self.duration()?.as_secs_f64(),
            }),
            protocol::SOURCE => {
                let (name, thread) = (self.text()?, (self.number()?, self.text()?));
                Record::Source(Source { name, thread: Some(thread).filter(|(id, _)| *id != 0) })
            }
            protocol::MAPPING => {
                Record::Mapping { addresses: self.wide_number()?..self.wide_number()?, name: self.text()? }
            }
            protocol::NOTE => Record::Note(self.text()?),
            protocol::NO_GRAPH => Record::NoGraph(self.text()?),
            protocol::END => Record::End { stopped: self.duration()? },
            tag => bail!("the snapshot is damaged: it has a record of the unknown type {tag}"),
        })
    }

    fn strength(&mut self) -> Result<Strength> {
        let strength = Strength::ALL.get(self.number()? as usize);
        strength.copied().context("the snapshot is damaged: a root is of no known kind")
    }

    #[inline(always)]
    fn number(&mut self) -> Result<u64> {
        if let [byte @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok((*byte).into());
        }
        let number = self.wide_number()?;
        ensure!(number < LARGEST, "the snapshot is damaged: a number is too large");
        Ok(number)
    }

    #[inline]
    fn wide_number(&mut self) -> Result<u64> {
        let mut number = 0;
        for (index, &byte) in self.rest.iter().enumerate().take(10) {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(number);
            }
        }
        bail!(if self.rest.len() < 10 { CUT_SHORT } else { "the snapshot is damaged: a number has no end" })
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.number()? as usize;
        self.rest.split_off(..len).context(CUT_SHORT)
    }

    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn duration(&mut self) -> Result<Duration> {
        self.wide_number().map(Duration::from_nanos)
    }

    fn amount(&mut self) -> Result<Amount> {
        Ok(Amount { objects: self.number()? as i64, bytes: self.number()? as i64 })
    }

    fn site(&mut self) -> Result<Site> {
        let module = (self.number()? as usize).checked_sub(1);
        ensure!(
            module.is_none_or(|index| index < self.modules),
            "the snapshot is damaged: an address is in no known module"
        );
        Ok(Site { module, address: self.wide_number()? })
    }
}
