//! The workers of one invocation, here or elsewhere. They work on one problem at a time.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use backends::{Capabilities, Device};

use super::client::{changed, difference};
use super::launch::Launch;
use super::link::{POLL, Stop};
use super::protocol::Assignment;
use super::slot::{Attendant, Message, News, Order};
use super::supervisor::Seat;
use crate::cli::WorkerFlags;
use crate::error::{Error, Result};
use crate::output::diagnose;
use crate::search::{Event, Slot, Step, WorkerPool};

/// After this long with no worker, the user hears why nothing happens.
const QUIET_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Idle,
    Busy,
    /// For the rest of this problem.
    Retired,
}

struct Member {
    orders: Sender<Order>,
    thread: JoinHandle<()>,
    launch: Launch,
    state: State,
}

pub struct Pool {
    members: Vec<Member>,
    messages: Receiver<Message>,
    stop: Stop,
    /// Whether the user has said how many trials may run at once.
    is_sized: bool,
    /// How many problems it has turned to. News of earlier ones is ignored.
    problems: usize,
    assignment: Option<Assignment>,
    /// The one that all its workers must be like.
    device: Option<Device>,
    /// Whether trials need no device to themselves.
    overlap: bool,
    unlike_nodes: Vec<String>,
}

impl Pool {
    /// Starts no process yet.
    pub fn new(flags: &WorkerFlags) -> Result<Self> {
        let (stop, (sender, messages)) = (Stop::default(), mpsc::channel());
        let member = |(slot, launch): (Slot, Launch)| {
            let attendant = Attendant::new(slot, launch.clone(), stop.clone(), sender.clone());
            let (orders, queue) = mpsc::channel();
            let thread = std::thread::Builder::new()
                .spawn(|| attendant.serve(queue))
                .map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))?;
            Ok(Member {
                orders,
                thread,
                launch,
                state: State::Retired,
            })
        };
        let members = Launch::all(flags)?
            .into_iter()
            .enumerate()
            .map(member)
            .collect::<Result<_>>()?;
        Ok(Self {
            members,
            messages,
            stop,
            is_sized: flags.jobs.is_some(),
            problems: 0,
            assignment: None,
            device: None,
            overlap: false,
            unlike_nodes: Vec::new(),
        })
    }

    /// Turns to a new problem, and gives the device of the first worker that is ready.
    pub fn probe(&mut self, assignment: &Assignment) -> Result<Device> {
        self.assign(assignment, None);
        let mut hint = Some(Instant::now()).filter(|_| !self.is_local());
        loop {
            if let Some(Event::Note(text)) = self.poll()? {
                diagnose(format_args!("note: {text}"));
            }
            if let Some(device) = &self.device {
                return Ok(device.clone());
            }
            if hint.take_if(|since| since.elapsed() > QUIET_WAIT).is_some() {
                diagnose("waiting for a worker to start");
            }
        }
    }

    /// Turns to a problem that has been probed, unless it is on it.
    pub fn turn_to(&mut self, assignment: &Assignment, device: &Device, overlap: bool) {
        self.overlap = overlap;
        if self.assignment.as_ref() != Some(assignment) {
            self.assign(assignment, Some(device.clone()));
        }
    }

    fn assign(&mut self, assignment: &Assignment, device: Option<Device>) {
        self.problems += 1;
        (self.assignment, self.device) = (Some(assignment.clone()), device);
        self.unlike_nodes.clear();
        for slot in 0..self.members.len() {
            self.order(
                slot,
                Order::Assign(self.problems, assignment.clone()),
                State::Starting,
            );
        }
    }

    fn order(&mut self, slot: Slot, order: Order, state: State) {
        let member = &mut self.members[slot];
        member
            .orders
            .send(order)
            .expect("its thread lasts as long as the pool");
        member.state = state;
    }

    fn is_local(&self) -> bool {
        matches!(self.members[0].launch, Launch::Here)
    }

    /// Waits a moment for news.
    fn poll(&mut self) -> Result<Option<Event>> {
        self.stop.check()?;
        let message = self.messages.recv_timeout(POLL).ok();
        let Some((slot, _, news)) = message.filter(|(_, problem, _)| *problem == self.problems)
        else {
            return Ok(None);
        };
        let answer = match news {
            News::Seated(Ok(seat)) => return self.admit(slot, seat).map(Some),
            News::Seated(Err(error)) => return self.retire(slot, error).map(Some),
            News::Delayed(why) => {
                return Ok(Some(Event::Note(format!(
                    "a worker cannot start, and will be tried again: {why}"
                ))));
            }
            News::Done(answer) => answer,
        };
        self.members[slot].state = if matches!(answer, Err(Error::Lost(_))) {
            State::Starting
        } else {
            State::Idle
        };
        match answer {
            Ok(answer) => Ok(Some(Event::Answered(slot, answer))),
            Err(Error::Lost(why)) => Ok(Some(Event::Lost(slot, why))),
            // The limit may have been put off since that step began.
            Err(Error::OutOfTime) => self
                .stop
                .check()
                .map(|()| Some(Event::Lost(slot, "its time ran out".into()))),
            Err(error) => Err(error),
        }
    }

    /// Times from unlike nodes cannot be ranked together, so such a node gets no work.
    fn admit(&mut self, slot: Slot, Seat { device, node }: Seat) -> Result<Event> {
        let Some(difference) =
            difference(self.device.get_or_insert_with(|| device.clone()), &device)
        else {
            self.members[slot].state = State::Idle;
            return Ok(Event::Ready);
        };
        let why =
            format!("{node} is not used, since this differs from the first worker's: {difference}");
        if self.members[slot].launch.can_avoid_nodes() {
            self.unlike_nodes.push(node);
            self.order(
                slot,
                Order::Avoid(self.unlike_nodes.clone()),
                State::Starting,
            );
            return Ok(Event::Note(why));
        }
        self.retire(
            slot,
            if self.is_local() {
                changed(&difference)
            } else {
                Error::Failed(why)
            },
        )
    }

    fn retire(&mut self, slot: Slot, error: Error) -> Result<Event> {
        self.members[slot].state = State::Retired;
        if self.size() == 0 || matches!(error, Error::Interrupted) {
            self.assignment = None;
            return Err(error);
        }
        // Where none has started, the rest are likely to fail alike, and the last will say why.
        Ok(match self.device {
            Some(_) => Event::Note(format!("going on with a worker fewer: {error}")),
            None => Event::Ready,
        })
    }

    fn offered(&self) -> Capabilities {
        self.device
            .as_ref()
            .expect("a search follows a probe")
            .capabilities
    }
}

impl WorkerPool for Pool {
    fn capabilities(&self) -> Capabilities {
        let offered = self.offered();
        let sharers = if self.is_local() {
            self.members.len()
        } else {
            1
        };
        match self.overlap && self.is_sized {
            true => Capabilities {
                parallel_builds: 1,
                batch: 1,
            },
            false => Capabilities {
                parallel_builds: offered.parallel_builds.div_ceil(sharers),
                ..offered
            },
        }
    }

    fn size(&self) -> usize {
        self.members
            .iter()
            .filter(|member| member.state != State::Retired)
            .count()
    }

    fn abreast(&self) -> usize {
        match self.overlap && self.is_sized && self.is_local() {
            true => self.members.len(),
            false => self.capabilities().batch,
        }
    }

    fn stop_at(&mut self, moment: Option<Instant>) {
        self.stop.at = moment;
    }

    fn idle(&self) -> Option<Slot> {
        self.members
            .iter()
            .position(|member| member.state == State::Idle)
    }

    fn start(&mut self, slot: Slot, step: Step) {
        self.order(slot, Order::Do(step, self.stop.at), State::Busy);
    }

    fn wait(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.poll()? {
                return Ok(event);
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stop.closed.store(true, Ordering::Relaxed);
        // All are told before any is waited for, so that they clear up together.
        let threads: Vec<_> = self.members.drain(..).map(|member| member.thread).collect();
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
