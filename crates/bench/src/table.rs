//! Markdown tables, printed a row at a time as the figures come in.

pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Prints the heading. The first column is `first` wide, and the others hold numbers.
    pub fn new(title: &str, first: usize, columns: &[impl AsRef<str>]) -> Self {
        let widths = columns.iter().skip(1).map(|name| name.as_ref().len().max(15));
        let table = Self { widths: [first].into_iter().chain(widths).collect() };
        println!("\n### {title}\n");
        table.row(columns);
        let rule =
            |(index, &width): (usize, &usize)| "-".repeat(width - 1) + if index == 0 { "-" } else { ":" };
        table.row(&table.widths.iter().enumerate().map(rule).collect::<Vec<_>>());
        table
    }

    pub fn row(&self, cells: &[impl AsRef<str>]) {
        let pad = |(index, (cell, &width)): (usize, (&str, &usize))| match index {
            0 => format!("{cell:<width$}"),
            _ => format!("{cell:>width$}"),
        };
        let cells = cells.iter().map(AsRef::as_ref).zip(&self.widths).enumerate().map(pad);
        println!("| {} |", cells.collect::<Vec<_>>().join(" | "));
    }
}

/// The cells of a row, or nothing if `line` is no row.
pub fn cells(line: &str) -> Option<Vec<&str>> {
    Some(line.trim().strip_prefix('|')?.strip_suffix('|')?.split('|').map(str::trim).collect())
}

/// `value` to three significant digits, or as a whole number.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
