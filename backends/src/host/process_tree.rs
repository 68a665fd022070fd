//! A worker's descendants, including those that have left its process groups.

use std::collections::BTreeSet;

/// The children that this process had at some moment.
pub struct Children(BTreeSet<u32>);

impl Children {
    /// Those of now. From now on, orphans among our descendants become our children.
    pub fn now() -> Self {
        // SAFETY: no pointers are involved.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
        Self(children_of(std::process::id()))
    }

    /// Kills every other child, and what it started. None of them may be of use to anyone.
    pub fn end_newcomers(&self) {
        loop {
            let children = children_of(std::process::id());
            let ended = children.difference(&self.0).filter(|&&child| {
                // SAFETY: a null status is allowed, and the id is ours until the child is reaped.
                unsafe {
                    libc::kill(child as i32, libc::SIGKILL) == 0
                        && libc::waitpid(child as i32, std::ptr::null_mut(), 0) > 0
                }
            });
            if ended.count() == 0 {
                return;
            }
        }
    }
}

/// The memory that a process and its descendants hold, apart from files.
pub fn resident_bytes(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()
    });
    kibibytes.unwrap_or(0) * 1024
        + children_of(process)
            .into_iter()
            .map(resident_bytes)
            .sum::<u64>()
}

fn children_of(process: u32) -> BTreeSet<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists
        .collect::<String>()
        .split_whitespace()
        .filter_map(|id| id.parse().ok())
        .collect()
}
