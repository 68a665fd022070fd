//! The default strategy: Bayesian optimisation that mixes global and local proposals, and escapes when it stalls.
//!
//! Before each proposal a Gaussian process is conditioned on the trials so far. The candidates are
//! the neighbours of the leaders, a sample of the space, and whatever the advisers favour. The one
//! with the highest expected improvement is refined by climbing, and proposed.

mod advisers;
mod allowance;
mod cholesky;
mod chooser;
mod coverage;
mod encoding;
mod model;
mod process;
mod survey;
mod transfer;
mod trials;

use std::collections::HashMap;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use spaces::Point;

use super::{Progress, Setup, Strategy};
use allowance::Allowance;
use chooser::Chooser;
use survey::Survey;
use trials::{Trial, last_gain, lead, ranked};

/// Without advisers, the trials that come before the model's first.
const OPENING: usize = 10;
/// Advice that has led to this many failures, and to nothing else, is dropped until something works.
const FAILED_ADVICE: usize = 4;
/// One proposal in this many changes one knob of the best so far: without advice, and with it.
const LOCAL_PERIOD: [usize; 2] = [6, 3];
/// How many of the best trials have their neighbours considered.
const LEADERS: usize = 3;
/// After so many trials with no gain, a share of the proposals goes to neglected choices. Advice knows of most that pay together.
const PATIENCE: [f64; 2] = [0.0, 16.0];
const NEGLECTED_SHARE: f64 = 0.6;
/// More trials, for the square of the lead over the opening. With no lead, the search is likely on a plateau.
const PATIENCE_OF_LEAD: f64 = 35.0;
/// With less of a lead there is nothing to model, and uniform draws find the most.
const LEAST_LEAD: f64 = 0.01;
/// The trials over which that share builds up.
const RAMP: f64 = 4.0;
/// After this many more, a further share goes far from the best. It grows towards the most.
const LONG_STALL: f64 = 30.0;
const MOST_AFAR: f64 = 0.3;
/// With a cost model, the time for the ratings of one proposal.
const PROPOSAL_TIME: Duration = Duration::from_millis(250);

pub struct Auto<'a> {
    setup: Setup<'a>,
    trials: Vec<Trial>,
    /// The seconds that trials have taken, if those count.
    efforts: HashMap<Point, f64>,
    /// Made at the first proposal, which a search with nothing left to do never asks for.
    survey: Option<Survey<'a>>,
}

impl<'a> Auto<'a> {
    pub fn new(setup: Setup<'a>) -> Self {
        Self {
            setup,
            trials: Vec::new(),
            efforts: HashMap::new(),
            survey: None,
        }
    }
}

impl Strategy for Auto<'_> {
    fn ask(&mut self, progress: &Progress, random: &mut ChaCha8Rng) -> Option<Point> {
        let survey = self.survey.get_or_insert_with(|| Survey::new(&self.setup));
        let earlier = Vec::from_iter(
            self.trials
                .iter()
                .map(|trial| &trial.point)
                .chain(&progress.pending),
        );
        let (turn, is_advised) = (earlier.len(), survey.advisers.count() > 0);
        let none_works = self.trials.iter().all(|trial| trial.cost.is_none());
        if is_advised && none_works && self.trials.len() < FAILED_ADVICE {
            return survey.favourite(progress);
        } else if !is_advised && turn < OPENING {
            return survey.opening(&earlier, progress, random);
        } else if none_works {
            return None;
        }
        let lead = lead(&self.trials, OPENING);
        if !is_advised && lead < LEAST_LEAD {
            return None;
        }
        let patience = PATIENCE[usize::from(is_advised)] + PATIENCE_OF_LEAD * lead.powi(2);
        let stall = (turn as f64 - last_gain(&self.trials).max(OPENING) as f64 - patience).max(0.0);
        let goes_afar = random.random_bool(MOST_AFAR * (1.0 - LONG_STALL / stall.max(LONG_STALL)));
        let tries_neglected = random.random_bool(NEGLECTED_SHARE * (stall / RAMP).min(1.0));
        let mut chooser = Chooser {
            model: survey.model(&self.trials, &self.efforts, &progress.pending),
            allowance: Allowance::new(PROPOSAL_TIME, survey.has_cost_model),
            survey,
            progress,
            random,
        };
        let leaders = Vec::from_iter(
            ranked(&self.trials)
                .into_iter()
                .take(LEADERS)
                .map(|trial| &trial.point),
        );
        let choice = if goes_afar {
            chooser.afar(leaders[0])
        } else if tries_neglected && let Some(choice) = chooser.neglected(&leaders, &earlier) {
            Some(choice)
        } else if turn.is_multiple_of(LOCAL_PERIOD[usize::from(is_advised)]) {
            chooser.near(leaders[0])
        } else {
            None
        };
        Some(choice.or_else(|| chooser.anywhere(&leaders))?.point)
    }

    fn tell(&mut self, point: &Point, cost: Option<f64>, _: &mut ChaCha8Rng) {
        self.trials.push(Trial {
            point: point.clone(),
            cost,
        });
    }

    fn charge(&mut self, point: Point, seconds: f64) {
        if self.setup.counts_seconds {
            self.efforts.insert(point, seconds);
        }
    }

    fn forget(&mut self) {
        self.trials.clear();
        self.survey
            .iter_mut()
            .for_each(|survey| survey.kernel = None);
    }
}
