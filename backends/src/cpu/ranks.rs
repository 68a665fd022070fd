//! The `cpu` backend on several MPI ranks.

use spaces::Config;
use spaces::program::Program;

use super::backend::CpuPlan;
use super::export;
use super::generator::Generator;
use super::toolchain::Toolchain;
use crate::job::Site;
use crate::mpi::{Local, Mpi, Steppers};
use crate::{Error, Files, Finding};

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

impl Local for CpuPlan {
    fn steppers(&self, windows: &[Program], config: Option<&Config>) -> Result<Steppers, String> {
        let threads = config.and_then(|config| config.int("threads"));
        let threads = format!(
            "options && options->threads ? options->threads : {}",
            self.machine
                .usual_threads(threads.unwrap_or(self.machine.threads as i64))
        );
        let mut steppers = Steppers {
            host_file: format!("{}.c", self.file.name),
            preamble: "#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif\n#include \"tune-stepper.h\"\n#include \"tune-threads.h\"\n\n".to_owned(),
            files: Vec::new(),
            extra_bytes: 0,
            option_declaration: "    int threads;   /* of each rank */",
            option: threads.clone(),
            threads,
        };
        for window in windows {
            let generator = Generator::new(window, &self.machine).map_err(|refusal| refusal.0)?;
            let kernel = generator.stepper(config);
            steppers.preamble += &format!("extern const tune_stepper {}_stepper;\n", window.name);
            steppers.extra_bytes = steppers.extra_bytes.saturating_add(kernel.extra_bytes);
            crate::export::add_missing(&mut steppers.files, kernel.files);
        }
        Ok(steppers)
    }

    fn project(&self, config: &Config, files: Files) -> Result<Files, String> {
        export::project(self, config, files).map_err(|error| error.to_string())
    }
}
