//! The profile in pprof's form: a gzipped protocol buffer, with the sample types of Go's heap profiles.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;

use crate::profile::{Amount, Profile};

// These have the fields of pprof's `profile.proto` that are used here. A text is an index into `strings`.

#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

const SAMPLE_TYPES: [(&str, &str); 5] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
    ("peak_space", "bytes"),
];

/// Writes `profile`. Live memory has its holder as the tag `holder`.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut strings = IndexSet::from([String::new()]);
    let mut intern = |text: &str| strings.insert_full(text.to_owned()).0 as u64;
    let mut document = Document {
        sample_types: SAMPLE_TYPES
            .map(|(name, unit)| ValueType { name: intern(name), unit: intern(unit) })
            .into(),
        mappings: vec![Mapping { id: 1, file: intern(&profile.program), has_functions: true }],
        period_type: Some(ValueType { name: intern("space"), unit: intern("bytes") }),
        period: profile.sample_interval,
        default_sample_type: intern("inuse_space"),
        ..Document::default()
    };
    for (id, frame) in (1..).zip(&profile.frames) {
        let file = intern(frame.file.as_deref().unwrap_or_default());
        document.functions.push(Function { id, name: intern(&frame.name()), file });
        let lines = vec![Line { function: id, line: frame.line.unwrap_or(0) }];
        document.locations.push(Location { id, mapping: 1, lines });
    }
    for stack in &profile.stacks {
        let mut add = |allocated: Amount, live: Amount, peak_bytes, labels| {
            let locations = stack.frames.iter().map(|&frame| frame as u64 + 1).collect();
            let values = vec![allocated.objects, allocated.bytes, live.objects, live.bytes, peak_bytes];
            document.samples.push(Sample { locations, values, labels });
        };
        let mut without_holder = stack.live;
        for held in &stack.held {
            let label = Label { key: intern("holder"), text: intern(&profile.holders[held.holder].title()) };
            add(Amount::default(), held.live, 0, vec![label]);
            without_holder += -held.live;
        }
        add(stack.allocated, without_holder, stack.peak_bytes, Vec::new());
    }
    document.strings = strings.into_iter().collect();
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&document.encode_to_vec())?;
    gzip.try_finish()
}
