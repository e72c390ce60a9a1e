//! The `TIDEMARK_*` environment variables. They are read once, at the first call.

#![forbid(unsafe_code)]

use crate::sys::{self, print};
use core::ffi::CStr;
use core::time::Duration;

/// When minor collections are used.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Generations {
    /// Never, and writes are not tracked for any purpose.
    Off,
    WhereTheyPay,
    /// Nearly always, for tests.
    Always,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub log: bool,
    pub verify: bool,
    /// Collect at every so many allocations; zero for no such stress.
    pub stress: usize,
    /// Whether short pauses are asked for, and how short.
    pub incremental: bool,
    pub pause_goal: Duration,
    pub huge_pages: bool,
    pub generations: Generations,
    /// Whether the user vouches for writes to pinned pages, and for the program's own seccomp filters.
    pub ignore_pins: bool,
    pub ignore_seccomp: bool,
    /// Zero leaves the number to the collector.
    pub markers: usize,
    /// Zero for no limit.
    pub heap_limit: usize,
    /// The heap grows to this many bytes before it collects.
    pub least_heap: usize,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        log: false,
        verify: false,
        stress: 0,
        incremental: false,
        pause_goal: Duration::from_millis(1),
        huge_pages: true,
        generations: Generations::WhereTheyPay,
        ignore_pins: false,
        ignore_seccomp: false,
        markers: 0,
        heap_limit: 0,
        least_heap: 4 << 20,
    };

    pub fn from_environment() -> Self {
        const SIZE: &str = "a size such as 65536, 512K, 64M or 2G";
        let generations = |text: &[u8]| match text {
            b"always" => Some(Generations::Always),
            _ => flag(text).map(|on| if on { Generations::WhereTheyPay } else { Generations::Off }),
        };
        let pause_goal =
            read(c"TIDEMARK_PAUSE_GOAL", "a number of milliseconds, such as 5 or 0.5", milliseconds)
                .filter(|goal| !goal.is_zero());
        Self {
            pause_goal: pause_goal.unwrap_or(Self::DEFAULT.pause_goal),
            log: read(c"TIDEMARK_LOG", "0 or 1", flag).unwrap_or_default(),
            verify: read(c"TIDEMARK_VERIFY", "0 or 1", flag).unwrap_or_default(),
            stress: read(c"TIDEMARK_STRESS", "a number of allocations", count).unwrap_or_default(),
            incremental: read(c"TIDEMARK_INCREMENTAL", "0 or 1", flag).unwrap_or(pause_goal.is_some()),
            huge_pages: read(c"TIDEMARK_HUGE_PAGES", "0 or 1", flag).unwrap_or(true),
            generations: read(c"TIDEMARK_GENERATIONS", "0, 1 or always", generations)
                .unwrap_or(Generations::WhereTheyPay),
            ignore_pins: read(c"TIDEMARK_IGNORE_PINS", "0 or 1", flag).unwrap_or_default(),
            ignore_seccomp: read(c"TIDEMARK_IGNORE_SECCOMP", "0 or 1", flag).unwrap_or_default(),
            markers: read(c"TIDEMARK_MARKERS", "a number of threads", count).unwrap_or_default(),
            heap_limit: read(c"TIDEMARK_HEAP_LIMIT", SIZE, size).unwrap_or_default(),
            least_heap: read(c"TIDEMARK_MIN_HEAP", SIZE, size).unwrap_or(Self::DEFAULT.least_heap),
        }
    }
}

/// A variable's value. An empty one is unset, and a bad one is reported and ignored.
pub fn read<T>(name: &CStr, expected: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let text = sys::variable(name).map(<[u8]>::trim_ascii).filter(|text| !text.is_empty())?;
    parse(text).or_else(|| {
        let (name, text) = (name.to_bytes().escape_ascii(), text[..text.len().min(60)].escape_ascii());
        print::line(format_args!("ignoring {name}={text}: expected {expected}"));
        None
    })
}

pub fn flag(text: &[u8]) -> Option<bool> {
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    let (on, off) = (is_one_of(["1", "on", "yes", "true"]), is_one_of(["0", "off", "no", "false"]));
    (on || off).then_some(on)
}

pub fn count(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// A number of milliseconds, which may have a fraction and end in `ms`.
pub fn milliseconds(text: &[u8]) -> Option<Duration> {
    let _floats = sys::QuietFloats::begin();
    let number = str::from_utf8(text).ok()?.trim_end_matches("ms").trim_end();
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? / 1000.0).ok()
}

/// A number of bytes, which may end in a binary unit: `K`, `KB` or `KiB`, and so on up to `T`.
pub fn size(text: &[u8]) -> Option<usize> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let power = match unit.trim_ascii() {
        [] | [b'B' | b'b'] => 0,
        [prefix] | [prefix, b'B' | b'b'] | [prefix, b'i', b'B'] => {
            1 + b"KMGT".iter().position(|unit| unit.eq_ignore_ascii_case(prefix))?
        }
        _ => return None,
    };
    count(digits)?.checked_mul(1 << (10 * power))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to five of these pieces, against a reading of the rule that shares no code.
    #[test]
    fn a_size_is_accepted_exactly_if_it_is_digits_and_a_unit() {
        let pieces = ["0", "9", "8388608", " ", "k", "T", "i", "B", "-", "é"];
        let units =
            [("", 0), ("B", 0), ("k", 10), ("kB", 10), ("kiB", 10), ("T", 40), ("TB", 40), ("TiB", 40)];
        for code in 1..11usize.pow(5) {
            let chosen = (0..5).filter_map(|place| pieces.get(code / 11usize.pow(place) % 11));
            let text: std::string::String = chosen.copied().collect();
            let expected = units.iter().find_map(|(unit, shift)| {
                let number: u128 = text.trim_end().strip_suffix(unit)?.trim_end().parse().ok()?;
                usize::try_from(number.checked_mul(1 << shift)?).ok()
            });
            assert_eq!(size(text.as_bytes()), expected, "{text:?}");
        }
    }

    #[test]
    fn sizes_take_binary_units_and_refuse_the_rest() {
        for (text, bytes) in
            [("0", 0), ("77", 77), ("512K", 512 << 10), ("64 mb", 64 << 20), ("2GiB", 2 << 30)]
        {
            assert_eq!(size(text.as_bytes()), Some(bytes), "{text}");
        }
        for text in ["", "M", "-1", "1.5G", "12Q", "3MM", "99999999999T", "99999999999999999999999"] {
            assert_eq!(size(text.as_bytes()), None, "{text}");
        }
    }
}
