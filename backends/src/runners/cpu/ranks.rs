//! The `cpu` backend on several MPI ranks.

use crate::host::mpi::Mpi;
use crate::host::toolchain::Toolchain;
use crate::runners::job::Site;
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

/// MPI is optional, so its absence is no fault.
pub(super) fn finding() -> Finding {
    let found = Mpi::wrapper(None).and_then(|_| Mpi::find(&[], 2));
    let detail = found.map(|mpi| format!("`{}` {}", mpi.launcher.join(" "), mpi.version));
    let detail = detail.or_else(|missing| Ok::<_, Error>(format!("none: {missing}")));
    Finding::of("MPI", detail)
}
