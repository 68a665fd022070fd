//! A worker that is always there: one that crashes, hangs or grows old is replaced.

use std::collections::HashSet;
use std::time::Instant;

use backends::{Candidate, Capabilities, Device, Failure, Job, Outcome, Preparation};
use serde::de::DeserializeOwned;

use super::link::Link;
use super::protocol::{Assignment, Execution, Request, Slot};
use crate::error::{Error, Result};
use crate::search::Executor;

/// A worker is replaced after this many builds, which bounds what candidates leak or leave loaded.
const BUILDS_PER_WORKER: usize = 500;

pub struct Worker {
    assignment: Assignment,
    device: Device,
    process: Option<Process>,
    /// The current batch, kept so that a replacement can build it again.
    batch: Vec<Candidate>,
    stop_at: Option<Instant>,
}

/// What the running process has done so far.
struct Process {
    link: Link,
    preparation: Option<Preparation>,
    built: HashSet<Slot>,
    builds: usize,
}

impl Process {
    fn start(assignment: &Assignment) -> Result<(Self, Device)> {
        let mut link = Link::start()?;
        let device = link
            .call(&Request::Probe(assignment.clone()), None)?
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

impl Worker {
    /// Starts one, and has it describe its device.
    pub fn start(assignment: Assignment) -> Result<Self> {
        let (process, device) = Process::start(&assignment)?;
        Ok(Self {
            assignment,
            device,
            process: Some(process),
            batch: Vec::new(),
            stop_at: None,
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn execute(&mut self, execution: Execution) -> Result<Outcome> {
        Ok(self.call(&Request::Execute(execution))?.flatten())
    }

    fn process(&mut self) -> Result<&mut Process> {
        if let Some(process) = self.process.take() {
            return Ok(self.process.insert(process));
        }
        let (process, device) = Process::start(&self.assignment)?;
        if (&device.name, &device.facts) != (&self.device.name, &self.device.facts) {
            return Err(Error::Failed(
                "the device or the compiler changed during the search; run the same command again"
                    .into(),
            ));
        }
        Ok(self.process.insert(process))
    }

    fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Result<T, Failure>> {
        let stop_at = self.stop_at;
        let answer = self.process()?.link.call(request, stop_at);
        if !matches!(answer, Ok(Ok(_))) {
            self.process = None;
        }
        answer
    }

    fn build_slots(&mut self, slots: &[Slot], fresh: bool) -> Result<Vec<Result<(), Failure>>> {
        let candidates = slots
            .iter()
            .map(|&slot| (slot, self.batch[slot].clone()))
            .collect();
        let results: Vec<Result<(), Failure>> = self
            .call(&Request::Build { candidates, fresh })?
            .map_err(lost("building"))?;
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
    fn evaluate_together(&mut self, jobs: &[(Slot, Job)]) -> Result<Result<Vec<Outcome>, Failure>> {
        self.prepare()?;
        let built = &self.process()?.built;
        let missing: Vec<Slot> = jobs
            .iter()
            .map(|&(slot, _)| slot)
            .filter(|slot| !built.contains(slot))
            .collect();
        if !missing.is_empty()
            && let Some(failure) = self
                .build_slots(&missing, false)?
                .into_iter()
                .find_map(Result::err)
        {
            return Ok(Err(failure));
        }
        self.call(&Request::Evaluate(jobs.to_vec()))
    }
}

impl Executor for Worker {
    fn capabilities(&self) -> Capabilities {
        self.device.capabilities
    }

    fn stop_at(&mut self, moment: Option<Instant>) {
        self.stop_at = moment;
    }

    fn prepare(&mut self) -> Result<Preparation> {
        if let Some(preparation) = &self.process()?.preparation {
            return Ok(preparation.clone());
        }
        let preparation: Preparation = self
            .call(&Request::Prepare)?
            .map_err(lost("computing the reference"))?;
        self.process()?.preparation = Some(preparation.clone());
        Ok(preparation)
    }

    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>> {
        self.process
            .take_if(|process| process.builds >= BUILDS_PER_WORKER);
        self.batch = candidates;
        self.build_slots(&Vec::from_iter(0..self.batch.len()), true)
    }

    fn evaluate(&mut self, jobs: &[(Slot, Job)]) -> Result<Vec<Outcome>> {
        match (self.evaluate_together(jobs)?, jobs) {
            (Ok(outcomes), _) => Ok(outcomes),
            (Err(failure), [_]) => Ok(vec![Err(failure)]),
            // Only the one that fails alone is to blame.
            (Err(_), _) => Ok(jobs
                .chunks(1)
                .map(|job| self.evaluate(job))
                .collect::<Result<Vec<_>>>()?
                .concat()),
        }
    }
}

fn lost(activity: &str) -> impl Fn(Failure) -> Error {
    move |failure| Error::Failed(format!("while {activity}, {failure}"))
}
