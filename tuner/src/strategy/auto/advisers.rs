//! What is known before any trial: the backend's guesses and cost model, and results from other sizes, devices and programs.

use std::collections::HashMap;
use std::rc::Rc;

use spaces::{Config, Point, SearchSpace};

use super::encoding::Encoding;
use super::process::{Kernel, Process, Site};
use super::transfer::Transfer;
use super::trials::{Trial, advice, as_advice, ranked, training_set};
use crate::strategy::{CostModel, Estimate, Prior, Setup};

/// How many of each prior's best points are offered as candidates.
const FAVOURITES: usize = 200;
/// How many trials a prior's own model learns from.
const PRIOR_SITES: usize = 128;
/// How much of the advisers' mean is expected to come true.
const CREDIT: f64 = 0.7;
/// The score that a power of two is expected to gain.
const ROUNDNESS_GAIN: f64 = 0.1;
/// The score that is expected to be lost for each knob that departs from the nearest guess.
const DEPARTURE_LOSS: f64 = 0.03;
/// The weights that the cost model's features share, and that the advisers share.
const FEATURE_WEIGHT: f64 = 1.0;
const ADVICE_WEIGHT: f64 = 1.0;
/// About how many of its runs it takes to check and time a candidate.
const RUNS_PER_TRIAL: f64 = 6.0;

/// Describes points to the model.
pub struct Advisers<'a> {
    space: &'a SearchSpace,
    encoding: Encoding,
    priors: Vec<Experience>,
    cost: Option<Cost<'a>>,
    /// With its least cost in a sample of the space.
    transfer: Option<(Transfer, f64)>,
    guesses: Vec<Point>,
}

/// One prior: its scores, and a model for the points that it never tried.
struct Experience {
    scores: HashMap<Point, f64>,
    model: Process,
    favourites: Vec<Point>,
}

/// A cost model, and how its outputs are spread over a sample of the space.
struct Cost<'a> {
    model: CostModel<'a>,
    least_seconds: f64,
    /// For each feature, its sampled values in ascending order.
    features: Vec<Vec<f64>>,
}

impl<'a> Advisers<'a> {
    /// `sample` shows the range of the cost model's outputs.
    pub fn new(setup: &Setup<'a>, sample: Vec<(Config, Option<Estimate>)>) -> Self {
        let (space, encoding) = (setup.space, Encoding::new(setup.space));
        let priors = setup
            .priors
            .iter()
            .filter_map(|prior| Experience::new(prior, space, &encoding))
            .collect();
        let transfer = setup.guesses.first().and_then(|guess| {
            let estimate = setup.cost_model.and_then(|model| model(guess));
            let transfer = Transfer::new(&setup.relatives, guess, estimate.as_ref())?;
            let alike = sample
                .iter()
                .filter(|it| it.1.is_some() == estimate.is_some());
            let costs = alike.map(|(config, estimate)| transfer.cost(config, estimate.as_ref()));
            let least = costs.fold(transfer.cost(guess, estimate.as_ref()), f64::min);
            Some((transfer, least))
        });
        let sample = sample
            .into_iter()
            .filter_map(|(_, estimate)| estimate)
            .collect();
        Self {
            space,
            transfer,
            encoding,
            priors,
            guesses: setup
                .guesses
                .iter()
                .map(|guess| space.nearest_point(guess))
                .collect(),
            cost: setup.cost_model.and_then(|model| Cost::new(model, sample)),
        }
    }

    pub fn count(&self) -> usize {
        self.priors.len() + usize::from(self.cost.is_some()) + usize::from(self.transfer.is_some())
    }

    /// The points that did best elsewhere.
    pub fn favourites(&self) -> impl Iterator<Item = &Point> {
        self.priors.iter().flat_map(|prior| &prior.favourites)
    }

    /// What is assumed before any trial.
    pub fn kernel(&self) -> Kernel {
        let features = self.cost.as_ref().map_or(0, |cost| cost.features.len());
        let features = std::iter::repeat_n(FEATURE_WEIGHT / features.max(3) as f64, features);
        let advice = std::iter::repeat_n(ADVICE_WEIGHT / self.count() as f64, self.count());
        Kernel::new(
            self.encoding
                .weights()
                .chain(features)
                .chain(advice)
                .collect(),
        )
    }

    pub fn site(&self, point: &Point) -> Site {
        let mut site = plain_site(&self.encoding, point);
        site.advice = self
            .priors
            .iter()
            .map(|prior| {
                prior
                    .scores
                    .get(point)
                    .copied()
                    .unwrap_or_else(|| prior.model.forecast(&site).mean)
            })
            .collect();
        let config = std::cell::LazyCell::new(|| self.space.config(point));
        let estimate = self
            .cost
            .as_ref()
            .and_then(|cost| (cost.model)(&config))
            .filter(is_usable);
        if let Some((transfer, least)) = &self.transfer {
            let is_refused = self.cost.is_some() && estimate.is_none();
            site.advice.push(advice(
                if is_refused {
                    f64::INFINITY
                } else {
                    transfer.cost(&config, estimate.as_ref())
                },
                *least,
            ));
        }
        let effort =
            |estimate: &Estimate| Some(estimate.build_seconds? + RUNS_PER_TRIAL * estimate.seconds);
        site.effort = estimate.as_ref().and_then(effort).map_or(0.0, f64::ln);
        if let Some(cost) = &self.cost {
            site.coordinates.extend(cost.coordinates(estimate.as_ref()));
            site.advice.push(advice(
                estimate.map_or(f64::INFINITY, |estimate| estimate.seconds),
                cost.least_seconds,
            ));
        }
        // Points that got like advice tend to score alike, even where the advice is wrong.
        site.coordinates
            .extend(site.advice.iter().map(|score| score.exp().min(1.0) as f32));
        site.expected += CREDIT * site.advice.iter().sum::<f64>() / self.count().max(1) as f64;
        let departures = |guess: &Point| guess.iter().zip(point).filter(|(a, b)| a != b).count();
        site.expected -=
            DEPARTURE_LOSS * self.guesses.iter().map(departures).min().unwrap_or(0) as f64;
        site
    }
}

fn plain_site(encoding: &Encoding, point: &Point) -> Site {
    Site {
        coordinates: encoding.coordinates(point).collect(),
        advice: Vec::new(),
        effort: 0.0,
        expected: ROUNDNESS_GAIN * encoding.roundness(point),
    }
}

impl Experience {
    /// `None` if the prior has no two results that differ.
    fn new(prior: &Prior, space: &SearchSpace, encoding: &Encoding) -> Option<Self> {
        let shares_knobs = |config: &Config| {
            space
                .knobs()
                .iter()
                .any(|knob| config.get(&knob.name).is_some())
        };
        let (mut trials, mut stand_ins) = (Vec::new(), Vec::new());
        for (config, outcome) in prior.trials.iter().filter(|trial| shares_knobs(&trial.0)) {
            match space.point(config) {
                Some(point) => trials.push(Trial {
                    point,
                    cost: outcome.cost(),
                }),
                // Other sizes bring other values, which stand for the closest ones here.
                None => stand_ins.push(Trial {
                    point: space.closest(config),
                    cost: outcome.cost(),
                }),
            }
        }
        trials.extend(stand_ins);
        let first = trials.iter().find_map(|trial| trial.cost)?;
        trials
            .iter()
            .find(|trial| trial.cost.is_some_and(|cost| cost != first))?;
        let chosen = training_set(&trials, PRIOR_SITES);
        let sites: Vec<_> = chosen
            .iter()
            .map(|trial| Rc::new(plain_site(encoding, &trial.point)))
            .collect();
        let kernel = Kernel::new(encoding.weights().collect()).fitted(&sites, &as_advice(&chosen));
        let best = ranked(&trials)
            .into_iter()
            .filter(|trial| trial.cost.is_some() && space.is_valid(&trial.point));
        let scores = as_advice(&trials.iter().collect::<Vec<_>>());
        Some(Self {
            favourites: best
                .take(FAVOURITES)
                .map(|trial| trial.point.clone())
                .collect(),
            model: Process::new(kernel, &sites, &as_advice(&chosen)),
            // Reversed, so that a point's own trial replaces any that only stands for it.
            scores: trials
                .into_iter()
                .map(|trial| trial.point)
                .zip(scores)
                .rev()
                .collect(),
        })
    }
}

fn is_usable(estimate: &Estimate) -> bool {
    estimate.seconds > 0.0 && estimate.seconds.is_finite()
}

impl<'a> Cost<'a> {
    fn new(model: CostModel<'a>, mut estimates: Vec<Estimate>) -> Option<Self> {
        estimates.retain(is_usable);
        let sorted = |feature: usize| {
            let mut values: Vec<f64> = estimates
                .iter()
                .filter_map(|estimate| estimate.features.get(feature).copied())
                .filter(|x| !x.is_nan())
                .collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let features = (0..estimates.first()?.features.len()).map(sorted).collect();
        Some(Self {
            model,
            least_seconds: estimates
                .iter()
                .map(|estimate| estimate.seconds)
                .fold(f64::MAX, f64::min),
            features,
        })
    }

    /// Each feature as the share of the sample below it, which needs no units.
    fn coordinates(&self, estimate: Option<&Estimate>) -> impl Iterator<Item = f32> {
        let share = move |(feature, sorted): (usize, &Vec<f64>)| {
            Some(crate::strategy::share_below(sorted, *estimate?.features.get(feature)?) as f32)
        };
        self.features
            .iter()
            .enumerate()
            .map(move |feature| share(feature).unwrap_or(0.5))
    }
}
