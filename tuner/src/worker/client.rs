//! A worker that is always there: one that crashes, hangs or grows old is replaced.

use std::collections::HashSet;
use std::time::Duration;

use backends::host::memory;
use backends::{Candidate, Device, Failure, Fault, Job, Outcome, Preparation};
use serde::de::DeserializeOwned;

use super::link::{Link, Loss, Stop};
use super::protocol::{Assignment, Execution, Request, Slot};
use crate::error::{Error, Result};
use crate::search::{Executor, changes};

/// A worker is replaced after this many builds, which bounds what candidates leak or leave loaded.
const BUILDS_PER_WORKER: usize = 500;
/// The share of the available memory that a worker may hold, unless the user sets a limit.
const MEMORY_SHARE: f64 = 0.95;

pub struct Worker {
    assignment: Assignment,
    device: Device,
    process: Option<Process>,
    /// The current batch, kept so that a replacement can build it again.
    batch: Vec<Candidate>,
    pub stop: Stop,
    /// A failure is held back this long. A scheduler that ends a job signals its processes one
    /// by one, and a candidate that gets its signal before we do is not to blame.
    pub benefit_of_doubt: Duration,
}

/// What the running process has done so far.
struct Process {
    link: Link,
    preparation: Option<Preparation>,
    built: HashSet<Slot>,
    builds: usize,
}

impl Process {
    fn start(assignment: &Assignment, stop: &Stop) -> Result<(Self, Device)> {
        let usual = || (memory::available() as f64 * MEMORY_SHARE) as u64;
        let mut link = Link::to_worker(assignment.options.memory.unwrap_or_else(usual))?;
        let device = link
            .call(&Request::Probe(assignment.clone()), stop)?
            .map_err(lost("probing the device"))?;
        Ok((
            Self {
                link,
                preparation: None,
                built: HashSet::new(),
                builds: 0,
            },
            device,
        ))
    }
}

/// What sets a device apart from the one in the results' key, if anything does.
pub fn difference(expected: &Device, found: &Device) -> Option<String> {
    if found.name != expected.name {
        return Some(format!("device ({})", found.name));
    }
    (found.facts != expected.facts).then(|| changes(&expected.facts, &found.facts).join(", "))
}

/// The error for a [`difference`] that arose during a search.
pub fn changed(difference: &str) -> Error {
    Error::Failed(format!(
        "this changed during the search: {difference}; run the same command again"
    ))
}

impl Worker {
    /// Starts one, and has it describe its device.
    pub fn start(assignment: Assignment, stop: Stop) -> Result<Self> {
        let (process, device) = Process::start(&assignment, &stop)?;
        Ok(Self {
            assignment,
            device,
            process: Some(process),
            batch: Vec::new(),
            stop,
            benefit_of_doubt: Duration::from_millis(5),
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn execute(&mut self, execution: Execution) -> Result<Outcome> {
        Ok(self
            .call(&Request::Execute(execution))?
            .unwrap_or_else(|loss| Err(loss.failure)))
    }

    fn replacement(&self) -> Result<Process> {
        let (process, device) = Process::start(&self.assignment, &self.stop)?;
        difference(&self.device, &device)
            .map_or(Ok(process), |difference| Err(changed(&difference)))
    }

    fn process(&mut self) -> Result<&mut Process> {
        let process = self.process.take().map_or_else(|| self.replacement(), Ok)?;
        Ok(self.process.insert(process))
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Result<T, Loss>> {
        let stop = self.stop.clone();
        let answer = self.process()?.link.call(request, &stop);
        if !matches!(answer, Ok(Ok(_))) {
            self.process = None;
        }
        answer
    }

    /// A process that someone killed gets one more try. If that was for its memory, it is killed again.
    fn persist<T>(
        &mut self,
        work: impl Fn(&mut Self) -> Result<Result<T, Loss>>,
    ) -> Result<Result<T, Loss>> {
        match work(self)? {
            Err(loss) if loss.was_killed => work(self),
            done => Ok(done),
        }
    }

    fn doubt<T>(&self, results: Vec<Result<T, Failure>>) -> Result<Vec<Result<T, Failure>>> {
        if results.iter().any(Result::is_err) {
            self.stop.sleep(self.benefit_of_doubt)?;
        }
        Ok(results)
    }

    fn build_slots(&mut self, slots: &[Slot], fresh: bool) -> Result<Vec<Result<(), Failure>>> {
        let candidates = slots
            .iter()
            .map(|&slot| (slot, self.batch[slot].clone()))
            .collect();
        let request = Request::Build { candidates, fresh };
        let results: Vec<Result<(), Failure>> =
            match (self.persist(|worker| worker.call(&request))?, slots) {
                (Ok(results), _) => results,
                (Err(loss), [_]) => return Ok(vec![Err(Fault::Build.because(loss.failure.log))]),
                (Err(_), _) => return one_by_one(slots, |slot| self.build_slots(slot, false)),
            };
        let process = self.process()?;
        if fresh {
            process.built.clear();
        }
        process.builds += slots.len();
        process.built.extend(
            slots
                .iter()
                .zip(&results)
                .filter(|(_, result)| result.is_ok())
                .map(|(slot, _)| slot),
        );
        Ok(results)
    }

    /// Fails as a whole if any of the jobs takes the worker with it.
    fn evaluate_together(&mut self, jobs: &[(Slot, Job)]) -> Result<Result<Vec<Outcome>, Loss>> {
        // A process lost over one build takes the others with it, so it may take several passes.
        for _ in 0..=jobs.len() {
            self.prepare()?;
            let built = &self.process()?.built;
            let missing: Vec<Slot> = jobs
                .iter()
                .map(|&(slot, _)| slot)
                .filter(|slot| !built.contains(slot))
                .collect();
            if missing.is_empty() {
                return self.call(&Request::Evaluate(jobs.to_vec()));
            }
            if let Some(failure) = self
                .build_slots(&missing, false)?
                .into_iter()
                .find_map(Result::err)
            {
                return Ok(Err(failure.into()));
            }
        }
        Err(Error::Failed("workers keep dying while they build".into()))
    }
}

impl Executor for Worker {
    fn prepare(&mut self) -> Result<Preparation> {
        if let Some(preparation) = &self.process()?.preparation {
            return Ok(preparation.clone());
        }
        let preparation: Preparation = self
            .persist(|worker| worker.call(&Request::Prepare))?
            .map_err(lost("computing the reference"))?;
        self.process()?.preparation = Some(preparation.clone());
        Ok(preparation)
    }

    /// A process that has run kernels may be pinned to a core, so it takes a new one to probe.
    fn verify(&mut self) -> Result<()> {
        self.replacement().map(drop)
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        self.process
            .take_if(|process| process.builds >= BUILDS_PER_WORKER);
        self.batch = candidates;
        let results = self.build_slots(&Vec::from_iter(0..self.batch.len()), true)?;
        self.doubt(results)
    }

    /// A worker that is lost over it builds them later, one by one if need be.
    fn foresee(&mut self, candidates: Vec<Candidate>) -> Result<()> {
        self.call::<()>(&Request::Foresee(candidates)).map(drop)
    }

    fn evaluate(&mut self, jobs: &[(Slot, Job)]) -> Result<Vec<Outcome>> {
        match (self.persist(|worker| worker.evaluate_together(jobs))?, jobs) {
            (Ok(outcomes), _) => self.doubt(outcomes),
            (Err(loss), [_]) => self.doubt(vec![Err(loss.failure)]),
            (Err(_), _) => one_by_one(jobs, |job| self.evaluate(job)),
        }
    }
}

/// For a batch that took the worker with it. Only the one that does so alone is to blame.
fn one_by_one<T, U: Clone>(
    batch: &[T],
    work: impl FnMut(&[T]) -> Result<Vec<U>>,
) -> Result<Vec<U>> {
    Ok(batch
        .chunks(1)
        .map(work)
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn lost(activity: &str) -> impl Fn(Loss) -> Error {
    move |loss| Error::Failed(format!("while {activity}, {}", loss.failure))
}
