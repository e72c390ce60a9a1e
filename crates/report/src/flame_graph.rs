//! The report as a flame graph: an SVG without scripts, in which width is bytes and callees sit on callers.
//!
//! The stacks are sorted outermost frame first. Those that pass through one box are then neighbours, so the
//! boxes come from splitting slices, and what is too narrow to see is never visited.

use std::io::{self, Write};

use foldhash::HashMap;

use crate::report::{Amount, Frame, Group, Groups, Report};
use crate::wording::{Visible, Xml};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const ROW: f64 = 19.0;
const HEADING: f64 = 44.0;
/// The advance of a 12-pixel monospaced font.
const LETTER: f64 = 7.25;
const NARROWEST: f64 = 0.5;

/// One box of the graph.
struct Bar<'a> {
    name: &'a str,
    amount: Amount,
    depth: usize,
    left: f64,
    width: f64,
}

/// A stack as indices of names, outermost first, and what it allocated.
type Path = (Vec<u32>, Amount);

/// Draws the leaks of `report` and, below them, the reachable memory if that is listed.
pub fn write(out: &mut dyn Write, report: &Report, frames: &[Frame]) -> io::Result<()> {
    let labels: Vec<String> =
        frames.iter().map(|frame| frame.function.clone().unwrap_or_else(|| frame.site())).collect();
    let leaked = match report.leaks.sum(Group::total) {
        total if !report.is_complete() => format!("Incomplete report: {total} known to be leaked"),
        Amount { blocks: 0, .. } => "No leaks".into(),
        total => format!("Leaked: {total}"),
    };
    let mut graphs = vec![(leaked, 8, bars(&report.leaks, &labels))];
    if !report.reachable.is_empty() {
        let title = format!("Reachable: {}", report.reachable.sum(Group::total));
        graphs.push((title, 170, bars(&report.reachable, &labels)));
    }

    let height_of =
        |bars: &[Bar]| HEADING + ROW * bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0) as f64;
    let height = graphs.iter().map(|(_, _, bars)| height_of(bars)).sum::<f64>() + MARGIN;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<style>g:hover rect {{ stroke: #222 }}</style>
<rect width="100%" height="100%" fill="#fcfbf8"/>"##
    )?;
    let mut top = 0.0;
    for (title, hue, bars) in &graphs {
        let baseline = top + 28.0;
        writeln!(
            out,
            r#"<text x="{MARGIN}" y="{baseline}" font-size="16" font-weight="bold">{title}</text>"#
        )?;
        top += height_of(bars);
        for bar in bars {
            draw(out, bar, top, *hue)?;
        }
    }
    writeln!(out, "</svg>")
}

fn bars<'a>(groups: &'a Groups, labels: &'a [String]) -> Vec<Bar<'a>> {
    // Calls from different lines of one function share a box.
    let (mut names, mut indices) = (Vec::new(), HashMap::default());
    let mut index_of = |name: &'a str| {
        *indices.entry(name).or_insert_with(|| {
            names.push(name);
            names.len() as u32 - 1
        })
    };
    let by_frame: Vec<u32> = labels.iter().map(|label| index_of(label)).collect();
    let mut paths: Vec<Path> = Vec::with_capacity(groups.len());
    for (stack, group) in groups.largest_first() {
        let callers = stack.frames.iter().rev().map(|id| by_frame[id.index()]);
        paths.push((callers.chain(stack.called.as_deref().map(&mut index_of)).collect(), group.total()));
    }
    paths.sort_unstable();

    let sum = |paths: &[Path]| paths.iter().fold(Amount::default(), |sum, path| sum + path.1);
    let total = sum(&paths);
    let weight = |amount: Amount| if total.bytes > 0 { amount.bytes } else { amount.blocks } as f64;
    let width = WIDTH - 2.0 * MARGIN;
    let scale = width / weight(total);
    let mut bars = Vec::new();
    let root = Bar { name: "all", amount: total, depth: 0, left: MARGIN, width };
    let mut pending = if paths.is_empty() { vec![] } else { vec![(root, paths.as_slice())] };
    while let Some((bar, paths)) = pending.pop() {
        let depth = bar.depth;
        let mut callees: Vec<(Amount, &str, &[Path])> = paths
            .chunk_by(|a, b| a.0.get(depth) == b.0.get(depth))
            .filter_map(|run| Some((sum(run), names[*run[0].0.get(depth)? as usize], run)))
            .collect();
        callees.sort_by_key(|&(amount, ..)| std::cmp::Reverse(amount));
        let mut left = bar.left;
        for (amount, name, run) in callees {
            let width = weight(amount) * scale;
            if width >= NARROWEST {
                pending.push((Bar { name, amount, depth: depth + 1, left, width }, run));
                left += width;
            }
        }
        bars.push(bar);
    }
    bars
}

fn draw(out: &mut dyn Write, bar: &Bar, bottom: f64, hue: u32) -> io::Result<()> {
    let Bar { left, width, amount, .. } = *bar;
    let top = bottom - ROW * (bar.depth + 1) as f64;
    let name = Visible(bar.name).to_string();
    // A function has the same colour wherever it appears.
    let tint = crc32fast::hash(name.as_bytes());
    let colour = format!("hsl({},78%,{}%)", hue + tint % 40, 66 + tint / 40 % 12);
    let share = 100.0 * width / (WIDTH - 2.0 * MARGIN);
    let drawn = width - (width / 4.0).min(1.0);
    write!(out, "<g><title>{}\n{amount} ({share:.1}%)</title>", Xml(&name))?;
    write!(
        out,
        r#"<rect x="{left:.1}" y="{top}" width="{drawn:.1}" height="{}" fill="{colour}"/>"#,
        ROW - 1.0
    )?;
    if let Some(label) = fitted(&name, amount, ((width - 8.0) / LETTER) as usize) {
        write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, left + 4.0, top + 13.0, Xml(&label))?;
    }
    writeln!(out, "</g>")
}

/// As much as fits in `room` letters: the name and the amount, the name, or the name's start.
fn fitted(name: &str, amount: Amount, room: usize) -> Option<String> {
    let whole =
        [format!("{name} ({amount})"), name.to_owned()].into_iter().find(|text| text.chars().count() <= room);
    whole.or_else(|| (room >= 3).then(|| name.chars().take(room - 1).chain(['…']).collect()))
}
