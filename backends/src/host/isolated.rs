//! Running a library in a forked copy of this process, where a crash or a hang costs nothing but that run.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions};
use spaces::Argument;

use super::library::Instance;
use super::memory::Buffer;
use crate::{Failure, Fault};

/// Room for the outcome, as JSON, before the results.
const REPORT_BYTES: usize = 1 << 16;
/// A timed run is repeated until this long has passed, but no more often than this.
const ENOUGH: (Duration, usize) = (Duration::from_millis(50), 5);
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// One run of a library that has the adapter.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub folder: &'a Path,
    pub arguments: &'a [Argument],
    pub arrays: &'a [Buffer],
    /// The places of the arrays that come back. What it writes to others is lost.
    pub results: &'a [usize],
    /// The contents of a further array, which comes back too.
    pub last: &'a [u8],
    pub deadline: Option<Duration>,
    pub is_timed: bool,
}

/// What a [`Call`] has left.
pub struct Results {
    /// Of its quickest run.
    pub seconds: f64,
    places: Vec<usize>,
    map: MmapMut,
}

impl Results {
    pub fn copy_to(&self, arrays: &mut [Buffer]) {
        let mut rest = &self.map[REPORT_BYTES..];
        for &place in &self.places {
            let cells;
            (cells, rest) = rest.split_at(arrays[place].len());
            arrays[place].copy_from_slice(cells);
        }
    }

    /// The further array, which has this many bytes.
    pub fn last(&self, bytes: usize) -> &[u8] {
        &self.map[self.map.len() - bytes..]
    }
}

impl Call<'_> {
    pub fn make(self) -> Result<Results, Failure> {
        // Rayon's threads are not pinned, and have no OpenMP team that a child would wait for.
        rayon::scope(|_| self.fork())
    }

    fn fork(self) -> Result<Results, Failure> {
        let lengths = self.results.iter().map(|place| self.arrays[*place].len());
        let bytes = REPORT_BYTES + lengths.sum::<usize>() + self.last.len();
        let unable = |cause| Fault::Infeasible.because(format!("cannot start a process: {cause}"));
        let mut map = shared(bytes).map_err(unable)?;
        // SAFETY: the child takes no lock but those of the C library, which survive a fork, and it never returns.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let (report, results) = map.split_at_mut(REPORT_BYTES);
            // SAFETY: no pointers are involved.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // The user's `rand()` gives what it would in a program of their own.
                libc::srand(1);
            }
            let _ = serde_json::to_writer(report, &self.run(results));
            // SAFETY: it ends the child without the parent's exit handlers.
            unsafe { libc::_exit(0) }
        } else if child < 0 {
            return Err(unable(std::io::Error::last_os_error()));
        }
        let status = wait(child, self.deadline)?;
        let report = map[..REPORT_BYTES].split(|byte| *byte == 0).next();
        let outcome: Result<f64, Failure> = serde_json::from_slice(report.unwrap_or_default())
            .map_err(|_| Fault::Run.because(format!("it crashed ({status})")))?;
        Ok(Results {
            seconds: outcome?,
            places: self.results.to_vec(),
            map,
        })
    }

    /// In the child, which has none of rayon's other threads.
    fn run(self, mut results: &mut [u8]) -> Result<f64, Failure> {
        let instance = Instance::load(self.folder)?;
        let lacking = |error: crate::Error| Fault::Infeasible.because(error.to_string());
        // Pages that are copied on writing are small ones, which would slow the run.
        let fresh = self.results.iter().map(|place| self.arrays[*place].blank());
        let mut fresh: Vec<Buffer> = fresh.collect::<Result<_, _>>().map_err(lacking)?;
        let mut last = Buffer::of(self.last).map_err(lacking)?;
        let mut pointers = Vec::from_iter(self.arrays.iter().map(|it| it.as_ptr().cast_mut()));
        pointers.push(last.as_mut_ptr());
        let (started, mut least) = (Instant::now(), f64::INFINITY);
        for _ in 0..ENOUGH.1 {
            for (&place, copy) in self.results.iter().zip(&mut fresh) {
                copy.copy_from_slice(&self.arrays[place]);
                pointers[place] = copy.as_mut_ptr();
            }
            least = least.min(instance.time_at(&pointers, 0, 1, 1)?);
            if !self.is_timed || started.elapsed() > ENOUGH.0 {
                break;
            }
        }
        let mut all = self.arrays.iter().enumerate();
        let mut copies = self.results.iter().copied().zip(&fresh);
        let is_damaged = |(_, array): &(usize, &Buffer)| !array.guards_are_intact();
        if let Some((place, _)) = copies.find(is_damaged).or_else(|| all.find(is_damaged)) {
            let name = &self.arguments[place].name;
            return Err(Fault::Run.because(format!("it wrote outside `{name}`")));
        }
        for array in fresh.iter().chain([&last]) {
            let room;
            (room, results) = results.split_at_mut(array.len());
            room.copy_from_slice(array);
        }
        Ok(least)
    }
}

/// Zeros that a child's writes reach.
fn shared(bytes: usize) -> std::io::Result<MmapMut> {
    let zeros = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/zero")?;
    // SAFETY: each mapping of this device is new memory, which nothing else can change.
    unsafe { MmapOptions::new().len(bytes).map_mut(&zeros) }
}

fn wait(child: libc::pid_t, deadline: Option<Duration>) -> Result<ExitStatus, Failure> {
    let (started, mut status) = (Instant::now(), 0);
    // SAFETY: the pointer is valid, and the id is our child's until it is reaped here.
    while unsafe { libc::waitpid(child, &raw mut status, libc::WNOHANG) } == 0 {
        if let Some(deadline) = deadline.filter(|deadline| started.elapsed() > *deadline) {
            // SAFETY: as above.
            unsafe {
                libc::kill(child, libc::SIGKILL);
                libc::waitpid(child, &raw mut status, 0);
            }
            return Err(Fault::Timeout.because(format!("it has not ended after {deadline:.0?}")));
        }
        std::thread::sleep((started.elapsed() / 8).min(LONGEST_NAP));
    }
    Ok(ExitStatus::from_raw(status))
}
