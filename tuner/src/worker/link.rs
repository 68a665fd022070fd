//! One worker process: starting it, waiting for its answers, and ending it.

use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use backends::process::{Group, Tail, excerpt};
use backends::{Failure, Fault};
use serde::de::DeserializeOwned;

use super::protocol::{Reply, Request, receive, send};
use crate::error::{Error, Result};
use crate::interrupt;

/// Added to a worker's promises of progress, so that it need not renew them before every run.
pub const GRACE: Duration = Duration::from_millis(500);
/// How often a waiting tuner looks for a signal.
const POLL: Duration = Duration::from_millis(100);
/// How long a worker may take to clear up after we hang up.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Link {
    child: Child,
    replies: mpsc::Receiver<Reply>,
    stderr: Tail,
    group: Group,
}

impl Link {
    /// Starts a worker on this machine. One elsewhere would differ only in this command.
    pub fn start() -> Result<Self> {
        let spawn = || {
            let mut command = Command::new(std::env::current_exe()?);
            Group::spawn(
                command
                    .arg("worker")
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped()),
            )
        };
        let (group, mut child) =
            spawn().map_err(|cause| Error::Failed(format!("cannot start a worker: {cause}")))?;
        let stdout = child.stdout.take().expect("it was piped");
        let stderr = Tail::follow(child.stderr.take().expect("it was piped"));
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || receive(stdout).try_for_each(|reply| sender.send(reply)));
        Ok(Self {
            child,
            replies,
            stderr,
            group,
        })
    }

    /// The answer to a request, or how the worker was lost over it. After a loss or an error the
    /// link is of no more use.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        stop_at: Option<Instant>,
    ) -> Result<Result<T, Failure>> {
        if let Some(stdin) = &mut self.child.stdin {
            // A worker that has died is noticed below.
            let _ = send(stdin, request);
        }
        let mut due = None;
        loop {
            interrupt::check()?;
            if has_passed(stop_at) {
                return Err(Error::OutOfTime);
            }
            match self.replies.recv_timeout(POLL) {
                Ok(Reply::Expect(within)) => {
                    due = within
                        .and_then(|within| Instant::now().checked_add(within.saturating_add(GRACE)))
                }
                Ok(Reply::Done(answer)) => {
                    let garbled = |cause| {
                        Error::Failed(format!("the worker's answer makes no sense: {cause}"))
                    };
                    return serde_json::from_value(answer).map(Ok).map_err(garbled);
                }
                Ok(Reply::Refused(error)) => return Err(error.into()),
                Err(RecvTimeoutError::Timeout) if has_passed(due) => {
                    return Ok(Err(
                        Fault::Timeout.because("a run was stopped at its deadline")
                    ));
                }
                // A process that a kernel forked may hold the pipe open.
                Err(RecvTimeoutError::Timeout) if matches!(self.child.try_wait(), Ok(None)) => {}
                Err(_) => return self.obituary().map(Err),
            }
        }
    }

    fn obituary(&mut self) -> Result<Failure> {
        self.group.kill();
        let status = self
            .child
            .wait()
            .map_or_else(|cause| cause.to_string(), |status| status.to_string());
        let log = format!(
            "the worker died ({status})\n{}",
            excerpt(&self.stderr.text())
        );
        // A scheduler signals every process of a job, and that is not the candidate's fault.
        interrupt::check()?;
        Ok(Fault::Run.because(log.trim_end()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        if matches!(self.child.try_wait(), Ok(None)) {
            while self.replies.recv_timeout(FAREWELL).is_ok() {}
        }
        self.group.kill();
        // Its memory has to be free before another worker asks for as much.
        let _ = self.child.wait();
    }
}

fn has_passed(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| Instant::now() >= moment)
}
