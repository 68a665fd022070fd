//! MPI ranks beside threads, and the traffic of Sunway kernels as the emulator counts it.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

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
    /// The most memory in one process of a search, on several ranks and on one
    Memory {
        #[arg(long, default_value_t = 4)]
        ranks: usize,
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
        What::Memory { ranks } => bench.memory(ranks),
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
        let padded = self.folder.path().join("stencil3d.toml");
        let files = spaces::example_files("stencil3d").context("it is an example")?;
        std::fs::write(
            &padded,
            format!("{}[backend.cpu]\nhalo = true\n", files[0].1),
        )?;
        let sides = [
            ("one rank", "--space stencil3d.toml".to_owned()),
            (
                "dense parts",
                format!("--space stencil3d.toml --ranks {ranks}"),
            ),
            (
                "halo = true",
                format!("--space {} --ranks {ranks}", padded.display()),
            ),
        ];
        sides.iter().try_for_each(|side| self.search(&side.1))?;
        let mut times = [Vec::new(), Vec::new(), Vec::new()];
        for turn in 0..rounds * sides.len() {
            let side = (turn + turn / sides.len()) % sides.len();
            let run = self.tune(&format!("run {}", sides[side].1))?;
            times[side].push(figure(&run, "seconds")?);
        }
        for ((name, _), own) in sides.iter().zip(&times) {
            let mut ratios = Vec::from_iter(own.iter().zip(&times[0]).map(|(own, one)| own / one));
            ratios.sort_by(f64::total_cmp);
            println!(
                "{name}: {:.4} s; ratio {:.3} (quartiles {:.3} and {:.3})",
                median(own.clone()),
                median(ratios.clone()),
                ratios[rounds / 4],
                ratios[3 * rounds / 4]
            );
        }
        Ok(())
    }

    fn memory(&self, ranks: usize) -> Result<()> {
        let peak = |ranks: usize| {
            std::thread::scope(|scope| {
                let search =
                    scope.spawn(|| self.search(&format!("--space stencil3d.toml --ranks {ranks}")));
                let mut peak = 0;
                while !search.is_finished() {
                    peak = peak.max(peak_below(std::process::id()));
                    std::thread::sleep(Duration::from_millis(20));
                }
                search
                    .join()
                    .expect("it does not panic")
                    .map(|()| peak as f64 / 1024.0)
            })
        };
        let (one, spread) = (peak(1)?, peak(ranks)?);
        println!(
            "one rank {one:.0} MiB, {ranks} ranks {spread:.0} MiB; ratio {:.2}",
            spread / one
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

/// The most KiB that any one descendant of a process has held so far.
fn peak_below(process: u32) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    let peak = |child: u32| {
        let status = std::fs::read_to_string(format!("/proc/{child}/status")).unwrap_or_default();
        let own = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        peak_below(child).max(own.unwrap_or(0))
    };
    let children = String::from_iter(lists);
    children
        .split_whitespace()
        .flat_map(str::parse)
        .map(peak)
        .max()
        .unwrap_or(0)
}

fn figure(document: &Value, key: &str) -> Result<f64> {
    document[key]
        .as_f64()
        .with_context(|| format!("tune gave no `{key}`"))
}
