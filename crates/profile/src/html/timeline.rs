//! Sizes and pauses over time, in SVG.

use std::io::{self, Write};

use crate::profile::{Moment, Profile};
use crate::summary::size;

/// The plot's place in a picture of 1000 by 170. The pauses are in a strip below it.
const LEFT: f64 = 60.0;
const WIDTH: f64 = 910.0;
const BOTTOM: f64 = 125.0;
const HEIGHT: f64 = 115.0;
const STRIP: f64 = 22.0;

/// A step of 1, 2 or 5 times a power of ten that divides `range` into at most `most` parts.
fn round_step(range: f64, most: f64) -> f64 {
    let power = 10f64.powf((range / most).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| range / step <= most)
        .unwrap_or(10.0 * power)
}

pub(super) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (Some(last), Some(footprint)) = (profile.timeline.last(), profile.footprint()) else { return Ok(()) };
    let sizes = |moment: &Moment| [moment.in_use_bytes, moment.heap_bytes, moment.resident_bytes];
    let most = profile.timeline.iter().flat_map(sizes).max().unwrap_or(0).max(1) as f64;
    let end = last.seconds.max(0.001);
    let x = |seconds: f64| LEFT + WIDTH * seconds / end;
    let y = |bytes: f64| BOTTOM - HEIGHT * bytes / most;
    writeln!(
        out,
        r#"<h2>Over time</h2><p><span class="key used">in use</span><span class="key heap">heap</span><span class="key resident">resident</span><span class="key pause">share of time paused</span>{footprint}</p>
<svg id="timeline" viewBox="0 0 1000 170" role="img" aria-label="{footprint}">"#
    )?;
    let step = round_step(most, 4.0);
    for bytes in (0..=4).map(|tick| f64::from(tick) * step).filter(|&bytes| bytes <= most) {
        writeln!(
            out,
            r#"<path class="grid" d="M{LEFT} {y:.1}h{WIDTH}"/><text x="{}" y="{y:.1}" dy="4" text-anchor="end">{}</text>"#,
            LEFT - 6.0,
            size(bytes as i64),
            y = y(bytes),
        )?;
    }
    let step = round_step(end, 8.0);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    for seconds in (0..=8).map(|tick| f64::from(tick) * step).filter(|&seconds| seconds <= end) {
        writeln!(
            out,
            r#"<text x="{:.1}" y="166" text-anchor="middle">{seconds:.decimals$} s</text>"#,
            x(seconds)
        )?;
    }
    for (index, class) in ["used", "heap", "resident"].into_iter().enumerate() {
        write!(out, r#"<polyline class="{class}" points=""#)?;
        for moment in &profile.timeline {
            write!(out, "{:.1},{:.1} ", x(moment.seconds), y(sizes(moment)[index] as f64))?;
        }
        writeln!(out, r#""/>"#)?;
    }
    for pair in profile.timeline.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        let paused = to.pause_seconds - from.pause_seconds;
        if paused > 0.0 {
            let height = (STRIP * paused / (to.seconds - from.seconds)).clamp(1.0, STRIP);
            writeln!(
                out,
                r#"<rect class="pause" x="{:.1}" y="{:.1}" width="{:.1}" height="{height:.1}"><title>{:.2} ms in {}</title></rect>"#,
                x(from.seconds),
                BOTTOM + 4.0 + STRIP - height,
                (x(to.seconds) - x(from.seconds)).max(1.0),
                paused * 1e3,
                tidemark_report::counted(to.pauses.saturating_sub(from.pauses), "pause"),
            )?;
        }
    }
    writeln!(out, "</svg>")
}
