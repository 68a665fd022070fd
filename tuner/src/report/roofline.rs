//! The winner against the limits of the processor that it ran on.

use backends::Ceilings;
use maud::{Markup, html};
use plotters::style::text_anchor::HPos;
use results::{Evidence, Trial};
use spaces::SpaceFile;

use super::chart::{Axis, BEST, FAINT, INK, Mark, PLAIN, chart, number};
use super::work::Work;
use crate::output::{diagnose, rate};

/// This machine's limits in single and in double precision, each measured when first needed.
#[derive(Default)]
pub struct Machine([Option<Result<Ceilings, String>>; 2]);

impl Machine {
    fn ceilings(&mut self, in_doubles: bool) -> Result<Ceilings, String> {
        let measure = || {
            let waiting = &mut || diagnose("waiting for a turn to measure this machine's limits");
            Ceilings::measure(in_doubles, waiting).map_err(|error| error.to_string())
        };
        self.0[usize::from(in_doubles)]
            .get_or_insert_with(measure)
            .clone()
    }
}

/// The error says why there is none.
pub fn roofline(
    winner: &Trial,
    file: Option<&SpaceFile>,
    baseline: Option<f64>,
    machine: &mut Machine,
) -> Result<Markup, String> {
    let setting = &winner.setting;
    let seconds = winner
        .attempt
        .seconds
        .filter(|_| setting.evidence == Evidence::Measured);
    let seconds = seconds.ok_or(format!("the times are {}, not measured", setting.evidence))?;
    let program = file
        .and_then(SpaceFile::program)
        .ok_or("only a [program] says how much arithmetic it does")?;
    if program.loops.is_some() {
        return Err("tune counts the arithmetic and traffic of formulas only".into());
    }
    let work =
        Work::of(program).ok_or("how much arithmetic the program does depends on its data")?;
    if work.operations == 0.0 {
        return Err("the program has no floating-point arithmetic".into());
    } else if !backends::named(&setting.backend).is_ok_and(|backend| backend.features().is_native) {
        return Err(format!(
            "tune measures the limits of processors only, and this ran on {}",
            setting.backend
        ));
    } else if setting.device.trim_end_matches(crate::task::COLD)
        != backends::host::processor::name()
    {
        return Err(format!(
            "the trials ran on {}, and only {} can be measured here",
            setting.device,
            backends::host::processor::name()
        ));
    }
    let limits = machine.ceilings(work.in_doubles)?;
    let (intensity, peak) = (work.operations / work.bytes, limits.operations);
    let (achieved, plain) = (
        work.operations / seconds,
        baseline.map(|seconds| work.operations / seconds),
    );
    let left = intensity.min(peak / limits.cache_bytes) / 8.0;
    let right = intensity.max(peak / limits.memory_bytes) * 8.0;
    let roof = |bandwidth: f64, colour| {
        Mark::Line(
            vec![
                (left, left * bandwidth),
                (peak / bandwidth, peak),
                (right, peak),
            ],
            colour,
        )
    };
    let mut marks = vec![
        roof(limits.cache_bytes, FAINT),
        roof(limits.memory_bytes, INK),
        Mark::Label(
            (left * 1.2, left * limits.cache_bytes),
            "L2 cache".into(),
            FAINT,
            HPos::Left,
        ),
        Mark::Label(
            (left * 1.2, left * limits.memory_bytes),
            "memory".into(),
            INK,
            HPos::Left,
        ),
    ];
    for (speed, name, colour, side) in [
        (plain, "plain loop", PLAIN, HPos::Left),
        (Some(achieved), "winner", BEST, HPos::Right),
    ] {
        if let Some(speed) = speed {
            marks.push(Mark::Dots(vec![(intensity, speed)], colour, 5, 1.0));
            marks.push(Mark::Label((intensity, speed), name.into(), colour, side));
        }
    }
    let speeds = [left * limits.memory_bytes, peak, achieved]
        .into_iter()
        .chain(plain);
    let y = Axis::log("GFLOP/s", speeds, |speed| number(speed / 1e9));
    Ok(html! {
        (chart(Axis::log("operations per byte", [left, right], number), y, &marks))
        p .note {
            "The winner does " (rate(achieved)) "FLOP/s, " (format!("{:.0}%", 100.0 * achieved / peak)) " of the peak. "
            "Measured on this machine as the page was written: " (rate(peak)) "FLOP/s in " (if work.in_doubles { "f64" } else { "f32" }) ", "
            (rate(limits.memory_bytes)) "B/s from memory and " (rate(limits.cache_bytes)) "B/s from L2. "
            "Operations and bytes are counted from the formula, as one sweep of the arrays for each step, "
            "so a kernel that keeps its data in cache passes the memory roof."
        }
    })
}
