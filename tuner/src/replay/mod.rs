//! Runs the real search loop on recorded results, in place of a compiler and a device.

mod landscape;
mod table;

use backends::{Candidate, Capabilities, Failure, Job, Outcome, Plan, Preparation};
use results::{Attempt, ResultKey, Run, Store};
use spaces::{Config, Knob};

pub use landscape::Landscape;

use crate::error::{Error, Result};
use crate::search::{
    Executor, Figures, Limits, Objective, Observer, Report, Search, Solo, config_of,
};
use crate::strategy::Kind;
use backends::{Export, Refusal};

/// One search of a landscape.
#[derive(Clone)]
pub struct Replay<'a> {
    /// What is searched.
    pub landscape: &'a Landscape,
    /// The same kernel on other devices.
    pub priors: Vec<&'a Landscape>,
    /// What chooses the trials.
    pub strategy: Kind,
    /// Seeds the strategy.
    pub seed: u64,
    /// The number of trials to have in all.
    pub budget: Option<usize>,
    /// How many trials are proposed at once, as for parallel builds.
    pub batch: usize,
    /// Saves time where only the best found matters.
    pub stop_at_optimum: bool,
}

impl Replay<'_> {
    /// The rows tried, in order.
    pub fn tried(&self) -> Result<Vec<usize>> {
        let limits = Limits::of_budget(self.budget);
        Ok(self
            .run(
                &Store::in_memory()?,
                "landscape",
                &Objective::default(),
                limits,
            )?
            .1)
    }

    /// Searches, resuming from the store. Returns the rows tried as well, stored ones included.
    pub(crate) fn run(
        &self,
        store: &Store,
        name: &str,
        objective: &Objective,
        limits: Limits,
    ) -> Result<(Report, Vec<usize>)> {
        let landscape = self.landscape;
        let recording = ("recording".into(), landscape.fingerprint.clone());
        let setting = store.enter(&ResultKey {
            file: None,
            name: name.into(),
            backend: "replay".into(),
            device: "recorded".into(),
            sizes: Default::default(),
            evidence: landscape.evidence,
            facts: objective.fact().into_iter().chain([recording]).collect(),
        })?;
        let optimum = landscape.optimum().filter(|_| self.stop_at_optimum);
        let report = Search {
            plan: &Rows(landscape),
            space: &landscape.space,
            workers: &mut Solo::new(
                Recorded {
                    landscape,
                    built: Vec::new(),
                    optimum,
                    done: false,
                },
                Capabilities {
                    parallel_builds: self.batch,
                    batch: self.batch,
                },
            ),
            observer: &mut Silent,
            store,
            setting,
            figures: Figures::Recorded,
            objective,
            priors: self.priors.iter().map(|prior| prior.as_prior()).collect(),
            again: Vec::new(),
            strategy: self.strategy,
            run: Run {
                strategy: self.strategy.to_string(),
                seed: self.seed,
                ..Run::default()
            },
            // A run of failures suggests a broken toolchain, which a recording cannot have.
            limits: Limits {
                gives_up: false,
                ..limits
            },
        }
        .run()?;
        let rows = store
            .attempts(setting)?
            .into_iter()
            .filter_map(|(_, attempt)| landscape.row(&config_of(&attempt.config)?));
        Ok((report, rows.collect()))
    }
}

/// A configuration's source is the number of its row.
struct Rows<'a>(&'a Landscape);

impl Plan for Rows<'_> {
    fn knobs(&self) -> Vec<Knob> {
        self.0.space.knobs().into()
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.export(config).map(drop)
    }

    fn guesses(&self) -> Vec<Config> {
        Vec::new()
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        Ok(config.to_string())
    }

    fn generate(&self, config: &Config) -> Result<Candidate, Refusal> {
        Ok(Candidate {
            aids: Vec::new(),
            files: self.export(config)?.files,
            extra_bytes: 0,
        })
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &Config) -> Result<Export, Refusal> {
        Ok(vec![(
            "row".into(),
            self.0
                .row(config)
                .ok_or_else(|| Refusal("it has no row".into()))?
                .to_string(),
        )]
        .into())
    }
}

/// Answers each candidate with its row.
struct Recorded<'a> {
    landscape: &'a Landscape,
    built: Vec<usize>,
    /// The time that ends the search once it is found.
    optimum: Option<f64>,
    done: bool,
}

impl Executor for Recorded<'_> {
    fn prepare(&mut self) -> Result<Preparation> {
        Ok(Preparation::default())
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        if self.done {
            return Err(Error::OutOfTime);
        }
        self.built = candidates
            .iter()
            .map(|candidate| candidate.files[0].1.parse().expect("`Rows` wrote a number"))
            .collect();
        // Failed builds are reported by `evaluate` too, which keeps a batch in the order proposed.
        Ok(vec![Ok(()); candidates.len()])
    }

    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>> {
        let rows = jobs.iter().map(|(slot, _)| self.built[*slot]);
        self.done |= self.optimum.is_some()
            && rows
                .clone()
                .any(|row| self.landscape.seconds(row) == self.optimum);
        Ok(rows.map(|row| self.landscape.rows[row].1.clone()).collect())
    }
}

/// A replay is over too soon for progress to be worth showing.
struct Silent;

impl Observer for Silent {
    fn trial(&mut self, _: usize, _: &Config, _: &Attempt, _: Option<f64>) {}
    fn stage(&mut self, _: &str) {}
    fn note(&mut self, _: &str) {}
}
