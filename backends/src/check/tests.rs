//! The check, with closures around the evaluator as candidates.

use std::path::Path;

use bytemuck::{cast_slice, cast_slice_mut};
use spaces::{HostArray, SpaceFile};

use super::PlainLoops;
use super::reference::Method;
use super::{Arrays, DataSet, Reference};
use crate::host::memory::Buffer;
use crate::host::plain::Builder;
use crate::host::process::Scratch;
use crate::{Error, Failure, Fault};

const HEAT: &str = "u[t, i, j] = 0.2 * (u[t-1, i, j] + u[t-1, i-1, j] + u[t-1, i+1, j] + u[t-1, i, j-1] + u[t-1, i, j+1])";

fn file(tables: &str, steps: Option<u64>, code: &str) -> SpaceFile {
    let steps = steps
        .map(|steps| format!("steps = {steps}"))
        .unwrap_or_default();
    let text = format!("[arrays]\n{tables}\n[program]\n{steps}\ncode = \"\"\"\n{code}\n\"\"\"");
    SpaceFile::parse(Path::new("test.toml"), &text, &[]).unwrap()
}

fn evaluate(file: &SpaceFile, buffers: &mut [Buffer], steps: u64) {
    let pairs = file.arguments.iter().zip(&*buffers);
    let mut arrays: Vec<_> = pairs
        .map(|(array, bytes)| HostArray::from_bytes(array.element, array.shape.clone(), bytes))
        .collect();
    spaces::evaluate(file.program().unwrap(), &mut arrays, 0, steps);
    buffers
        .iter_mut()
        .zip(&arrays)
        .for_each(|(buffer, array)| buffer.copy_from_slice(array.bytes()));
}

struct Judge {
    file: SpaceFile,
    arrays: Arrays,
    reference: Reference,
}

impl Judge {
    fn new(file: SpaceFile) -> Result<Self, Error> {
        Self::by(Method::default(), file)
    }

    fn by(method: Method, file: SpaceFile) -> Result<Self, Error> {
        let mut arrays = Arrays::new(&file.arguments)?;
        let (program, folder) = (file.program().unwrap(), Scratch::new().unwrap());
        let builder = Builder::here(&file.backend("cpu"), None)?;
        let built = builder.build_plain(program, &folder.path().join("plain"))?;
        let mut plain = PlainLoops::load(&builder, program, &built)?;
        let reference = Reference::learn(method, program, &mut arrays, &mut plain, None)?;
        drop(plain);
        Ok(Self {
            file,
            arrays,
            reference,
        })
    }

    fn verdict(&mut self, kernel: impl Fn(&SpaceFile, &mut [Buffer], u64)) -> Result<(), Failure> {
        self.arrays.restore_everything();
        let mut run = |buffers: &mut [Buffer], steps, _: &DataSet| {
            kernel(&self.file, buffers, steps);
            Ok(1.0)
        };
        self.reference.check(&mut self.arrays, &mut run).map(drop)
    }

    /// Why the right answer is refused once it has been tampered with.
    fn complaint(&mut self, tamper: impl Fn(&mut [Buffer], u64)) -> String {
        let kernel = |file: &SpaceFile, buffers: &mut [Buffer], steps| {
            evaluate(file, buffers, steps);
            tamper(buffers, steps);
        };
        let failure = self.verdict(kernel).unwrap_err();
        assert_eq!(failure.fault, Fault::Wrong);
        failure.log
    }
}

fn floats(buffer: &mut Buffer) -> &mut [f32] {
    cast_slice_mut(buffer)
}

/// Holds one way of writing a program to another.
fn assert_equivalent(tables: &str, steps: Option<u64>, code: &str, rewritten: &str) {
    let other = file(tables, steps, rewritten);
    let mut judge = Judge::new(file(tables, steps, code)).unwrap();
    judge
        .verdict(|_, buffers, steps| evaluate(&other, buffers, steps))
        .unwrap();
}

#[test]
fn a_row_that_missed_the_last_of_32_smoothing_steps_is_wrong() {
    let mut judge = Judge::new(file("u = 'f32[64, 64]'", Some(32), HEAT)).unwrap();
    judge.verdict(evaluate).unwrap();
    let stale_row = |file: &SpaceFile, buffers: &mut [Buffer], steps| {
        evaluate(file, buffers, steps - 1);
        let row = floats(&mut buffers[0])[30 * 64..31 * 64].to_vec();
        evaluate(file, buffers, 1);
        if steps == 32 {
            floats(&mut buffers[0])[30 * 64..31 * 64].copy_from_slice(&row);
        }
    };
    assert!(judge.verdict(stale_row).unwrap_err().log.contains("u[30, "));
}

#[test]
fn a_kernel_that_fails_only_on_odd_steps_is_wrong() {
    let mut judge = Judge::new(file("u = 'f32[64, 64]'", Some(32), HEAT)).unwrap();
    let even_only =
        |file: &SpaceFile, buffers: &mut [Buffer], steps: u64| evaluate(file, buffers, steps & !1);
    assert!(
        judge
            .verdict(even_only)
            .unwrap_err()
            .log
            .contains("at step 5")
    );
}

#[test]
fn a_huge_border_does_not_loosen_the_check() {
    let code = "b[i] = a[i-1] * a[i+1]";
    let mut judge = Judge::new(file(
        "a = 'f32[20]'\nb = 'f32[20]'\n[inputs]\nb = { min = 1e8, max = 1e9 }",
        None,
        code,
    ))
    .unwrap();
    assert!(
        judge
            .complaint(|buffers, _| floats(&mut buffers[1])[1] += 1e-3)
            .contains("b[1]")
    );
}

#[test]
fn inputs_guards_and_integers_must_be_exact() {
    let tables = "a = 'i64[9]'\nb = 'i64[9]'";
    let mut judge = Judge::new(file(tables, None, "b[i] = (a[i] + 1) << 55")).unwrap();
    assert!(
        judge
            .complaint(|buffers, _| buffers[1][0] ^= 1)
            .contains("b[0]")
    );
    assert!(
        judge
            .complaint(|buffers, _| buffers[0][3] ^= 1)
            .contains("changed the input `a`")
    );
    // SAFETY: the byte after a buffer's cells belongs to its guard zone.
    let overrun = |buffers: &mut [Buffer], _| unsafe { *buffers[1].as_mut_ptr_range().end = 0 };
    assert!(judge.complaint(overrun).contains("wrote outside `b`"));
}

#[test]
fn only_a_cell_at_the_jump_may_take_the_other_branch() {
    let tables =
        "a = 'f32[500, 500]'\nb = 'f32[500, 500]'\n[inputs]\na = { min = 0.333, max = 0.334 }";
    let mut judge =
        Judge::new(file(tables, None, "b[i, j] = 1 if a[i, j] * 3 > 1 else 2")).unwrap();
    let flip_where = |is_chosen: fn(f32) -> bool| {
        move |file: &SpaceFile, buffers: &mut [Buffer], steps| {
            evaluate(file, buffers, steps);
            let cell = floats(&mut buffers[0]).iter().position(|a| is_chosen(*a));
            let cell = &mut floats(&mut buffers[1])[cell.unwrap()];
            *cell = 3.0 - *cell;
        }
    };
    judge.verdict(flip_where(|a| a * 3.0 == 1.0)).unwrap();
    let nearby = judge.verdict(flip_where(|a| (1e-5..2e-5).contains(&(a * 3.0 - 1.0))));
    assert!(nearby.unwrap_err().log.starts_with("1 of"));
    assert!(
        judge
            .complaint(|buffers, _| floats(&mut buffers[1])[7] = f32::NAN)
            .contains("NaN")
    );
}

#[test]
fn reassociation_passes_despite_cancellation_poles_and_truncation() {
    let offset = "a = 'f32[9999]'\nb = 'f32[9999]'\n[inputs]\na = { min = 1000, max = 1001 }";
    assert_equivalent(
        offset,
        None,
        "b[i] = a[i-1] + a[i+1] - 2 * a[i]",
        "b[i] = (a[i-1] - a[i]) + (a[i+1] - a[i])",
    );
    let unit = "a = 'f32[300000]'\nb = 'f32[300000]'";
    assert_equivalent(
        unit,
        None,
        "b[i] = 1 / (a[i-1] + a[i] + a[i+1] - 1.5)",
        "b[i] = 1 / ((a[i+1] - 1.5) + a[i] + a[i-1])",
    );
    let image = "a = 'u8[9999]'\nb = 'u8[9999]'";
    assert_equivalent(
        image,
        None,
        "b[i] = (a[i-1] + a[i] + a[i+1]) / 3",
        "b[i] = a[i-1] / 3 + a[i] / 3 + a[i+1] / 3",
    );
}

#[test]
fn a_sum_of_millions_passes_by_blocks_but_not_stalled_or_without_its_last_term() {
    let tables = "a = 'f32[3000000]'\ns = 'f32[]'";
    let mut judge = Judge::new(file(
        tables,
        None,
        "s = sum(a[k] * a[k] for k in range(3000000))",
    ))
    .unwrap();
    let in_runs_of = |length: usize, cells: usize| {
        move |_: &SpaceFile, buffers: &mut [Buffer], _| {
            let runs = cast_slice::<u8, f32>(&buffers[0])[..cells].chunks(length);
            floats(&mut buffers[1])[0] =
                runs.map(|run| run.iter().map(|a| a * a).sum::<f32>()).sum();
        }
    };
    judge.verdict(in_runs_of(1000, 3_000_000)).unwrap();
    judge.verdict(in_runs_of(3_000_000, 3_000_000)).unwrap_err();
    judge.verdict(in_runs_of(1000, 2_999_999)).unwrap_err();
}

#[test]
fn overflow_and_chaos_shorten_the_check_and_say_so() {
    for (code, word) in [
        ("u[t, i] = 100 * u[t-1, i]", "overflows"),
        ("u[t, i] = 3.9 * u[t-1, i] * (1 - u[t-1, i])", "magnifies"),
    ] {
        let mut judge = Judge::new(file("u = 'f32[5000]'", Some(64), code)).unwrap();
        assert!(judge.reference.note.as_ref().unwrap().contains(word));
        assert!((2..32).contains(&judge.reference.steps()));
        judge.verdict(evaluate).unwrap();
        judge.complaint(|buffers, _| floats(&mut buffers[0])[9] *= 1.5);
    }
}

#[test]
fn a_reference_of_nan_is_bad_input() {
    let refusal = Judge::new(file(
        "a = 'f32[9]'\nb = 'f32[9]'",
        None,
        "b[i] = sqrt(a[i] - 2)",
    ))
    .err()
    .unwrap();
    assert!(
        matches!(refusal, Error::Input(message) if message.contains("b[0]") && message.contains("[inputs]"))
    );
}

#[test]
fn a_reference_without_perturbed_runs_is_only_stricter() {
    let tables = "a = 'f32[4096]'\nb = 'f32[4096]'\n[inputs]\na = { min = 1000, max = 1001 }";
    let cancelling = || file(tables, None, "b[i] = a[i] * 1.1 - 1100");
    let method = Method {
        strict_beyond: Some(0.0),
        ..Method::default()
    };
    let (mut strict, mut usual) = (
        Judge::by(method, cancelling()).unwrap(),
        Judge::new(cancelling()).unwrap(),
    );
    assert!(strict.reference.is_strict && !usual.reference.is_strict);
    let passes = |judge: &mut Judge, error: f32| {
        let off = |file: &SpaceFile, buffers: &mut [Buffer], steps| {
            evaluate(file, buffers, steps);
            floats(&mut buffers[1])[100] += error;
        };
        judge.verdict(off).is_ok()
    };
    let verdicts =
        [0.0, 1e-4, 1.0].map(|error| (passes(&mut strict, error), passes(&mut usual, error)));
    assert_eq!(verdicts, [(true, true), (false, true), (false, false)]);
}
