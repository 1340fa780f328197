//! How much more memory this process can have.
//!
//! Linux grants an allocation before it has the pages, and kills the process when they run out. So
//! a large one is first held against what the machine and the process's control groups have left.

use std::{
    env, fs,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Asking takes a tenth of a millisecond, so it is done when the total passes a multiple of this.
const STEP: u64 = 64 << 20;
const LIMIT_VARIABLE: &str = "TENON_MEMORY_MEGABYTES";

/// The bytes of all reservations.
static RESERVED: AtomicU64 = AtomicU64::new(0);

/// Counts some bytes as this process's, until it is dropped.
#[derive(Debug)]
pub(crate) struct Reservation(u64);

impl Reservation {
    /// Fails with the reason.
    pub(crate) fn new(bytes: u64) -> Result<Self, String> {
        let limit = env::var_os(LIMIT_VARIABLE)
            .filter(|text| !text.is_empty())
            .map(|text| {
                let megabytes = text.to_str().and_then(|text| text.parse::<u64>().ok());
                megabytes
                    .ok_or_else(|| format!("{LIMIT_VARIABLE} must be a whole number, not {text:?}"))
            });
        let (limit, before) = (limit.transpose()?, RESERVED.load(Relaxed));
        let after = before.saturating_add(bytes);
        match limit {
            Some(limit) if after > limit.saturating_mul(1 << 20) => {
                return Err(format!(
                    "{LIMIT_VARIABLE} allows {limit} MiB, and {} are in use",
                    before >> 20
                ));
            }
            None if before / STEP != after / STEP => {
                let read = |path: &Path| fs::read_to_string(path).ok();
                if let Some(room) = room(before, &read).filter(|&room| room < bytes) {
                    return Err(format!("only {} MiB of memory are available", room >> 20));
                }
            }
            _ => {}
        }
        RESERVED.fetch_add(bytes, Relaxed);
        Ok(Self(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Relaxed);
    }
}

type Reader<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// What can be had beside `reserved` bytes, or `None` if the system does not say.
fn room(reserved: u64, read: Reader) -> Option<u64> {
    let (machine, process) = (
        read("/proc/meminfo".as_ref())?,
        read("/proc/self/status".as_ref())?,
    );
    let kibibytes = |text, name| field(text, name).map(|count| count << 10);
    let memory = rooms_of_groups(read)
        .into_iter()
        .fold(kibibytes(&machine, "MemAvailable:")?, u64::min);
    // Pages that have not been touched yet are in none of the system's figures.
    let touched = kibibytes(&process, "RssAnon:")? + kibibytes(&process, "VmSwap:").unwrap_or(0);
    Some(
        (memory + kibibytes(&machine, "SwapFree:").unwrap_or(0))
            .saturating_sub(reserved.saturating_sub(touched)),
    )
}

/// For each control group around the process that has a limit, what is left of it. Cached files can
/// be dropped.
fn rooms_of_groups(read: Reader) -> Vec<u64> {
    let mut rooms = Vec::new();
    for line in read("/proc/self/cgroup".as_ref())
        .unwrap_or_default()
        .lines()
    {
        let (group, [root, limit, used]) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (group, ["/sys/fs/cgroup", "memory.max", "anon"]),
            [_, "memory", group] => (
                group,
                [
                    "/sys/fs/cgroup/memory",
                    "memory.limit_in_bytes",
                    "total_rss",
                ],
            ),
            _ => continue,
        };
        rooms.extend(
            Path::new(group.trim_start_matches('/'))
                .ancestors()
                .filter_map(|group| {
                    let folder = Path::new(root).join(group);
                    let limit: u64 = read(&folder.join(limit))?.trim().parse().ok()?;
                    Some(limit.saturating_sub(field(&read(&folder.join("memory.stat"))?, used)?))
                }),
        );
    }
    rooms
}

/// The number after `name`, at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next()? == name).then(|| words.next())??.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts_and_so_do_untouched_pages() {
        let with_groups = |groups: &'static str, reserved| {
            let files = [
                (
                    "/proc/meminfo",
                    "MemTotal: 9000 kB\nMemAvailable:  8000 kB\nSwapFree: 1 kB\n",
                ),
                ("/proc/self/status", "Name:\ttenon\nRssAnon:\t     100 kB\n"),
                ("/proc/self/cgroup", groups),
                ("/sys/fs/cgroup/pod/memory.max", "500000\n"),
                (
                    "/sys/fs/cgroup/pod/memory.stat",
                    "anon_thp 7\nanon 200000\nfile 290000\n",
                ),
                ("/sys/fs/cgroup/pod/job/memory.max", "max\n"),
                ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "70000\n"),
                (
                    "/sys/fs/cgroup/memory/memory.stat",
                    "rss 1\ntotal_rss 30000\n",
                ),
            ];
            room(reserved, &|path| {
                files
                    .iter()
                    .find(|file| path == Path::new(file.0))
                    .map(|file| file.1.into())
            })
        };
        assert_eq!(with_groups("0::/\n", 100 << 10), Some(8001 << 10));
        assert_eq!(with_groups("0::/\n", 1100 << 10), Some(7001 << 10));
        assert_eq!(with_groups("0::/pod/job\n", 0), Some(300_000 + 1024));
        assert_eq!(
            with_groups("5:cpu:/pod\n4:memory:/docker/a\n0::/\n", 0),
            Some(40_000 + 1024)
        );
        assert_eq!(room(0, &|_| None), None);
    }
}
