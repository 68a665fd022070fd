//! Queries about how a problem was searched: its runs, its finals, and all its trials at a glance.

use rusqlite::{OptionalExtension, Row};
use serde::Serialize;

use crate::read::{FILTER, TRIAL_FILTER, UNREFUTED, json};
use crate::records::Json;
use crate::{Error, Filter, Placing, RunId, SettingId, Status, Store, TrialId};

/// One search, or one import.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    /// Its number.
    pub id: RunId,
    /// When it began, in UTC.
    pub started: String,
    /// The strategy's name.
    pub strategy: String,
    /// The strategy's seed, in decimal.
    pub seed: String,
    /// How many trials it added.
    #[serde(skip)]
    pub trials: i64,
    /// The best of them.
    #[serde(skip)]
    pub best: Option<TrialId>,
}

/// What a report needs of a trial. The text is lent, since there may be millions.
pub struct Glimpse<'a> {
    /// Which one.
    pub id: TrialId,
    /// The search that made it.
    pub run: RunId,
    /// The seconds from that search's start to this trial's end.
    pub elapsed: f64,
    /// How it ended.
    pub status: Status,
    /// The time of one run.
    pub seconds: Option<f64>,
    /// A JSON object.
    pub config: &'a str,
    /// A JSON object.
    pub metrics: &'a str,
    /// Why it failed.
    pub log: Option<&'a str>,
}

impl Store {
    /// The runs with trials that pass, oldest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<RunSummary>, Error> {
        // The bare `a.id` is that of the row which has the minimum.
        let query = format!(
            "SELECT r.id, r.started, r.strategy, r.seed, count(*) AS trials,
                    iif(a.status = 'ok' AND {UNREFUTED}, a.id, NULL) AS best,
                    min(iif(a.status = 'ok' AND {UNREFUTED}, iif(t.facts ->> 'objective' IS NULL, a.seconds, a.score), NULL))
             FROM settings t JOIN attempts a ON a.setting = t.id JOIN runs r ON r.id = a.run
             WHERE {FILTER} AND {TRIAL_FILTER} GROUP BY r.id ORDER BY r.started, r.id"
        );
        self.rows(&query, filter.params(), |row| {
            Ok(RunSummary {
                id: row.get("id")?,
                started: row.get("started")?,
                strategy: row.get("strategy")?,
                seed: row.get("seed")?,
                trials: row.get("trials")?,
                best: row.get("best")?,
            })
        })
    }

    /// The space file's text and the context of the latest search of a trial's setting, if any has them.
    pub fn context(&self, trial: TrialId) -> Result<Option<(String, serde_json::Value)>, Error> {
        let query = "SELECT space_text, context FROM runs
                     WHERE setting = (SELECT setting FROM attempts WHERE id = ?) AND context IS NOT NULL
                     ORDER BY started DESC, id DESC LIMIT 1";
        let convert = |row: &Row| Ok((row.get("space_text")?, json(row, "context")?));
        self.read(|db| db.query_row(query, [trial], convert).optional())
    }

    /// The plain loop's time and the placings in the latest final that a trial won.
    pub fn final_won_by(&self, trial: TrialId) -> Result<(Option<f64>, Vec<Placing>), Error> {
        let query = "SELECT baseline_seconds, placings FROM finals
                     WHERE setting = (SELECT setting FROM attempts WHERE id = ?1)
                       AND placings ->> '$[0].trial' = ?1 ORDER BY id DESC LIMIT 1";
        let convert = |row: &Row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0));
        Ok(self
            .rows(query, [trial], convert)?
            .pop()
            .unwrap_or_default())
    }

    /// Goes through the trials of one setting, in the order stored.
    pub fn glimpse(&self, setting: SettingId, mut visit: impl FnMut(Glimpse)) -> Result<(), Error> {
        let starts = "SELECT id, unixepoch(started, 'subsec') FROM runs WHERE setting = ?";
        let starts = self.rows(starts, [setting], |row| row.try_into())?;
        let starts = std::collections::BTreeMap::<RunId, f64>::from_iter(starts);
        // Fetching the rows by a sorted list of ids spares SQLite from sorting the rows themselves.
        let query = "SELECT id, run, unixepoch(finished, 'subsec'), status, seconds, config, metrics, log
                     FROM attempts WHERE id IN (SELECT id FROM attempts WHERE setting = ?) ORDER BY id";
        self.read(|db| {
            let mut statement = db.prepare(query)?;
            let mut rows = statement.query([setting])?;
            while let Some(row) = rows.next()? {
                let (run, finished): (RunId, f64) = (row.get(1)?, row.get(2)?);
                visit(Glimpse {
                    id: row.get(0)?,
                    run,
                    elapsed: starts.get(&run).map_or(0.0, |start| finished - start),
                    status: row.get(3)?,
                    seconds: row.get(4)?,
                    config: row.get_ref(5)?.as_str()?,
                    metrics: row.get_ref(6)?.as_str()?,
                    log: row.get_ref(7)?.as_str_or_null()?,
                });
            }
            Ok(())
        })
    }
}
