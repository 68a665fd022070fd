//! A program's plain loops on this processor, which give the reference for any target.

use std::path::PathBuf;

use spaces::program::Program;

use super::Plain;
use crate::host::library::Instance;
use crate::host::memory::Buffer;
use crate::host::plain::Builder;
use crate::{BuildDir, Error, Failure, Fault};

/// The plain loops, loaded.
pub struct PlainLoops<'a> {
    builder: &'a Builder,
    program: &'a Program,
    plain: Instance,
    /// Where the perturbed ones will be built.
    spare: PathBuf,
    perturbed: Option<Instance>,
}

impl<'a> PlainLoops<'a> {
    /// `built` comes from [`Builder::build_plain`].
    pub fn load(
        builder: &'a Builder,
        program: &'a Program,
        built: &BuildDir,
    ) -> Result<Self, Error> {
        let plain = Instance::load(&built.folder)
            .map_err(|failure| Error::Failed(format!("the plain loop failed: {failure}")))?;
        Ok(Self {
            builder,
            program,
            plain,
            spare: built.folder.with_extension("perturbed"),
            perturbed: None,
        })
    }
}

impl Plain for PlainLoops<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure> {
        self.plain.time(arrays, 0, steps, 1)
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure> {
        let instance = match &mut self.perturbed {
            Some(instance) => instance,
            unbuilt => {
                let built = self
                    .builder
                    .build_plain(&self.program.perturbed(), &self.spare);
                let built = built.map_err(|error| Fault::Build.because(error.to_string()))?;
                unbuilt.insert(Instance::load(&built.folder)?)
            }
        };
        instance.time(arrays, 0, steps, 1).map(drop)
    }
}
