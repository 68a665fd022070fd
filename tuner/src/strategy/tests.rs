//! What every strategy must do, on invented timings.

use std::collections::BTreeSet;
use std::sync::Arc;

use spaces::{Knob, Offer, Value};

use super::*;

fn kinds() -> impl Iterator<Item = Kind> {
    Kind::value_variants().iter().copied()
}

fn space_of(knobs: Vec<Knob>, constraints: &[&str]) -> SearchSpace {
    SearchSpace::new(
        Offer {
            knobs,
            ..Offer::default()
        },
        constraints,
    )
    .unwrap()
}

/// About 5,000 valid points, with a knob of each kind.
fn tiles() -> SearchSpace {
    let orders = [["i", "j", "k"], ["j", "i", "k"], ["k", "j", "i"]]
        .map(|order| Value::List(order.map(Value::from).into()));
    let knobs = vec![
        Knob::new("x", (0..9).map(|e| 1_i64 << e)),
        Knob::new("y", 1..=12),
        Knob::new("mode", ["a", "b", "c"]),
        Knob::new("order", orders),
        Knob::new("pad", [false, true]),
        Knob::new("depth", 1..=4),
    ];
    space_of(knobs, &["x * y <= 512"])
}

/// A bowl whose lowest cost is 1, with a corner that fails.
fn bowl(config: &Config) -> Outcome {
    let number = |knob| config.get(knob).unwrap().as_number().unwrap();
    let outer = config.get("order").unwrap().to_string().starts_with("[\"j");
    let penalties = [
        (number("x") / 32.0).log2(),
        (number("y") - 7.0) / 2.0,
        number("depth") - 3.0,
        number("pad"),
        f64::from(config.text("mode") != Some("b")),
        f64::from(!outer),
    ];
    if number("x") * number("depth") > 256.0 {
        Outcome::Failed
    } else {
        Outcome::Cost(1.0 + 0.2 * penalties.iter().map(|p| p * p).sum::<f64>())
    }
}

/// Runs up to `budget` more trials in batches.
fn run(
    searcher: &mut Searcher,
    budget: usize,
    batch: usize,
    timing: impl Fn(&Config) -> Outcome,
) -> Vec<Config> {
    let mut tried = Vec::new();
    loop {
        let asked: Vec<_> = std::iter::from_fn(|| searcher.ask())
            .take(batch.min(budget - tried.len()))
            .collect();
        if asked.is_empty() {
            return tried;
        }
        asked
            .iter()
            .for_each(|config| searcher.tell(config, timing(config)));
        tried.extend(asked);
    }
}

fn best_after(kind: Kind, setup: Setup, budget: usize) -> f64 {
    let tried = run(&mut Searcher::new(kind, setup), budget, 1, bowl);
    tried
        .iter()
        .filter_map(|config| bowl(config).cost())
        .fold(f64::INFINITY, f64::min)
}

#[test]
fn a_budget_larger_than_the_space_tries_each_point_once() {
    let spaces = [
        (space_of(vec![], &[]), 1),
        (space_of(vec![Knob::new("a", [7])], &[]), 1),
        (space_of(vec![Knob::new("a", 1..=5)], &[]), 5),
        (
            space_of(
                vec![Knob::new("a", 1..=12), Knob::new("b", 1..=12)],
                &["a < b"],
            ),
            66,
        ),
    ];
    let timings: [fn(&Config) -> Outcome; 4] = [
        |_| Outcome::Failed,
        |_| Outcome::Cost(1.0),
        |_| Outcome::Cost(f64::NAN),
        |config| Outcome::Cost(config.int("a").unwrap_or(1) as f64),
    ];
    for (kind, (space, size)) in
        kinds().flat_map(|kind| spaces.iter().map(move |space| (kind, space)))
    {
        for (timing, batch) in timings.iter().flat_map(|timing| [(timing, 1), (timing, 4)]) {
            let tried = run(
                &mut Searcher::new(kind, Setup::new(space, 1)),
                1000,
                batch,
                timing,
            );
            assert_eq!(
                (tried.len(), tried.iter().collect::<BTreeSet<_>>().len()),
                (*size, *size),
                "{kind}"
            );
            assert!(tried.iter().all(|config| space.contains(config)), "{kind}");
        }
    }
}

#[test]
fn a_resumed_search_proposes_what_an_unbroken_one_does() {
    let space = tiles();
    for (kind, batch) in kinds().flat_map(|kind| [(kind, 1), (kind, 3)]) {
        let start = || Searcher::new(kind, Setup::new(&space, 5));
        let unbroken = run(&mut start(), 60, batch, bowl);
        for stop in [3, 27] {
            let mut resumed = start();
            unbroken[..stop]
                .iter()
                .for_each(|config| resumed.tell(config, bowl(config)));
            assert_eq!(
                run(&mut resumed, 60 - stop, batch, bowl),
                unbroken[stop..],
                "{kind}"
            );
        }
    }
}

#[test]
fn seeds_matter() {
    let space = tiles();
    for kind in kinds().filter(|kind| *kind != Kind::Exhaustive) {
        let [a, b] = [1, 2].map(|seed| {
            run(
                &mut Searcher::new(kind, Setup::new(&space, seed)),
                10,
                1,
                bowl,
            )
        });
        assert_ne!(a, b, "{kind}");
    }
}

#[test]
fn guesses_come_first_and_are_moved_into_the_space() {
    let space = tiles();
    let guess = |tile: &str| {
        format!("{tile},mode=c,order=[k,j,i],pad=true,depth=2")
            .parse::<Config>()
            .unwrap()
    };
    for kind in kinds() {
        let guesses = vec![guess("x=16,y=3"), guess("x=16,y=3"), guess("x=60,y=9")];
        let tried = run(
            &mut Searcher::new(
                kind,
                Setup {
                    guesses,
                    ..Setup::new(&space, 1)
                },
            ),
            2,
            1,
            bowl,
        );
        assert_eq!(tried, [guess("x=16,y=3"), guess("x=64,y=8")], "{kind}");
    }
}

#[test]
fn a_huge_space_in_which_the_backend_refuses_nearly_everything_is_searched() {
    let knobs: Vec<_> = (0..60).map(|n| Knob::new(format!("k{n}"), 0..4)).collect();
    let start: Config = knobs
        .iter()
        .map(|knob| (knob.name.clone(), Value::Int(1)))
        .collect();
    let test = |config: &Config| {
        if config
            .0
            .values()
            .all(|value| matches!(value, Value::Int(1 | 2)))
        {
            Ok(())
        } else {
            Err("no".into())
        }
    };
    let space = SearchSpace::new(
        Offer {
            knobs,
            test: Some(Arc::new(test)),
            starts: vec![start],
            ..Offer::default()
        },
        &[],
    )
    .unwrap();
    for kind in kinds().filter(|kind| *kind != Kind::Exhaustive) {
        let tried = run(
            &mut Searcher::new(kind, Setup::new(&space, 1)),
            12,
            2,
            |config| Outcome::Cost(config.int("k0").unwrap() as f64),
        );
        assert_eq!(
            tried
                .iter()
                .filter(|config| space.contains(config))
                .collect::<BTreeSet<_>>()
                .len(),
            12,
            "{kind}"
        );
    }
}

#[test]
fn annealing_beats_chance() {
    let space = tiles();
    let [anneal, random] = [Kind::Anneal, Kind::Random].map(|kind| {
        (0..10)
            .map(|seed| best_after(kind, Setup::new(&space, seed), 80))
            .sum::<f64>()
    });
    assert!(anneal < random, "{anneal} against {random}");
}

fn mean_best<'a>(kind: Kind, budget: usize, setup: impl Fn(u64) -> Setup<'a>) -> f64 {
    // A short search varies more, and costs less.
    let seeds = if budget < 10 { 32 } else { 4 };
    (0..seeds)
        .map(|seed| best_after(kind, setup(seed), budget))
        .sum::<f64>()
        / seeds as f64
}

#[test]
fn the_model_finds_the_bottom_and_avoids_failures() {
    let space = tiles();
    assert_eq!(
        mean_best(Kind::Auto, 60, |seed| Setup::new(&space, seed)),
        1.0
    );
    // The cost keeps falling right up to the region that fails, which is over half the space.
    let cliff = |config: &Config| {
        if config.int("y") > Some(4) {
            Outcome::Failed
        } else {
            bowl(config)
        }
    };
    let tried = run(
        &mut Searcher::new(Kind::Auto, Setup::new(&space, 1)),
        60,
        1,
        cliff,
    );
    assert!(
        tried[20..]
            .iter()
            .filter(|config| cliff(config) == Outcome::Failed)
            .count()
            < 10
    );
}

/// The bowl as seen elsewhere, through a distortion of its costs.
fn prior(space: &SearchSpace, distort: fn(f64) -> f64) -> Vec<Prior> {
    let outcome = |config: &Config| {
        bowl(config)
            .cost()
            .map_or(Outcome::Failed, |cost| Outcome::Cost(distort(cost)))
    };
    vec![Prior {
        trials: space
            .sample(100, 9)
            .into_iter()
            .map(|config| (config.clone(), outcome(&config)))
            .collect(),
    }]
}

#[test]
fn good_advice_helps_and_bad_advice_washes_out() {
    let space = tiles();
    let unaided = mean_best(Kind::Auto, 8, |seed| Setup::new(&space, seed));
    let estimate = |config: &Config, power: f64| {
        Some(Estimate {
            seconds: bowl(config).cost()?.powf(power),
            features: vec![config.int("x")? as f64, f64::NAN],
            build_seconds: None,
        })
    };
    let (rough, backwards) = (
        |config: &Config| estimate(config, 0.5),
        |config: &Config| estimate(config, -1.0),
    );
    let with_prior = |distort, seed| Setup {
        priors: prior(&space, distort),
        ..Setup::new(&space, seed)
    };
    let with_model = |model, seed| Setup {
        cost_model: Some(model),
        ..Setup::new(&space, seed)
    };
    let helped = [
        mean_best(Kind::Auto, 8, |seed| {
            with_prior(|cost| 7.0 * cost.sqrt(), seed)
        }),
        mean_best(Kind::Auto, 8, |seed| with_model(&rough, seed)),
    ];
    assert!(
        helped
            .iter()
            .all(|best| *best < 1.25 && best - 1.0 < (unaided - 1.0) / 2.0),
        "{helped:?} against {unaided}"
    );
    let misled = [
        mean_best(Kind::Auto, 60, |seed| with_prior(f64::recip, seed)),
        mean_best(Kind::Auto, 60, |seed| with_model(&backwards, seed)),
    ];
    assert!(misled.iter().all(|best| *best < 1.05), "{misled:?}");
}

#[test]
fn a_slow_cost_model_is_asked_about_few_points() {
    let (space, asked) = (tiles(), std::cell::Cell::new(0));
    let slow = |config: &Config| {
        asked.set(asked.get() + 1);
        std::thread::sleep(std::time::Duration::from_millis(20));
        Some(Estimate {
            seconds: bowl(config).cost().unwrap_or(100.0),
            features: Vec::new(),
            build_seconds: None,
        })
    };
    let setup = Setup {
        cost_model: Some(&slow),
        guesses: space.sample(1, 3),
        ..Setup::new(&space, 1)
    };
    let tried = run(&mut Searcher::new(Kind::Auto, setup), 4, 1, bowl);
    assert_eq!(tried.len(), 4);
    // A quick model is asked over 3,000 times. A busy machine only lowers the count.
    assert!(asked.get() < 400, "{}", asked.get());
}

#[test]
fn two_objectives_spread_the_trials_along_their_front() {
    let space = space_of(
        ["trade", "waste", "loss"]
            .map(|name| Knob::new(name, 1..=10))
            .into(),
        &[],
    );
    let figures = |config: &Config| {
        let [trade, waste, loss] =
            ["trade", "waste", "loss"].map(|knob| config.int(knob).unwrap() as f64);
        let excess = (waste - 7.0).abs() + (loss - 3.0).abs();
        Outcome::Figures([trade + excess, excess - trade])
    };
    let tried = run(
        &mut Searcher::new(Kind::Auto, Setup::new(&space, 1)),
        80,
        1,
        figures,
    );
    assert!(
        tried
            .iter()
            .filter(|config| (config.int("waste"), config.int("loss")) == (Some(7), Some(3)))
            .count()
            >= 8
    );
}

fn least(tried: &[Config], timing: impl Fn(&Config) -> Outcome) -> f64 {
    tried
        .iter()
        .filter_map(|config| timing(config).cost())
        .fold(f64::MAX, f64::min)
}

#[test]
fn switches_that_pay_only_together_and_only_with_a_large_tile_are_found() {
    let switches = ["a", "b", "c"].map(|name| Knob::new(name, [false, true]));
    let tiles = ["x", "y", "z"].map(|name| Knob::new(name, (1..10).map(|e| 1_i64 << e)));
    let space = space_of([switches, tiles].concat(), &[]);
    let timing = |config: &Config| {
        let number = |knob| config.get(knob).unwrap().as_number().unwrap();
        let usual = 2.0 + 0.05 * (number("x") / number("y")).log2().abs() + 2.0 / number("z");
        let packs = number("a") * number("b") * number("c") == 1.0;
        Outcome::Cost(if packs {
            usual - 1.0 + 40.0 / number("z")
        } else {
            usual
        })
    };
    let finds = |seed: &u64| {
        least(
            &run(
                &mut Searcher::new(Kind::Auto, Setup::new(&space, *seed)),
                50,
                1,
                timing,
            ),
            timing,
        ) < 1.5
    };
    let found = (0..20).filter(finds).count();
    assert!(found >= 19, "{found}");
}

#[test]
fn a_search_that_is_short_of_time_prefers_quick_trials() {
    let mut knobs = tiles().knobs().to_vec();
    knobs.push(Knob::new("inline", 1..=6));
    let space = space_of(knobs, &[]);
    let effort = |config: &Config| 2_f64.powi(config.int("inline").unwrap() as i32);
    let [thrifty, heedless] = [true, false].map(|counts_seconds| {
        let mut spent = 0.0;
        for seed in 0..4 {
            let mut searcher = Searcher::new(
                Kind::Auto,
                Setup {
                    counts_seconds,
                    ..Setup::new(&space, seed)
                },
            );
            for _ in 0..50 {
                let config = run(&mut searcher, 1, 1, bowl).remove(0);
                searcher.charge(&config, effort(&config));
                spent += effort(&config);
            }
        }
        spent
    });
    assert!(thrifty < 0.5 * heedless, "{thrifty} against {heedless}");
}

#[test]
fn other_programs_correct_a_cost_model() {
    let space_for = |name: &str| {
        let unroll = Knob::new(format!("unroll_{name}"), [1, 2, 4, 8, 16]);
        let tile = Knob::new(format!("tile_{name}"), (1..12).map(|e| 1_i64 << e));
        space_of(
            vec![
                unroll,
                tile,
                Knob::new("stream", [false, true]),
                Knob::new("prefetch", 0..5),
            ],
            &[],
        )
    };
    let numbers =
        |config: &Config| Vec::from_iter(config.0.values().map(|value| value.as_number().unwrap()));
    // The model knows of the tile, and not what this machine makes of the other knobs.
    let modelled =
        |config: &Config, ideal: f64| 1.0 + 0.3 * (numbers(config)[2] / ideal).log2().abs();
    let truth = |config: &Config, ideal: f64| {
        let values = numbers(config);
        modelled(config, ideal)
            * (1.0 + 0.1 * values[0])
            * (2.0 - values[1])
            * if values[3] == 4.0 { 1.0 } else { 1.5 }
    };
    let relative = |(name, ideal): (&str, f64)| {
        let example = |config: Config| Example {
            estimate: Some(Estimate::new(modelled(&config, ideal), Vec::new())),
            cost: ideal * truth(&config, ideal),
            config,
        };
        Relative {
            examples: space_for(name)
                .sample(150, 1)
                .into_iter()
                .map(example)
                .collect(),
        }
    };
    let (space, model) = (space_for("new"), |config: &Config| {
        Some(Estimate::new(modelled(config, 64.0), Vec::new()))
    });
    let timing = |config: &Config| Outcome::Cost(truth(config, 64.0));
    let [alone, taught] =
        [vec![], [("i", 8.0), ("j", 512.0)].map(relative).into()].map(|relatives| {
            let setup = Setup {
                guesses: vec![
                    "unroll_new=1,tile_new=64,stream=false,prefetch=2"
                        .parse()
                        .unwrap(),
                ],
                cost_model: Some(&model),
                relatives,
                ..Setup::new(&space, 1)
            };
            least(
                &run(&mut Searcher::new(Kind::Auto, setup), 3, 1, timing),
                timing,
            )
        });
    assert!(taught < 1.25 && taught < alone, "{taught} against {alone}");
}

#[test]
fn wide_knobs_are_searched_without_being_listed() {
    let range = spaces::Wide::Range {
        start: 1,
        step: 1,
        count: 50_000_000,
    };
    let orders = spaces::Wide::Permutations((0..100).map(Value::Int).collect());
    let distance = |config: &Config| (config.int("chunk").unwrap() as f64 / 3000.0).ln().abs();
    let disorder = |config: &Config| match config.get("order") {
        Some(Value::List(items)) => (0..)
            .zip(items)
            .map(|(n, item)| (item.as_int().unwrap() - n).abs())
            .sum::<i64>() as f64,
        _ => unreachable!(),
    };
    let best = |kind, knob, cost: &dyn Fn(&Config) -> f64| {
        let (space, timing) = (space_of(vec![knob], &[]), |config: &Config| {
            Outcome::Cost(1.0 + cost(config))
        });
        let tried = run(
            &mut Searcher::new(kind, Setup::new(&space, 1)),
            80,
            2,
            timing,
        );
        assert!(
            tried.len() == 80 && tried.iter().all(|config| space.contains(config)),
            "{kind}"
        );
        least(&tried, timing) - 1.0
    };
    let found = Vec::from_iter(kinds().map(|kind| {
        (
            best(kind, Knob::wide("chunk", range.clone()), &distance),
            best(kind, Knob::wide("order", orders.clone()), &disorder),
        )
    }));
    let [auto, _, random, _] = found[..] else {
        unreachable!()
    };
    assert!(auto.0 < 0.05 && auto.1 < 0.95 * random.1, "{found:?}");
}
