//! Host memory: how much there is, and arrays with guard zones.

use std::ops::{Deref, DerefMut, Range};
use std::path::Path;

use memmap2::{Advice, MmapMut};
use rayon::prelude::*;
use spaces::Argument;

use crate::{Error, Failure, Fault};
pub use codegen::human_bytes;

/// The least size of each guard zone.
const GUARD_BYTES: usize = 64 << 10;
/// Makes a NaN of either float type, so that a stray read spoils the answer too.
pub(crate) const GUARD_FILL: u8 = 0xff;
/// Each array starts this much further into a page, so that they do not fight over cache sets.
const STAGGER_BYTES: usize = 5 * 64;
/// A low guess at how fast arrays are restored and compared, to leave time for that in deadlines.
pub(crate) const SLOW_BYTES_PER_SECOND: f64 = 2e8;
/// Work on less than this stays on one thread.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;

/// An array's bytes, aligned to a cache line, between two guard zones.
#[derive(Debug)]
pub struct Buffer {
    map: MmapMut,
    cells: Range<usize>,
}

impl Buffer {
    /// One of zeros for each argument.
    pub fn for_arguments(arguments: &[Argument]) -> Result<Vec<Self>, Error> {
        let start = |place: usize| GUARD_BYTES + place * STAGGER_BYTES % 4096;
        arguments
            .iter()
            .enumerate()
            .map(|(place, argument)| Self::new(start(place), argument.bytes()))
            .collect()
    }

    pub(crate) fn zeros(bytes: usize) -> Result<Self, Error> {
        Self::new(GUARD_BYTES, bytes)
    }

    /// One with these contents.
    pub(crate) fn of(bytes: &[u8]) -> Result<Self, Error> {
        let mut buffer = Self::zeros(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// A copy, in memory of its own.
    pub fn duplicate(&self) -> Result<Self, Error> {
        let mut copy = self.blank()?;
        copy.copy_from(self);
        Ok(copy)
    }

    /// Zeros of the same size and alignment.
    pub(crate) fn blank(&self) -> Result<Self, Error> {
        Self::new(self.cells.start, self.len())
    }

    fn new(start: usize, bytes: usize) -> Result<Self, Error> {
        let map = MmapMut::map_anon(start + bytes + GUARD_BYTES).map_err(|cause| {
            Error::Input(format!(
                "cannot get {} of memory: {cause}",
                human_bytes(bytes as u64)
            ))
        })?;
        // NumPy asks the same for its large arrays. A system may decline.
        let _ = map.advise(Advice::HugePage);
        let mut buffer = Self {
            map,
            cells: start..start + bytes,
        };
        buffer.repair_guards();
        Ok(buffer)
    }

    /// Takes the contents of a buffer of the same size.
    pub fn copy_from(&mut self, source: &Self) {
        let chunks = self
            .par_chunks_mut(CHUNK_BYTES)
            .zip(source.par_chunks(CHUNK_BYTES));
        chunks.for_each(|(to, from)| to.copy_from_slice(from));
    }

    /// Whether it has the same contents as a buffer of the same size.
    pub fn equals(&self, other: &Self) -> bool {
        self.par_chunks(CHUNK_BYTES)
            .zip(other.par_chunks(CHUNK_BYTES))
            .all(|(a, b)| a == b)
    }

    /// Whether nothing has written just before or after the cells.
    pub fn guards_are_intact(&self) -> bool {
        [&self.map[..self.cells.start], &self.map[self.cells.end..]]
            .iter()
            .all(|zone| {
                zone.iter()
                    .fold(0, |damage, byte| damage | (byte ^ GUARD_FILL))
                    == 0
            })
    }

    /// Fills the guard zones anew.
    pub fn repair_guards(&mut self) {
        self.map[..self.cells.start].fill(GUARD_FILL);
        self.map[self.cells.end..].fill(GUARD_FILL);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.cells.clone()]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.cells.clone()]
    }
}

/// Fails a kernel that has written just outside an array.
pub(crate) fn check_guards(arrays: &[Buffer], arguments: &[Argument]) -> Result<(), Failure> {
    match arrays.iter().position(|array| !array.guards_are_intact()) {
        Some(place) => {
            Err(Fault::Wrong.because(format!("it wrote outside `{}`", arguments[place].name)))
        }
        None => Ok(()),
    }
}

/// The size of some arrays together.
pub fn total_bytes<'a>(arguments: impl IntoIterator<Item = &'a Argument>) -> u64 {
    arguments.into_iter().fold(0, |total, argument| {
        total.saturating_add(argument.bytes() as u64)
    })
}

/// What is left of the memory if this much is taken, or an error that names the purpose.
pub fn require(bytes: u64, purpose: &str) -> Result<u64, Error> {
    let available = available();
    available.checked_sub(bytes).ok_or_else(|| {
        Error::Input(format!(
            "{purpose} needs {} of memory, and {} is available; choose smaller sizes with --set",
            human_bytes(bytes),
            human_bytes(available)
        ))
    })
}

static CAP: std::sync::OnceLock<u64> = std::sync::OnceLock::new();

/// Has this process count on no more than so many bytes.
pub fn cap(bytes: u64) {
    CAP.get_or_init(|| bytes);
}

/// How much more memory this process can use without swapping, or passing its container's limit or the user's.
pub fn available() -> u64 {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let free = read(Path::new("/proc/meminfo")).lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemAvailable:")?.trim_end_matches("kB");
        Some(kibibytes.trim().parse::<u64>().ok()? * 1024)
    });
    let groups = read(Path::new("/proc/self/cgroup"));
    let limits = groups
        .lines()
        .filter_map(|line| line.rsplit_once(":/"))
        .flat_map(|(controllers, group)| {
            let (root, file) = match controllers.ends_with("memory") {
                true => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
                false => ("/sys/fs/cgroup", "memory.max"),
            };
            Path::new(group)
                .ancestors()
                .map(move |group| Path::new(root).join(group).join(file))
        });
    limits
        .filter_map(|file| read(&file).trim().parse().ok())
        .chain(free)
        .chain(CAP.get().copied())
        .min()
        .unwrap_or(u64::MAX)
}
