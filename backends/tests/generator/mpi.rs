//! The `cpu` backend on real MPI ranks, against the evaluator.

use tune_backends::Error;

use crate::programs::Kind;
use crate::target::Target;

/// Optimised only a little, since what is under test is the halos.
pub const SETTINGS: &str = "[backend.cpu]\nflags = '-O1'\n\
    launcher = 'mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader'\n";

fn on(ranks: u32) -> Target {
    let mut target = Target::new("cpu", false);
    (target.options.ranks, target.settings) = (Some(ranks), SETTINGS);
    target
}

pub fn cannot_be_spread(why: &str) -> bool {
    why.starts_with("halos cannot serve") || why.starts_with("too many ranks")
}

/// The caller's arrays have room for their halos.
fn padded(ranks: u32) -> Target {
    Target {
        settings: format!("{SETTINGS}halo = true\n").leak(),
        ..on(ranks)
    }
}

/// Runs a program in every way of exchanging halos, with these other knobs.
fn every_way(ranks: u32, text: &str, knobs: &str) {
    for (target, overlaps) in [(on(ranks), &[false, true][..]), (padded(ranks), &[false])] {
        if target.is_installed() {
            let mut subject = target.try_open(target.parse(text).unwrap()).unwrap();
            for overlap in overlaps {
                let config = subject.config(&format!("overlap={overlap},{knobs}"));
                assert_eq!(subject.run(&config).map(drop), Ok(()), "{config}");
            }
        }
    }
}

#[test]
fn random_programs_on_two_ranks() {
    on(2).sweep(&[Kind::Pipeline], 1, 1, cannot_be_spread);
}

#[test]
fn irregular_programs() {
    on(4).sweep(&[Kind::Irregular], 1, 1, cannot_be_spread);
}

#[test]
fn random_programs_on_three_ranks() {
    padded(3).sweep(&[Kind::Stencil, Kind::Pipeline], 1, 1, cannot_be_spread);
}

#[test]
fn random_programs_on_four_ranks() {
    on(4).sweep(&[Kind::Pipeline], 1, 1, cannot_be_spread);
}

#[test]
fn corners_wrap_around_and_temporaries_know_their_true_place() {
    let torus = "[arrays]\nu = 'i32[14, 12]'\n[program]\nsteps = 5\nboundary = 'periodic'\ncode = '''\n\
        p[i, j] = i * u[t-1, i, j] + j\n\
        u[t, i, j] = (p[i-1, j+1] + p[i+1, j-1] + u[t-2, i+1, j+1] + i) % 101\n'''";
    every_way(4, torus, "grid=[2,2],time_depth=2");
}

#[test]
fn uneven_staggered_parts_keep_edges_that_a_condition_sets() {
    let staggered = "[arrays]\nu = 'f64[23, 9]'\nv = 'f64[24, 9]'\ntrace = 'f64[5, 23]'\n[program]\nsteps = 5\ncode = '''\n\
        v[t, i, j] = 0 if i == 0 else v[t-1, i, j] + (u[t-1, i, j] - u[t-1, i-1, j]) / 2\n\
        u[t, i, j] = u[t-1, i, j] + (v[t, i+1, j] - v[t, i, j]) / 2 + (1 if i == 8 else 0)\n\
        trace[t, i] = u[t, i, 4]\n'''";
    every_way(3, staggered, "grid=[3,1],time_depth=3");
}

#[test]
fn levels_that_take_turns_without_a_spare_end_in_order() {
    let wave = "[arrays]\nu = 'f64[40]'\n[program]\nsteps = 3\n\
        code = 'u[t, i] = u[t-1, i-1] + u[t-1, i+1] - u[t-2, i]'";
    every_way(2, wave, "time_depth=1");
}

#[test]
fn refusals_say_why() {
    let refusal = |ranks, example: &str, sizes: &str| {
        let text = spaces::example_files(example).unwrap()[0]
            .1
            .replace("N = 8192", sizes);
        let target = on(ranks);
        match target.try_open(target.parse(&text).unwrap()) {
            Err(Error::Input(why)) => why,
            _ => panic!("{example} was not refused"),
        }
    };
    if on(2).is_installed() {
        let why = refusal(2, "cg", "");
        assert!(
            why.contains("halos cannot serve")
                && why.contains("`rr` does not read `r` at a bounded offset"),
            "{why}"
        );
        let why = refusal(7, "star2d", "N = 9");
        assert!(
            why.contains("too many ranks")
                && why.contains("`i` has 9 cells and a halo of 2, which allows 4"),
            "{why}"
        );
    }
}
