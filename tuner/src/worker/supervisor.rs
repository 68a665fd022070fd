//! What a launcher starts: a process that looks after a worker on its own machine.
//!
//! A candidate that crashes or hangs costs the worker and not the supervisor, so a job keeps its place
//! on the cluster. And since the supervisor runs no candidate, its loss is never a candidate's fault.

use std::io;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use backends::{Device, Fault};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::Worker;
use super::link::{Link, Stop};
use super::protocol::{Assignment, Garbled, Reply, receive, send};
use crate::error::{Error, Result};
use crate::search::{Answer, Step};

/// How often a supervisor shows that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// After this long without a word, its machine is taken for frozen or cut off.
const SILENCE: Duration = Duration::from_secs(90);
/// See [`Worker::benefit_of_doubt`].
const BENEFIT_OF_DOUBT: Duration = Duration::from_millis(250);
/// Builds of one version may differ in their messages and in how they check, so their sources count.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("TUNE_SOURCES"));

#[derive(Serialize, Deserialize)]
enum Order {
    /// Gives the supervisor's version. This one never changes.
    Hello,
    /// Gives a [`Seat`].
    Assign(Assignment),
    /// Gives an [`Answer`], or null if the time ran out first.
    Do(Step, Option<Duration>),
}

/// Where a worker is.
#[derive(Serialize, Deserialize)]
pub struct Seat {
    pub device: Device,
    pub node: String,
}

impl Seat {
    pub fn of(worker: &Worker) -> Self {
        let host = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let node = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host());
        Self {
            device: worker.device().clone(),
            node: node.trim().to_owned(),
        }
    }
}

/// The tuner's handle on a supervisor. After [`Error::Lost`] it is of no more use.
pub struct Supervisor {
    link: Link,
    stop: Stop,
}

impl Supervisor {
    /// Waits for as long as the launcher does, which may be in a queue.
    pub fn launch(launcher: Command, stop: Stop) -> Result<Self> {
        let mut supervisor = Self {
            link: Link::through(launcher)?,
            stop,
        };
        let version: String = supervisor.call(&Order::Hello)?;
        supervisor.link.timeout = Some(SILENCE);
        match version == VERSION {
            true => Ok(supervisor),
            false => Err(Error::Input(format!(
                "the launcher started tune {version}, and this is {VERSION}; install the same build at both ends"
            ))),
        }
    }

    pub fn assign(&mut self, assignment: &Assignment) -> Result<Seat> {
        self.call(&Order::Assign(assignment.clone()))
    }

    pub fn perform(&mut self, step: Step, stop_at: Option<Instant>) -> Result<Answer> {
        let time = stop_at.map(|moment| moment.saturating_duration_since(Instant::now()));
        self.call::<Option<Answer>>(&Order::Do(step, time))?
            .ok_or(Error::OutOfTime)
    }

    fn call<T: DeserializeOwned>(&mut self, order: &Order) -> Result<T> {
        self.link
            .call(order, &self.stop)?
            .map_err(|loss| match loss.failure.fault {
                Fault::Timeout => Error::Lost(format!("it was silent for {SILENCE:?}")),
                _ => Error::Lost(loss.failure.log),
            })
    }
}

/// Carries out orders until the tuner hangs up.
pub fn keep() -> io::Result<()> {
    let (stop, (sender, orders)) = (Stop::default(), mpsc::channel());
    let closed = stop.closed.clone();
    std::thread::spawn(move || {
        let _ = receive(io::stdin()).try_for_each(|order| sender.send(order).map_err(drop));
        closed.store(true, Ordering::Relaxed);
    });
    std::thread::spawn(|| {
        while send(&mut io::stdout(), &Reply::Expect(Some(SILENCE))).is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    });
    let mut worker = None;
    orders.into_iter().try_for_each(|order| {
        let order = order.map_err(|garbled: Garbled| Error::Failed(garbled.to_string()));
        let reply = match order.and_then(|order| obey(order, &mut worker, &stop)) {
            Ok(answer) => Reply::Done(answer),
            Err(Error::OutOfTime) => Reply::Done(Value::Null),
            Err(error) if error.is_bad_input() => {
                Reply::Refused(backends::Error::Input(error.to_string()))
            }
            Err(error) => Reply::Refused(backends::Error::Failed(error.to_string())),
        };
        send(&mut io::stdout(), &reply)
    })
}

fn obey(order: Order, worker: &mut Option<Worker>, stop: &Stop) -> Result<Value> {
    match order {
        Order::Hello => Ok(json!(VERSION)),
        Order::Assign(assignment) => {
            // The old one's memory has to be free first.
            *worker = None;
            let worker = worker.insert(Worker::start(assignment, stop.clone())?);
            worker.benefit_of_doubt = BENEFIT_OF_DOUBT;
            Ok(json!(Seat::of(worker)))
        }
        Order::Do(step, time) => {
            let worker = worker
                .as_mut()
                .ok_or_else(|| Error::Failed("the supervisor has no problem".into()))?;
            worker.stop.at = time.and_then(|time| Instant::now().checked_add(time));
            let answer = step
                .perform(worker)
                .inspect_err(|_| drop(stop.sleep(BENEFIT_OF_DOUBT)))?;
            Ok(json!(answer))
        }
    }
}
