//! The thread behind one place in a pool. It keeps a worker there, and relays steps to it.

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::client::Worker;
use super::launch::Launch;
use super::link::Stop;
use super::protocol::Assignment;
use super::supervisor::{Seat, Supervisor};
use crate::error::{Error, Result};
use crate::search::{Answer, Slot, Step};

/// The pause after a launcher fails, which doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// How often to try again with a launcher that has never worked, where a typo is likely,
const FIRST_RETRIES: u32 = 1;
/// and with one that has, where an outage is. These take about 17 minutes.
const LATER_RETRIES: u32 = 11;

pub enum Order {
    /// Turn to a problem, known by its number.
    Assign(usize, Assignment),
    /// Leave for a node that is none of these.
    Avoid(Vec<String>),
    Do(Step, Option<Instant>),
}

pub enum News {
    /// It is ready for steps, or never will be for this problem.
    Seated(Result<Seat>),
    /// After [`Error::Lost`], it goes on to find another seat.
    Done(Result<Answer>),
    /// A launcher failed, and will be tried again.
    Delayed(String),
}

/// News, with its slot and the number of its problem.
pub type Message = (Slot, usize, News);

pub struct Attendant {
    slot: Slot,
    launch: Launch,
    stop: Stop,
    messages: Sender<Message>,
    problem: Option<(usize, Assignment)>,
    avoided: Vec<String>,
    retries: u32,
    worker: Option<Worker>,
    supervisor: Option<Supervisor>,
    /// The MPI ranks that the supervisor's job was asked for.
    ranks: u32,
}

impl Attendant {
    pub fn new(slot: Slot, launch: Launch, stop: Stop, messages: Sender<Message>) -> Self {
        Self {
            slot,
            launch,
            stop,
            messages,
            problem: None,
            avoided: Vec::new(),
            retries: FIRST_RETRIES,
            worker: None,
            supervisor: None,
            ranks: 1,
        }
    }

    pub fn serve(mut self, orders: Receiver<Order>) {
        for order in orders {
            match order {
                Order::Assign(number, assignment) => {
                    (self.problem, self.avoided) = (Some((number, assignment)), Vec::new())
                }
                // There may be no such node, and then there is no use in trying for long.
                Order::Avoid(nodes) => {
                    (self.supervisor, self.avoided, self.retries) = (None, nodes, FIRST_RETRIES)
                }
                Order::Do(step, stop_at) => {
                    let answer = self.perform(step, stop_at);
                    let is_lost = matches!(answer, Err(Error::Lost(_)));
                    self.tell(News::Done(answer));
                    if !is_lost {
                        continue;
                    }
                    self.supervisor = None;
                }
            }
            let seat = self.find_seat();
            self.tell(News::Seated(seat));
        }
    }

    fn tell(&self, news: News) {
        let number = self.problem.as_ref().map_or(0, |(number, _)| *number);
        // A pool that has gone sends no more orders either.
        let _ = self.messages.send((self.slot, number, news));
    }

    fn perform(&mut self, step: Step, stop_at: Option<Instant>) -> Result<Answer> {
        match (&mut self.worker, &mut self.supervisor) {
            (Some(worker), _) => {
                worker.stop.at = stop_at;
                step.perform(worker)
            }
            (_, Some(supervisor)) => supervisor.perform(step, stop_at),
            _ => unreachable!("only a seated lane is given steps"),
        }
    }

    fn find_seat(&mut self) -> Result<Seat> {
        let mut failures = 0;
        loop {
            self.stop.check()?;
            match self.sit_down() {
                Err(Error::Lost(why)) => {
                    self.supervisor = None;
                    if failures >= self.retries {
                        return Err(Error::Failed(format!(
                            "cannot start a worker through `{}`: {why}",
                            self.launch.label()
                        )));
                    } else if failures == FIRST_RETRIES {
                        self.tell(News::Delayed(why));
                    }
                    self.stop.sleep(FIRST_PAUSE * 2_u32.pow(failures))?;
                    failures += 1;
                }
                seat => return seat,
            }
        }
    }

    fn sit_down(&mut self) -> Result<Seat> {
        let (_, assignment) = self
            .problem
            .as_ref()
            .expect("the first order names a problem");
        let ranks = match self.launch {
            Launch::Slurm { .. } => assignment.problem()?.ranks(&assignment.backend),
            _ => 1,
        };
        if std::mem::replace(&mut self.ranks, ranks) != ranks {
            // Its job has room for another number of ranks.
            self.supervisor = None;
        }
        let Some(launcher) = self.launch.command(&self.avoided, ranks)? else {
            // The old one's memory has to be free first.
            self.worker = None;
            let mut assignment = assignment.clone();
            assignment.options.seat = self.slot;
            return Ok(Seat::of(
                self.worker
                    .insert(Worker::start(assignment, self.stop.clone())?),
            ));
        };
        let supervisor = self
            .supervisor
            .take()
            .map_or_else(|| Supervisor::launch(launcher, self.stop.clone()), Ok)?;
        self.retries = LATER_RETRIES;
        self.supervisor.insert(supervisor).assign(assignment)
    }
}
