//! Comparisons of `tune` with its peers. `docs/benchmarks.md` has the figures.

mod choosing;
mod counting;
mod describing;
mod fitting;
mod fpga;
mod guidance;
mod landscapes;
mod mapping;
mod overnight;
mod planning;
mod querying;
mod recording;
mod spreading;

use clap::Parser;

/// Measures tune beside its peers. Build it with --release.
#[derive(Parser)]
enum Benchmark {
    /// How close a strategy comes to the optimum of recorded landscapes
    Landscapes(landscapes::Flags),
    /// Makes landscapes of our own, for `landscapes`
    Mapping(mapping::Flags),
    /// How long the default strategy takes to choose a trial
    Choosing(choosing::Flags),
    /// How fast constrained spaces are counted and sampled
    Counting(counting::Flags),
    /// How a short search of our own CPU spaces compares with a long one
    Guidance(guidance::Flags),
    /// Times configurations of many programs, for `fitting`
    Recording(recording::Flags),
    /// Fits the cpu cost model to those trials, and tests it on programs left out
    Fitting(fitting::Flags),
    /// How long a long pipeline takes to plan and generate
    Planning,
    /// What a long search costs, how workers scale, and how well --time is kept
    Overnight(overnight::Flags),
    /// The report reader and the FPGA model, against real reports of Vitis
    Fpga(fpga::Flags),
    /// MPI ranks beside threads, and what Sunway kernels move beside MSC's schedule
    Spreading(spreading::Flags),
    /// How long `tune best` and `tune report` take on a large database
    Querying(querying::Flags),
    /// A program's work and this processor's limits, as JSON for bench/kernels/run
    Describe(describing::Flags),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Landscapes(flags) => landscapes::run(&flags),
        Benchmark::Mapping(flags) => mapping::run(&flags),
        Benchmark::Choosing(flags) => choosing::run(&flags),
        Benchmark::Counting(flags) => counting::run(&flags),
        Benchmark::Guidance(flags) => guidance::run(&flags),
        Benchmark::Spreading(flags) => spreading::run(&flags),
        Benchmark::Querying(flags) => querying::run(&flags),
        Benchmark::Describe(flags) => describing::run(&flags),
        Benchmark::Recording(flags) => recording::run(&flags),
        Benchmark::Fitting(flags) => fitting::run(&flags),
        Benchmark::Planning => planning::run(),
        Benchmark::Overnight(flags) => overnight::run(&flags),
        Benchmark::Fpga(flags) => fpga::run(&flags),
    }
}

/// The middle of some figures.
fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2].midpoint(figures[(figures.len() - 1) / 2])
}
