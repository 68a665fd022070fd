//! Records trials of many programs on this processor, for `fitting`.
//!
//! A batch has a program's first guesses, the winners of its earlier batches, and configurations a few knobs away. Its kernels are built
//! first and then take turns, so that a drift in the machine's speed falls on all alike.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use backends::host::memory::Buffer;
use backends::{Options, Plan, Problem, Watch};
use codegen::targets::cpu::Machine;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use spaces::{Config, Knob, SpaceFile};

/// Besides those of `bench/programs`: examples, most at sizes that run in a tenth of a second or less.
const EXAMPLES: &str = "acoustic acoustic,N=224,T=8 blur box2d,N=3000 box3d,N=256,T=8 channel conv_layer fdtd2d,NX=2000,NY=2600,T=24 \
    first_layer gemm,M=1000,N=1100,K=1200 gesummv harris,H=4096,W=4096 hotspot,N=3000 jacobi2d,N=3000,T=1 jacobi2d,N=4000,T=32 \
    jacobi2d,N=300,T=256 lattice life,N=4096 mvt optical_flow,H=1080,W=1920 poisson seismic,NZ=1500,NX=3000,T=64 shallow_water softmax \
    stencil3d,N=256,T=16 stencil3d,N=301,T=16 syrk two_grid unsharp warp wave3d,N=256,T=8 wave3d";
/// A kernel this many times slower than the best gets no second run.
const HOPELESS: f64 = 2.0;
const ROUNDS: usize = 3;

#[derive(clap::Args)]
pub struct Flags {
    /// The file that the batches are added to, a line each
    file: PathBuf,
    /// Space files or examples with their sizes, as in stencil3d,N=128. By default, about fifty
    problems: Vec<String>,
    /// In each batch
    #[arg(long, default_value_t = 30)]
    trials: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Trials of one problem that were timed side by side.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub problem: String,
    pub machine: Machine,
    /// The first guess comes first.
    pub trials: Vec<Trial>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub config: Config,
    /// Its fastest run.
    pub seconds: f64,
    pub build_seconds: f64,
}

impl Batch {
    pub fn best(&self) -> &Trial {
        let best = self
            .trials
            .iter()
            .min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        best.expect("a batch has a trial")
    }
}

impl Trial {
    /// Gives it the knobs that are newer than it is. A knob's first value leaves the code as it was.
    pub fn add_knobs(&mut self, knobs: &[Knob]) {
        for Knob { name, values, .. } in knobs {
            self.config
                .0
                .entry(name.clone())
                .or_insert(values[0].clone());
        }
    }
}

struct NoDeadline;

impl Watch for NoDeadline {
    fn expect_progress(&mut self, _: Option<Duration>) {}
}

pub fn run(flags: &Flags) -> Result<()> {
    let mut problems = flags.problems.clone();
    if problems.is_empty() {
        for entry in
            std::fs::read_dir("bench/programs").context("run this in the repository's root")?
        {
            problems.push(entry?.path().display().to_string());
        }
        problems.sort();
        problems.extend(EXAMPLES.split_whitespace().map(String::from));
    }
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(&flags.file)?;
    let earlier = std::fs::read_to_string(&flags.file)?;
    let earlier: Vec<Batch> = earlier
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    for problem in problems {
        let winners = earlier
            .iter()
            .filter(|batch| batch.problem == problem)
            .map(|batch| batch.best().clone());
        let winners = Vec::from_iter(winners);
        let batch = record(&problem, &winners, flags)
            .with_context(|| format!("cannot record {problem}"))?;
        let (best, first) = (batch.best().seconds, &batch.trials[0]);
        println!(
            "{problem}: the best takes {:.2} ms; the first guess has {:.2} of its speed, and builds in {:.1} s",
            1e3 * best,
            best / first.seconds,
            first.build_seconds
        );
        writeln!(file, "{}", serde_json::to_string(&batch)?)?;
    }
    Ok(())
}

/// From a name and sizes, as [`Batch::problem`] has them.
pub fn load(problem: &str) -> Result<SpaceFile> {
    let mut words = problem.split(',');
    let path = Path::new(words.next().unwrap_or_default());
    let sizes = words.map(|size| size.parse().map_err(|error| anyhow!("{error}")));
    Ok(SpaceFile::load(path, &sizes.collect::<Result<Vec<_>>>()?)?)
}

fn record(name: &str, winners: &[Trial], flags: &Flags) -> Result<Batch> {
    let (backend, folder) = (backends::named("cpu")?, tempfile::tempdir()?);
    let problem = Problem {
        file: load(name)?,
        options: Options::default(),
    };
    let device = backend.probe(&problem)?;
    let (plan, mut session) = (
        backend.plan(&problem, &device)?,
        backend.open(&problem, &device)?,
    );
    let build = |(number, config): (usize, Config)| {
        let build_dir = plan
            .generate(&config)?
            .place(folder.path().join(number.to_string()))?;
        let started = Instant::now();
        session
            .build(&build_dir)
            .map_err(|failure| anyhow!("{config}: {failure}"))?;
        Ok((
            Trial {
                config,
                seconds: f64::MAX,
                build_seconds: started.elapsed().as_secs_f64(),
            },
            build_dir,
        ))
    };
    let configs = candidates(&*plan, winners, flags)?
        .into_par_iter()
        .enumerate()
        .with_max_len(1);
    let mut built: Vec<_> = configs.map(build).collect::<Result<_>>()?;

    let arguments = &problem.file.arguments;
    let data = arguments
        .iter()
        .map(|argument| argument.data())
        .collect::<Result<Vec<_>, _>>()?;
    let (mut arrays, mut best) = (Buffer::for_arguments(arguments)?, f64::MAX);
    for round in 0..ROUNDS {
        for (trial, build_dir) in &mut built {
            if round > 0 && trial.seconds > HOPELESS * best {
                continue;
            }
            arrays
                .iter_mut()
                .zip(&data)
                .for_each(|(array, data)| array.copy_from_slice(data.bytes()));
            let measurement = session.execute(build_dir, &mut arrays, 0, &mut NoDeadline);
            let measurement =
                measurement.map_err(|failure| anyhow!("{}: {failure}", trial.config))?;
            trial.seconds = measurement
                .samples
                .into_iter()
                .fold(trial.seconds, f64::min);
            best = best.min(trial.seconds);
        }
    }
    Ok(Batch {
        problem: name.to_owned(),
        machine: Machine::deserialize(&device.details["machine"])?,
        trials: built.into_iter().map(|built| built.0).collect(),
    })
}

/// A third are guesses. The model has to think each of the others within reach, or they would teach it little.
fn candidates(plan: &dyn Plan, winners: &[Trial], flags: &Flags) -> Result<Vec<Config>> {
    let (guesses, knobs, rng) = (
        plan.guesses(),
        plan.knobs(),
        &mut StdRng::seed_from_u64(flags.seed),
    );
    let seconds = |config: &Config| plan.estimate(config).map(|estimate| estimate.seconds);
    let limit = HOPELESS * seconds(&guesses[0]).context("the first guess has no estimate")?;
    let renewed = |mut winner: Trial| {
        winner.add_knobs(&knobs);
        winner.config
    };
    let winners = &Vec::from_iter(winners.iter().cloned().map(renewed));
    let guesses = [
        &guesses[..guesses.len().min(flags.trials.div_ceil(3))],
        winners,
    ]
    .concat();
    let mut nearby = || {
        let mut config = if rng.random_bool(0.3) {
            &guesses[0]
        } else {
            guesses.choose(rng)?
        }
        .clone();
        for _ in 0..rng.random_range(1..=2 + knobs.len() / 3) {
            let knob = knobs.choose(rng)?;
            config = config.with(&knob.name, knob.values.choose(rng)?.clone());
        }
        (seconds(&config)? < limit).then_some(config)
    };
    let mut codes = HashSet::new();
    let all = guesses
        .iter()
        .cloned()
        .chain((0..100 * flags.trials).filter_map(|_| nearby()));
    let distinct = all.filter(|config| {
        plan.generate(config)
            .is_ok_and(|code| codes.insert(code.hash()))
    });
    Ok(distinct.take(flags.trials).collect())
}
