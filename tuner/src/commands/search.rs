//! `tune --space F`, for one problem or for a campaign, and `tune --pending`.

use std::time::Instant;

use results::Status;
use serde::Serialize;
use serde_json::json;

use super::summary;
use crate::campaign::{self, Campaign, Prepared, Standing};
use crate::cli::{Common, SearchFlags, WorkerFlags};
use crate::coverage::briefly;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::output::{diagnose, print, print_json, seconds, table};
use crate::search::{Ending, Report, WorkerPool};
use crate::stored::config_text;
use crate::worker::Pool;

pub fn search(flags: &Common, own: &SearchFlags, workers: &WorkerFlags) -> Result<()> {
    let started = Instant::now();
    let problems = campaign::expand(flags)?;
    let mut pool = begin(own, workers, started)?;
    match &problems[..] {
        [only] => search_one(only, own, started, &mut pool),
        _ => search_all(problems, flags, own, started, &mut pool),
    }
}

/// A campaign however few problems there are, so that a nightly script reads one shape of JSON.
pub fn pending(flags: &Common, own: &SearchFlags, workers: &WorkerFlags) -> Result<()> {
    let started = Instant::now();
    let recorded = campaign::Recorded::find(flags)?;
    let mut pool = begin(own, workers, started)?;
    search_all(recorded.problems.clone(), flags, own, started, &mut pool)
}

fn begin(own: &SearchFlags, workers: &WorkerFlags, started: Instant) -> Result<Pool> {
    let pool = Pool::new(workers)?;
    interrupt::listen();
    interrupt::outwait_locks(own.time.and_then(|time| started.checked_add(time)));
    Ok(pool)
}

fn search_all(
    problems: Vec<Common>,
    flags: &Common,
    own: &SearchFlags,
    started: Instant,
    pool: &mut Pool,
) -> Result<()> {
    let mut campaign = Campaign::new(problems, pool);
    let ended = campaign.run(own, started);
    let rows: Vec<_> = campaign.standings.iter().map(Row::of).collect();
    if flags.json {
        let total = |count: fn(&Report) -> usize| {
            rows.iter()
                .filter_map(|row| row.report)
                .map(count)
                .sum::<usize>()
        };
        print_json(
            &json!({"problems": rows, "evaluated": total(|report| report.evaluated), "reused": total(|report| report.reused)}),
        )?;
    } else if !rows.is_empty() {
        let titles = ["problem", "time", "speed-up", "trials", "spent", "best"].map(String::from);
        print(table(
            [titles].into_iter().chain(rows.iter().map(Row::cells)),
        ))?;
    }
    ended?;
    let message = |count| format!("{count} of the {} problems failed", rows.len());
    let is_bad_input =
        |standing: &Standing| standing.error.as_ref().is_some_and(Error::is_bad_input);
    match rows.iter().filter(|row| row.error.is_some()).count() {
        0 => Ok(()),
        count if campaign.standings.iter().all(is_bad_input) => Err(Error::Input(message(count))),
        count => Err(Error::Failed(message(count))),
    }
}

fn search_one(flags: &Common, own: &SearchFlags, started: Instant, pool: &mut Pool) -> Result<()> {
    pool.stop_at(own.time.and_then(|time| started.checked_add(time)));
    let mut search = Prepared::new(flags, own, started, pool)?;
    let report = search.run(pool, search.limits)?;
    if flags.json {
        if let Some(doubt) = summary::doubt(&search.task, &report) {
            diagnose(format_args!("warning: {doubt}"));
        }
        print_json(&report)?;
    } else if let Some(best) = &report.best {
        print(summary::summary(&search.task, flags, &report, best))?;
    } else if report.only_built {
        print(format_args!(
            "Nothing ran, so there is no winner. Trials: {}. The pruned ones were built, and `tune trials --json` has their registers and spills.",
            summary::trials(&report)
        ))?;
    }
    verdict(&report)
}

/// How the command ends.
pub fn verdict(report: &Report) -> Result<()> {
    match report {
        Report {
            ending: Ending::Interrupted,
            ..
        } => Err(Error::Interrupted),
        Report {
            breakdown: Some(log),
            ..
        } => Err(Error::Failed(format!(
            "the search stopped, since code that had worked now fails. The unbroken run of failures that ended it was not kept; mend the cause and run the same command again:\n{log}"
        ))),
        Report {
            best: None,
            only_built: false,
            ..
        } => Err(Error::Failed(summary::failure(report))),
        _ => Ok(()),
    }
}

/// One problem of a campaign, in the shape that `--json` prints.
#[derive(Serialize)]
struct Row<'a> {
    problem: String,
    error: Option<String>,
    spent_seconds: f64,
    #[serde(flatten)]
    report: Option<&'a Report>,
    /// Stands in for the report's where there is none, so that every row has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    best: Option<()>,
}

impl<'a> Row<'a> {
    fn of(standing: &'a Standing) -> Self {
        let report = standing.report.as_ref();
        let error = match (&standing.error, report) {
            (Some(error), _) => Some(error.to_string()),
            (None, None) => Some("it did not get as far as a trial".into()),
            (
                None,
                Some(Report {
                    ending: Ending::Interrupted,
                    best: Some(_),
                    ..
                }),
            ) => None,
            (None, Some(report)) => verdict(report).err().map(|error| error.to_string()),
        };
        Self {
            problem: campaign::label(&standing.flags),
            error,
            spent_seconds: standing.spent.as_secs_f64(),
            report,
            best: report.is_none().then_some(()),
        }
    }

    fn cells(&self) -> [String; 6] {
        let best = self.report.and_then(|report| report.best.as_ref());
        let remark = |text: &'static str, applies: fn(&Report) -> bool| {
            self.report.is_some_and(applies).then(|| text.to_owned())
        };
        let remarks = [
            remark("(provisional)", |report| {
                report.best.is_some() && !report.retimed
            }),
            best.and_then(|best| best.attempt.coverage.as_ref())
                .map(|coverage| format!("({})", briefly(coverage))),
            self.report
                .and_then(|report| report.statuses.get(&Status::Wrong))
                .map(|count| format!("({count} wrong)")),
            remark("(the machine drifted)", |report| report.drift.is_some()),
            self.error.as_ref().map(|error| {
                format!(
                    "failed: {:.300}",
                    Vec::from_iter(error.split_whitespace()).join(" ")
                )
            }),
        ];
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        [
            self.problem.clone(),
            or_dash(best.and_then(|best| best.attempt.seconds).map(seconds)),
            or_dash(
                self.report
                    .and_then(|report| report.speedup)
                    .map(|speedup| format!("{speedup:.2}×")),
            ),
            self.report
                .map_or(0, |report| report.evaluated + report.reused)
                .to_string(),
            format!("{:.0} s", self.spent_seconds),
            Vec::from_iter(
                best.map(config_text)
                    .into_iter()
                    .chain(remarks.into_iter().flatten()),
            )
            .join(" "),
        ]
    }
}
