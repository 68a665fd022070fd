//! Starting a job, following it, and leaving nothing of it behind.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use super::transcript::Transcript;
use crate::host::process::{Group, Undo};
use crate::{Error, Fault, Outcome};

/// How long a launcher has to clear up once it is told to, or once its program is through.
const FAREWELL: Duration = Duration::from_secs(5);
const LONGEST_LINE: u64 = 4096;

/// How long a job may be silent.
pub struct Timeouts {
    pub to_start: Duration,
    /// Between two runs of each candidate.
    pub to_run: Vec<Duration>,
    /// Whether it is in a queue, from which only `bkill` takes it.
    pub is_queued: bool,
}

/// Runs a job, and gives the outcomes of its candidates up to the one, if any, that ended it.
/// An error is the queue's or the machine's, and says nothing of any candidate.
pub fn run(command: &mut Command, timeouts: &Timeouts) -> Result<Vec<Outcome>, Error> {
    let name = command.get_program().display().to_string();
    let failed = |cause: io::Error| Error::Input(format!("cannot start `{name}`: {cause}"));
    let mut job = Running::start(command).map_err(failed)?;
    let mut transcript = Transcript::default();
    let mut cancellation = None;
    let mut heard = Instant::now();
    let is_silent = loop {
        let allowed = match timeouts.to_run.get(transcript.outcomes.len()) {
            _ if !transcript.has_started => timeouts.to_start,
            Some(allowed) => *allowed,
            None => FAREWELL,
        };
        match job
            .lines
            .recv_timeout(allowed.saturating_sub(heard.elapsed()))
        {
            Ok(line) if transcript.hear(&line) => heard = Instant::now(),
            Ok(_) if heard.elapsed() > allowed => break true,
            Ok(_) => {}
            Err(end) => break end == RecvTimeoutError::Timeout,
        }
        if let Some(number) = transcript
            .number
            .as_ref()
            .filter(|_| timeouts.is_queued && cancellation.is_none())
        {
            cancellation = Some(Undo::post("bkill", number).map_err(failed)?);
        }
    };
    match cancellation {
        Some(cancellation) if transcript.has_left_the_queue => cancellation.dismiss(),
        other => drop(other),
    }
    let ending = job.end(is_silent);
    blame(transcript, timeouts, (!is_silent).then_some(ending), &name)
}

/// Accounts for a job that stopped short. `ending` is `None` if it fell silent.
fn blame(
    mut transcript: Transcript,
    timeouts: &Timeouts,
    ending: Option<String>,
    name: &str,
) -> Result<Vec<Outcome>, Error> {
    let Some(allowed) = timeouts.to_run.get(transcript.outcomes.len()) else {
        return Ok(transcript.outcomes);
    };
    if let Some(trouble) = &transcript.trouble {
        return Err(Error::Failed(format!("the job cannot run: {trouble}")));
    }
    let is_waiting = timeouts.is_queued && !transcript.has_started;
    let (fault, heading) = match (ending, &transcript.number) {
        (Some(ending), None) if is_waiting => {
            return Err(Error::Input(
                transcript.log(&format!("`{name}` did not take the job ({ending})")),
            ));
        }
        (None, number) if is_waiting => {
            let job = number
                .as_ref()
                .map_or("the job".to_owned(), |number| format!("job {number}"));
            return Err(Error::Failed(transcript.log(&format!(
                "{job} did not start within {:?}, and was cancelled; run the same command to continue, \
                 or raise `queue_timeout` under [backend.sunway]",
                timeouts.to_start
            ))));
        }
        (ending, _) if !transcript.has_started => {
            let how =
                ending.unwrap_or_else(|| format!("nothing was heard for {:?}", timeouts.to_start));
            return Err(Error::Failed(transcript.log(&format!(
                "`{name}` did not start the job ({how}), so no candidate is blamed. \
                 On several nodes, TMPDIR must be a folder that they all share"
            ))));
        }
        _ if transcript.was_cut_short => {
            let log = transcript.log("the job was ended from outside");
            transcript.outcomes.push(Err(Fault::Run.blameless(log)));
            return Ok(transcript.outcomes);
        }
        (Some(ending), _) => (
            Fault::Run,
            format!("the job ended without a result ({ending})"),
        ),
        (None, _) => (
            Fault::Timeout,
            format!("the job was silent for {allowed:.1?}, and was stopped"),
        ),
    };
    transcript.conclude(Some(fault), &transcript.log(&heading));
    Ok(transcript.outcomes)
}

struct Running {
    group: Group,
    child: Child,
    /// Of both streams.
    lines: Receiver<String>,
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // OpenMP has pinned the thread that ran the reference, and a child would inherit that.
        let (group, mut child) = rayon::scope(|_| Group::spawn_gently(command))?;
        let (sender, lines) = mpsc::sync_channel(256);
        forward(child.stdout.take().expect("it was piped"), sender.clone());
        forward(child.stderr.take().expect("it was piped"), sender);
        Ok(Self {
            group,
            child,
            lines,
        })
    }

    /// Waits a little for the launcher, which alone can stop ranks on other nodes, and says how it ended.
    fn end(&mut self, is_stuck: bool) -> String {
        if is_stuck {
            self.group.terminate();
        }
        let asked = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && asked.elapsed() < FAREWELL {
            self.lines.try_iter().take(1000).for_each(drop);
            std::thread::sleep(Duration::from_millis(2));
        }
        self.group.kill();
        self.child
            .wait()
            .map_or_else(|cause| cause.to_string(), |status| status.to_string())
    }
}

fn forward(stream: impl Read + Send + 'static, lines: SyncSender<String>) {
    std::thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while matches!(
            stream
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line),
            Ok(1..)
        ) && lines
            .send(String::from_utf8_lossy(&line).into_owned())
            .is_ok()
        {
            line.clear();
        }
    });
}
