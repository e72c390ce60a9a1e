//! Snapshots that are made by hand, and then damaged.

use std::io::sink;

use crate::protocol::{self, Strength};
use crate::{Options, Profile, html, pprof, read, text};

/// A variable holds a list of two objects, of which the stack has a copy. A doubtful word holds a third.
fn snapshot() -> Vec<u8> {
    const NOWHERE: [u64; 2] = [0, 0];
    let name = |letter| [1, u64::from(letter)];
    let source = |letter| [&[protocol::SOURCE][..], &name(letter), &[0, 0]].concat();
    // A distance of n granules upwards is written 2n. An object ends with 1, and 2 more for each child.
    let root = |strength: Strength, distance| {
        [&[protocol::ROOT][..], &NOWHERE, &[strength as u64, distance]].concat()
    };
    let numbers = [
        &[protocol::VERSION, protocol::PROCESS, 7, 0, 0, 100, 1, 112, 50][..],
        &[protocol::STACK, 100, 112, 112, 1, 0, 99],
        &[protocol::MOMENT, 100, 112, 120, 127, 1, 10],
        &[protocol::SAMPLE, 4, 0, 100, 32],
        &source(b's'),
        &root(Strength::Transient, 4),
        &source(b'v'),
        &root(Strength::Variable, 1),
        &root(Strength::Doubtful, 6),
        &[protocol::WAVE, Strength::Variable as u64, 1],
        &[2, 1, 3],
        &[2, 2, 1],
        &[protocol::WAVE, Strength::Doubtful as u64, 1],
        &[4, 4, 2 * 3, 1],
        &[protocol::END, 5],
    ];
    protocol::MAGIC.iter().copied().chain(numbers.concat().into_iter().map(|number| number as u8)).collect()
}

fn open(bytes: &[u8]) -> anyhow::Result<Profile> {
    read(bytes.to_vec(), &mut Options { debug_directories: Vec::new(), progress: &mut |_| {} })
}

#[test]
fn an_object_is_credited_to_the_strongest_root_that_reaches_it() {
    let profile = open(&snapshot()).unwrap();
    let holders: Vec<_> =
        profile.holders.iter().map(|it| (it.title(), it.live.bytes, it.retained_bytes)).collect();
    assert_eq!(holders, [("a doubtful word in v".into(), 64, 64), ("v".into(), 48, 48)]);
    let path: Vec<_> = profile.stacks[0].held[0].path.iter().map(|step| step.size).collect();
    assert_eq!(path, [16, 32]);
}

#[test]
fn without_a_graph_the_samples_count_as_alive() {
    let mut bytes = snapshot();
    let end = bytes.len() - 2;
    bytes.splice(end..end, [protocol::NO_GRAPH as u8, 0]);
    let profile = open(&bytes).unwrap();
    assert_eq!((profile.live.bytes, profile.holders.len(), profile.notes.len()), (32, 0, 1));
}

fn text_of(profile: &Profile) -> String {
    let mut text = Vec::new();
    text::write(&mut text, profile, 4).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn no_estimate_is_shown_as_less_than_what_is_alive() {
    let mut profile = open(&snapshot()).unwrap();
    profile.peak_bytes = 100;
    profile.allocated.bytes = 90;
    assert!(text_of(&profile).contains("112 B alive in 3 objects; peak 112 B at 0.0 s; 112 B allocated"));
}

#[test]
fn a_heap_that_was_emptied_before_the_end_gets_advice() {
    for (taken_at, peak_bytes, is_advised) in
        [("exit", 1 << 30, true), ("exit", 4 << 20, false), ("a request", 1 << 30, false)]
    {
        let profile = Profile { taken_at: taken_at.into(), peak_bytes, ..open(&snapshot()).unwrap() };
        assert_eq!(text_of(&profile).contains("--pid"), is_advised);
    }
}

#[test]
fn profiles_in_the_wrong_order_are_pointed_out() {
    let at = |seconds| Profile { seconds, ..open(&snapshot()).unwrap() };
    assert!(text_of(&at(1.0).growth_since(at(2.0)).unwrap()).contains("swap them"));
    assert!(at(2.0).growth_since(at(1.0)).unwrap().notes.is_empty());
}

#[test]
fn json_in_utf_16_is_refused_by_name() {
    assert!(open(b"\xff\xfe{\0}\0").is_err_and(|error| error.to_string().contains("UTF-16")));
}

#[test]
fn damage_gives_an_error_or_a_profile_that_can_be_written() {
    let (snapshot, mut json) = (snapshot(), Vec::new());
    open(&snapshot).unwrap().write_json(&mut json).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let mut readable = 0;
    for whole in [&snapshot, &json] {
        for len in 0..whole.len() - 1 {
            assert!(open(&whole[..len]).is_err(), "{len}");
        }
        for _ in 0..3000 {
            let mut bytes = whole.clone();
            let (at, byte) = (random.usize(..bytes.len()), random.u8(..));
            let filler = [byte, byte % 16, b'0' + byte % 10, b'-'][random.usize(..4)];
            let count = if random.bool() { 1 } else { random.usize(..20) };
            bytes.splice(at..=at, vec![filler; count]);
            let Ok(profile) = open(&bytes) else { continue };
            let growth = open(&bytes).unwrap().growth_since(open(whole).unwrap());
            for profile in growth.iter().chain([&profile]) {
                text::write(&mut sink(), profile, 4).unwrap();
                html::write(&mut sink(), profile).unwrap();
                pprof::write(&mut sink(), profile).unwrap();
            }
            readable += 1;
        }
    }
    assert!(readable > 100);
}
