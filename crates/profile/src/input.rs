//! Tells the kinds of file apart, and checks those that are JSON.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::profile::{Amount, FORMAT, Frame, Group, Profile, Stack, VERSION};
use crate::{analysis, protocol};

/// How a snapshot is analysed.
pub struct Options<'a> {
    /// Where to look for separate debug files, besides the system's directory.
    pub debug_directories: Vec<PathBuf>,
    /// Is told often what is being done.
    pub progress: &'a mut dyn FnMut(&str),
}

/// What tells one kind of JSON document from another.
#[derive(Deserialize)]
struct Heading {
    format: Option<String>,
    version: Option<u64>,
    complete: Option<bool>,
}

/// Reads a snapshot, a profile in JSON, or a leak report in JSON that lists reachable memory.
pub fn read(bytes: Vec<u8>, options: &mut Options) -> Result<Profile> {
    if bytes.starts_with(protocol::MAGIC) {
        return analysis::analyse(bytes, options);
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_start();
    match text {
        [] => bail!("it is empty"),
        [b'{', ..] => {}
        [0x1f, 0x8b, ..] => bail!("it is compressed, as a pprof file is; give the file from --json"),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("it is text in UTF-16; convert it to UTF-8"),
        [b'<', ..] => bail!("it is a page or a picture; give the file from --json"),
        _ if protocol::MAGIC.starts_with(&bytes) => bail!("the snapshot is cut short"),
        _ => bail!("it is neither a heap snapshot nor JSON"),
    }
    let profile = match parse(text)? {
        Heading { format: Some(format), version: Some(VERSION), .. } if format == FORMAT => parse(text)?,
        Heading { format: Some(format), version: Some(version), .. } if format == FORMAT => {
            bail!("it is a profile of version {version}, and this tidemark reads version {VERSION}")
        }
        Heading { version: Some(_), complete: Some(_), .. } => parse::<LeakReport>(text)?.into_profile()?,
        _ => bail!("it is JSON, but neither a heap profile nor a leak report"),
    };
    check(&profile)?;
    Ok(profile)
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        let fault = if error.is_eof() { "its JSON is cut short" } else { "its JSON is damaged" };
        anyhow::Error::new(error).context(fault)
    })
}

/// Makes sure that every index leads somewhere, and that no sum of amounts can overflow.
fn check(profile: &Profile) -> Result<()> {
    fn size(amount: Amount) -> i128 {
        i128::from(amount.bytes).abs() + i128::from(amount.objects).abs()
    }
    fn size_of_groups(groups: &[Group]) -> i128 {
        groups
            .iter()
            .map(|it| size(it.own) + i128::from(it.retained_bytes).abs() + size_of_groups(&it.groups))
            .sum()
    }
    let mut sum = size(profile.live) + size(profile.allocated) + i128::from(profile.peak_bytes).abs();
    for holder in &profile.holders {
        sum += size(holder.live) + i128::from(holder.retained_bytes).abs() + size_of_groups(&holder.groups);
    }
    for stack in &profile.stacks {
        ensure!(
            stack.frames.iter().all(|&frame| frame < profile.frames.len())
                && stack.held.iter().all(|held| held.holder < profile.holders.len()),
            "its JSON is damaged: a stack refers to a frame or a holder that is not there"
        );
        sum += size(stack.live) + size(stack.allocated) + i128::from(stack.peak_bytes).abs();
        sum += stack.held.iter().map(|held| size(held.live)).sum::<i128>();
    }
    ensure!(sum < 1 << 60, "its JSON is damaged: its sizes add up to more than any heap has");
    Ok(())
}

/// What `tidemark leaks --reachable --json` writes.
#[derive(Deserialize)]
struct LeakReport {
    version: u64,
    #[serde(default)]
    processes: Vec<CheckedProcess>,
    reachable: Option<Vec<Reachable>>,
}

#[derive(Default, Deserialize)]
struct CheckedProcess {
    pid: u64,
    program: String,
    checked_at: String,
}

#[derive(Deserialize)]
struct Reachable {
    blocks: u32,
    bytes: i64,
    stack: Vec<Frame>,
}

impl LeakReport {
    fn into_profile(self) -> Result<Profile> {
        ensure!(
            self.version == 1,
            "it is a leak report of version {}, and only version 1 is known",
            self.version
        );
        let groups = self.reachable.context("it is a leak report that was made without --reachable")?;
        let process = self.processes.into_iter().next().unwrap_or_default();
        let mut profile = Profile {
            program: process.program,
            pid: process.pid,
            taken_at: process.checked_at,
            sample_interval: 1,
            notes: vec!["a leak report gives the sizes that were asked for, and has no holders".into()],
            ..Profile::new()
        };
        let mut frames = IndexSet::new();
        for group in groups {
            let live = Amount { bytes: group.bytes, objects: group.blocks.into() };
            profile.live.bytes = profile.live.bytes.saturating_add(live.bytes);
            profile.live.objects += live.objects;
            let frames = group.stack.into_iter().map(|frame| frames.insert_full(frame).0).collect();
            profile.stacks.push(Stack { frames, live, ..Stack::default() });
        }
        profile.frames = frames.into_iter().collect();
        Ok(profile)
    }
}
