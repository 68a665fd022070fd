//! Queries.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::records::Json;
use crate::{
    Attempt, Error, Final, Object, ResultKey, Run, RunId, SettingId, Status, Store, Trial, TrialId,
};

/// Which trials a query is about. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The problem's name.
    pub name: Option<String>,
    /// The backend's name.
    pub backend: Option<String>,
    /// Sizes that the problem has, among others.
    pub sizes: BTreeMap<String, i64>,
    /// The device's name, or a part of it in any case.
    pub device: Option<String>,
    /// Values that a trial's configuration has, among others.
    pub knobs: Object,
    /// If there are any, a trial has one of these.
    pub statuses: Vec<Status>,
    /// The fact [`crate::key::PROGRAM`]. Imported trials have none, and pass.
    pub program: Option<String>,
    /// Only results under this `--tolerance`, which a stricter check then does not refute.
    pub tolerance: Option<f64>,
}

/// A [`Filter`]'s condition on settings, in a table called `t`.
pub(crate) const FILTER: &str = "(?1 IS NULL OR t.name = ?1) AND (?2 IS NULL OR t.backend = ?2)
    AND (?3 = '{}' OR NOT EXISTS (SELECT 1 FROM json_each(?3) WHERE t.sizes ->> fullkey IS NOT value))
    AND (?4 IS NULL OR instr(lower(t.device), lower(?4)))
    AND coalesce(t.program = ?7, 1) AND (?8 IS NULL OR t.tolerance = ?8)";

/// Whether trial `a` may be handed out, in a query that has a [`Filter`]'s parameters.
pub(crate) const UNREFUTED: &str = "a.id NOT IN (SELECT trial FROM refutations WHERE setting = t.id AND (?8 IS NULL OR NOT is_stricter))";
/// The order of a setting `s`'s trials `a`, the best first.
const RANKING: &str =
    "a.checked DESC, iif(s.facts ->> 'objective' IS NULL, a.seconds, a.score), a.id";

/// Its condition on trials, in a table called `a`.
pub(crate) const TRIAL_FILTER: &str =
    "(?5 = '{}' OR NOT EXISTS (SELECT 1 FROM json_each(?5) WHERE a.config ->> fullkey IS NOT value))
    AND (?6 = '[]' OR a.status IN (SELECT value FROM json_each(?6)))";

impl Filter {
    pub(crate) fn params(&self) -> impl Params {
        (
            &self.name,
            &self.backend,
            Json(&self.sizes),
            &self.device,
            Json(&self.knobs),
            Json(&self.statuses),
            &self.program,
            self.tolerance,
        )
    }

    /// An expression for the id of the winner of setting `t`, or of the best that passes if that does not.
    pub(crate) fn winner() -> String {
        format!(
            "coalesce((SELECT a.id FROM attempts a WHERE a.id = t.winner AND {TRIAL_FILTER} AND {UNREFUTED}),
                      (SELECT a.id FROM attempts a JOIN settings s ON s.id = a.setting
                       WHERE a.setting = t.id AND a.status = 'ok' AND {TRIAL_FILTER} AND {UNREFUTED}
                       ORDER BY {RANKING} LIMIT 1))"
        )
    }
}

/// What the store holds for one setting.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// Its row.
    #[serde(skip)]
    pub id: SettingId,
    /// Larger for one that was used more recently.
    #[serde(skip)]
    pub last_used: i64,
    /// Its best trial.
    #[serde(skip)]
    pub winner: Option<TrialId>,
    /// Which one.
    #[serde(flatten)]
    pub setting: ResultKey,
    /// How many trials it has.
    pub trials: i64,
    /// How many of them are `ok`.
    pub ok: i64,
    /// The winner's time.
    pub seconds: Option<f64>,
    /// Whether its problem has since been tuned on this device with other facts.
    pub stale: bool,
}

impl Store {
    /// If the machine of `run` went down during the setting's latest search: what it was running, if that was noted.
    pub fn outage(&self, setting: SettingId, run: &Run) -> Result<Option<Option<Object>>, Error> {
        let query =
            "SELECT under_way FROM (SELECT * FROM runs WHERE setting = ?1 ORDER BY id DESC LIMIT 1)
                     WHERE ended IS NULL AND environment ->> 'host' = ?2 ->> 'host'
                       AND environment ->> 'boot' <> ?2 ->> 'boot'";
        let noted = |row: &rusqlite::Row| {
            Ok(row
                .get::<_, Option<Json<Object>>>(0)?
                .map(|config| config.0))
        };
        self.read(|db| {
            db.query_row(query, params![setting, Json(&run.environment)], noted)
                .optional()
        })
    }

    /// The winner of each problem and device, among the trials that pass.
    pub fn best(&self, filter: &Filter) -> Result<Vec<Trial>, Error> {
        let query = format!(
            "SELECT * FROM trials WHERE id IN (
                 SELECT {} FROM standings t WHERE t.winner IS NOT NULL AND {FILTER} AND NOT is_outdated
                     AND (?7 IS NOT NULL OR NOT is_edited) AND (?8 IS NOT NULL OR NOT gives_way))
             ORDER BY name, backend, device, setting",
            Filter::winner()
        );
        self.rows(&query, filter.params(), trial)
    }

    /// Every trial that passes, in the order stored.
    pub fn trials(&self, filter: &Filter) -> Result<Vec<Trial>, Error> {
        let mut trials = Vec::new();
        self.each_trial(filter, |trial| {
            trials.push(trial);
            true
        })?;
        Ok(trials)
    }

    /// The same one at a time, for as long as `visit` says.
    pub fn each_trial(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(Trial) -> bool,
    ) -> Result<(), Error> {
        // The plus keeps SQLite from an index that would need every row read and sorted.
        let query = format!(
            "SELECT * FROM trials a WHERE +setting IN (SELECT id FROM settings t WHERE {FILTER})
             AND {TRIAL_FILTER} ORDER BY id"
        );
        self.read(|db| {
            for trial in db.prepare(&query)?.query_map(filter.params(), trial)? {
                if !visit(trial?) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// The trials of a setting that may be handed out, the winner first. See [`Filter::tolerance`] for `is_tolerated`.
    pub fn contenders(
        &self,
        setting: SettingId,
        is_tolerated: bool,
    ) -> Result<Vec<TrialId>, Error> {
        let query = format!(
            "SELECT a.id FROM attempts a JOIN settings s ON s.id = a.setting WHERE s.id = ?1 AND status = 'ok'
             AND a.id NOT IN (SELECT trial FROM refutations WHERE setting = ?1 AND NOT (?2 AND is_stricter))
             ORDER BY a.id IS NOT s.winner, {RANKING}"
        );
        self.rows(&query, params![setting, is_tolerated], |row| row.get(0))
    }

    /// The names that stand for different programs in different files.
    pub fn shared_names(&self) -> Result<Vec<String>, Error> {
        let query = "SELECT name FROM settings GROUP BY name HAVING count(DISTINCT program) > 1 AND count(DISTINCT file) > 1";
        self.rows(query, [], |row| row.get(0))
    }

    /// Every setting with trials that pass, the most recently used of a problem first.
    pub fn overview(&self, filter: &Filter) -> Result<Vec<Overview>, Error> {
        // Without a condition on the trials, an index alone gives the counts.
        let passes = match filter.knobs.is_empty() && filter.statuses.is_empty() {
            true => "1",
            false => TRIAL_FILTER,
        };
        let query = format!(
            "WITH t AS MATERIALIZED (
                 SELECT *, EXISTS (SELECT 1 FROM siblings WHERE setting = t.id AND is_later
                     AND iif(same_program, same_tolerance, same_file AND ?7 IS NULL)) AS stale
                 FROM settings t WHERE {FILTER} AND EXISTS (SELECT 1 FROM attempts WHERE setting = t.id)),
             counted AS MATERIALIZED (
                 SELECT t.*, {} AS leader,
                     (SELECT count(*) FROM attempts a WHERE setting = t.id AND {passes}) AS trials,
                     (SELECT count(*) FROM attempts a WHERE setting = t.id AND status = 'ok' AND {passes}) AS ok
                 FROM t)
             SELECT *, (SELECT seconds FROM attempts WHERE id = leader) AS seconds
             FROM counted WHERE trials > 0 ORDER BY name, backend, device, last_used DESC",
            Filter::winner()
        );
        self.rows(&query, filter.params(), |row| {
            Ok(Overview {
                id: row.get("id")?,
                last_used: row.get("last_used")?,
                winner: row.get("leader")?,
                setting: setting(row)?,
                trials: row.get("trials")?,
                ok: row.get("ok")?,
                seconds: row.get("seconds")?,
                stale: row.get("stale")?,
            })
        })
    }

    /// The name of every problem that has trials.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let query = "SELECT DISTINCT name FROM settings
                     WHERE EXISTS (SELECT 1 FROM attempts WHERE setting = settings.id) ORDER BY name";
        self.rows(query, [], |row| row.get(0))
    }

    /// The settings with trials that differ from this one in their facts at most, most recently used first.
    pub fn relatives(&self, of: &ResultKey) -> Result<Vec<(SettingId, ResultKey)>, Error> {
        self.rows(
            "SELECT * FROM settings WHERE (name, backend, sizes, device, evidence) = (?, ?, ?, ?, ?)
             AND EXISTS (SELECT 1 FROM attempts WHERE setting = settings.id)
             ORDER BY check_rules DESC, last_used DESC",
            params![of.name, of.backend, Json(&of.sizes), of.device, of.evidence],
            |row| Ok((row.get("id")?, setting(row)?)),
        )
    }

    /// The other settings of the same name and backend that have a winner, most recently used first.
    pub fn neighbours(&self, setting: SettingId) -> Result<Vec<SettingId>, Error> {
        self.rows(
            "SELECT other.id FROM settings this JOIN settings other USING (name, backend, evidence)
             WHERE this.id = ? AND other.id <> this.id AND other.winner IS NOT NULL
             ORDER BY other.last_used DESC",
            [setting],
            |row| row.get(0),
        )
    }

    /// The winners of other programs on a setting's backend and device, the latest first, one for each name.
    pub fn others_winners(&self, setting: SettingId) -> Result<Vec<(SettingId, TrialId)>, Error> {
        self.rows(
            "SELECT other.id, other.winner, max(other.last_used) AS used
             FROM settings this JOIN settings other USING (backend, device, evidence)
             WHERE this.id = ? AND other.name <> this.name AND other.winner IS NOT NULL
             GROUP BY other.name ORDER BY used DESC",
            [setting],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// The attempts of one setting, in the order stored.
    pub fn attempts(&self, setting: SettingId) -> Result<Vec<(TrialId, Attempt)>, Error> {
        self.rows(
            "SELECT * FROM trials WHERE setting = ? ORDER BY id",
            [setting],
            |row| Ok((row.get("id")?, attempt(row)?)),
        )
    }

    /// Goes through the attempts of one setting that were stored after some trial, in order, and
    /// holds only one at a time. Gives the last trial seen.
    pub fn scan(
        &self,
        setting: SettingId,
        mut after: TrialId,
        mut visit: impl FnMut(TrialId, RunId, Attempt),
    ) -> Result<TrialId, Error> {
        // The plus keeps SQLite from an index that would need every row read and sorted.
        let query = "SELECT * FROM trials WHERE id > ? AND +setting = ? ORDER BY id";
        self.read(|db| {
            let mut statement = db.prepare_cached(query)?;
            let mut rows = statement.query([after, setting])?;
            while let Some(row) = rows.next()? {
                after = row.get("id")?;
                visit(after, row.get("run")?, attempt(row)?);
            }
            Ok(after)
        })
    }

    /// The first trial of a setting that has the source with this hash.
    pub fn original(&self, setting: SettingId, code: &str) -> Result<Option<TrialId>, Error> {
        let query = "SELECT min(id) FROM attempts WHERE setting = ? AND code = ?";
        self.read(|db| {
            db.prepare_cached(query)?
                .query_row(params![setting, code], |row| row.get(0))
        })
    }

    /// The samples of each reading of a setting's machine by some code, oldest first.
    pub fn readings(&self, setting: SettingId, code: &str) -> Result<Vec<Vec<f64>>, Error> {
        let query = "SELECT samples FROM readings JOIN runs ON runs.id = run
                     WHERE setting = ? AND code = ? ORDER BY taken, readings.id";
        self.rows(query, params![setting, code], |row| json(row, "samples"))
    }

    /// One trial.
    pub fn trial(&self, id: TrialId) -> Result<Trial, Error> {
        self.read(|db| db.query_row("SELECT * FROM trials WHERE id = ?", [id], trial))
    }

    /// The best trial of one setting.
    pub fn winner(&self, setting: SettingId) -> Result<Option<Trial>, Error> {
        let query = "SELECT * FROM trials WHERE id = (SELECT winner FROM settings WHERE id = ?)";
        self.read(|db| db.query_row(query, [setting], trial).optional())
    }

    /// The latest final among the leaders of a field of trials.
    pub fn final_of(&self, setting: SettingId, field: &str) -> Result<Option<Final>, Error> {
        let query = "SELECT * FROM finals WHERE setting = ? AND field = ? ORDER BY id DESC LIMIT 1";
        let mut finals = self.rows(query, params![setting, field], |row| {
            Ok(Final {
                field: row.get("field")?,
                baseline_seconds: row.get("baseline_seconds")?,
                placings: json(row, "placings")?,
            })
        })?;
        Ok(finals.pop())
    }

    /// The space file as it was when a trial was made. Empty for an imported one.
    pub fn space_text(&self, trial: TrialId) -> Result<String, Error> {
        let query =
            "SELECT space_text FROM runs WHERE id = (SELECT run FROM attempts WHERE id = ?)";
        self.read(|db| db.query_row(query, [trial], |row| row.get(0)))
    }

    /// The source files kept for a trial, as name and text.
    pub fn source(&self, trial: TrialId) -> Result<Vec<(String, String)>, Error> {
        let query = "SELECT name, text FROM sources WHERE attempt = ? ORDER BY name";
        self.rows(query, [trial], |row| row.try_into())
    }

    /// The files kept of a trial's export, in the order given.
    pub fn export(&self, trial: TrialId) -> Result<Vec<(String, String)>, Error> {
        let query = "SELECT name, text FROM exports WHERE attempt = ? ORDER BY rowid";
        self.rows(query, [trial], |row| row.try_into())
    }

    pub(crate) fn rows<T>(
        &self,
        query: &str,
        params: impl Params,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        self.read(|db| db.prepare(query)?.query_map(params, convert)?.collect())
    }
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

fn optional_json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<_>>(column)?.map(|Json(value)| value))
}

fn setting(row: &Row) -> rusqlite::Result<ResultKey> {
    Ok(ResultKey {
        name: row.get("name")?,
        backend: row.get("backend")?,
        device: row.get("device")?,
        sizes: json(row, "sizes")?,
        evidence: row.get("evidence")?,
        facts: json(row, "facts")?,
        file: row.get("file")?,
    })
}

fn attempt(row: &Row) -> rusqlite::Result<Attempt> {
    let low: Option<f64> = row.get("seconds_low")?;
    Ok(Attempt {
        config: json(row, "config")?,
        status: row.get("status")?,
        seconds: row.get("seconds")?,
        interval: low.zip(row.get("seconds_high")?),
        score: row.get("score")?,
        samples: json(row, "samples")?,
        metrics: json(row, "metrics")?,
        checked: row.get("checked")?,
        coverage: optional_json(row, "coverage")?,
        cut_short: row.get("cut_short")?,
        imported: row.get("imported")?,
        code: row.get("code")?,
        same_as: row.get("same_as")?,
        log: row.get("log")?,
        effort: row.get("effort")?,
    })
}

fn trial(row: &Row) -> rusqlite::Result<Trial> {
    Ok(Trial {
        id: row.get("id")?,
        setting: setting(row)?,
        attempt: attempt(row)?,
        final_samples: optional_json(row, "final_samples")?,
        finished: row.get("finished")?,
    })
}
