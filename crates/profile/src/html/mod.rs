//! The profile as one page that needs no other file.
//!
//! All of it is written here, so it can be read without scripts. `page.js` only searches and zooms the flame
//! graph. Every name from the program passes through [`escaped`], and none is put into a script.

mod flame_graph;
mod timeline;

use std::io::{self, Write};

use tidemark_report::Visible;

use crate::profile::{Group, Profile};
use crate::summary;

const MOST_HOLDERS: usize = 100;

/// Text that is safe between tags and in a quoted attribute.
fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&Visible(text).to_string()).into_owned()
}

/// Writes the page.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let [subject, totals] = profile.overview().map(|line| escaped(&line));
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>Heap of {subject}</title><style>{style}</style></head>
<body><h1>{headline}</h1><p>{subject}: {totals}</p>"#,
        style = include_str!("page.css"),
        headline = with_code(&escaped(&profile.headline())),
    )?;
    timeline::write(out, profile)?;
    flame_graph::write(out, profile)?;
    holders(out, profile)?;
    for note in &profile.notes {
        writeln!(out, "<p>Note: {}</p>", escaped(note))?;
    }
    writeln!(out, "<script>{}</script></body></html>", include_str!("page.js"))
}

/// Sets what is between backquotes as code.
fn with_code(text: &str) -> String {
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 1 { format!("<code>{part}</code>") } else { part.into() }
    };
    text.split('`').enumerate().map(part).collect()
}

fn holders(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let Some(largest) = profile.holders.first() else { return Ok(()) };
    let tree = Tree { profile, largest: largest.live.bytes };
    let paths = profile.chief_paths();
    writeln!(out, r#"<h2>Holders</h2><div id="holders">"#)?;
    let changed = profile.holders.iter().enumerate().filter(|(_, holder)| holder.live.bytes != 0);
    for (index, holder) in changed.take(MOST_HOLDERS) {
        let mut title = holder.title();
        if let Some(module) = &holder.module {
            title += &format!(" in {module}");
        }
        tree.open(out, holder.live.bytes, &title)?;
        if let Some(path) = paths.get(&index) {
            writeln!(out, "<p>Path: {} {}</p>", escaped(&holder.name), escaped(&summary::path(path)))?;
        }
        tree.groups(out, &holder.groups)?;
        writeln!(out, "</details>")?;
    }
    writeln!(out, "</div>")
}

struct Tree<'a> {
    profile: &'a Profile,
    largest: i64,
}

impl Tree<'_> {
    fn row(&self, bytes: i64, title: &str) -> String {
        let share = bytes as f64 / self.largest.max(1) as f64;
        format!(
            r#"<meter value="{share:.3}"></meter><b>{}</b>{}"#,
            self.profile.change(bytes),
            escaped(title)
        )
    }

    /// Begins a branch, which is unfolded if it is large.
    fn open(&self, out: &mut dyn Write, bytes: i64, title: &str) -> io::Result<()> {
        let open = if bytes > self.largest / 4 { " open" } else { "" };
        writeln!(out, "<details{open}><summary>{}</summary>", self.row(bytes, title))
    }

    fn groups(&self, out: &mut dyn Write, groups: &[Group]) -> io::Result<()> {
        for group in groups.iter().filter(|group| group.retained_bytes != 0) {
            if group.groups.is_empty() {
                writeln!(out, "<div>{}</div>", self.row(group.retained_bytes, &group.title()))?;
            } else {
                self.open(out, group.retained_bytes, &group.title())?;
                self.groups(out, &group.groups)?;
                writeln!(out, "</details>")?;
            }
        }
        Ok(())
    }
}
