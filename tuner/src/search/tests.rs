//! The search loop on invented timings.

use backends::{Export, Refusal};
use std::cell::{Cell, RefCell};
use std::path::Path;

use backends::{Candidate, Capabilities, Fault, Job, Measurement, Outcome, Preparation, ShortRun};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use results::{Evidence, Filter, ResultKey};
use spaces::{Knob, Offer, SpaceFile};
use statrs::distribution::{ContinuousCDF, Normal};

use super::*;

/// The unit of the invented times.
const MILLISECOND: f64 = 1e-3;

/// The first guess, in a space that has it.
const GUESS: i64 = 950;

/// One knob, `x`. Its source is `x % 100`, so 1 and 101 give the same code.
struct Line(Vec<i64>, Generator);

/// What it adds to the source for an `x`.
type Generator = fn(i64) -> &'static str;

impl Plan for Line {
    fn knobs(&self) -> Vec<Knob> {
        vec![Knob::new("x", self.0.clone())]
    }

    fn check(&self, _: &Config) -> Result<(), Refusal> {
        Ok(())
    }

    fn guesses(&self) -> Vec<Config> {
        Vec::from_iter(
            self.0
                .contains(&GUESS)
                .then(|| Config::default().with("x", GUESS.into())),
        )
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        Ok(config.to_string())
    }

    fn generate(&self, config: &Config) -> Result<Candidate, Refusal> {
        Ok(Candidate {
            aids: Vec::new(),
            files: self.export(config)?.files,
            extra_bytes: 0,
        })
    }

    fn short_run(&self, _: &Config) -> Option<(u64, u64)> {
        ShortRun::steps(32, 8)
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &Config) -> Result<Export, Refusal> {
        let x = config.int("x").unwrap() % 100;
        Ok(vec![
            ("x".into(), x.to_string()),
            ("x.c".into(), self.1(x).into()),
        ]
        .into())
    }
}

/// Times `x` by a function of it and of how often it has been evaluated before.
struct Invented<'a> {
    time: &'a dyn Fn(i64, usize) -> Result<f64, Fault>,
    /// The share of its full time that a short run takes.
    short_share: fn(i64) -> f64,
    batch: Vec<i64>,
    evaluated: Vec<i64>,
}

impl Executor for Invented<'_> {
    fn prepare(&mut self) -> Result<Preparation> {
        Ok(Preparation::default())
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        self.batch = candidates
            .iter()
            .map(|candidate| candidate.files[0].1.parse().unwrap())
            .collect();
        Ok(vec![Ok(()); candidates.len()])
    }

    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>> {
        let evaluate = |&(slot, job): &(usize, Job)| {
            let x = self.batch[slot];
            let before = self.evaluated.iter().filter(|&&other| other == x).count();
            self.evaluated.push(x);
            let seconds = (self.time)(x, before).map_err(|fault| fault.because("invented"))?;
            let (seconds, mut measurement) = (seconds * MILLISECOND, Measurement::default());
            if job.short_run.is_some_and(|short| {
                short.prunes(seconds * (self.short_share)(x), &mut measurement)
            }) {
                return Ok(measurement);
            }
            Ok(Measurement {
                samples: vec![seconds],
                checked: !job.screening,
                ..measurement
            })
        };
        Ok(jobs.iter().map(evaluate).collect())
    }
}

impl Observer for () {
    fn trial(&mut self, _: usize, _: &Config, _: &Attempt, _: Option<f64>) {}
    fn stage(&mut self, _: &str) {}
    fn note(&mut self, _: &str) {}
}

struct Bench {
    store: Store,
    figures: Figures,
    strategy: Kind,
    short_share: fn(i64) -> f64,
    generator: Generator,
    check_rules: u32,
}

impl Bench {
    fn new() -> Self {
        Self {
            store: Store::in_memory().unwrap(),
            figures: Figures::Timed,
            strategy: Kind::Random,
            short_share: |_| 0.25,
            generator: |_| "",
            check_rules: 1,
        }
    }

    /// The report, and every `x` that was evaluated.
    fn search(
        &self,
        values: impl IntoIterator<Item = i64>,
        budget: usize,
        time: impl Fn(i64, usize) -> Result<f64, Fault>,
    ) -> (Report, Vec<i64>) {
        let plan = Line(values.into_iter().collect(), self.generator);
        let file = SpaceFile::parse(
            Path::new("line.toml"),
            "[arrays]\na = 'f32[4]'\n[program]\ncode = 'a[i] = 1'",
            &[],
        );
        let space = file
            .unwrap()
            .search_space(Offer {
                backend: "cpu".into(),
                knobs: plan.knobs(),
                ..Offer::default()
            })
            .unwrap();
        let setting = ResultKey {
            file: None,
            name: "line".into(),
            backend: "invented".into(),
            device: "none".into(),
            sizes: Default::default(),
            evidence: if self.figures == Figures::Timed {
                Evidence::Measured
            } else {
                Evidence::Synthesized
            },
            facts: [(
                results::key::CHECK_RULES.into(),
                self.check_rules.to_string(),
            )]
            .into(),
        };
        let build = &format!("{:p}", self.generator);
        let heir = Heir {
            store: &self.store,
            setting: &setting,
            plan: &plan,
            space: &space,
            run: &Run::default(),
            build,
        };
        let entered = heir.enter().unwrap();
        let executor = Invented {
            time: &time,
            short_share: self.short_share,
            batch: Vec::new(),
            evaluated: Vec::new(),
        };
        let mut workers = Solo::new(
            executor,
            Capabilities {
                parallel_builds: 3,
                batch: 2,
            },
        );
        let search = Search {
            plan: &plan,
            space: &space,
            workers: &mut workers,
            observer: &mut (),
            store: &self.store,
            setting: entered.setting,
            figures: self.figures,
            objective: &Objective::default(),
            priors: Vec::new(),
            again: entered.again,
            strategy: self.strategy,
            run: Run::default(),
            limits: Limits::of_budget(Some(budget)),
        };
        (search.run().unwrap(), workers.executor.evaluated)
    }
}

fn x_of(trial: &Trial) -> i64 {
    trial.attempt.config["x"].as_i64().unwrap()
}

fn steady(x: i64, _: usize) -> Result<f64, Fault> {
    Ok(x as f64)
}

#[test]
fn a_budget_counts_stored_trials_and_a_repeat_times_nothing() {
    let bench = Bench::new();
    let (first, _) = bench.search(1..50, 7, steady);
    assert_eq!(
        (first.evaluated, first.reused, first.ending),
        (7, 0, Ending::Budget)
    );
    let (again, evaluated) = bench.search(1..50, 7, steady);
    assert_eq!(
        (again.evaluated, again.reused, evaluated, again.best),
        (0, 7, vec![], first.best)
    );
    let (more, _) = bench.search(1..50, 11, steady);
    assert_eq!((more.evaluated, more.reused), (4, 7));
}

#[test]
fn a_changed_space_reuses_trials_and_wins_within_itself() {
    let bench = Bench::new();
    assert_eq!(bench.search(2..5, 1000, steady).0.ending, Ending::Exhausted);
    let (wider, _) = bench.search(1..5, 1000, steady);
    assert_eq!(
        (wider.evaluated, wider.reused, x_of(&wider.best.unwrap())),
        (1, 3, 1)
    );
    let (narrower, _) = bench.search(3..5, 1000, steady);
    assert_eq!((narrower.evaluated, x_of(&narrower.best.unwrap())), (0, 3));
    assert_eq!(x_of(&bench.store.best(&Filter::default()).unwrap()[0]), 1);
}

#[test]
fn a_lucky_trial_loses_the_final_and_an_equal_one_ties() {
    let wobble = |x: i64, before: usize| 1.0 + 0.01 * ((x as usize + before) % 2) as f64;
    let time = |x, before| {
        Ok(wobble(x, before)
            * if x < 3 {
                1.0
            } else if before == 0 {
                0.9
            } else {
                1.5
            })
    };
    let bench = Bench::new();
    let (report, _) = bench.search(1..=3, 3, time);
    let best = report.best.unwrap();
    assert_eq!(
        report.ties.iter().map(x_of).collect::<Vec<_>>(),
        [3 - x_of(&best)]
    );
    let (low, high) = best.attempt.interval.unwrap();
    assert!(MILLISECOND < low && low < high && high < 1.01 * MILLISECOND);
    assert_eq!(
        bench.store.source(best.id).unwrap()[0].1,
        x_of(&best).to_string()
    );
    assert_eq!(bench.store.best(&Filter::default()).unwrap(), [best]);
}

#[test]
fn a_leader_that_fails_when_run_again_is_withdrawn() {
    let flaky = |x, before| {
        if x == 1 && before == 2 {
            Err(Fault::Wrong)
        } else {
            steady(x, before)
        }
    };
    let bench = Bench::new();
    let (report, _) = bench.search(1..=3, 3, flaky);
    assert_eq!(
        (
            x_of(&report.best.unwrap()),
            report.retimed,
            report.statuses[&Status::Wrong]
        ),
        (2, true, 1)
    );
    assert_eq!(x_of(&bench.store.best(&Filter::default()).unwrap()[0]), 2);
}

#[test]
fn a_guided_search_spends_its_budget_on_new_code_while_there_is_any() {
    let guided = || Bench {
        strategy: Kind::Auto,
        ..Bench::new()
    };
    let values = || (10..22).flat_map(|x| [x, x + 100, x + 200]);
    let (_, evaluated) = guided().search(values(), 12, steady);
    let sources = std::collections::BTreeSet::from_iter(evaluated);
    assert!(sources.len() >= 11, "{sources:?}");
    assert_eq!(guided().search(values(), 99, steady).0.evaluated, 36);
}

#[test]
fn equal_code_is_timed_once() {
    let bench = Bench::new();
    let (report, evaluated) = bench.search([1, 7, 107, 207], 4, steady);
    assert_eq!(
        (
            report.evaluated,
            evaluated.iter().filter(|&&x| x == 7).count()
        ),
        (4, 1)
    );
    let trials = bench.store.trials(&Filter::default()).unwrap();
    let shared: Vec<_> = trials
        .iter()
        .filter(|trial| trial.attempt.same_as.is_some())
        .collect();
    assert_eq!(
        shared
            .iter()
            .map(|trial| trial.attempt.seconds)
            .collect::<Vec<_>>(),
        [Some(7.0 * MILLISECOND); 2]
    );
}

#[test]
fn impossible_times_never_rank() {
    let (report, _) = Bench::new().search(0..5, 5, |x, _| {
        Ok([0.0, -1.0, f64::NAN, f64::INFINITY, 2.0][x as usize])
    });
    assert_eq!(
        (
            x_of(&report.best.unwrap()),
            report.statuses[&Status::RunFailed]
        ),
        (4, 4)
    );
}

#[test]
fn a_search_in_which_everything_fails_stops_early() {
    let (report, _) = Bench::new().search(0..99, 99, |_, _| Err(Fault::Run));
    assert_eq!(
        (report.ending, report.evaluated, report.best),
        (Ending::Failures, FAILURE_STREAK, None)
    );
}

#[test]
fn the_truly_fastest_wins_through_noise() {
    // Each evaluation gives one sample, which is the hardest case.
    let wins = (0..200)
        .filter(|&seed| {
            let random = RefCell::new(ChaCha8Rng::seed_from_u64(seed));
            let (best, noise) = (seed as i64 % 5, Normal::new(1.0, 0.1).unwrap());
            let time = |x, _| {
                Ok(noise.inverse_cdf(random.borrow_mut().random())
                    / if x == best { 1.05 } else { 1.0 })
            };
            let (report, evaluated) = Bench::new().search(0..5, 5, time);
            assert!((0..5).all(|x| evaluated.iter().filter(|&&other| other == x).count() <= 100));
            x_of(&report.best.unwrap()) == best
        })
        .count();
    println!("{wins} wins in 200");
    assert!(wins >= 190);
}

#[test]
fn a_machine_that_slows_midway_gives_a_warning_and_the_same_winner() {
    let (_, order) = Bench::new().search(0..48, 48, |_, _| Ok(1.0));
    let (best, calls) = (order[40], Cell::new(0));
    let (report, _) = Bench::new().search(0..48, 48, |x, _| {
        let slowness = if calls.replace(calls.get() + 1) < 24 {
            1.0
        } else {
            1.3
        };
        Ok(slowness * if x == best { 0.9 } else { 1.0 })
    });
    assert_eq!(x_of(&report.best.unwrap()), best);
    assert!((report.drift.unwrap() - 1.3).abs() < 1e-9);
    assert_eq!(Bench::new().search(1..48, 20, steady).0.drift, None);
}

#[test]
fn a_machine_that_breaks_stops_the_search_and_blames_no_candidate() {
    let (bench, calls) = (Bench::new(), Cell::new(0));
    let breaking = |x, before| match calls.replace(calls.get() + 1) {
        ..6 => steady(x, before),
        _ => Err(Fault::Run),
    };
    let (report, _) = bench.search(1..99, 90, breaking);
    assert_eq!(
        (report.ending, report.evaluated, report.last_failure),
        (Ending::Broken, 6, None)
    );
    assert!(report.best.is_some());
    assert_eq!(
        bench.search(1..99, 90, steady).0.statuses,
        [(Status::Ok, 90)].into()
    );
}

#[test]
fn a_streak_on_a_sound_machine_does_not_stop_the_search() {
    let (_, order) = Bench::new().search(1..50, 49, steady);
    let (report, _) = Bench::new().search(1..50, 49, |x, _| {
        if x == order[0] {
            Ok(1.0)
        } else {
            Err(Fault::Run)
        }
    });
    assert_eq!((report.ending, report.evaluated), (Ending::Budget, 49));
}

#[test]
fn a_resumed_search_tries_what_an_unbroken_one_does() {
    let tried = |budgets: &[usize]| {
        let bench = Bench::new();
        budgets
            .iter()
            .for_each(|&budget| drop(bench.search(1..99, budget, steady)));
        Vec::from_iter(
            bench
                .store
                .trials(&Filter::default())
                .unwrap()
                .iter()
                .map(x_of),
        )
    };
    assert_eq!(tried(&[7, 8, 30]), tried(&[30]));
}

#[test]
fn an_outage_during_the_final_withdraws_no_leader() {
    let (bench, calls) = (Bench::new(), Cell::new(0));
    let breaking = |x, before| match calls.replace(calls.get() + 1) {
        ..8 => steady(x, before),
        _ => Err(Fault::Run),
    };
    assert_eq!(bench.search(1..9, 8, breaking).0.ending, Ending::Broken);
    let (mended, _) = bench.search(1..9, 8, steady);
    assert_eq!(mended.statuses, [(Status::Ok, 8)].into());
    assert_eq!(x_of(&mended.best.unwrap()), 1);
}

#[test]
fn predictions_get_no_final_and_only_a_checked_one_wins() {
    let bench = Bench {
        figures: Figures::Predicted,
        ..Bench::new()
    };
    let wrong_when_run = |x, before| {
        if x == 2 && before > 0 {
            Err(Fault::Wrong)
        } else {
            Ok(x as f64)
        }
    };
    let (first, evaluated) = bench.search(2..12, 1000, wrong_when_run);
    let best = first.best.unwrap();
    assert_eq!(
        (x_of(&best), best.attempt.checked, first.retimed),
        (3, true, false)
    );
    assert_eq!(
        (&evaluated[10..], first.statuses[&Status::Wrong]),
        (&[2, 3, 4, 5][..], 1)
    );

    // A better prediction has to pass its own check before it takes over.
    let (wider, evaluated) = bench.search(1..12, 1000, steady);
    let best = wider.best.unwrap();
    assert_eq!(
        (x_of(&best), best.attempt.checked, evaluated),
        (1, true, vec![1, 1])
    );
}

/// From one second to two.
fn long(x: i64, _: usize) -> Result<f64, Fault> {
    Ok(1000.0 + 10.0 * x as f64)
}

#[test]
fn clear_losers_are_pruned_and_get_no_time() {
    let bench = Bench::new();
    let (report, _) = bench.search(0..100, 100, long);
    assert!(
        report.statuses[&Status::Pruned] > 60,
        "{:?}",
        report.statuses
    );
    assert_eq!(
        (x_of(&report.best.unwrap()), report.last_failure),
        (0, None)
    );
    let trials = bench.store.trials(&Filter::default()).unwrap();
    for trial in trials
        .iter()
        .filter(|trial| trial.attempt.status == Status::Pruned)
    {
        let attempt = &trial.attempt;
        assert!(
            x_of(trial) >= 5
                && attempt
                    .log
                    .as_ref()
                    .unwrap()
                    .starts_with("8 of the 32 steps took")
        );
        assert_eq!(
            (attempt.seconds, attempt.samples.len(), attempt.checked),
            (None, 0, false)
        );
    }
    assert!(bench.search(0..100, 100, long).1.is_empty());

    let (narrowed, _) = bench.search(70..100, 100, long);
    assert_eq!(x_of(&narrowed.best.unwrap()), 70);
}

#[test]
fn fixed_costs_that_mislead_short_runs_do_not_cost_the_winner() {
    let alike: fn(i64) -> f64 = |_| 0.45;
    let dearest_for_the_best: fn(i64) -> f64 = |x| if x < 30 { 0.45 } else { 0.25 };
    for short_share in [alike, dearest_for_the_best] {
        let bench = Bench {
            short_share,
            ..Bench::new()
        };
        assert_eq!(x_of(&bench.search(0..100, 100, long).0.best.unwrap()), 0);
    }
}

#[test]
fn a_long_run_gets_one_sample_unless_it_would_set_a_record() {
    let job = Limits::of_budget(None).search_job(Some(1.0), None);
    let wants_more = |samples: &[f64]| job.wants_more(samples, Duration::from_secs(1));
    assert!(wants_more(&[0.8]) && wants_more(&[0.8, 1.1]));
    assert!(!wants_more(&[1.1]) && !wants_more(&[0.8, 1.1, 1.1]));
}

#[test]
fn after_a_change_to_the_generator_only_changed_code_runs_again() {
    let mut bench = Bench::new();
    bench.search(10..20, 10, steady);
    bench.generator = |_| "/* a new comment */";
    let (report, evaluated) = bench.search(10..20, 10, steady);
    assert_eq!((report.reused, evaluated), (10, Vec::new()));
    bench.generator = |x| if x % 9 == 0 { "int faster;" } else { "" };
    let (report, evaluated) =
        bench.search(10..20, 10, |x, _| Ok(if x == 18 { 1.0 } else { x as f64 }));
    assert_eq!((report.evaluated, report.reused, evaluated[0]), (1, 9, 18));
    assert_eq!(x_of(&report.best.unwrap()), 18);
    assert_eq!(bench.store.trials(&Filter::default()).unwrap().len(), 20);
}

#[test]
fn new_rules_clear_a_false_verdict_and_keep_synthesized_figures() {
    let mut bench = Bench {
        figures: Figures::Predicted,
        ..Bench::new()
    };
    let falsely = |x, before| {
        if x == 1 && before > 0 {
            Err(Fault::Wrong)
        } else {
            Ok(x as f64)
        }
    };
    assert_eq!(x_of(&bench.search(1..10, 9, falsely).0.best.unwrap()), 2);
    bench.check_rules = 2;
    let (report, _) = bench.search(1..10, 9, steady);
    let best = report.best.unwrap();
    assert_eq!(
        (report.evaluated, x_of(&best), best.attempt.checked),
        (1, 1, true)
    );
}

#[test]
fn a_first_guess_that_was_unlucky_is_in_the_final_and_wins() {
    let time = |x, before| {
        Ok(match (x, before) {
            (50, 0) => 3.0,
            (50, _) => 0.9,
            _ => 1.0,
        })
    };
    let (report, _) = Bench::new().search((1..7).chain([GUESS]), 7, time);
    assert_eq!(x_of(&report.best.unwrap()), GUESS);
}

#[test]
fn the_first_guess_gives_way_to_a_clear_winner_and_not_to_noise() {
    let winner = |wobble: f64| {
        let time = |x, before: usize| {
            Ok(if x == 50 {
                1.0
            } else {
                0.99 * wobble.powi([-1, 1][before % 2])
            })
        };
        x_of(&Bench::new().search([1, GUESS], 2, time).0.best.unwrap())
    };
    assert_eq!([winner(1.0), winner(1.45)], [1, GUESS]);
}
