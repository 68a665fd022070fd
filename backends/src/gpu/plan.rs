//! The candidates of a `[program]` on a GPU.

use spaces::program::Program;
use spaces::{Config, Knob, SpaceFile};

use super::generator::{DEVICE_HEADER, Generator, Kernels};
use super::script::SCRIPT;
use super::target::{Place, Target};
use super::{export, host};
use crate::{Candidate, Error, Files, Plan};

pub struct GpuPlan {
    pub file: SpaceFile,
    pub generator: Generator,
    flags: Vec<String>,
    builds_ahead: bool,
    can_run: bool,
    is_estimated: bool,
}

impl GpuPlan {
    pub fn new(file: &SpaceFile, target: &Target) -> Result<Self, Error> {
        let program = file
            .program()
            .ok_or_else(|| Error::Input("this backend needs a [program] or a [kernel]".into()))?;
        let generator = Generator::new(program, &target.profile).map_err(Error::Input)?;
        Ok(Self {
            file: file.clone(),
            generator,
            flags: target.flags.clone(),
            builds_ahead: target.compiler.is_some() && matches!(target.place, Place::Devices(_)),
            can_run: !matches!(target.place, Place::Nowhere),
            is_estimated: !matches!(target.place, Place::Devices(_)),
        })
    }

    pub fn program(&self) -> &Program {
        &self.generator.outline.pipeline.program
    }

    pub fn plain(&self) -> Result<Candidate, Error> {
        self.generator
            .plain()
            .map(|kernels| self.candidate(kernels))
            .map_err(Error::Input)
    }

    fn candidate(&self, Kernels { source, script }: Kernels) -> Candidate {
        let files = vec![
            (host::kernel_file(&self.generator), source),
            (DEVICE_HEADER.0.to_owned(), DEVICE_HEADER.1.to_owned()),
            (SCRIPT.to_owned(), serde_json::json!(script).to_string()),
        ];
        Candidate {
            aids: Vec::new(),
            files,
            extra_bytes: script.extra_bytes(),
        }
    }
}

impl Plan for GpuPlan {
    fn knobs(&self) -> Vec<Knob> {
        self.generator.catalogue().knobs.clone()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        self.generator
            .catalogue()
            .aliases
            .clone()
            .into_iter()
            .collect()
    }

    fn check(&self, config: &Config) -> Result<(), String> {
        self.generator.check(config)
    }

    fn check_is_slow(&self) -> bool {
        true
    }

    fn guesses(&self) -> Vec<Config> {
        self.generator.guesses().to_vec()
    }

    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        self.generator.estimate(config).ok()
    }

    fn builds_ahead(&self) -> bool {
        self.builds_ahead
    }

    fn can_run(&self) -> bool {
        self.can_run
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
        self.generator.explain(config)
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        let mut candidate = self.candidate(self.generator.generate(config)?);
        // The model's figure is then the result, so a changed model has to change the candidate.
        if let Some((seconds, _)) = self.is_estimated.then(|| self.estimate(config)).flatten() {
            candidate
                .files
                .push(("tune-estimate.txt".into(), format!("{seconds:e}\n")));
        }
        Ok(candidate)
    }

    fn baseline(&self) -> Option<Candidate> {
        self.plain().ok()
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        export::project(&self.file, &self.generator, config, &self.flags)
    }
}
