//! The `cpu` backend on several MPI ranks.

use codegen::Generator;
use codegen::targets::cpu::{CpuGenerator, Machine};
use codegen::targets::mpi::Spread;

use crate::host::mpi::Mpi;
use crate::host::toolchain::Toolchain;
use crate::runners::job::{PlainSource, Site};
use crate::{Error, Finding};

/// The commands that build and start a job.
pub(super) fn site(toolchain: &Toolchain, mpi: Mpi, ranks: u32) -> Site {
    let compiler = [&toolchain.command[..], &toolchain.flags].concat();
    Site {
        host: compiler.clone(),
        defines: vec![format!("-DTUNE_MPI={ranks}")],
        link: compiler,
        libraries: vec!["-lm".to_owned()],
        launcher: mpi.launcher,
        ..Site::default()
    }
}

/// Of any program, with an exchange at every step.
pub(super) fn plain_loops(machine: Machine, ranks: u32) -> PlainSource {
    Box::new(move |program| {
        let generator = CpuGenerator::new(program, &machine)?.spread();
        Spread::new(generator, program, ranks)?.plain()
    })
}

/// MPI is optional, so its absence is no fault.
pub(super) fn finding() -> Finding {
    let found = Mpi::wrapper(None).and_then(|_| Mpi::find(&[], 2, true));
    let found = found.and_then(|mpi| mpi.try_out().map(|()| mpi));
    let detail = found.map(|mpi| format!("`{}` {}", mpi.launcher.join(" "), mpi.version));
    let detail = detail.or_else(|missing| Ok::<_, Error>(format!("none: {missing}")));
    Finding::of("MPI", detail)
}
