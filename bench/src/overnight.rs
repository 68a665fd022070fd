//! What the tuner itself costs over a long search, how workers scale, and how well it keeps time.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use statrs::distribution::{ContinuousCDF, Normal};
use tempfile::TempDir;

#[derive(clap::Args)]
pub struct Flags {
    /// The tune binary
    #[arg(long, default_value = "target/release/tune")]
    tune: PathBuf,
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// A search of `true`, beside starting `true` as often
    Cost {
        #[arg(long, default_value_t = 2000)]
        trials: usize,
    },
    /// The tuner's memory and open files during one search
    Growth {
        #[arg(long, value_delimiter = ',', default_value = "10000,100000")]
        at: Vec<usize>,
    },
    /// Several workers beside one, on trials that only wait
    Scaling {
        #[arg(long, default_value_t = 64)]
        jobs: usize,
        /// `local` or `slurm`
        #[arg(long, default_value = "local")]
        executor: String,
        /// How long a trial waits
        #[arg(long, default_value_t = 1.0)]
        seconds: f64,
        /// The trials for each worker
        #[arg(long, default_value_t = 10)]
        trials: usize,
    },
    /// How long a search and a campaign take, beside their --time
    Time {
        #[arg(long, default_value_t = 20.0)]
        seconds: f64,
    },
    /// How often a candidate that is 5% faster than four rivals wins through 10% noise
    Noise {
        #[arg(long, default_value_t = 100)]
        searches: usize,
    },
    /// One noisy sample, for `noise`
    #[command(hide = true)]
    Sample { tally: PathBuf, is_fastest: u8 },
}

pub fn run(flags: &Flags) -> Result<()> {
    if let What::Sample { tally, is_fastest } = &flags.what {
        return sample(tally, *is_fastest == 1);
    }
    let tune = flags
        .tune
        .canonicalize()
        .with_context(|| format!("cannot find {}", flags.tune.display()))?;
    let bench = Bench {
        tune,
        folder: tempfile::tempdir()?,
    };
    match &flags.what {
        What::Cost { trials } => bench.cost(*trials),
        What::Growth { at } => bench.growth(at),
        What::Scaling {
            jobs,
            executor,
            seconds,
            trials,
        } => bench.scaling(*jobs, executor, *seconds, *trials),
        What::Time { seconds } => bench.time(*seconds),
        What::Noise { searches } => bench.noise(*searches),
        What::Sample { .. } => unreachable!("it needs no bench"),
    }
}

struct Bench {
    tune: PathBuf,
    folder: TempDir,
}

impl Bench {
    /// A random search of a billion configurations, on a new database, with this `[command]`.
    fn search(&self, table: &str, words: &str) -> Result<Command> {
        let folder = tempfile::tempdir_in(&self.folder)?.keep();
        let knobs = "a = 'range(1000)'\nb = 'range(1000)'\nc = 'range(1000)'";
        std::fs::write(
            folder.join("space.toml"),
            format!("[sizes]\nN = 1\n[params]\n{knobs}\n[command]\nrepeats = 1\n{table}"),
        )?;
        let mut command = Command::new(&self.tune);
        command
            .args([
                "--space",
                "space.toml",
                "--db",
                "tune.db",
                "--strategy",
                "random",
            ])
            .args(words.split_whitespace());
        command.current_dir(folder).stdout(Stdio::null());
        Ok(command)
    }

    fn cost(&self, trials: usize) -> Result<()> {
        let bare: f64 = (0..trials)
            .map(|_| seconds_of(&mut Command::new("true")))
            .sum::<Result<_>>()?;
        let whole = seconds_of(&mut self.search("run = ['true']", &format!("--budget {trials}"))?)?;
        let [bare, whole] = [bare, whole].map(|seconds| 1e3 * seconds / trials as f64);
        println!(
            "{whole:.2} ms a trial, of which {bare:.2} ms start `true`: {:.2} ms are the tuner's",
            whole - bare
        );
        Ok(())
    }

    fn growth(&self, at: &[usize]) -> Result<()> {
        let budget = at.iter().max().unwrap_or(&0) + 1000;
        follow(
            &mut self.search("run = ['true']", &format!("--budget {budget}"))?,
            |tuner, trial| {
                if at.contains(&trial) {
                    let status = std::fs::read_to_string(format!("/proc/{tuner}/status"))?;
                    let memory = status
                        .lines()
                        .find_map(|line| line.strip_prefix("VmRSS:"))
                        .context("no VmRSS")?;
                    let files = std::fs::read_dir(format!("/proc/{tuner}/fd"))?.count();
                    println!(
                        "{trial} trials: {} resident, {files} open files",
                        memory.trim()
                    );
                }
                Ok(())
            },
        )
    }

    /// Rates count from the start of the command to its last trial, and then to its end.
    fn scaling(&self, jobs: usize, executor: &str, seconds: f64, trials: usize) -> Result<()> {
        let table = format!("run = ['sleep', '{seconds}']\nexclusive = false");
        let rates = |jobs: usize| -> Result<[f64; 2]> {
            let (budget, started, mut last) = (jobs * trials, Instant::now(), 0.0);
            let words = format!("--executor {executor} --jobs {jobs} --budget {budget}");
            follow(&mut self.search(&table, &words)?, |_, _| {
                last = started.elapsed().as_secs_f64();
                Ok(())
            })?;
            Ok([last, started.elapsed().as_secs_f64()].map(|seconds| budget as f64 / seconds))
        };
        let (one, many) = (rates(1)?, rates(jobs)?);
        for (place, span) in ["to the last trial", "with the final"]
            .into_iter()
            .enumerate()
        {
            println!(
                "{span}: {:.2} trials/s with 1 worker, {:.2} with {jobs}: {:.2}×",
                one[place],
                many[place],
                many[place] / one[place]
            );
        }
        Ok(())
    }

    fn noise(&self, searches: usize) -> Result<()> {
        let (mut wins, mut most) = (0, 0);
        for search in 0..searches {
            let (folder, fastest) = (tempfile::tempdir_in(&self.folder)?, search % 5);
            let run = serde_json::json!([
                std::env::current_exe()?,
                "overnight",
                "sample",
                "{dir}/{x}",
                "{best}"
            ]);
            let space = format!(
                "[params]\nx = 'range(5)'\nbest = [0, 1]\n[search]\nconstraints = ['best == (x == {fastest})']\n\
                 [command]\nrun = {run}\nmetric = '(.+)'"
            );
            std::fs::write(folder.path().join("noise.toml"), space)?;
            let mut command = Command::new(&self.tune);
            command.args([
                "--space",
                "noise.toml",
                "--db",
                "tune.db",
                "--json",
                &format!("--seed={search}"),
            ]);
            let output = command.current_dir(&folder).output()?;
            ensure!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
            wins += usize::from(report["best"]["config"]["x"] == fastest);
            for x in 0..5 {
                most = most.max(folder.path().join(x.to_string()).metadata()?.len());
            }
        }
        println!("{wins} wins in {searches}, on at most {most} samples of a candidate");
        Ok(())
    }

    fn time(&self, seconds: f64) -> Result<()> {
        for (name, sizes) in [("one problem", "1"), ("three problems", "1,2,3")] {
            let took = seconds_of(&mut self.search(
                "run = ['sleep', '0.02']",
                &format!("--time {seconds} --set N={sizes}"),
            )?)?;
            println!("{name}: {took:.2} s of {seconds} s");
        }
        Ok(())
    }
}

/// Prints an invented time, and adds a byte to the candidate's tally.
fn sample(tally: &Path, is_fastest: bool) -> Result<()> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(tally)?
        .write_all(b".")?;
    let noise = Normal::new(1.0, 0.1)?.inverse_cdf(rand::random_range(1e-9..1.0));
    println!("{}", 1e-3 * noise / if is_fastest { 1.05 } else { 1.0 });
    Ok(())
}

fn seconds_of(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    ensure!(
        command.stderr(Stdio::null()).status()?.success(),
        "{command:?} failed"
    );
    Ok(started.elapsed().as_secs_f64())
}

/// Runs a search, and hands on its process id and the number of each trial that it reports.
fn follow(search: &mut Command, mut on_trial: impl FnMut(u32, usize) -> Result<()>) -> Result<()> {
    let mut child = search.stderr(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stderr.take().context("no pipe")?).lines() {
        let line = line?;
        if let Some(trial) = line
            .strip_prefix('[')
            .and_then(|rest| rest.split_once('/')?.0.parse().ok())
        {
            on_trial(child.id(), trial)?;
        }
    }
    ensure!(child.wait()?.success(), "{search:?} failed");
    Ok(())
}
