//! The one [`Plan`] of a `[program]`: a target's generator, and the way that its code is packaged.

use std::collections::BTreeMap;
use std::sync::Arc;

use codegen::Generator;
use codegen::catalogue::time_depth;
use spaces::program::Program;
use spaces::{Config, Knob};

use crate::backend::FIXED_SIZES;
use crate::{Candidate, Estimate, Export, Plan, Refusal, ShortRun};

/// Adds to generated code what a session or a user needs to build it.
pub trait Packager<G: Generator>: Send + Sync {
    fn candidate(&self, generator: &G, code: G::Code) -> Result<Candidate, Refusal>;

    fn project(&self, generator: &G, config: &Config) -> Result<Export, Refusal>;

    /// See [`Plan::export_dynamic`].
    fn dynamic_project(
        &self,
        _config: &Config,
        _program: &Program,
    ) -> Result<(Export, Config), Refusal> {
        Err(Refusal(FIXED_SIZES.into()))
    }
}

/// How a device treats its candidates.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// Their results are the model's figures.
    pub is_estimated: bool,
    /// See [`Plan::builds_ahead`].
    pub builds_ahead: bool,
    /// They are built for a device that is elsewhere.
    pub only_builds: bool,
    /// The steps of a full run, if a shorter one can stand for it.
    pub shortened_steps: Option<u64>,
}

struct ProgramPlan<G, P> {
    generator: G,
    packager: P,
    mode: Mode,
}

pub fn plan<G: Generator + 'static>(
    generator: G,
    packager: impl Packager<G> + 'static,
    mode: Mode,
) -> Arc<dyn Plan> {
    Arc::new(ProgramPlan {
        generator,
        packager,
        mode,
    })
}

impl<G: Generator, P: Packager<G>> ProgramPlan<G, P> {
    fn candidate(
        &self,
        code: G::Code,
        seconds: impl FnOnce() -> Option<f64>,
    ) -> Result<Candidate, Refusal> {
        let candidate = self.packager.candidate(&self.generator, code)?;
        if !self.mode.is_estimated {
            return Ok(candidate);
        }
        let seconds = seconds().ok_or_else(|| Refusal("the model has no figure for it".into()))?;
        Ok(candidate.estimated(seconds))
    }
}

impl<G: Generator, P: Packager<G>> Plan for ProgramPlan<G, P> {
    fn knobs(&self) -> Vec<Knob> {
        self.generator.catalogue().knobs.clone()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        Vec::from_iter(self.generator.catalogue().aliases.clone())
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.generator.check(config)
    }

    fn check_is_slow(&self) -> bool {
        G::CHECK_IS_SLOW
    }

    fn guesses(&self) -> Vec<Config> {
        self.generator.guesses().to_vec()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.generator.estimate(config)
    }

    fn learn(&self, config: &Config, metrics: &BTreeMap<String, f64>) {
        if !self.mode.is_estimated {
            self.generator.learn(config, metrics);
        }
    }

    fn builds_ahead(&self) -> bool {
        self.mode.builds_ahead
    }

    fn short_run(&self, config: &Config) -> Option<(u64, u64)> {
        ShortRun::steps(
            self.mode.shortened_steps?,
            time_depth(config).try_into().ok()?,
        )
    }

    fn can_run(&self) -> bool {
        !self.mode.only_builds
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        self.generator.explain(config)
    }

    fn ir(&self, config: &Config) -> Result<String, Refusal> {
        Ok(self.generator.lower(config)?.to_string())
    }

    fn generate(&self, config: &Config) -> Result<Candidate, Refusal> {
        self.candidate(self.generator.generate(config)?, || {
            Some(self.estimate(config)?.seconds)
        })
    }

    fn baseline(&self) -> Option<Candidate> {
        self.candidate(self.generator.plain().ok()?, || {
            self.generator.plain_seconds()
        })
        .ok()
    }

    fn export(&self, config: &Config) -> Result<Export, Refusal> {
        self.packager.project(&self.generator, config)
    }

    fn export_dynamic(
        &self,
        config: &Config,
        program: &Program,
    ) -> Result<(Export, Config), Refusal> {
        self.check(config)?;
        self.packager.dynamic_project(config, program)
    }
}
