//! The check, against right kernels of random programs and against the same with a small fault.
//!
//! `TUNE_TEST_SEED` picks the first program, and `TUNE_TEST_KERNELS` says how many kernels are judged each way.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use codegen::c_type;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spaces::program::Element;
use spaces::{Argument, HostArray, Input, SpaceFile};
use tune_backends::{BuildDir, Candidate, Fault, Job, Outcome};

use crate::harness::parse;
use crate::programs::{Kind, draw};
use crate::property::setting;
use crate::target::{NoDeadline, Subject, Target};

const KERNELS_PER_PROGRAM: u64 = 4;
const KINDS: [Kind; 5] = [
    Kind::Stencil,
    Kind::Pipeline,
    Kind::Dense,
    Kind::Rough,
    Kind::Long,
];
const ONE_RUN: Job = Job {
    min_samples: 1,
    max_samples: 1,
    enough: Duration::ZERO,
    cutoff: None,
    record: None,
    deadline: None,
    timeout: None,
    screening: false,
    is_rerun: false,
    short_run: None,
};

/// Kinds of data, as `[inputs]` gives them for floats and for integers. The first three hide most faults.
const DATA: [(&str, &str, &str); 8] = [
    ("zeros", "0", "0"),
    ("constant", "0.7", "3"),
    (
        "impulses",
        "{ cell = '1.0 * (i % 997 == 40)' }",
        "{ cell = '9 * (i % 997 == 40)' }",
    ),
    ("usual", "{ min = 0, max = 1 }", "{ min = 0, max = 100 }"),
    ("signed", "{ min = -1, max = 1 }", "{ min = 0, max = 127 }"),
    (
        "offset",
        "{ min = 30, max = 31 }",
        "{ min = 100, max = 120 }",
    ),
    ("tiny", "{ min = 0, max = 1e-12 }", "{ min = 0, max = 1 }"),
    (
        "smooth",
        "{ cell = '0.5 + 0.4 * sin(i / 50)' }",
        "{ cell = 'i % 101' }",
    ),
];
const FLAT_DATA: usize = 3;

/// What `planted.c` does to some cells of a result.
#[derive(Clone, Copy, Debug, Default)]
enum Deed {
    #[default]
    None,
    /// Leaves them as they were.
    Stale,
    /// Scales and shifts them, or flips an integer's last bit.
    Wild,
    /// Computes them as if some other cells were zero.
    Misread,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cells {
    array: usize,
    first: usize,
    count: usize,
    stride: usize,
}

impl Cells {
    fn run(array: usize, range: std::ops::Range<usize>) -> Self {
        Self {
            array,
            first: range.start,
            count: range.len(),
            stride: 1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Plant {
    name: &'static str,
    deed: Deed,
    hit: Cells,
    lost: Cells,
    scale: f64,
    shift: f64,
}

/// One built kernel, whose fault can be changed.
struct Specimen<'a> {
    subject: &'a mut Subject,
    build_dir: BuildDir,
    fault: PathBuf,
}

fn wrap(mut candidate: Candidate, file: &SpaceFile, fault: &Path) -> Candidate {
    let list = |each: &dyn Fn(usize, &Argument) -> String| {
        let all = file.arguments.iter().enumerate();
        Vec::from_iter(all.map(|(place, argument)| each(place, argument))).join(", ")
    };
    let parameter = |place: usize, argument: &Argument| {
        let constant = if argument.written { "" } else { "const " };
        format!("{constant}{} *a{place}", c_type(argument.element))
    };
    let (seek, steps, more, declared) = match file.program().unwrap().steps {
        Some(_) => ("kernel_seek(plan, 0)", "steps", ", steps", ", long steps"),
        None => ("0", "1", "", ""),
    };
    let wrapper = include_str!("planted.c")
        .replace("@BYTES@", &list(&|_, array| array.bytes().to_string()))
        .replace(
            "@WIDTHS@",
            &list(&|_, array| array.element.bytes().to_string()),
        )
        .replace(
            "@IS_FLOAT@",
            &list(&|_, array| u8::from(array.element.is_float()).to_string()),
        )
        .replace("@NAMES@", &list(&|place, _| format!("(char *)a{place}")))
        .replace(
            "@ARGUMENTS@",
            &(list(&|place, _| format!("(void *)arrays[{place}]")) + more),
        )
        .replace("@PARAMETERS@", &(list(&parameter) + declared))
        .replace("@SEEK@", seek)
        .replace("@STEPS@", steps)
        .replace("@FAULT@", fault.to_str().unwrap());
    let source = &mut candidate.files[0].1;
    *source = source.replace("int kernel_run(", "static int right_run(") + &wrapper;
    candidate
}

impl Specimen<'_> {
    fn plant(&self, plant: &Plant) {
        let cells = |Cells {
                         array,
                         first,
                         count,
                         stride,
                     }| format!("{array} {first} {count} {stride}");
        let (deed, hit, lost) = (plant.deed as u8, cells(plant.hit), cells(plant.lost));
        let text = format!("{deed} {hit} {lost} {:e} {:e}", plant.scale, plant.shift);
        std::fs::write(&self.fault, text).unwrap();
    }

    fn verdict(&mut self, plant: &Plant) -> Outcome {
        self.plant(plant);
        let jobs = [(&self.build_dir, &ONE_RUN)];
        self.subject
            .session
            .evaluate(&jobs, &mut NoDeadline)
            .remove(0)
    }

    fn results(&mut self, plant: &Plant, data: &[HostArray]) -> Vec<HostArray> {
        self.plant(plant);
        self.subject.execute(&self.build_dir, data).unwrap().0
    }

    /// Whether the fault changes an integer, or a float by far more than rounding could. It owes nothing to the check.
    fn is_beyond_rounding(&mut self, plant: &Plant, data: &[HostArray], least_term: f64) -> bool {
        let (right, faulty) = (
            self.results(&Plant::default(), data),
            self.results(plant, data),
        );
        let values =
            |array: &HostArray| Vec::from_iter((0..array.len()).map(|cell| array.get(cell)));
        let sizes = right.iter().flat_map(values).map(f64::abs);
        let largest = sizes
            .filter(|size| size.is_finite())
            .fold(least_term, f64::max);
        let (right, faulty) = (&right[plant.hit.array], &faulty[plant.hit.array]);
        let rounding = match right.element() {
            Element::F32 => 1e-3 * largest,
            Element::F64 => 1e-9 * largest,
            _ => 0.0,
        };
        let mut pairs = values(right).into_iter().zip(values(faulty));
        pairs.any(|(right, faulty)| (right - faulty).abs() > rounding)
    }
}

/// `computed` has the cells of each array that a right run changes.
fn draw_fault(
    rng: &mut StdRng,
    form: usize,
    arrays: &[Argument],
    computed: &[Vec<usize>],
    peak: f64,
) -> Plant {
    let results = Vec::from_iter((0..arrays.len()).filter(|place| !computed[*place].is_empty()));
    let array = *results.choose(rng).unwrap();
    let (cells, all) = (&computed[array], arrays[array].cells());
    let (first, last, any) = (
        cells[0],
        cells[cells.len() - 1],
        *cells.choose(rng).unwrap(),
    );
    let row = arrays[array].shape.last().copied().unwrap_or(1);
    let one = |cell| Cells::run(array, cell..cell + 1);
    let source = rng.random_range(0..arrays.len());
    let (length, lost_row) = (
        arrays[source].cells(),
        arrays[source].shape.last().copied().unwrap_or(1),
    );
    let none = Cells::default();
    let (name, deed, hit, lost) = match form % 6 {
        0 => {
            let tail = last.saturating_sub(rng.random_range(0..4))..last + 1;
            ("dropped tail", Deed::Stale, Cells::run(array, tail), none)
        }
        1 => {
            let ends = Cells {
                array,
                first: last % row,
                count: all / row,
                stride: row,
            };
            ("dropped tail", Deed::Stale, ends, none)
        }
        2 => {
            let lost = Cells::run(source, length - 1..length);
            (
                "dropped term",
                Deed::Misread,
                Cells::run(array, 0..all),
                lost,
            )
        }
        3 => ("wild cell", Deed::Wild, one(any), none),
        4 => (
            "missed corner",
            Deed::Stale,
            one(*[first, last].choose(rng).unwrap()),
            none,
        ),
        // A tile starts at some cell, and sees nothing of the row, or the cell, before it.
        _ => {
            let reach = *[1, lost_row].choose(rng).unwrap();
            let edge = any.min(length);
            let lost = Cells::run(source, edge.saturating_sub(reach)..edge);
            (
                "short halo",
                Deed::Misread,
                Cells::run(array, any..all),
                lost,
            )
        }
    };
    let changes = [
        (1.02, 0.0),
        (0.0, 0.0),
        (-1.0, 0.0),
        (1.0, 0.01 * peak),
        (1.0, 1e6),
    ];
    let (scale, shift) = *changes.choose(rng).unwrap();
    Plant {
        name,
        deed,
        hit,
        lost,
        scale,
        shift,
    }
}

/// A program on one kind of data, with its reference made.
fn draw_subject(rng: &mut StdRng, kind: Kind, data: usize, scratch: &Path) -> Subject {
    let (_, floats, integers) = DATA[data];
    let attempt = |_| {
        let mut text = draw(rng, kind);
        let arguments = parse(&text).ok()?.arguments;
        text += "[inputs]\n";
        for array in arguments {
            let input = if array.element.is_float() {
                floats
            } else {
                integers
            };
            writeln!(text, "{} = {input}", array.name).unwrap();
        }
        let mut subject = Target::new("cpu", false)
            .try_open(parse(&text).unwrap())
            .unwrap();
        match subject.session.prepare(scratch) {
            Ok(_) => Some(subject),
            // Such as 0 / 0.
            Err(tune_backends::Error::Input(why)) if why.contains("NaN") => None,
            Err(error) => panic!("{text}\n{error}"),
        }
    };
    (0..200).find_map(attempt).expect("some program is valid")
}

/// Data depends on an array's name, so each `salt` gives other data.
fn random_data(file: &SpaceFile, salt: usize) -> Vec<HostArray> {
    let renamed = |argument: &Argument| Argument {
        name: format!("{}{salt}", argument.name),
        input: Input::usual(argument.element),
        ..argument.clone()
    };
    Vec::from_iter(
        file.arguments
            .iter()
            .map(|argument| renamed(argument).data().unwrap()),
    )
}

/// A fault that shows on the given data. If that is flat, one that shows on any random data will do.
fn find_fault(
    rng: &mut StdRng,
    specimen: &mut Specimen,
    kind: Kind,
    is_flat: bool,
) -> Option<Plant> {
    let file = specimen.subject.file.clone();
    let (given, random) = (
        specimen.subject.data(),
        [0, 1, 2].map(|salt| random_data(&file, salt)),
    );
    let after = specimen.results(&Plant::default(), &random[0]);
    let changed = |(old, new): (&HostArray, &HostArray)| {
        Vec::from_iter((0..old.len()).filter(|cell| old.get(*cell) != new.get(*cell)))
    };
    let computed = Vec::from_iter(random[0].iter().zip(&after).map(changed));
    computed.iter().find(|cells| !cells.is_empty())?;
    let peak = Some(given[0].get(0).abs())
        .filter(|size| *size > 0.0)
        .unwrap_or(1.0);
    // Rough programs add constants, whose rounding swamps tiny data.
    let least_term = f64::from(kind == Kind::Rough);
    // Some forms seldom show, so each gets several tries before the next.
    let first = rng.random_range(0..6);
    (0..60).find_map(|tried| {
        let plant = draw_fault(rng, first + tried / 10, &file.arguments, &computed, peak);
        // One term in millions is less than rounding, and has to be caught all the same.
        let loses_a_term =
            kind == Kind::Long && plant.name == "dropped term" && plant.lost.array == 0;
        let mut shows =
            |data: &Vec<HostArray>| specimen.is_beyond_rounding(&plant, data, least_term);
        (loses_a_term || shows(&given) || is_flat && random.iter().all(shows)).then_some(plant)
    })
}

#[test]
fn planted_faults_are_caught_and_right_kernels_pass() {
    let wanted = setting("TUNE_TEST_KERNELS", 40);
    let (mut right, mut planted, mut mistakes) = (0, BTreeMap::<_, u64>::new(), Vec::new());
    for seed in setting("TUNE_TEST_SEED", 0).. {
        let (rng, scratch) = (
            &mut StdRng::seed_from_u64(seed << 8 | 0x40),
            tempfile::tempdir().unwrap(),
        );
        let (kind, data) = (
            KINDS[seed as usize % KINDS.len()],
            seed as usize % DATA.len(),
        );
        let mut subject = draw_subject(rng, kind, data, scratch.path());
        for number in 0..KERNELS_PER_PROGRAM {
            let (config, fault) = (subject.random_config(rng), scratch.path().join("fault"));
            let label = format!(
                "TUNE_TEST_SEED={seed}, {} data\n{}\n{config}",
                DATA[data].0,
                subject.file.text()
            );
            let candidate = wrap(
                subject.plan.generate(&config).unwrap(),
                &subject.file,
                &fault,
            );
            let build_dir = candidate
                .place(scratch.path().join(number.to_string()))
                .unwrap();
            subject.session.build(&build_dir).expect(&label);
            let mut specimen = Specimen {
                subject: &mut subject,
                build_dir,
                fault,
            };
            // The fault comes first, since a kernel that has passed may be spared some of its next check.
            if let Some(plant) = find_fault(rng, &mut specimen, kind, data < FLAT_DATA) {
                *planted.entry(plant.name).or_default() += 1;
                if !specimen
                    .verdict(&plant)
                    .is_err_and(|failure| failure.fault == Fault::Wrong)
                {
                    mistakes.push(format!("{label}\nmissed {plant:?}"));
                }
            }
            right += 1;
            if let Err(failure) = specimen.verdict(&Plant::default()) {
                mistakes.push(format!("{label}\nrejected: {failure}"));
            }
        }
        if planted.values().sum::<u64>() >= wanted {
            break;
        }
    }
    println!(
        "{right} right kernels, faults {planted:?}, {} mistakes",
        mistakes.len()
    );
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n\n"));
}
