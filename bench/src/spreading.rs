//! MPI ranks beside threads, and the traffic of Sunway kernels as the emulator counts it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::Value;
use tempfile::TempDir;

use crate::median;

/// MSC's published schedule for its 7-point stencil.
const MSC: &str = "time_depth=1,tile_i=2,tile_j=8,tile_k=64,load_at=tile";
const HARRIS_TEMPORARIES: [&str; 5] = ["ix", "iy", "sxx", "syy", "sxy"];

#[derive(clap::Args)]
pub struct Flags {
    /// The tune binary
    #[arg(long, default_value = "target/release/tune")]
    tune: PathBuf,
    /// The trials of each search
    #[arg(long, default_value_t = 40)]
    budget: usize,
    /// A database to resume the searches from
    #[arg(long)]
    db: Option<PathBuf>,
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// The tuned stencil3d on ranks of one thread, beside one rank of as many threads
    Ranks {
        #[arg(long, default_value_t = 2)]
        ranks: usize,
        #[arg(long, default_value_t = 9)]
        rounds: usize,
    },
    /// The bytes that time blocking, inlining and tuning save on the Sunway emulator
    Traffic,
}

pub fn run(flags: &Flags) -> Result<()> {
    let bench = Bench {
        flags,
        folder: tempfile::tempdir()?,
    };
    match flags.what {
        What::Ranks { ranks, rounds } => bench.ranks(ranks, rounds),
        What::Traffic => bench.traffic(),
    }
}

struct Bench<'a> {
    flags: &'a Flags,
    folder: TempDir,
}

impl Bench<'_> {
    fn tune(&self, words: &str) -> Result<Value> {
        let database = self
            .flags
            .db
            .clone()
            .unwrap_or_else(|| self.folder.path().join("tune.db"));
        let mut command = Command::new(&self.flags.tune);
        command
            .args(words.split_whitespace())
            .arg("--json")
            .arg("--db")
            .arg(database);
        let output = command
            .stdin(Stdio::null())
            .output()
            .context("cannot start tune")?;
        ensure!(
            output.status.success(),
            "tune {words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn search(&self, problem: &str) -> Result<()> {
        let report = self.tune(&format!("{problem} --budget {}", self.flags.budget))?;
        println!("{problem}: {}", report["best"]["config"]);
        Ok(())
    }

    fn ranks(&self, ranks: usize, rounds: usize) -> Result<()> {
        let problems = [1, ranks].map(|ranks| format!("--space stencil3d.toml --ranks {ranks}"));
        problems
            .iter()
            .try_for_each(|problem| self.search(problem))?;
        let (mut times, mut ratios) = ([Vec::new(), Vec::new()], Vec::new());
        for round in 0..rounds {
            for side in [round % 2, 1 - round % 2] {
                times[side].push(figure(
                    &self.tune(&format!("run {}", problems[side]))?,
                    "seconds",
                )?);
            }
            ratios.push(times[1][round] / times[0][round]);
        }
        ratios.sort_by(f64::total_cmp);
        let [threads, spread] = times.map(median);
        println!(
            "one rank {threads:.4} s, {ranks} ranks {spread:.4} s; ratio {:.3} ({:.3} to {:.3})",
            median(ratios.clone()),
            ratios[0],
            ratios[ratios.len() - 1]
        );
        Ok(())
    }

    fn traffic(&self) -> Result<()> {
        let problem = |space: &str| format!("--backend sunway --emulate --space {space}");
        let all = |fusion| {
            HARRIS_TEMPORARIES
                .map(|name| format!("fuse_{name}={fusion}"))
                .join(",")
        };
        let stencil = problem("stencil3d.toml");
        self.search(&stencil)?;
        let pairs = [
            (
                problem("jacobi2d.toml --set N=2048"),
                "time_depth=1".to_owned(),
                Some("time_depth=4".to_owned()),
            ),
            (
                problem("harris.toml --set H=2048 --set W=2048"),
                all("store"),
                Some(all("inline")),
            ),
            (stencil, MSC.to_owned(), None),
        ];
        for (problem, before, after) in pairs {
            println!("{problem}");
            let [before, after] =
                [Some(before), after].map(|config| self.bytes(&problem, config.as_deref()));
            println!("  ratio {:.3}", after? / before?);
        }
        Ok(())
    }

    /// Of a configuration, or else of the tuned one.
    fn bytes(&self, problem: &str, config: Option<&str>) -> Result<f64> {
        let flag = config.map_or(String::new(), |config| format!("--config {config}"));
        let run = self.tune(&format!("run {problem} {flag}"))?;
        let (bytes, block) = (
            figure(&run, "offchip_bytes")?,
            figure(&run, "dma_block_bytes")?,
        );
        println!(
            "  {:.1} MB in blocks of {block:.0} bytes: {}",
            bytes / 1e6,
            config.unwrap_or("tuned")
        );
        Ok(bytes)
    }
}

fn figure(document: &Value, key: &str) -> Result<f64> {
    document[key]
        .as_f64()
        .with_context(|| format!("tune gave no `{key}`"))
}
