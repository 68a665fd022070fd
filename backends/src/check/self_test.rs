//! The self-test of an export: the check, as a C program with its figures filled in.

use spaces::Argument;
use spaces::program::{Program, Role};

use super::cell::BLOCK_CELLS;
use super::data::{self, DENSE_ENDS, DataSet, Fill};
use super::draft;
use super::reference::{OVERFLOW_MARGIN, roundings, short_runs};
use super::rounding::{Author, Rounding};
use super::supplied::supplier;
use crate::Files;
use crate::host::inputs::filler_of;
use codegen::abi::{fill_in, run_arguments};

/// The header by which jobs and self-tests compare cells.
pub const COMPARER: (&str, &str) = ("tune-check.h", include_str!("runtime/tune-check.h"));

/// `STEM_test.c` and its headers. It starts with `prelude`, and `run_tuned` defines the function of that name.
pub fn self_test(
    stem: &str,
    program: &Program,
    arguments: &[Argument],
    prelude: &str,
    run_tuned: &str,
) -> Files {
    let roundings = roundings(program, Author::Generator);
    let ranges = Vec::from_iter(arguments.iter().map(range));
    let whole = (DataSet::default(), program.steps.unwrap_or(1));
    let mut runs = short_runs(program, arguments, &ranges, &roundings);
    // A caller with a time loop of its own takes single steps, for which a kernel may have other code.
    if runs.iter().all(|run| run.1 > 1) {
        runs.push((DataSet::varied(arguments, &ranges), 1));
    }
    runs.retain(|run| !run.0.is_given() || run.1 != whole.1);
    runs.push(whole);

    let arrays = arguments.iter().enumerate();
    let arrays = arrays.map(|(place, argument)| array_row(program, place, argument));
    let runs = runs.iter().map(|(data, steps)| {
        let fills = (0..arguments.len()).map(|place| fill_row(data.fill(place), ranges[place]));
        format!("{steps}, {{{}}}", Vec::from_iter(fills).join(", "))
    });
    let noises = Rounding::noises(roundings.iter().map(|(_, rounding)| rounding));
    let noises = noises
        .iter()
        .map(|noise| noise.cells().map(|x| x.to_string()).join(", "));
    let is_named = roundings.iter().any(|(_, one)| one.names_non_finite);
    // Random data need not suit a program that was tuned on its own.
    let is_replaced = arguments
        .iter()
        .any(|argument| data::drawn_range(argument).is_none() && filler_of(argument).is_none());
    let (baseline, supply) = match program.loops {
        Some(_) => ("the original", supplier(program, arguments)),
        None => (
            "the plain loop",
            "static void supply(const struct run *run) { (void)run; }
"
            .to_owned(),
        ),
    };
    let test = fill_in(include_str!("runtime/self-test.c"), program)
        .replace(
            "@PERTURBED_ARGUMENTS@",
            &run_arguments(&program.perturbed(), "arrays"),
        )
        .replace("@PLAIN@", &format!("{stem}_plain"))
        .replace("@PERTURBED@", &format!("{stem}_perturbed"))
        .replace("@BASELINE@", baseline)
        .replace("@SUPPLY@", &supply)
        .replace("@RUN_TUNED@", run_tuned)
        .replace(
            "@EXPECTS_NON_FINITE@",
            &u8::from(is_named || is_replaced).to_string(),
        )
        .replace("@ARRAYS@", &rows(arrays))
        .replace("@RUNS@", &rows(runs))
        // C has no empty arrays.
        .replace("@NOISES@", &rows(noises.chain(["0".to_owned()])));
    let rules = include_str!("runtime/tune-allowance.h").replace("@CONSTANTS@", &constants());
    vec![
        (format!("{stem}_test.c"), prelude.to_owned() + &test),
        ("tune-allowance.h".to_owned(), rules),
        (COMPARER.0.to_owned(), COMPARER.1.to_owned()),
    ]
}

/// Data from a file or a formula gives way to random data in the same range.
fn range(argument: &Argument) -> (f64, f64) {
    let of_data = || Some(data::range(argument, argument.data().ok()?.bytes()));
    let usual = if argument.element.is_float() {
        (0.0, 1.0)
    } else {
        (0.0, 100.0)
    };
    data::drawn_range(argument)
        .or_else(|| filler_of(argument).is_none().then(of_data)?)
        .unwrap_or(usual)
}

fn rows(rows: impl Iterator<Item = String>) -> String {
    Vec::from_iter(rows.map(|row| format!("    {{{row}}},"))).join("\n")
}

fn array_row(program: &Program, place: usize, argument: &Argument) -> String {
    let array = &program.arrays[place];
    let rounding = Rounding::of(program, place, Author::Generator);
    format!(
        "\"{}\", TUNE_{}, {}, {}, {}, {{{:e}, {:e}, {:e}, {:e}, {:e}, {}, {:e}}}",
        argument.name,
        argument.element.name().to_uppercase(),
        u8::from(array.role != Role::Input),
        argument.cells(),
        array.shape.iter().product::<usize>(),
        rounding.epsilon(),
        rounding.relative(1, false),
        rounding.relative(1, true),
        rounding.absolute(1),
        rounding.response_margin(),
        u8::from(rounding.has_poles),
        rounding.chaos().unwrap_or(0.0),
    )
}

fn fill_row(fill: &Fill, given: (f64, f64)) -> String {
    let ((min, max), share) = match *fill {
        Fill::Given => (given, 0.0),
        Fill::Uniform(min, max) => ((min, max), 0.0),
        Fill::Either(..) | Fill::Last { .. } => unreachable!("only the user's kernels get them"),
        Fill::Small { signed, share, .. } => ((if signed { -2.0 } else { 0.0 }, 2.0), share),
    };
    let is_given = u8::from(*fill == Fill::Given);
    format!("{{{min:?}, {max:?}, {share:?}, {is_given}}}")
}

fn constants() -> String {
    let all = [
        ("BLOCK_CELLS", BLOCK_CELLS as f64),
        ("DENSE_ENDS", DENSE_ENDS as f64),
        ("OVERFLOW_MARGIN", OVERFLOW_MARGIN),
        ("OWN_MARGIN", draft::OWN_MARGIN),
        ("MEDIAN_MARGIN", draft::MEDIAN_MARGIN),
        ("OPEN", draft::OPEN),
        ("POLE", draft::POLE),
        ("PEAK_QUANTILE", draft::PEAK_QUANTILE),
        ("CALM_UNITS", draft::CALM_UNITS),
        ("CELLS_PER_RESTLESS", draft::CELLS_PER_RESTLESS as f64),
    ];
    all.map(|(name, value)| format!("#define TUNE_{name} {value}"))
        .join("\n")
}
