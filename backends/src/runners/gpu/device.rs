//! What CUDA and OpenCL devices have in common.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Launch, Limits, Parameter};
use crate::host::memory::GUARD_FILL;
use crate::{Error, Failure, Fault};

/// Bytes before and after each allocation. A multiple of every device's alignment.
pub const MARGIN: usize = 64 << 10;

/// Well over the last cache of any GPU.
const BALLAST_BYTES: usize = 512 << 20;

/// What a probe found.
#[derive(Clone)]
pub struct Description {
    pub name: String,
    pub facts: BTreeMap<String, String>,
    pub limits: Limits,
}

/// An allocation, by the order in which they were made.
pub type Memory = usize;
/// A loaded kernel, by the order in which they were loaded.
pub type Function = usize;

/// One argument of a launch.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// A pointer to the first byte after the margin.
    Memory(Memory),
    /// The same, this many bytes further. OpenCL passes the number apart, as the next argument.
    Inside(Memory, usize),
    Value(&'a [u8]),
    Local(usize),
}

/// A device in use. It does what it is asked in order.
pub trait Gpu: Send {
    /// Room for this many bytes, between two [`MARGIN`]s. The error is [`Error::Input`] if they can never fit.
    fn allocate(&mut self, bytes: usize) -> Result<Memory, Error>;

    fn release(&mut self, memory: Memory);

    /// Sets every byte, those of the margins too.
    fn fill(&mut self, memory: Memory, byte: u8);

    /// Offsets count from the start of the first margin.
    fn write(&mut self, memory: Memory, offset: usize, bytes: &[u8]);

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]);

    /// Queues a copy. These offsets count from the end of the first margin.
    fn copy(&mut self, from: (Memory, usize), to: (Memory, usize), bytes: usize);

    /// Loads a user's kernel: for OpenCL from its source, for CUDA from what nvcc made of that.
    /// Also gives its parameters.
    fn load(
        &mut self,
        source: &Path,
        entry: &str,
        flags: &[String],
    ) -> Result<(Function, Vec<Parameter>), Failure>;

    /// The same for generated kernels, given their names and the shared memory that each will ask for.
    fn load_all(
        &mut self,
        source: &Path,
        entries: &[(&str, usize)],
        flags: &[String],
    ) -> Result<Vec<Function>, Failure>;

    /// Fills a variable of the kernel's module.
    fn set_symbol(&mut self, function: Function, name: &str, bytes: &[u8]) -> Result<(), Failure>;

    fn enqueue(
        &mut self,
        function: Function,
        launch: &Launch,
        arguments: &[Argument],
    ) -> Result<(), Failure>;

    /// Waits for the launches and copies since the last call, and gives the seconds between the
    /// device's own events around them.
    fn finish(&mut self) -> f64;
}

/// Pushes everything else out of a device's caches, which may be the processor's own.
pub fn empty_caches(gpu: &mut dyn Gpu) -> Result<(), Failure> {
    let ballast = gpu
        .allocate(BALLAST_BYTES)
        .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
    gpu.fill(ballast, 0);
    gpu.finish();
    gpu.release(ballast);
    crate::host::processor::empty_caches();
    Ok(())
}

/// Fails a kernel that has written just outside an allocation of `bytes`.
pub fn check_margins(
    gpu: &mut dyn Gpu,
    memory: Memory,
    bytes: usize,
    name: &str,
) -> Result<(), Failure> {
    let mut margin = vec![0; MARGIN];
    for offset in [0, MARGIN + bytes] {
        gpu.read(memory, offset, &mut margin);
        if margin.iter().any(|byte| *byte != GUARD_FILL) {
            return Err(Fault::Wrong.because(format!("it wrote outside `{name}`")));
        }
    }
    Ok(())
}

/// After a kernel has faulted, every later call in the process may fail. Ending the worker has
/// the candidate blamed, with these words, and the next one given a new process.
pub(super) fn abandon(cause: impl std::fmt::Display) -> ! {
    eprintln!("the device failed: {cause}");
    // SAFETY: it ends the process at once, without a broken driver's exit handlers.
    unsafe { libc::_exit(1) }
}

/// The place of the device that the user named, by its number or by part of its name.
pub(super) fn choose(names: &[String], wanted: &str) -> Result<usize, Error> {
    let place = match wanted.parse::<usize>() {
        Ok(number) if number < names.len() => Some(number),
        // One digit is never meant as part of a name.
        Ok(..10) => None,
        _ => names
            .iter()
            .position(|name| name.to_lowercase().contains(&wanted.to_lowercase())),
    };
    place.ok_or_else(|| {
        let known: Vec<_> = names
            .iter()
            .enumerate()
            .map(|(number, name)| format!("{number} ({name})"))
            .collect();
        Error::Input(format!(
            "there is no device `{wanted}`; choose from {}",
            known.join(", ")
        ))
    })
}
