//! One process at the end of a pipe: starting it, waiting for its answers, and ending it.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use backends::host::memory::human_bytes;
use backends::host::process::{Group, Sweeper, Tail, excerpt};
use backends::host::process_tree::resident_bytes;
use backends::{Failure, Fault};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::protocol::{Reply, receive, send};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::output::diagnose;

/// Added to a worker's promises of progress, so that it need not renew them before every run.
pub const GRACE: Duration = Duration::from_millis(500);
/// How often a waiting tuner looks for a signal.
pub const POLL: Duration = Duration::from_millis(100);
/// How often it adds up a worker's memory, which takes a little from the cores being timed.
const WEIGHING: Duration = Duration::from_millis(250);
/// How long a worker may take to clear up after we hang up, and a launcher after SIGTERM.
const FAREWELL: Duration = Duration::from_secs(2);

/// When to stop waiting for an answer, besides at a signal.
#[derive(Clone, Default)]
pub struct Stop {
    pub at: Option<Instant>,
    /// Raised when nobody wants the answer any more.
    pub closed: Arc<AtomicBool>,
}

impl Stop {
    pub fn check(&self) -> Result<()> {
        interrupt::check()?;
        match has_passed(self.at) || self.closed.load(Ordering::Relaxed) {
            true => Err(Error::OutOfTime),
            false => Ok(()),
        }
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            std::thread::sleep(left.min(POLL));
            self.check()?;
        }
        Ok(())
    }
}

/// How a process was lost over a request.
pub struct Loss {
    pub failure: Failure,
    /// Whether a signal ended it that people and schedulers send, rather than one that a crash raises.
    pub was_killed: bool,
}

impl From<Failure> for Loss {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            was_killed: false,
        }
    }
}

pub struct Link {
    child: Child,
    /// A thread writes them, since a launcher reads nothing while it waits in a queue.
    requests: Option<mpsc::Sender<Value>>,
    replies: mpsc::Receiver<Reply>,
    stderr: Tail,
    group: Group,
    kind: Kind,
    /// How long it may take to give a first sign of life after a request.
    pub timeout: Option<Duration>,
}

enum Kind {
    Worker {
        memory_limit: u64,
        _sweeper: Sweeper,
    },
    Launcher,
}

impl Link {
    /// Starts a worker on this machine.
    pub fn to_worker(memory_limit: u64) -> Result<Self> {
        let start = || {
            // An upgrade in the night leaves the running program with no other name.
            let named = std::env::current_exe().ok().filter(|path| path.exists());
            let mut command = Command::new(named.unwrap_or(PathBuf::from("/proc/self/exe")));
            let _sweeper = Sweeper::mark(command.arg0("tune").arg("worker"))?;
            Ok(Self::new(
                Group::spawn(piped(&mut command))?,
                Kind::Worker {
                    memory_limit,
                    _sweeper,
                },
            ))
        };
        start().map_err(|cause: io::Error| Error::Failed(format!("cannot start a worker: {cause}")))
    }

    /// Starts a command that starts a supervisor somewhere.
    pub fn through(mut launcher: Command) -> Result<Self> {
        match Group::spawn_gently(piped(&mut launcher)) {
            Ok(started) => Ok(Self::new(started, Kind::Launcher)),
            Err(cause) => Err(Error::Input(format!(
                "cannot start `{}`: {cause}",
                launcher.get_program().display()
            ))),
        }
    }

    fn new((group, mut child): (Group, Child), kind: Kind) -> Self {
        let mut stdin = child.stdin.take().expect("it was piped");
        let stdout = child.stdout.take().expect("it was piped");
        let stderr = Tail::follow(child.stderr.take().expect("it was piped"));
        let ((requests, outbox), (inbox, replies)) = (mpsc::channel::<Value>(), mpsc::channel());
        std::thread::spawn(move || {
            outbox
                .iter()
                .try_for_each(|request| send(&mut stdin, &request))
        });
        std::thread::spawn(move || {
            let mut replies = receive(stdout).map(|reply| reply.unwrap_or_else(Reply::from));
            replies.try_for_each(|reply| inbox.send(reply))
        });
        Self {
            child,
            requests: Some(requests),
            replies,
            stderr,
            group,
            kind,
            timeout: None,
        }
    }

    /// The answer to a request, or how the process was lost over it. After a loss or a stop the
    /// link is of no more use.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        stop: &Stop,
    ) -> Result<Result<T, Loss>> {
        // A process that has died is noticed below.
        self.requests
            .iter()
            .for_each(|requests| drop(requests.send(json!(request))));
        let after =
            |within: Option<Duration>| Instant::now().checked_add(within?.saturating_add(GRACE));
        let (mut due, mut weighed, mut died) = (after(self.timeout), Instant::now(), None);
        loop {
            stop.check()?;
            match self.replies.recv_timeout(POLL) {
                Ok(Reply::Expect(within)) => due = after(within),
                Ok(Reply::Waiting) => {
                    static SAID: Once = Once::new();
                    SAID.call_once(|| {
                        diagnose("note: taking turns with other workers of tune on this machine")
                    });
                }
                Ok(Reply::Done(answer)) => {
                    let garbled = |cause| {
                        Error::Failed(format!("the worker's answer makes no sense: {cause}"))
                    };
                    return serde_json::from_value(answer).map(Ok).map_err(garbled);
                }
                Ok(Reply::Refused(error)) => return Err(error.into()),
                Err(RecvTimeoutError::Timeout) if has_passed(due) => {
                    return Ok(Err(Fault::Timeout
                        .because("a run was stopped at its deadline")
                        .into()));
                }
                Err(RecvTimeoutError::Timeout) if matches!(self.child.try_wait(), Ok(None)) => {}
                // Its last reply may be on its way, but a process that it forked may hold the pipe for ever.
                Err(RecvTimeoutError::Timeout)
                    if died.get_or_insert_with(Instant::now).elapsed() < FAREWELL =>
                {
                    due = None
                }
                Err(_) => return self.exit_report().map(Err),
            }
            if weighed.elapsed() >= WEIGHING {
                weighed = Instant::now();
                if let Err(failure) = self.weigh() {
                    return Ok(Err(failure.into()));
                }
            }
        }
    }

    /// Stops a hog before the machine swaps, or kills something else to make room.
    fn weigh(&self) -> Result<(), Failure> {
        match self.kind {
            Kind::Worker { memory_limit, .. } if resident_bytes(self.child.id()) > memory_limit => {
                let limit = human_bytes(memory_limit);
                Err(Fault::Infeasible
                    .because(format!("it was stopped for holding over {limit} of memory")))
            }
            _ => Ok(()),
        }
    }

    fn exit_report(&mut self) -> Result<Loss> {
        self.end();
        let status = self.child.wait();
        let signal = status.as_ref().ok().and_then(|status| status.signal());
        let status = status.map_or_else(|cause| cause.to_string(), |status| status.to_string());
        let log = format!(
            "the worker died ({status})\n{}",
            excerpt(&self.stderr.text())
        );
        // A scheduler signals every process of a job, and that is not the candidate's fault.
        interrupt::check()?;
        Ok(Loss {
            failure: Fault::Run.because(log.trim_end()),
            was_killed: matches!(
                signal,
                Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP)
            ),
        })
    }

    /// Lets it clear up, and then kills its group.
    fn end(&mut self) {
        self.requests = None;
        match self.kind {
            Kind::Worker { .. } => self.linger(),
            // Killing `srun` outright would leave its job behind.
            Kind::Launcher => {
                if self.timeout.is_some() {
                    self.linger();
                }
                self.group.terminate();
                self.linger();
            }
        }
        self.group.kill();
    }

    fn linger(&mut self) {
        let end = Instant::now() + FAREWELL;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < end {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.end();
        // Its memory has to be free before another worker asks for as much.
        let _ = self.child.wait();
    }
}

fn piped(command: &mut Command) -> &mut Command {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
}

fn has_passed(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() >= moment)
}
