//! The command-line options that steer the collector.

use std::fs;
use std::num::NonZeroUsize;

/// The heap's limit where the system does not say how much memory there is.
const FALLBACK_HEAP_LIMIT: usize = 1 << 30;

/// Options that every interpreter takes; add them with `#[command(flatten)]`.
#[derive(Clone, Debug, clap::Args)]
pub struct GcOptions {
    /// Print the collector's statistics to stderr at the end
    #[arg(long)]
    pub stats: bool,

    /// Collect before every allocation, or before every Nth
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub gc_stress: Option<NonZeroUsize>,

    /// Limit the heap, as in 500K, 64M or 2G [default: a quarter of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_heap: Option<usize>,
}

impl GcOptions {
    /// Sets the collector up as asked.
    pub fn apply(&self) {
        tidemark::set_heap_limit(self.heap_limit());
        if let Some(every) = self.gc_stress {
            tidemark::set_stress(every.get());
        }
    }

    /// Prints the collector's figures to stderr as `name: value` lines, if `--stats` was given.
    pub fn report(&self) {
        if self.stats {
            let stats = tidemark::stats();
            eprintln!("allocations: {}", stats.allocations);
            eprintln!("collections: {}", stats.collections);
            eprintln!("bytes reclaimed: {}", stats.reclaimed_bytes);
            eprintln!("live bytes: {}", stats.live_bytes);
            eprintln!("peak heap bytes: {}", stats.peak_heap_bytes);
            eprintln!("fragmentation: {:.1}%", stats.fragmentation * 100.0);
        }
    }

    /// The most bytes that the heap may take.
    ///
    /// There is always a limit: Linux kills a process that outgrows the machine rather than refuse it
    /// memory, and the program would end without an error of its own.
    pub fn heap_limit(&self) -> usize {
        self.max_heap.or_else(|| Some(memory()? / 4)).unwrap_or(FALLBACK_HEAP_LIMIT)
    }
}

/// The bytes of memory in the machine, or in the container if that has fewer.
fn memory() -> Option<usize> {
    let number_after = |label: &str, path: &str| {
        fs::read_to_string(path).ok()?.strip_prefix(label)?.split_whitespace().next()?.parse::<usize>().ok()
    };
    let machine = number_after("MemTotal:", "/proc/meminfo").map(|kibibytes| kibibytes << 10);
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    container.iter().filter_map(|path| number_after("", path)).chain(machine).min()
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes
        .and_then(|bytes| usize::try_from(bytes).ok())
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a positive size such as 500K, 64M or 2G")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        gc: GcOptions,
        file: String,
    }

    fn parse(option: &str) -> Option<GcOptions> {
        Command::try_parse_from(["tool", option, "file"]).ok().map(|command| command.gc)
    }

    #[test]
    fn stress_takes_an_optional_positive_period() {
        assert_eq!(parse("--stats").unwrap().gc_stress, None);
        assert_eq!(parse("--gc-stress").unwrap().gc_stress, NonZeroUsize::new(1));
        assert_eq!(parse("--gc-stress=7").unwrap().gc_stress, NonZeroUsize::new(7));
        assert!(parse("--gc-stress=0").is_none());
    }

    #[test]
    fn sizes_take_units() {
        assert_eq!(parse("--max-heap=64M").unwrap().heap_limit(), 64 << 20);
        for bad in ["", "0", "M", "1X", "-1", "99999999999G"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
