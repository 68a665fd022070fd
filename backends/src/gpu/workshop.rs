//! Building a `[program]`'s candidates, which needs no device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::compiler::Usage;
use super::script::Script;
use super::target::Target;
use crate::{Builder, Candidate, Error, Failure, Fault, Placed};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(300);
/// A thread may spill this many bytes, beyond twice what the plain kernels do. More never wins.
const TOLERATED_SPILL: u64 = 256;

#[derive(Clone)]
pub struct Workshop {
    pub target: Target,
    pub deadline: Duration,
    /// What the plain kernels spill.
    least_spill: u64,
}

/// The file of a candidate that holds its kernels.
pub fn source(placed: &Placed) -> PathBuf {
    placed.folder.join(&placed.candidate.files[0].0)
}

impl Workshop {
    pub fn new(target: Target, timeout: Option<Duration>) -> Result<Self, Error> {
        target.compiler.clone().transpose()?;
        Ok(Self {
            target,
            deadline: timeout.unwrap_or(DEFAULT_DEADLINE),
            least_spill: 0,
        })
    }

    /// Ours for a candidate, then the user's.
    pub fn flags(&self, script: &Script) -> Vec<String> {
        [&script.flags[..], &self.target.flags].concat()
    }

    pub fn build_plain(&mut self, plain: Candidate, folder: &Path) -> Result<Placed, Error> {
        let placed = plain.place(folder.to_owned())?;
        self.build(&placed).map_err(|failure| {
            Error::Failed(format!(
                "cannot build the plain kernels, so no candidate was tried: {failure}"
            ))
        })?;
        self.least_spill = self
            .least_spill
            .max(Usage::of_build(folder).map_or(0, |usage| usage.spill_bytes));
        Ok(placed)
    }

    /// What is known of a built candidate before it runs.
    pub fn metrics(&self, placed: &Placed) -> BTreeMap<String, f64> {
        let mut metrics = Usage::of_build(&placed.folder)
            .map(Usage::metrics)
            .unwrap_or_default();
        metrics.insert("extra_bytes".into(), placed.candidate.extra_bytes as f64);
        metrics
    }

    /// Spares the device a candidate that `ptxas` could not keep in registers.
    pub fn prune(&self, placed: &Placed) -> Result<(), Failure> {
        match Usage::of_build(&placed.folder)
            .filter(|usage| usage.spill_bytes > TOLERATED_SPILL + 2 * self.least_spill)
        {
            Some(usage) => Err(Failure {
                metrics: usage.metrics(),
                ..Fault::Infeasible.because(format!(
                    "a thread spills {} bytes beyond its {} registers",
                    usage.spill_bytes, usage.registers
                ))
            }),
            None => Ok(()),
        }
    }
}

impl Builder for Workshop {
    /// An OpenCL driver compiles as it loads, where a hang or a crash is put down to the candidate.
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        match &self.target.compiler {
            Some(Ok(compiler)) => compiler.build(
                &source(placed),
                &self.flags(&Script::of(&placed.candidate)),
                self.deadline,
            ),
            _ => Ok(()),
        }
    }
}
