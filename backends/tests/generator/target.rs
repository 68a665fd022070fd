//! Any backend, driven as a worker drives it, against the evaluator. A new target inherits these tests.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spaces::{Config, HostArray, Knob, Override, SpaceFile, Value};
use tune_backends::host::memory::Buffer;
use tune_backends::{
    BuildDir, Candidate, Failure, Measurement, Options, Plan, Problem, Session, Watch,
};

use crate::harness::{compare, parse};
use crate::programs::{Kind, draw};
use crate::property::setting;

/// A backend, and how it is asked to run.
pub struct Target {
    pub backend: &'static str,
    pub options: Options,
    /// TOML to follow every space file, such as a `[backend.NAME]` table.
    pub settings: &'static str,
}

/// One problem on one target.
pub struct Subject {
    pub file: SpaceFile,
    pub plan: Arc<dyn Plan>,
    pub session: Box<dyn Session>,
}

pub struct NoDeadline;

impl Watch for NoDeadline {
    fn expect_progress(&mut self, _: Option<Duration>) {}
}

impl Target {
    pub fn new(backend: &'static str, emulate: bool) -> Self {
        let options = Options {
            emulate,
            ..Options::default()
        };
        Self {
            backend,
            options,
            settings: "",
        }
    }

    /// In CI a missing toolchain is a failure. Elsewhere the test says that it is skipped.
    pub fn is_installed(&self) -> bool {
        let copy = "[arrays]\na = 'f32[64, 64]'\nb = 'f32[64, 64]'\n[program]\ncode = 'b[i, j] = a[i, j]'\n";
        let opened = self.try_open(self.parse(copy).unwrap());
        if let Err(error) = &opened {
            assert!(
                std::env::var_os("CI").is_none(),
                "{}: {error}",
                self.backend
            );
            eprintln!("skipped: {error}; scripts/test installs what is missing");
        }
        opened.is_ok()
    }

    pub fn parse(&self, text: &str) -> Result<SpaceFile, spaces::Error> {
        parse(&format!("{text}\n{}", self.settings))
    }

    /// A bundled example at these sizes.
    pub fn example(&self, name: &str, sizes: &[(&str, i64)]) -> Subject {
        let text = format!(
            "{}\n{}",
            spaces::example_files(name).unwrap()[0].1,
            self.settings
        );
        let sizes: Vec<_> = sizes
            .iter()
            .map(|(size, value)| Override::new(*size, *value))
            .collect();
        self.try_open(SpaceFile::parse(name.as_ref(), &text, &sizes).unwrap())
            .unwrap()
    }

    pub fn try_open(&self, file: SpaceFile) -> Result<Subject, tune_backends::Error> {
        let backend = tune_backends::named(self.backend)?;
        let problem = Problem {
            file,
            options: self.options.clone(),
        };
        let device = backend.probe(&problem)?;
        Ok(Subject {
            plan: backend.plan(&problem, &device)?,
            session: backend.open(&problem, &device)?,
            file: problem.file,
        })
    }

    /// Runs `configs` random configurations of each of some random programs. A program that the
    /// target refuses is a failure, unless `may_refuse` accepts the reason.
    pub fn sweep(
        &self,
        kinds: &[Kind],
        programs: u64,
        configs: usize,
        may_refuse: fn(&str) -> bool,
    ) {
        if !self.is_installed() {
            return;
        }
        let first = setting("TUNE_TEST_SEED", 0);
        for seed in first..first + programs * setting("TUNE_TEST_SCALE", 1) {
            let rng = &mut StdRng::seed_from_u64(seed << 8 | 0x80);
            let kind = kinds[seed as usize % kinds.len()];
            // Small sizes often leave no cell to compute, which the checker refuses.
            let mut opened = (0..200)
                .filter_map(|_| self.parse(&draw(rng, kind)).ok())
                .map(|file| {
                    self.try_open(file.clone())
                        .map_err(|error| (error.to_string(), file.text().to_owned()))
                });
            let served =
                opened.find(|opened| !opened.as_ref().is_err_and(|(why, _)| may_refuse(why)));
            let mut subject = served
                .expect("some program is served")
                .unwrap_or_else(|(why, text)| panic!("TUNE_TEST_SEED={seed}\n{text}\n{why}"));
            for _ in 0..configs {
                let config = subject.random_config(rng);
                if let Err(fault) = subject.run(&config) {
                    let (text, config) = (subject.file.text(), serde_json::json!(config));
                    panic!("TUNE_TEST_SEED={seed}\n{text}\n{config}\n{fault}");
                }
            }
        }
    }
}

impl Subject {
    /// The first guess, with some knobs set as in `a=1,b=2`.
    pub fn config(&self, settings: &str) -> Config {
        let mut config = self.plan.guesses().remove(0);
        if !settings.is_empty() {
            config.0.extend(settings.parse::<Config>().unwrap().0);
        }
        config
    }

    /// A walk from a guess through valid configurations.
    pub fn random_config(&self, rng: &mut StdRng) -> Config {
        let knobs = self.plan.knobs();
        let mut config = self.plan.guesses().choose(rng).unwrap().clone();
        for knob in knobs.iter().chain(&knobs) {
            let mut changed = config.clone();
            changed.0.insert(knob.name.clone(), random_value(rng, knob));
            if self.plan.check(&changed).is_ok() {
                config = changed;
            }
        }
        config
    }

    pub fn run(&mut self, config: &Config) -> Result<Measurement, String> {
        self.run_candidate(self.plan.generate(config).map_err(|refusal| refusal.0)?)
    }

    /// Builds a candidate, and runs it on the file's data.
    pub fn results(
        &mut self,
        candidate: Candidate,
    ) -> Result<(Vec<HostArray>, Measurement), String> {
        let folder = tempfile::tempdir().unwrap();
        let build_dir = candidate.place(folder.path().join("candidate")).unwrap();
        let built = self.session.build(&build_dir);
        built
            .and_then(|()| self.execute(&build_dir, &self.data()))
            .map_err(|failure| format!("{:?}: {failure}", failure.fault))
    }

    pub fn data(&self) -> Vec<HostArray> {
        let arguments = self.file.arguments.iter();
        arguments.map(|argument| argument.data().unwrap()).collect()
    }

    pub fn execute(
        &mut self,
        built: &BuildDir,
        data: &[HostArray],
    ) -> Result<(Vec<HostArray>, Measurement), Failure> {
        let mut arrays = Buffer::for_arguments(&self.file.arguments).unwrap();
        for (array, data) in arrays.iter_mut().zip(data) {
            array.copy_from_slice(data.bytes());
        }
        let measurement = self
            .session
            .execute(built, &mut arrays, 0, &mut NoDeadline)?;
        let read = |(array, like): (&Buffer, &HostArray)| {
            HostArray::from_bytes(like.element(), like.shape(), array)
        };
        Ok((arrays.iter().zip(data).map(read).collect(), measurement))
    }

    /// Runs a candidate, which a test may have tampered with, and compares its arrays with the evaluator's.
    pub fn run_candidate(&mut self, candidate: Candidate) -> Result<Measurement, String> {
        let (results, measurement) = self.results(candidate)?;
        let (program, mut expected) = (self.file.program().unwrap(), self.data());
        spaces::evaluate(program, &mut expected, 0, program.steps.unwrap_or(1));
        for ((argument, actual), expected) in
            self.file.arguments.iter().zip(&results).zip(&expected)
        {
            compare(actual, expected).map_err(|difference| {
                format!("`{}`{:?}: {difference}", argument.name, expected.shape())
            })?;
        }
        Ok(measurement)
    }
}

/// Mostly the default values, but also awkward ones that a user may ask for.
pub fn random_value(rng: &mut StdRng, knob: &Knob) -> Value {
    // A processor is not offered the kernels of GPUs, but it is where their OpenCL can be run.
    if knob.name == "rows" {
        return rng.random_bool(0.5).into();
    }
    let awkward = match knob.name.split('_').next().unwrap() {
        "tile" => Some(*[1, 2, 3, 5, 7, 9, 17, 20, 33, 50].choose(rng).unwrap()),
        "time" => Some(rng.random_range(2..=7)),
        "slide" | "threads" | "parts" => Some(rng.random_range(1..=5)),
        "unroll" | "cells" => Some(rng.random_range(1..=3)),
        "vector" => knob.values.last().and_then(Value::as_int),
        _ => None,
    };
    awkward
        .filter(|_| rng.random_bool(0.5))
        .map_or_else(|| knob.values.choose(rng).unwrap().clone(), Value::from)
}

#[test]
fn the_cpu_backend_as_a_worker_drives_it() {
    let cpu = Target::new("cpu", false);
    cpu.sweep(&[Kind::Pipeline], 1, 1, |_| false);
    let mut subject = cpu.example("jacobi2d", &[("N", 20), ("T", 3)]);
    subject.run(&subject.config("time_depth=2")).unwrap();
}
