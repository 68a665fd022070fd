//! Choosing the leaders, and storing their final.

use std::time::{Duration, Instant};

use backends::Outcome;
use results::{Final, Placing};

use super::finals::{CONFIDENCE, Entrant, Race, Terms};
use super::history::Entry;
use super::limits::FinalCost;
use super::workers::on_one;
use super::{FINAL_TIME, Figures, State};
use crate::error::{Error, Result};
use crate::output::counted;
use crate::stats;

/// A trial this much slower than the best was not merely unlucky.
const FINALIST_RATIO: f64 = 1.5;
/// After drift, the trials are split into this many periods, which each put up their best.
const PERIODS: usize = 12;
/// What a period's best may lose by, beyond the drift.
const DRIFT_MARGIN: f64 = 1.1;

/// How many of the best predictions are checked, time allowing.
const CHECKED_FINALISTS: usize = 3;

impl State<'_> {
    /// Holds finals until one has a winner, or no trial is left. A final compares times only.
    pub(super) fn settle(&mut self) -> Result<()> {
        if self.search.figures == Figures::Predicted && self.search.plan.can_run() {
            self.check_finalists()?;
        }
        if self.search.figures == Figures::Predicted || !self.search.objective.is_time() {
            let Some(best) = self.history.best()? else {
                return Ok(());
            };
            let source = self
                .search
                .plan
                .generate(&best.config)
                .map_err(|refusal| Error::Failed(refusal.0))?;
            return Ok(self.search.store.keep_source(best.id, &source.files)?);
        }
        while self.search.figures == Figures::Timed && self.history.settled()?.is_none() {
            let leaders = self.leaders()?;
            if leaders.is_empty() || self.hold_final(&leaders)? {
                break;
            }
        }
        Ok(())
    }

    /// Runs the best predictions until the very best is known to be right, and its rivals too if that is quick.
    fn check_finalists(&mut self) -> Result<()> {
        let (started, mut passed_over, mut checks) = (Instant::now(), 0, 0);
        loop {
            let front = self.history.front_runners(CHECKED_FINALISTS)?;
            let mut unchecked = front.iter().enumerate().filter(|(_, entry)| !entry.checked);
            let Some((place, finalist)) = unchecked.nth(passed_over) else {
                return Ok(());
            };
            if place > 0 && (checks == 0 || started.elapsed() > FINAL_TIME.0) {
                return Ok(());
            }
            checks += 1;
            match self.check(finalist)? {
                Ok(measurement) if measurement.checked => {
                    self.history.confirm(finalist, &measurement)?
                }
                Ok(_) => passed_over += 1,
                Err(failure) => {
                    let config = &finalist.config;
                    self.search
                        .observer
                        .note(&format!("{config} failed its check: {failure}"));
                    self.history.refute(finalist, &failure)?;
                }
            }
        }
    }

    fn check(&mut self, finalist: &Entry) -> Result<Outcome> {
        self.begin()?;
        let search = &mut self.search;
        search.observer.stage("checking a finalist's answer");
        let candidate = search
            .plan
            .generate(&finalist.config)
            .map_err(|refusal| Error::Failed(refusal.0))?;
        let job = search.limits.check_job();
        on_one(search.workers, search.observer, |executor| {
            match executor.build(vec![candidate.clone()])?.remove(0) {
                Ok(()) => Ok(executor.evaluate(&[(0, job)])?.remove(0)),
                Err(failure) => Ok(Err(failure)),
            }
        })
    }

    fn leaders(&mut self) -> Result<Vec<Entry>> {
        let fastest = self.history.fastest;
        let within = |ratio: f64| {
            move |entry: &Entry| entry.seconds <= fastest.map(|fastest| fastest * ratio)
        };
        // A slow hour makes good candidates look poor.
        let mut overlooked = Vec::new();
        if let Some(drift) = self.monitor()?.and_then(|monitor| monitor.drift()) {
            overlooked = self.history.best_of_periods(PERIODS)?;
            overlooked.retain(within(drift * DRIFT_MARGIN));
        }
        let ranking = || self.history.ranking.iter().cloned();
        let close = ranking()
            .take_while(within(FINALIST_RATIO))
            .take(self.search.limits.finalists(fastest));
        let mut leaders = Vec::<Entry>::new();
        // The last winner defends its place, and so does the first guess.
        for entry in ranking()
            .take(1)
            .chain(self.history.holder()?)
            .chain(self.guessed_trial()?)
            .chain(close)
            .chain(self.history.leader.clone())
            .chain(self.plain_trial()?)
            .chain(overlooked)
        {
            if !leaders.iter().any(|leader| leader.has_source_of(&entry)) {
                leaders.push(entry);
            }
        }
        leaders.truncate(self.search.limits.room_for_leaders(self.last_final));
        Ok(leaders)
    }

    /// Says whether it had a winner.
    fn hold_final(&mut self, leaders: &[Entry]) -> Result<bool> {
        let (run, started) = (self.begin()?, Instant::now());
        let guessed = self.guessed_trial()?;
        let guess = leaders
            .iter()
            .position(|leader| guessed.iter().any(|it| it.has_source_of(leader)));
        let search = &mut self.search;
        let (plan, limits, store, abreast) = (
            search.plan,
            search.limits,
            search.store,
            search.workers.abreast(),
        );
        search.observer.stage(&format!(
            "timing {} again",
            counted(leaders.len(), "leader")
        ));
        let generate = |leader: &Entry| {
            plan.generate(&leader.config)
                .map_err(|refusal| Error::Failed(refusal.0))
        };
        let candidates = leaders.iter().map(generate).collect::<Result<Vec<_>>>()?;
        let terms = Terms {
            job: limits.final_job(self.history.fastest, self.rough_baseline),
            abreast,
            allowance: limits
                .final_allowance()
                .min(limits.time_left().unwrap_or(Duration::MAX)),
            is_thorough: limits.time.is_some(),
        };
        let runner_up = self
            .history
            .ranking
            .iter()
            .find(|entry| !leaders[0].has_source_of(entry));
        let baseline = plan
            .baseline()
            .filter(|it| !self.is_baseline_final || candidates.contains(it));
        let mut race = on_one(search.workers, search.observer, |executor| {
            executor.verify()?;
            Race::run(executor, candidates.clone(), baseline.clone(), terms)
        })?;
        self.last_final = Some(FinalCost {
            leaders: leaders.len(),
            least: race.conclusive.duration_since(started),
            whole: started.elapsed(),
        });
        // A lone leader's failure may be the machine's. Whether other code still runs will tell.
        if let Some(runner_up) = runner_up.filter(|_| race.lone_entrant_could_not_run()) {
            let witness = generate(runner_up)?;
            let mut check = on_one(search.workers, search.observer, |executor| {
                Race::run(
                    executor,
                    vec![witness.clone()],
                    None,
                    Terms {
                        allowance: Duration::ZERO,
                        ..terms
                    },
                )
            })?;
            if check.lone_entrant_could_not_run() {
                race.leaders.append(&mut check.leaders);
            }
        }
        if let Some(failure) = race.common_failure() {
            self.give_up(&[], failure.clone())?;
            return Ok(true);
        }
        for (leader, entrant) in leaders.iter().zip(&race.leaders) {
            if let Some(failure) = &entrant.failure {
                self.search.observer.note(&format!(
                    "{} failed when run again: {failure}",
                    leader.config
                ));
                self.history.disqualify(leader, failure)?;
            }
        }
        let standings = race.standings(guess);
        let Some(&(winner, _)) = standings.first() else {
            return Ok(false);
        };
        let placing = |&(place, tied): &(usize, bool)| {
            let samples = race.leaders[place].rounds.clone();
            Placing {
                trial: leaders[place].id,
                seconds: stats::geometric_mean(&samples),
                interval: stats::interval(&samples, CONFIDENCE),
                samples,
                tied,
            }
        };
        let last = Final {
            field: self.history.field(),
            baseline_seconds: race
                .baseline
                .as_ref()
                .and_then(Entrant::seconds)
                .or(self.rough_baseline),
            placings: standings.iter().map(placing).collect(),
        };
        store.keep_source(leaders[winner].id, &candidates[winner].files)?;
        store.record_final(run, &last)?;
        Ok(true)
    }
}
