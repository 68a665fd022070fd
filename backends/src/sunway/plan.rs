//! The candidates of one problem.

use std::sync::Arc;

use spaces::program::Program;
use spaces::{Config, Knob};

use super::export;
use super::generator::{self, Generator};
use crate::cpu::program_of;
use crate::job::{ESTIMATE, Site};
use crate::mpi::{Local, Steppers};
use crate::{Candidate, Error, Files, Plan, Problem};

/// Those for one core group.
pub struct SunwayPlan {
    pub problem: Problem,
    pub ranks: u32,
    pub site: Site,
    generator: Generator,
}

impl SunwayPlan {
    pub fn new(problem: &Problem, ranks: u32, site: Site) -> Result<Self, Error> {
        Ok(Self {
            generator: Generator::new(program_of(&problem.file)?).map_err(Error::Input)?,
            problem: problem.clone(),
            ranks,
            site,
        })
    }

    /// The baseline's configuration.
    pub fn plain(&self) -> Config {
        self.generator.plain()
    }
}

impl Plan for SunwayPlan {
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
        self.generator.schedule(config).map(drop)
    }

    fn guesses(&self) -> Vec<Config> {
        self.generator.guesses().to_vec()
    }

    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        let schedule = self.generator.schedule(config).ok()?;
        let cost = schedule.cost();
        Some((
            cost.seconds,
            vec![
                cost.dma_seconds,
                cost.compute_seconds,
                cost.bytes,
                schedule.local_bytes() as f64,
            ],
        ))
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
        Ok(self.generator.schedule(config)?.explain())
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        Ok(generator::kernel(&self.generator.schedule(config)?))
    }

    fn baseline(&self) -> Option<Candidate> {
        self.generate(&self.plain()).ok()
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        self.project(config, self.generate(config)?.files)
    }
}

impl Local for SunwayPlan {
    fn steppers(&self, windows: &[Program], config: Option<&Config>) -> Result<Steppers, String> {
        let config = config.cloned().unwrap_or_else(|| self.plain());
        let generators = windows
            .iter()
            .map(Generator::new)
            .collect::<Result<Vec<_>, _>>()?;
        let schedules = generators
            .iter()
            .map(|generator| generator.adapted(&config));
        Ok(generator::steppers(
            &self.problem.file.name,
            &schedules.collect::<Result<Vec<_>, _>>()?,
        ))
    }

    fn project(&self, config: &Config, files: Files) -> Result<Files, String> {
        export::project(self, config, files)
    }
}

/// The same candidates, each carrying the model's seconds as its result.
pub struct Emulated {
    pub plan: Arc<dyn Plan>,
    plain: Config,
}

impl Emulated {
    pub fn new(plan: Arc<dyn Plan>, plain: Config) -> Self {
        Self { plan, plain }
    }

    pub fn baseline_seconds(&self) -> Option<f64> {
        Some(self.estimate(&self.plain)?.0)
    }
}

impl Plan for Emulated {
    fn knobs(&self) -> Vec<Knob> {
        self.plan.knobs()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        self.plan.aliases()
    }

    fn check(&self, config: &Config) -> Result<(), String> {
        self.plan.check(config)
    }

    fn guesses(&self) -> Vec<Config> {
        self.plan.guesses()
    }

    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        self.plan.estimate(config)
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
        self.plan.explain(config)
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        let mut candidate = self.plan.generate(config)?;
        let (seconds, _) = self
            .estimate(config)
            .ok_or("the model has no figure for it")?;
        candidate
            .files
            .push((ESTIMATE.to_owned(), format!("{seconds:e}\n")));
        Ok(candidate)
    }

    fn baseline(&self) -> Option<Candidate> {
        self.generate(&self.plain).ok()
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        self.plan.export(config)
    }
}
