//! The profile as text that fits a screen, with the answer first.

use std::io::{self, Write};

use indexmap::IndexMap;
use tidemark_report::Visible;

use crate::profile::{Frame, Holder, Profile, Stack};
use crate::summary::{self, Origins, size};
use crate::symbols::file_name;

const WIDTH: usize = 120;
/// The longest name of a function. Those of C++ can run to pages.
const LONGEST_NAME: usize = 60;
/// Entries below this part of a list's largest are left out, unless all are wanted.
const NEGLIGIBLE: i64 = 500;

/// Writes the `top` largest entries of each list. With zero it writes all, and shortens no line.
pub fn write(out: &mut dyn Write, profile: &Profile, top: usize) -> io::Result<()> {
    let mut text = Text { out, profile, top, origins: Origins::new(profile) };
    writeln!(text.out, "{}\n", Visible(&profile.headline()))?;
    for line in profile.overview().into_iter().chain(profile.footprint()) {
        text.line(&line)?;
    }
    text.holders("Held by", |holder| !holder.doubtful)?;
    text.holders("Held only by a doubtful word, which points inside an object", |holder| holder.doubtful)?;
    text.stacks(if profile.difference { "Grown, by stack" } else { "Alive, by stack" }, |it| it.live.bytes)?;
    if profile.difference {
        text.stacks("Shrunk, by stack", |stack| -stack.live.bytes)?;
    } else {
        text.stacks("At the peak, by stack", |stack| stack.peak_bytes)?;
    }
    text.stacks("Allocated in all, by stack", |stack| stack.allocated.bytes)?;
    if profile.sample_interval > 1 {
        let interval = size(profile.sample_interval as i64);
        writeln!(text.out, "\nHolders are exact. Stacks are estimated from one sample in {interval}.")?;
    }
    if profile.was_emptied() {
        writeln!(
            text.out,
            "note: little was left at the end; `--pid` shows the holders while the program runs"
        )?;
    }
    for note in &profile.notes {
        writeln!(text.out, "note: {}", Visible(note))?;
    }
    Ok(())
}

struct Text<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    top: usize,
    origins: Origins,
}

impl Text<'_> {
    fn shortened(&self, text: &str, width: usize) -> String {
        match text.char_indices().nth(width - 3) {
            Some((end, _)) if self.top > 0 && text.chars().count() > width => format!("{}...", &text[..end]),
            _ => text.to_owned(),
        }
    }

    fn line(&mut self, line: &str) -> io::Result<()> {
        let line = self.shortened(&Visible(line).to_string(), WIDTH);
        writeln!(self.out, "{line}")
    }

    /// Writes a list's title, if it has entries, and returns those to show.
    fn select<T>(&mut self, title: &str, mut entries: Vec<(i64, T)>) -> io::Result<Vec<(i64, T)>> {
        entries.retain(|&(bytes, _)| bytes > 0);
        entries.sort_by_key(|&(bytes, _)| -bytes);
        let Some(&(largest, _)) = entries.first() else { return Ok(entries) };
        let all = entries.len();
        if self.top > 0 {
            entries.truncate(self.top);
            entries.retain(|&(bytes, _)| bytes >= largest / NEGLIGIBLE);
        }
        match entries.len() {
            shown if shown < all => writeln!(self.out, "\n{title} ({shown} of {all}):")?,
            _ => writeln!(self.out, "\n{title}:")?,
        }
        Ok(entries)
    }

    fn holders(&mut self, title: &str, is_wanted: impl Fn(&Holder) -> bool) -> io::Result<()> {
        let profile = self.profile;
        let paths = profile.chief_paths();
        let wanted = profile.holders.iter().enumerate().filter(|(_, holder)| is_wanted(holder));
        let entries = wanted.map(|(index, holder)| (holder.live.bytes, (index, holder))).collect();
        for (bytes, (index, holder)) in self.select(title, entries)? {
            let mut line = format!("{:>10}  {}", profile.change(bytes), holder.name);
            if let Some(module) = &holder.module {
                line += &format!(" in {module}");
            }
            line += &format!(", {}", summary::objects(holder.live));
            if holder.retained_bytes < bytes - bytes / 100 {
                line += &format!("; {} by it alone", profile.change(holder.retained_bytes));
            }
            self.line(&line)?;
            if let Some(path) = paths.get(&index) {
                self.line(&format!("{:12}{}", "", summary::path(path)))?;
            }
        }
        Ok(())
    }

    fn stacks(&mut self, title: &str, bytes: impl Fn(&Stack) -> i64) -> io::Result<()> {
        let profile = self.profile;
        // Stacks that differ only in frames that are not shown make one entry.
        let mut totals = IndexMap::<&[usize], i64>::new();
        for stack in &profile.stacks {
            let frames = if self.top == 0 { &stack.frames } else { self.origins.own_frames(stack) };
            *totals.entry(frames).or_default() += bytes(stack);
        }
        let entries = totals.into_iter().map(|(frames, bytes)| (bytes, frames)).collect();
        for (bytes, frames) in self.select(title, entries)? {
            let mut names: Vec<_> = frames.iter().map(|&frame| self.frame(&profile.frames[frame])).collect();
            names.dedup();
            let calls = if names.is_empty() { "(no stack)".into() } else { names.join(" < ") };
            self.line(&format!("{:>10}  {calls}", size(bytes)))?;
        }
        Ok(())
    }

    fn frame(&self, frame: &Frame) -> String {
        let name = self.shortened(&frame.name(), LONGEST_NAME);
        match (&frame.file, frame.line) {
            (Some(file), Some(line)) => {
                format!("{name} ({}:{line})", file_name(file))
            }
            _ => name,
        }
    }
}
