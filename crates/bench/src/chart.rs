//! Draws the workloads' speed-ups as a bar chart, from the table that the benchmark printed.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use crate::table::cells;
use crate::workloads::{MEAN, NAME, SPEED};

const WIDTH: f64 = 720.0;
const LEFT: f64 = 150.0;
const RIGHT: f64 = 64.0;
const TOP: f64 = 48.0;
const ROW: f64 = 22.0;

/// Its own background keeps the chart readable on light and dark pages alike.
pub fn draw(markdown: &str) -> Result<String> {
    let mut bars = speed_ups(markdown)?;
    bars.sort_by(|a, b| (a.0 == MEAN).cmp(&(b.0 == MEAN)).then(b.1.total_cmp(&a.1)));
    let scale = (WIDTH - LEFT - RIGHT) / bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let bottom = TOP + ROW * bars.len() as f64;
    let height = bottom + 30.0;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold">Speed over Boehm's collector, on the same binaries</text>
"##
    );
    for (index, &(name, speed)) in bars.iter().enumerate() {
        let (top, length) = (TOP + ROW * index as f64, speed * scale);
        let (colour, weight) = if name == MEAN { ("#0b4f6c", "bold") } else { ("#3aa6b9", "normal") };
        let name = name.replace('&', "&amp;").replace('<', "&lt;");
        writeln!(
            svg,
            r#"<g font-weight="{weight}" transform="translate({LEFT} {top})"><text x="-8" y="13" text-anchor="end">{name}</text><rect width="{length:.1}" height="17" fill="{colour}"/><text x="{:.1}" y="13">{speed:.2}x</text></g>"#,
            length.max(scale) + 6.0
        )?;
    }
    let boehm = LEFT + scale;
    writeln!(
        svg,
        r##"<path d="M{boehm:.1} {}V{bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>
<text x="{boehm:.1}" y="{}" text-anchor="middle">Boehm</text>
</svg>"##,
        TOP - 5.0,
        bottom + 16.0
    )?;
    Ok(svg)
}

fn speed_ups(markdown: &str) -> Result<Vec<(&str, f64)>> {
    let mut lines = markdown.lines().map(cells);
    let column = lines
        .find_map(|row| row.filter(|row| row[0] == NAME)?.iter().position(|&cell| cell == SPEED))
        .with_context(|| format!("there is no table with the columns {NAME} and {SPEED}"))?;
    let mut bars = Vec::new();
    for row in lines.skip(1).map_while(|row| row) {
        let speed = row.get(column).and_then(|cell| cell.trim_matches(['*', 'x']).parse().ok());
        bars.push((row[0].trim_matches('*'), speed.with_context(|| format!("{} has no {SPEED}", row[0]))?));
    }
    ensure!(!bars.is_empty(), "the table has no rows");
    Ok(bars)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_found_within_a_page() {
        let page = "| Other | x |\n|-|-|\n\n| Workload | s | Speed-up |\r\n|-|-:|-:|\r\n| lru | 1 | 2.50x |\n\n| a | b |";
        assert_eq!(speed_ups(page).unwrap(), [("lru", 2.5)]);
        assert!(draw(page).unwrap().contains(">2.50x<"));
        assert!(draw("no table").is_err());
    }
}
