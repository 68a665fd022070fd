//! A loop program's original on this processor, which gives the reference for any target.
//!
//! It is the user's code on data that may not suit it, so each run has a process of its own.

use std::path::Path;
use std::time::Duration;

use rayon::prelude::*;
use spaces::SpaceFile;
use spaces::program::{Noise, Program};

use super::Plain;
use crate::host::isolated::{Call, Results};
use crate::host::memory::Buffer;
use crate::host::plain::Builder;
use crate::{BuildDir, Error, Failure, Fault};

/// Rounding one way may keep a loop from ending. Such a run is given up after this many times the original's, and some more.
const PATIENCE: (f64, Duration) = (20.0, Duration::from_secs(2));

/// The original, built.
pub struct Original<'a> {
    file: &'a SpaceFile,
    builder: &'a Builder,
    scratch: &'a Path,
    deadline: Option<Duration>,
    /// Each is built when it is first wanted.
    plain: Option<BuildDir>,
    perturbed: Option<BuildDir>,
    /// Of the perturbed runs that were foreseen, the last first.
    ready: Vec<Result<Results, Failure>>,
}

impl<'a> Original<'a> {
    /// `deadline` is for one run.
    pub fn new(
        file: &'a SpaceFile,
        builder: &'a Builder,
        scratch: &'a Path,
        deadline: Option<Duration>,
    ) -> Result<Self, Error> {
        let mut original = Self {
            file,
            builder,
            scratch,
            deadline,
            plain: None,
            perturbed: None,
            ready: Vec::new(),
        };
        original.plain = Some(original.build(original.program())?);
        Ok(original)
    }

    fn program(&self) -> &'a Program {
        self.file.program().expect("it is a loop program")
    }

    fn build(&self, program: &Program) -> Result<BuildDir, Error> {
        let library = codegen::abi::original(program);
        self.builder
            .build_library(library, self.scratch, "the original")
    }

    /// With some `noise`, the perturbed one.
    fn call(
        &self,
        arrays: &[Buffer],
        noise: &[f32],
        deadline: Option<Duration>,
    ) -> Result<Results, Failure> {
        let arguments = &self.file.arguments;
        let written = (0..arguments.len()).filter(|place| arguments[*place].written);
        let built = [&self.perturbed, &self.plain][usize::from(noise.is_empty())];
        let call = Call {
            folder: &built.as_ref().expect("it has been built").folder,
            arguments,
            arrays,
            results: &Vec::from_iter(written),
            last: bytemuck::cast_slice(noise),
            deadline,
            is_timed: noise.is_empty(),
        };
        call.make()
    }
}

impl Plain for Original<'_> {
    fn run(&mut self, arrays: &mut [Buffer], _: u64) -> Result<f64, Failure> {
        let results = self.call(arrays, &[], self.deadline)?;
        results.copy_to(arrays);
        match self
            .file
            .calling()
            .and_then(|it| it.raised(|place| &arrays[place]))
        {
            Some(fault) => Err(Fault::Run.because(fault.to_string())),
            None => Ok(results.seconds),
        }
    }

    fn foresee(&mut self, arrays: &[Buffer], noises: &[Noise], seconds: f64) -> Result<(), Error> {
        if self.perturbed.is_none() {
            self.perturbed = Some(self.build(&self.program().perturbed())?);
        }
        let deadline = Duration::from_secs_f64(PATIENCE.0 * seconds) + PATIENCE.1;
        let run = |noise: &Noise| self.call(arrays, &noise.cells(), Some(deadline));
        self.ready = noises.par_iter().rev().map(run).collect();
        Ok(())
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], _: u64) -> Result<(), Failure> {
        let results = self.ready.pop().expect("it was foreseen")?;
        results.copy_to(arrays);
        Ok(())
    }
}
