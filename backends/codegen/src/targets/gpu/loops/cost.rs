//! A rough time for a loop program's kernels, from their launches and accesses. It has not been fitted to any device.

use super::launches::Kernel;
use crate::Estimate;
use crate::expr::Dag;
use crate::ir::{Block, Stmt};
use crate::loops::lower::Midway;
use crate::targets::gpu::Profile;

/// On a GPU, and on a processor: a launch, and an access by a thread that waits for no other.
const LAUNCH_SECONDS: [f64; 2] = [4e-6, 3e-5];
const ACCESS_SECONDS: [f64; 2] = [2e-8, 5e-10];
/// What an access takes from a GPU's main memory, given that the caches serve most.
const BYTES_PER_ACCESS: f64 = 2.0;
/// A barrier takes as long as this many accesses.
const BARRIER: f64 = 4.0;

pub fn estimate(kernels: &[Kernel], profile: &Profile) -> Estimate {
    let kind = usize::from(profile.is_processor);
    let (mut launching, mut working) = (0.0, 0.0);
    for kernel in kernels {
        let all = kernel.accesses * kernel.threads;
        let throughput = match profile.is_processor {
            true => all * ACCESS_SECONDS[kind] / profile.limits.compute_units.max(1) as f64,
            false => all * BYTES_PER_ACCESS / profile.bytes_per_second,
        };
        launching += kernel.launches * LAUNCH_SECONDS[kind];
        working += kernel.launches * throughput.max(kernel.accesses * ACCESS_SECONDS[kind]);
    }
    Estimate::new(launching + working, vec![launching, working])
}

/// About how many one thread makes, if every test holds.
pub fn accesses(dag: &mut Dag, block: &mut Block, midway: &mut Midway) -> f64 {
    let each = block.iter_mut().map(|statement| {
        let (rounds, waiting) = (midway.rounds(dag, statement), *statement == Stmt::Barrier);
        let parts = statement.parts();
        let ids = Vec::from_iter(parts.ids.into_iter().map(|id| *id));
        let own = (dag.reads(&ids).len() + parts.buffers.len()) as f64;
        let inner = parts
            .blocks
            .into_iter()
            .map(|inner| accesses(dag, inner, midway));
        own + rounds * inner.fold(0.0, f64::max) + if waiting { BARRIER } else { 0.0 }
    });
    each.sum()
}
