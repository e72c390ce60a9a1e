//! Flame graphs as nested boxes, with the outermost caller on top.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::escaped;
use crate::profile::{Frame, Profile, Stack};
use crate::summary::size;

/// Browsers flatten elements that are nested 512 deep, and a frame takes two.
const DEEPEST: usize = 200;
/// Frames below this part of the whole are left out, or below a larger part if there would be too many.
const NEGLIGIBLE: i64 = 10_000;
const MOST_BOXES: usize = 20_000;

#[derive(Default)]
struct Call<'a> {
    bytes: i64,
    callees: BTreeMap<&'a str, Call<'a>>,
}

impl<'a> Call<'a> {
    fn tree(profile: &Profile, names: &'a [String], bytes: fn(&Stack) -> i64) -> Self {
        let mut root = Self::default();
        for stack in profile.stacks.iter().filter(|stack| bytes(stack) > 0) {
            let mut call = &mut root;
            call.bytes += bytes(stack);
            for &frame in stack.frames.iter().take(DEEPEST).rev() {
                call = call.callees.entry(&names[frame]).or_default();
                call.bytes += bytes(stack);
            }
        }
        root
    }

    fn shown(&self, least: i64) -> impl Iterator<Item = (&&'a str, &Self)> {
        self.callees.iter().filter(move |(_, callee)| callee.bytes >= least)
    }

    fn boxes(&self, least: i64) -> usize {
        1 + self.shown(least).map(|(_, callee)| callee.boxes(least)).sum::<usize>()
    }

    fn write(&self, out: &mut dyn Write, name: &str, callers_bytes: i64, least: i64) -> io::Result<()> {
        let width = 100.0 * self.bytes as f64 / callers_bytes as f64;
        let hue = 170 + name.bytes().fold(0, |hash, byte| (hash * 31 + u32::from(byte)) % 61);
        write!(
            out,
            r#"<div class="frame" style="width:{width:.3}%" data-bytes="{}"><button style="--hue:{hue}" title="{name}: {}">{name}</button><div>"#,
            self.bytes,
            size(self.bytes),
            name = escaped(name),
        )?;
        for (name, callee) in self.shown(least) {
            callee.write(out, name, self.bytes, least)?;
        }
        write!(out, "</div></div>")
    }
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let names: Vec<_> = profile.frames.iter().map(Frame::name).collect();
    let mut graphs = vec![
        (if profile.difference { "Grown" } else { "Alive" }, Call::tree(profile, &names, |it| it.live.bytes)),
        ("At the peak", Call::tree(profile, &names, |stack| stack.peak_bytes)),
        ("Allocated in all", Call::tree(profile, &names, |stack| stack.allocated.bytes)),
    ];
    graphs.retain(|(_, root)| root.bytes > 0);
    write!(out, r#"<h2>Allocation stacks</h2><p><select id="measure" aria-label="What to show">"#)?;
    for (title, root) in &graphs {
        write!(out, "<option>{title}: {}</option>", size(root.bytes))?;
    }
    writeln!(
        out,
        r#"</select> <input id="search" type="search" placeholder="Search for a function" aria-label="Search">
<output id="found"></output> Click a frame to zoom in, and the top one to zoom out.</p>"#
    )?;
    for (index, (_, root)) in graphs.iter().enumerate() {
        let mut least = (root.bytes / NEGLIGIBLE).max(1);
        while root.boxes(least) > MOST_BOXES {
            least *= 2;
        }
        write!(out, r#"<div class="flames"{}>"#, if index > 0 { " hidden" } else { "" })?;
        root.write(out, "all", root.bytes, least)?;
        writeln!(out, "</div>")?;
    }
    Ok(())
}
