//! Trying new configurations: a batch for each idle executor, until a limit is reached.

mod propose;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use backends::{Candidate, Failure, Fault, Job, Outcome};
use results::{Attempt, Status, TrialId};
use spaces::Config;

use super::drift::DriftMonitor;
use super::history::{attempt_of, mishap, object_of, vet};
use super::limits::BASELINE_RUNS;
use super::pruning::{self, Pruning};
use super::screen::Screen;
use super::workers::{Answer, Event, MOST_LOSSES, Slot, Step};
use super::{Ending, FAILURE_STREAK, Figures, State, TRIALS_WORTH_READING};
use crate::error::Result;
use crate::interrupt;
use crate::strategy::Searcher;

/// After this many failures in a row that are no candidate's fault, the search stops.
const MOST_MISHAPS: usize = 3;

/// A candidate on its way to becoming a trial.
struct Item {
    /// None for the control, which becomes a reading.
    config: Option<Config>,
    code: String,
    candidate: Candidate,
    losses: usize,
}

/// What one executor is working through. It builds all at once and only then times, so that no
/// compiler competes with a timing, unless the plan builds ahead.
struct Batch {
    /// By number, until each has its outcome.
    items: BTreeMap<usize, Item>,
    /// The evaluation under way.
    jobs: Vec<(usize, Job)>,
    is_reading: bool,
    started: Instant,
    /// With this many items left, the next batch is chosen and starts to build.
    looks_ahead_at: Option<usize>,
}

pub struct Exploration<'s, 'a, 'b> {
    state: &'s mut State<'a>,
    searcher: Searcher<'b>,
    screen: Option<Screen<'b>>,
    pruning: Pruning,
    again: std::vec::IntoIter<Config>,
    /// The last stored trial that the searcher has heard of.
    told: TrialId,
    batches: BTreeMap<Slot, Batch>,
    /// Those whose executor was lost.
    retries: VecDeque<Item>,
    /// Batches that an executor has begun to build, and takes next.
    ahead: BTreeMap<Slot, Vec<Item>>,
    /// Configurations that wait for the outcome of their source.
    repeats: Vec<(Config, String)>,
    /// Those left untried, since their source has been. They become trials if nothing else is left.
    passed_over: Vec<Config>,
    /// How many configurations have been proposed and not yet stored.
    pending: usize,
    /// The latest trials, if they all failed in one way.
    streak: (Status, Vec<TrialId>),
    /// Known without a look at the limits.
    ending: Option<Ending>,
    since_reading: usize,
    /// The failures since the last trial that were no candidate's fault.
    mishaps: Vec<Failure>,
}

impl<'s, 'a, 'b> Exploration<'s, 'a, 'b> {
    pub fn new(
        state: &'s mut State<'a>,
        searcher: Searcher<'b>,
        screen: Option<Screen<'b>>,
    ) -> Self {
        Self {
            again: state.search.again.clone().into_iter(),
            state,
            searcher,
            screen,
            pruning: Pruning::default(),
            told: 0,
            batches: BTreeMap::new(),
            retries: VecDeque::new(),
            ahead: BTreeMap::new(),
            repeats: Vec::new(),
            passed_over: Vec::new(),
            pending: 0,
            streak: (Status::Ok, Vec::new()),
            ending: None,
            since_reading: 0,
            mishaps: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Ending> {
        loop {
            interrupt::check()?;
            let (ending, has_leader) = (self.ending(), self.state.history.fastest.is_some());
            let search = &mut self.state.search;
            search
                .workers
                .stop_at(search.limits.end_of_trials(has_leader));
            if let Some(slot) = search.workers.idle()
                && self.employ(slot, ending)?
            {
                continue;
            }
            if let Some(ending) = ending
                && self.batches.is_empty()
                && !self.should_retry(Some(ending))
            {
                return match self.mishaps.last() {
                    Some(failure) if !has_leader => Err(mishap(failure)),
                    _ => Ok(ending),
                };
            }
            match self.state.search.workers.wait()? {
                Event::Answered(slot, answer) => self.advance(slot, answer)?,
                Event::Lost(slot, why) => self.take_back(slot, &why)?,
                Event::Note(text) => self.state.search.observer.note(&text),
                Event::Ready => {}
            }
        }
    }

    /// Why to propose nothing more.
    fn ending(&self) -> Option<Ending> {
        let hopeless = self.state.search.limits.gives_up
            && self.is_suspect()
            && self.state.history.fastest.is_none();
        match self.ending {
            Some(Ending::Broken) => self.ending,
            _ if self.pending == 0 && self.state.trials_left() == 0 => Some(Ending::Budget),
            _ if hopeless => Some(Ending::Failures),
            _ if self.state.is_out_of_time() => Some(Ending::Time),
            _ if self.state.trials_left() <= self.pending => Some(Ending::Budget),
            _ => self.ending,
        }
    }

    fn is_suspect(&self) -> bool {
        self.streak.1.len() >= FAILURE_STREAK
    }

    fn should_retry(&self, ending: Option<Ending>) -> bool {
        (!self.retries.is_empty() || !self.ahead.is_empty())
            && matches!(ending, None | Some(Ending::Budget | Ending::Exhausted))
    }

    /// Finds work for an idle executor. False if there is none.
    fn employ(&mut self, slot: Slot, ending: Option<Ending>) -> Result<bool> {
        if self.should_retry(ending) && !self.retries.is_empty() {
            // Alone, so that a candidate that does end its executor takes no other with it.
            let item = self.retries.pop_front();
            self.start(slot, Vec::from_iter(item));
        } else if let Some(candidate) = self.control_if_due(ending)? {
            self.start(
                slot,
                vec![Item {
                    config: None,
                    code: candidate.hash(),
                    candidate,
                    losses: 0,
                }],
            );
        } else if self.should_retry(ending)
            && let Some(items) = self.ahead.remove(&slot)
        {
            self.start(slot, items);
        } else if self.should_retry(ending) && self.batches.is_empty() {
            // They were meant for an executor that has nothing to do either.
            let items = self.ahead.pop_first().map(|(_, items)| items);
            self.start(slot, items.unwrap_or_default());
        } else if ending.is_none() {
            let items = self.propose()?;
            self.start(slot, items);
            self.record_repeats()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn control_if_due(&mut self, ending: Option<Ending>) -> Result<Option<Candidate>> {
        let under_way = self.batches.values().any(|batch| batch.is_reading);
        let follows_up =
            ending.is_none() && self.state.monitor.iter().any(DriftMonitor::is_surprised);
        if under_way
            || self.since_reading == 0 && !follows_up
            || matches!(ending, Some(Ending::Failures | Ending::Broken))
        {
            return Ok(None);
        }
        let runs = Duration::try_from_secs_f64(
            BASELINE_RUNS * self.state.control_seconds().unwrap_or(0.0),
        );
        let (suspect, likely_cost) = (
            self.is_suspect(),
            self.state.last_batch + runs.unwrap_or_default(),
        );
        let is_last =
            self.batches.is_empty() && self.state.history.evaluated >= TRIALS_WORTH_READING;
        let due = self.state.monitor()?.filter(|monitor| match ending {
            _ if suspect => true,
            None => monitor.is_due(likely_cost),
            Some(_) => is_last && monitor.has_begun(),
        });
        Ok(due.map(|monitor| monitor.control.clone()))
    }

    fn start(&mut self, slot: Slot, items: Vec<Item>) {
        let Some(first) = items.first() else { return };
        let batch = Batch {
            is_reading: first.config.is_none(),
            // Half way, so that the choice can learn from the first half.
            looks_ahead_at: (first.config.is_some() && self.state.search.plan.builds_ahead())
                .then(|| items.len().div_ceil(2)),
            items: items.into_iter().enumerate().collect(),
            jobs: Vec::new(),
            started: Instant::now(),
        };
        self.state.search.workers.start(
            slot,
            if batch.is_reading {
                Step::Verify
            } else {
                batch.build()
            },
        );
        self.batches.insert(slot, batch);
    }

    /// Stores what an answer settles, and starts the batch's next step.
    fn advance(&mut self, slot: Slot, answer: Answer) -> Result<()> {
        // Without a batch, it answers a step that an earlier exploration gave up.
        let Some(batch) = self.batches.get_mut(&slot) else {
            return Ok(());
        };
        let outcomes: Vec<(usize, Option<Job>, Outcome)> = match answer {
            Answer::Prepared(_) | Answer::Verified => {
                self.state.search.workers.start(slot, batch.build());
                return Ok(());
            }
            Answer::Foreseen => Vec::new(),
            Answer::Built(results) => (0..)
                .zip(results)
                .filter_map(|(number, built)| Some((number, None, Err(built.err()?))))
                .collect(),
            Answer::Evaluated(outcomes) => batch
                .jobs
                .drain(..)
                .zip(outcomes)
                .map(|((number, job), outcome)| (number, Some(job), outcome))
                .collect(),
        };
        let settled: Vec<_> = outcomes
            .into_iter()
            .filter_map(|(number, job, outcome)| Some((batch.items.remove(&number)?, job, outcome)))
            .collect();
        let took = batch.started.elapsed();
        for (item, job, outcome) in settled {
            self.state.note_reads(&outcome)?;
            for note in outcome.iter().flat_map(|measurement| &measurement.notes) {
                self.state.search.observer.note(note);
            }
            match &item.config {
                Some(config) => self.settle(config, item.code, job, outcome)?,
                None => self.take_reading(&item.code, outcome, took)?,
            }
        }
        if self.look_ahead(slot)? {
            return Ok(());
        }
        self.evaluate_next(slot)
    }

    /// Has an executor start to build its next batch, if that is due.
    fn look_ahead(&mut self, slot: Slot) -> Result<bool> {
        let is_due = |batch: &mut Batch| {
            batch
                .looks_ahead_at
                .take_if(|at| (1..=*at).contains(&batch.items.len()))
                .is_some()
        };
        if !self.batches.get_mut(&slot).is_some_and(is_due)
            || self.ending().is_some()
            || self.ahead.contains_key(&slot)
        {
            return Ok(false);
        }
        let items = self.propose()?;
        if items.is_empty() {
            return Ok(false);
        }
        self.state.search.workers.start(
            slot,
            Step::Foresee(items.iter().map(|item| item.candidate.clone()).collect()),
        );
        self.ahead.insert(slot, items);
        Ok(true)
    }

    fn evaluate_next(&mut self, slot: Slot) -> Result<()> {
        let Some(mut batch) = self.batches.remove(&slot) else {
            return Ok(());
        };
        let (control_seconds, handicap) = (self.state.control_seconds(), self.state.handicap());
        let State {
            search,
            history,
            rough_baseline,
            last_batch,
            run,
            is_wary,
            ..
        } = &mut *self.state;
        if batch.items.is_empty() || self.ending == Some(Ending::Broken) {
            if !batch.is_reading {
                *last_batch = batch.started.elapsed();
            }
            return self.record_repeats();
        }
        // Under another objective, a slow candidate is no clear loser.
        let to_beat = history
            .fastest
            .filter(|_| search.objective.is_time())
            .map(|fastest| handicap * fastest);
        let job = match batch.is_reading {
            true => search.limits.reading_job(control_seconds),
            false if search.figures == Figures::Predicted => Job {
                screening: true,
                ..search.limits.check_job()
            },
            false => Job {
                timeout: (history.fastest.is_none() && rough_baseline.is_none())
                    .then(|| {
                        search
                            .limits
                            .timeout(history.statuses.get(&Status::Timeout).copied().unwrap_or(0))
                    })
                    .flatten(),
                ..search.limits.search_job(to_beat, *rough_baseline)
            },
        };
        let numbers = batch.items.keys().take(search.workers.capabilities().batch);
        let times = (
            pruning::bar(history).map(|bar| handicap * bar),
            *rough_baseline,
        );
        let job_for = |number: &usize| {
            let config = batch.items[number]
                .config
                .as_ref()
                .filter(|_| search.objective.is_time());
            let short_run = config.and_then(|config| {
                self.pruning
                    .short_run(search.plan, config, history.tried(), times)
            });
            (*number, Job { short_run, ..job })
        };
        batch.jobs = numbers.map(job_for).collect();
        if let ([(number, _)], Some(run), true) = (&batch.jobs[..], *run, *is_wary)
            && let Some(config) = &batch.items[number].config
        {
            search.store.note_under_way(run, &object_of(config))?;
        }
        search
            .workers
            .start(slot, Step::Evaluate(batch.jobs.clone()));
        self.batches.insert(slot, batch);
        Ok(())
    }

    /// Keeps the batch of a lost executor for another.
    fn take_back(&mut self, slot: Slot, why: &str) -> Result<()> {
        let Some(batch) = self.batches.remove(&slot) else {
            return Ok(());
        };
        self.state.search.observer.lost(why);
        for mut item in batch.items.into_values() {
            item.losses += 1;
            match &item.config {
                None => self.rest_monitor(batch.started.elapsed()),
                Some(_) if item.losses < MOST_LOSSES => self.retries.push_back(item),
                Some(config) => {
                    let log = format!(
                        "{MOST_LOSSES} workers were lost while trying it, the last as follows: {why}"
                    );
                    self.settle(config, item.code, None, Err(Fault::Run.because(log)))?;
                }
            }
        }
        self.record_repeats()
    }

    fn rest_monitor(&mut self, took: Duration) {
        self.since_reading = 0;
        self.state
            .monitor
            .iter_mut()
            .for_each(|monitor| monitor.rest(took));
    }

    fn take_reading(&mut self, code: &str, outcome: Outcome, took: Duration) -> Result<()> {
        self.rest_monitor(took);
        match vet(outcome) {
            Ok(measurement) => {
                self.streak.1.clear();
                self.state.note_reading(code, measurement.samples)
            }
            Err(failure) if self.is_suspect() => {
                self.ending = Some(Ending::Broken);
                self.state.give_up(&self.streak.1, failure)
            }
            // If the machine is to blame, a streak will follow.
            Err(_) => Ok(()),
        }
    }

    fn settle(
        &mut self,
        config: &Config,
        code: String,
        job: Option<Job>,
        outcome: Outcome,
    ) -> Result<()> {
        if self.ending == Some(Ending::Broken) {
            return Ok(());
        }
        let outcome = match outcome {
            Err(failure) if failure.is_blameless => return self.excuse(config, &code, failure),
            outcome => outcome,
        };
        self.mishaps.clear();
        let mut attempt = attempt_of(config, Some(code), outcome);
        self.pruning
            .judge(self.state.search.plan, config, &mut attempt);
        attempt.score = attempt.score.map(|score| score / self.state.level());
        let timeout = self.state.search.limits.timeout;
        attempt.cut_short |= attempt.status == Status::Timeout
            && job.is_some_and(|job| job.deadline.or(job.timeout) != timeout);
        self.record(config, attempt)
    }

    /// Stores nothing, so that a later search tries it again.
    fn excuse(&mut self, config: &Config, code: &str, failure: Failure) -> Result<()> {
        if self.mishaps.len() + 1 >= MOST_MISHAPS {
            return Err(mishap(&failure));
        }
        let equals = self.repeats.extract_if(.., |repeat| repeat.1 == code);
        self.pending -= 1 + equals.count();
        let note = format!("{config} is left untried, through no fault of its own: {failure}");
        self.state.search.observer.note(&note);
        self.mishaps.push(failure);
        Ok(())
    }

    fn record_repeats(&mut self) -> Result<()> {
        for (config, code) in std::mem::take(&mut self.repeats) {
            match self.state.history.repeat(&config, &code)? {
                Some(attempt) => self.record(&config, attempt)?,
                None => self.repeats.push((config, code)),
            }
        }
        Ok(())
    }

    fn record(&mut self, config: &Config, attempt: Attempt) -> Result<()> {
        // Candidates that work but miss a requirement are no sign that the rest will fail.
        let (status, is_repeat) = (attempt.status, attempt.same_as.is_some());
        let trial = self.state.record(config, attempt)?;
        self.pending -= 1;
        self.since_reading += 1;
        if !is_repeat {
            if status != self.streak.0 {
                self.streak = (status, Vec::new());
            }
            self.streak
                .1
                .extend((!matches!(status, Status::Ok | Status::Pruned)).then_some(trial));
        }
        Ok(())
    }
}

impl Batch {
    fn build(&self) -> Step {
        Step::Build(
            self.items
                .values()
                .map(|item| item.candidate.clone())
                .collect(),
        )
    }
}
