//! Who does the search's work: one executor, or several at once that may come and go.

use std::time::Instant;

use backends::{Candidate, Capabilities, Failure, Job, Outcome, Preparation};
use serde::{Deserialize, Serialize};

use super::Observer;
use crate::error::{Error, Result};

/// Where candidates are built and evaluated. A candidate's failure is an answer, not an error.
pub trait Executor {
    /// Makes the inputs and the reference, unless they are there.
    fn prepare(&mut self) -> Result<Preparation>;
    /// Fails if the device or the toolchain is no longer the one in the results' key.
    fn verify(&mut self) -> Result<()> {
        Ok(())
    }
    /// Builds a batch in place of the last one.
    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>>;
    /// Starts on the next batch, which `build` then need only collect.
    fn foresee(&mut self, _candidates: Vec<Candidate>) -> Result<()> {
        Ok(())
    }
    /// Evaluates built candidates, named by their places in the batch.
    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>>;
}

/// A call of an [`Executor`], as data that can go to another thread or machine.
#[derive(Serialize, Deserialize)]
pub enum Step {
    Prepare,
    Verify,
    Build(Vec<Candidate>),
    Foresee(Vec<Candidate>),
    Evaluate(Vec<(usize, Job)>),
}

/// What each [`Step`] gives.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Prepared(Preparation),
    Verified,
    Built(Vec<Result<(), Failure>>),
    Foreseen,
    Evaluated(Vec<Outcome>),
}

impl Step {
    pub fn perform(self, executor: &mut dyn Executor) -> Result<Answer> {
        match self {
            Self::Prepare => executor.prepare().map(Answer::Prepared),
            Self::Verify => executor.verify().map(|()| Answer::Verified),
            Self::Build(candidates) => executor.build(candidates).map(Answer::Built),
            Self::Foresee(candidates) => executor.foresee(candidates).map(|()| Answer::Foreseen),
            Self::Evaluate(jobs) => executor.evaluate(&jobs).map(Answer::Evaluated),
        }
    }
}

/// An executor's number in its pool. A replacement takes it over.
pub type Slot = usize;

pub enum Event {
    Answered(Slot, Answer),
    /// An executor went away with its builds, through no fault of a candidate.
    Lost(Slot, String),
    /// For the user.
    Note(String),
    /// One more executor is idle.
    Ready,
}

/// Executors on like devices.
pub trait WorkerPool {
    /// Those of each executor.
    fn capabilities(&self) -> Capabilities;
    /// How many executors there may be.
    fn size(&self) -> usize {
        1
    }
    /// How many candidates one executor may run at once, while the others rest.
    fn abreast(&self) -> usize {
        self.capabilities().batch
    }
    /// From this moment, steps are given up and waiting fails with [`Error::OutOfTime`].
    fn stop_at(&mut self, moment: Option<Instant>);
    fn idle(&self) -> Option<Slot>;
    /// Gives a step to an idle executor.
    fn start(&mut self, slot: Slot, step: Step);
    fn wait(&mut self) -> Result<Event>;
}

/// A pool of one, which works on the caller's thread.
pub struct Solo<E> {
    pub executor: E,
    capabilities: Capabilities,
    step: Option<Step>,
}

impl<E> Solo<E> {
    pub fn new(executor: E, capabilities: Capabilities) -> Self {
        Self {
            executor,
            capabilities,
            step: None,
        }
    }
}

impl<E: Executor> WorkerPool for Solo<E> {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Its steps take no time to speak of.
    fn stop_at(&mut self, _: Option<Instant>) {}

    fn idle(&self) -> Option<Slot> {
        self.step.is_none().then_some(0)
    }

    fn start(&mut self, _: Slot, step: Step) {
        self.step = Some(step);
    }

    fn wait(&mut self) -> Result<Event> {
        match self
            .step
            .take()
            .map(|step| step.perform(&mut self.executor))
        {
            Some(Ok(answer)) => Ok(Event::Answered(0, answer)),
            Some(Err(Error::Lost(why))) => Ok(Event::Lost(0, why)),
            Some(Err(error)) => Err(error),
            None => Ok(Event::Ready),
        }
    }
}

/// One executor of a pool, for work that has to stay on one device. Its loss is [`Error::Lost`].
pub struct Pinned<'a> {
    workers: &'a mut dyn WorkerPool,
    observer: &'a mut dyn Observer,
    slot: Slot,
}

impl<'a> Pinned<'a> {
    /// Waits for one that is idle.
    pub fn first_idle(
        workers: &'a mut dyn WorkerPool,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        loop {
            if let Some(slot) = workers.idle() {
                return Ok(Self {
                    workers,
                    observer,
                    slot,
                });
            }
            if let Event::Note(text) = workers.wait()? {
                observer.note(&text);
            }
        }
    }

    fn call(&mut self, step: Step) -> Result<Answer> {
        self.workers.start(self.slot, step);
        loop {
            match self.workers.wait()? {
                Event::Answered(slot, answer) if slot == self.slot => return Ok(answer),
                Event::Lost(slot, why) if slot == self.slot => return Err(Error::Lost(why)),
                Event::Note(text) => self.observer.note(&text),
                _ => {}
            }
        }
    }
}

impl Executor for Pinned<'_> {
    fn prepare(&mut self) -> Result<Preparation> {
        match self.call(Step::Prepare)? {
            Answer::Prepared(preparation) => Ok(preparation),
            _ => Err(unasked()),
        }
    }

    fn verify(&mut self) -> Result<()> {
        self.call(Step::Verify).map(drop)
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        match self.call(Step::Build(candidates))? {
            Answer::Built(results) => Ok(results),
            _ => Err(unasked()),
        }
    }

    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>> {
        match self.call(Step::Evaluate(jobs.to_vec()))? {
            Answer::Evaluated(outcomes) => Ok(outcomes),
            _ => Err(unasked()),
        }
    }
}

fn unasked() -> Error {
    Error::Failed("a worker answered another question than it was asked".into())
}

/// Work is given up once it has seen this many executors go, since it may be what ends them.
pub const MOST_LOSSES: usize = 5;

/// Does some work on one executor, and starts it again on another if that is lost.
pub fn on_one<T>(
    workers: &mut dyn WorkerPool,
    observer: &mut dyn Observer,
    mut work: impl FnMut(&mut dyn Executor) -> Result<T>,
) -> Result<T> {
    let mut losses = 0;
    loop {
        losses += 1;
        match work(&mut Pinned::first_idle(workers, observer)?) {
            Err(Error::Lost(why)) if losses < MOST_LOSSES => observer.lost(&why),
            done => return done,
        }
    }
}
