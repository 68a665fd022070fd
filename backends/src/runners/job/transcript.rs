//! What a job has printed, with its results picked out from the launcher's and the queue's messages.

use std::sync::LazyLock;

use regex::Regex;

use crate::host::process::excerpt;
use crate::{Fault, Measurement, Outcome};

/// More than this of the other messages is never shown.
const KEPT_BYTES: usize = 1 << 16;

static RESULT: LazyLock<Regex> = LazyLock::new(|| pattern(r"tune-job (\d+) (\w+) ?(.*)"));
static SUBMITTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"Job <(\d+)> has been submitted"));
static FINISHED: LazyLock<Regex> = LazyLock::new(|| pattern(r"Job <?\d+>? has been finished"));
/// As Slurm and Open MPI word it.
static CUT_SHORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "DUE TO (TIME LIMIT|NODE FAILURE|PREEMPTION|JOB REQUEUE)|[Nn]ode failure on|lost communication with a remote daemon",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The output of one job so far.
#[derive(Default)]
pub struct Transcript {
    /// Of the first candidates. The next one is under way.
    pub outcomes: Vec<Outcome>,
    current: Measurement,
    /// Whether the program has said anything.
    pub has_started: bool,
    /// Whether the queue has said that the job is over.
    pub has_left_the_queue: bool,
    /// Why it cannot run any candidate, if it has said so.
    pub trouble: Option<String>,
    /// Whether the scheduler or the launcher has said that it was cut short from outside.
    pub was_cut_short: bool,
    /// The queue's number for the job.
    pub number: Option<String>,
    messages: String,
}

impl Transcript {
    /// Takes in a line, and says whether it shows that the program is getting on.
    pub fn hear(&mut self, line: &str) -> bool {
        let Some(result) = RESULT.captures(line.trim_end()) else {
            self.hear_message(line);
            return false;
        };
        self.has_started = true;
        if &result[2] == "unable" {
            self.trouble.get_or_insert_with(|| result[3].to_owned());
        }
        if result[1] != self.outcomes.len().to_string() {
            return true;
        }
        let text = &result[3];
        let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
        match &result[2] {
            "sample" => self.current.samples.extend(number(text)),
            "metric" => {
                let metric = text.split_once(' ');
                let metric =
                    metric.and_then(|(name, value)| Some((name.to_owned(), number(value)?)));
                self.current.metrics.extend(metric);
            }
            "wrong" => self.conclude(Some(Fault::Wrong), text),
            "infeasible" => self.conclude(Some(Fault::Infeasible), text),
            "done" => self.conclude(None, text),
            _ => {}
        }
        true
    }

    /// Ends the candidate that is under way, with a fault or with its figures.
    pub fn conclude(&mut self, fault: Option<Fault>, log: &str) {
        let measurement = std::mem::take(&mut self.current);
        self.outcomes
            .push(fault.map_or(Ok(measurement), |fault| Err(fault.because(log))));
    }

    /// `heading`, and the end of all that was not a result.
    pub fn log(&self, heading: &str) -> String {
        format!("{heading}\n{}", excerpt(&self.messages))
            .trim_end()
            .to_owned()
    }

    fn hear_message(&mut self, line: &str) {
        if let Some(submitted) = SUBMITTED.captures(line) {
            self.number.get_or_insert_with(|| submitted[1].to_owned());
        }
        self.was_cut_short |= CUT_SHORT.is_match(line);
        self.has_left_the_queue |= FINISHED.is_match(line);
        if !line.trim().is_empty() {
            self.messages += line;
        }
        if self.messages.len() > KEPT_BYTES {
            self.messages = excerpt(&self.messages).to_owned() + "\n";
        }
    }
}
