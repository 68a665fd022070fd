//! The limits of this processor, measured for a roofline.

use std::process::Command;

use crate::Error;
use crate::host::device_lock::{Claim, Turns};
use crate::host::memory;
use crate::host::process::{self, PROBE_DEADLINE, Scratch};
use crate::host::processor;
use crate::host::processor::PINNING;
use crate::host::toolchain::Toolchain;

/// The array that stands for memory is this many times the caches.
const BEYOND_CACHES: usize = 4;

/// What all threads together do in a second, at best.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    /// Floating-point operations, with a multiply-add as two.
    pub operations: f64,
    /// Bytes read and written within the L2 caches.
    pub cache_bytes: f64,
    /// Bytes read from memory and written to it.
    pub memory_bytes: f64,
}

impl Ceilings {
    /// Takes about a second, once no search is timing anything. `waiting` is called meanwhile.
    pub fn measure(in_doubles: bool, waiting: &mut dyn FnMut()) -> Result<Self, Error> {
        let failed = |cause| Error::Failed(format!("cannot measure the processor: {cause}"));
        let toolchain = Toolchain::choose(&Default::default())?;
        let machine = processor::machine(&toolchain.identify()?);
        let caches = machine.l3_bytes + machine.l2_bytes * machine.threads;
        let beyond = (BEYOND_CACHES * caches).max(machine.threads << 24);
        if beyond as u64 > memory::available() / 2 {
            return Err(Error::Failed(
                "too little memory is free to measure its speed".into(),
            ));
        }
        let scratch = Scratch::new().map_err(failed)?;
        let source = scratch.path().join("ceilings.c");
        std::fs::write(&source, include_str!("runtime/ceilings.c")).map_err(failed)?;
        let mut build = Command::new(&toolchain.command[0]);
        build
            .args(&toolchain.command[1..])
            .args(&toolchain.flags)
            .arg(source)
            .args([
                format!("-DREAL={}", if in_doubles { "double" } else { "float" }),
                format!("-DVECTOR_BYTES={}", machine.vector_bytes),
                format!("-DCACHE_BYTES={}", machine.l2_bytes / 2),
                format!("-DMEMORY_BYTES={beyond}"),
            ]);
        let _turn = Turns::of_this_machine().take(&Claim::Processor, waiting)?;
        process::compile(
            build.args(["-o", "ceilings"]),
            scratch.path(),
            PROBE_DEADLINE,
        )
        .map_err(|failure| Error::Failed(failure.log))?;
        let mut command = Command::new(scratch.path().join("ceilings"));
        command.env("OMP_NUM_THREADS", machine.threads.to_string());
        if processor::owns_its_cores() {
            command.envs(PINNING);
        }
        let finished = process::run(&mut command, PROBE_DEADLINE).map_err(failed)?;
        let words = finished.stdout.split_whitespace();
        match Vec::from_iter(words.filter_map(|word| word.parse().ok()))[..] {
            [operations, cache_bytes, memory_bytes] => Ok(Self {
                operations,
                cache_bytes,
                memory_bytes,
            }),
            _ => Err(Error::Failed(format!(
                "cannot measure the processor: {}",
                finished.log()
            ))),
        }
    }
}
