//! Showing a search as it goes: a bar on a terminal, plain lines in a log.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use results::Attempt;
use spaces::Config;

use super::Limits;
use crate::output::{diagnose, seconds};

/// The bar counts in shares, since either trials or time may run out first.
const BAR_LENGTH: u64 = 1000;

/// What the search tells whoever is watching.
pub trait Observer {
    /// A trial has been committed, the `tried`th of its problem.
    fn trial(&mut self, tried: usize, config: &Config, attempt: &Attempt, fastest: Option<f64>);
    /// Something begins that takes a while.
    fn stage(&mut self, activity: &str);
    fn note(&mut self, text: &str);
    /// An executor has gone.
    fn lost(&mut self, why: &str) {
        self.note(&format!(
            "a worker was lost, so its work will be done again: {why}"
        ));
    }
}

pub struct Progress {
    bar: Option<ProgressBar>,
    limits: Limits,
    /// When the first new trial ended, and its number.
    first: Option<(Instant, usize)>,
}

impl Progress {
    pub fn new(limits: Limits) -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
        // No steady tick: it would wake a thread on the cores being timed.
        let bar = std::io::stderr()
            .is_terminal()
            .then(|| ProgressBar::new(BAR_LENGTH).with_style(style));
        Self {
            bar: bar.filter(|bar| !bar.is_hidden()),
            limits,
            first: None,
        }
    }

    fn time_left(&mut self, tried: usize) -> Option<Duration> {
        let (since, then) = *self.first.get_or_insert((Instant::now(), tried));
        let by_trials = self.limits.budget.and_then(|budget| {
            let pace = since.elapsed().as_secs_f64() / (tried - then) as f64;
            Duration::try_from_secs_f64(pace * budget.saturating_sub(tried) as f64).ok()
        });
        by_trials.into_iter().chain(self.limits.time_left()).min()
    }
}

impl Observer for Progress {
    fn trial(&mut self, tried: usize, config: &Config, attempt: &Attempt, fastest: Option<f64>) {
        let count = self
            .limits
            .budget
            .map_or(tried.to_string(), |budget| format!("{tried}/{budget}"));
        let best = fastest.map_or("none".into(), seconds);
        let left = self.time_left(tried);
        let Some(bar) = &self.bar else {
            let result = attempt.seconds.map_or(attempt.status.to_string(), |time| {
                format!("ok {}", seconds(time))
            });
            return diagnose(format_args!("[{count}] {result} (best {best}) {config}"));
        };
        let by_trials = self
            .limits
            .budget
            .map_or(0.0, |budget| tried as f64 / budget as f64);
        let by_time = self.limits.time.map_or(0.0, |time| {
            self.limits.started.elapsed().div_duration_f64(time)
        });
        bar.set_position((by_trials.max(by_time) * BAR_LENGTH as f64) as u64);
        let left = left
            .map(|left| format!(", {} left", HumanDuration(left)))
            .unwrap_or_default();
        bar.set_message(format!("trial {count}, best {best}{left}"));
    }

    fn stage(&mut self, activity: &str) {
        match &self.bar {
            Some(bar) => bar.set_message(activity.to_owned()),
            None => diagnose(activity),
        }
    }

    fn note(&mut self, text: &str) {
        let say = || diagnose(format_args!("note: {text}"));
        self.bar.as_ref().map_or_else(say, |bar| bar.suspend(say));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
