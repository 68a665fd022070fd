//! The search loop around a closure, which stands in for a backend and its worker.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use backends::host::device_lock::{Claim, Turns};
use backends::host::sources::hash_file;
use backends::{
    Candidate, Capabilities, Failure, Fault, Job, Measurement, Outcome, Plan, Preparation,
};
use results::key::PROGRAM;
use results::{Evidence, ResultKey, Run, Store};
use spaces::{Knob, Offer, SearchSpace};

use super::{Config, Tuner, Value};
use crate::campaign::{environment, limits};
use crate::error::{Error, Result};
use crate::search::{Executor, Figures, Objective, Progress, Report, Search, Solo};
use crate::strategy::Kind;
use backends::{Export, Refusal};

type Closure<'a> = &'a mut dyn FnMut(&Config) -> Result<Duration, Box<dyn std::error::Error>>;

pub fn search(tuner: &Tuner, name: &str, run: Closure) -> Result<Report> {
    let strategy = Kind::default();
    let limits = limits(
        &tuner.search_flags(),
        &Default::default(),
        strategy,
        Instant::now(),
    );
    let offer = Offer {
        knobs: knobs(tuner)?,
        limits: tuner.sizes.clone().into_iter().collect(),
        ..Offer::default()
    };
    let space = SearchSpace::new(
        offer,
        &Vec::from_iter(tuner.constraints.iter().map(String::as_str)),
    )?;
    let version = tuner
        .version
        .clone()
        .map_or_else(|| hash_file(Path::new("/proc/self/exe")), Ok)?;
    let store = Store::open(&tuner.path())?;
    let setting = store.enter(&ResultKey {
        file: None,
        name: name.into(),
        backend: "closure".into(),
        device: backends::host::processor::name(),
        sizes: tuner.sizes.clone(),
        evidence: Evidence::Measured,
        facts: [(PROGRAM.into(), version)].into(),
    })?;
    Search {
        plan: &Configs,
        space: &space,
        workers: &mut Solo::new(
            Caller {
                run,
                batch: Vec::new(),
            },
            Capabilities {
                parallel_builds: 1,
                batch: 1,
            },
        ),
        observer: &mut Progress::new(limits),
        store: &store,
        setting,
        figures: Figures::Timed,
        objective: &Objective::default(),
        priors: Vec::new(),
        again: Vec::new(),
        strategy,
        run: Run {
            strategy: strategy.to_string(),
            seed: tuner.seed.unwrap_or(0),
            environment: environment(),
            ..Run::default()
        },
        limits,
    }
    .run()
}

fn knobs(tuner: &Tuner) -> Result<Vec<Knob>> {
    let mut names: BTreeSet<&String> = tuner.sizes.keys().collect();
    let mut knobs = Vec::new();
    for (name, values) in &tuner.knobs {
        let trouble = match values
            .iter()
            .map(Value::internal)
            .collect::<Option<Vec<_>>>()
        {
            _ if !names.insert(name) => "has the name of another knob, or of a size",
            None => "has a value that is not finite",
            Some(values) if values.is_empty() => "has no values",
            Some(values) => {
                knobs.push(Knob::new(name, values));
                continue;
            }
        };
        return Err(Error::Input(format!("the knob `{name}` {trouble}")));
    }
    Ok(knobs)
}

/// A configuration's source is its JSON.
struct Configs;

impl Plan for Configs {
    fn knobs(&self) -> Vec<Knob> {
        Vec::new()
    }

    fn check(&self, _: &spaces::Config) -> Result<(), Refusal> {
        Ok(())
    }

    fn guesses(&self) -> Vec<spaces::Config> {
        Vec::new()
    }

    fn explain(&self, config: &spaces::Config) -> Result<String, Refusal> {
        Ok(config.to_string())
    }

    fn generate(&self, config: &spaces::Config) -> Result<Candidate, Refusal> {
        Ok(Candidate {
            aids: Vec::new(),
            files: self.export(config)?.files,
            extra_bytes: 0,
        })
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &spaces::Config) -> Result<Export, Refusal> {
        Ok(vec![("config.json".into(), serde_json::json!(config).to_string())].into())
    }
}

struct Caller<'a> {
    run: Closure<'a>,
    batch: Vec<Config>,
}

impl Caller<'_> {
    fn sample(&mut self, slot: usize, job: &Job) -> Outcome {
        let (started, mut samples) = (Instant::now(), Vec::new());
        while job.wants_more(&samples, started.elapsed()) {
            let time = (self.run)(&self.batch[slot])
                .map_err(|cause| Fault::Run.because(cause.to_string()))?;
            samples.push(time.as_secs_f64());
        }
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            ..Measurement::default()
        })
    }
}

impl Executor for Caller<'_> {
    fn prepare(&mut self) -> Result<Preparation> {
        Ok(Preparation::default())
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        let read = |candidate: &Candidate| {
            Config(serde_json::from_str(&candidate.files[0].1).expect("`Configs` wrote it"))
        };
        self.batch = candidates.iter().map(read).collect();
        Ok(vec![Ok(()); candidates.len()])
    }

    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>> {
        let _turn = Turns::of_this_machine().take(&Claim::Processor, &mut || {})?;
        Ok(jobs
            .iter()
            .map(|(slot, job)| self.sample(*slot, job))
            .collect())
    }
}
