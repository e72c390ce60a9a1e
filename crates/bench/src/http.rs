//! A Crystal HTTP server with half a million live records, under `wrk` on the loopback interface.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};

use crate::lab::{Lab, repository};
use crate::race::{Contender, Sample, race_by};
use crate::table::{Table, rounded};

pub const SECONDS: u32 = 20;

/// `wrk` leaves requests that time out from its percentiles, so none may.
const LOAD: [&str; 4] = ["--threads=1", "--connections=16", "--timeout=60s", "--latency"];

pub fn run(lab: &Lab, seconds: u32) -> Result<()> {
    lab.build(&[])?;
    let contenders =
        lab.collector_modes(&lab.compile_crystal(&repository().join("bench/http_server.cr"))?)?;
    let columns = ["Collector", "Requests a second", "99% within, ms", "Longest, ms", "Peak, MB"];
    let table = Table::new("An HTTP server with half a million live records", 26, &columns);
    let results = race_by(&contenders, lab.rounds, |server| measure(lab, server, seconds).map(Some))?;
    for (contender, runs) in contenders.iter().zip(results) {
        let [rate, most, longest] = ["rate", "p99_ms", "max_ms"].map(|name| rounded(runs.median(name)));
        table.row(&[&contender.label, &rate, &most, &longest, &rounded(runs.peak_mb())]);
    }
    Ok(())
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn measure(lab: &Lab, contender: &Contender, seconds: u32) -> Result<Sample> {
    let mut server = Server(contender.command().stdout(Stdio::piped()).spawn()?);
    let mut line = String::new();
    BufReader::new(server.0.stdout.as_mut().expect("it is piped")).read_line(&mut line)?;
    let port: u16 = line.trim().parse().with_context(|| format!("{} printed no port", contender.label))?;

    let (duration, address) = (format!("--duration={seconds}s"), format!("http://127.0.0.1:{port}/"));
    let report = lab.tool("wrk", &[&LOAD[..], &[&duration, &address]].concat())?;
    ensure!(
        !report.contains("Socket errors") && !report.contains("Non-2xx"),
        "requests to {} failed:\n{report}",
        contender.label
    );
    let status = fs::read_to_string(format!("/proc/{}/status", server.0.id()))?;
    Ok(Sample::of([
        ("rate", word(&report, "Requests/sec:", 1)?.parse()?),
        ("p99_ms", milliseconds(word(&report, "99%", 1)?)?),
        ("max_ms", milliseconds(word(&report, "Latency", 3)?)?),
        ("peak_kb", word(&status, "VmHWM:", 1)?.parse()?),
    ]))
}

/// The word at `index` in the first line that starts with `label`.
fn word<'a>(text: &'a str, label: &str, index: usize) -> Result<&'a str> {
    let line = text.lines().find(|line| line.trim_start().starts_with(label));
    line.and_then(|line| line.split_whitespace().nth(index))
        .with_context(|| format!("no {label} in:\n{text}"))
}

fn milliseconds(time: &str) -> Result<f64> {
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3), ("m", 60e3)];
    let scaled = |(unit, factor)| Some(time.strip_suffix(unit)?.parse::<f64>().ok()? * factor);
    units.into_iter().find_map(scaled).with_context(|| format!("`{time}` is not a time"))
}
