//! Changes to the store. Each is one transaction, on disk when it returns.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};

use crate::records::Json;
use crate::{
    Attempt, Coverage, Error, Final, Object, ResultKey, Run, RunId, SettingId, Status, Store,
    TrialId,
};

impl Store {
    /// Finds or adds a setting, and makes it the one that `best` shows for its problem and device.
    pub fn enter(&self, setting: &ResultKey) -> Result<SettingId, Error> {
        self.write(|db| enter(db, setting))
    }

    /// Notes that a search has work to do.
    pub fn begin_run(&self, setting: SettingId, run: &Run) -> Result<RunId, Error> {
        self.write(|db| begin_run(db, setting, run))
    }

    /// Stores another tuner's trials, all or none, and counts the new ones.
    pub fn import(
        &self,
        setting: &ResultKey,
        run: &Run,
        attempts: &[Attempt],
    ) -> Result<usize, Error> {
        self.write(|db| {
            let setting = enter(db, setting)?;
            let run = begin_run(db, setting, run)?;
            let mut new = 0;
            for attempt in attempts {
                new += usize::from(record(db, setting, run, attempt)?.1);
            }
            Ok(new)
        })
    }

    /// Notes why a search ended. One that was killed has no ending.
    pub fn end_run(&self, run: RunId, ending: &str) -> Result<(), Error> {
        let change =
            "UPDATE runs SET ended = strftime('%Y-%m-%dT%H:%M:%fZ'), ending = ? WHERE id = ?";
        self.write(|db| db.execute(change, params![ending, run]).map(drop))
    }

    /// Notes the configuration that is about to run.
    pub fn note_under_way(&self, run: RunId, config: &Object) -> Result<(), Error> {
        self.write(|db| {
            db.execute(
                "UPDATE runs SET under_way = ? WHERE id = ?",
                params![Json(config), run],
            )
            .map(drop)
        })
    }

    /// Stores a trial. If another process has stored this configuration meanwhile, that one stays.
    pub fn record(&self, run: RunId, attempt: &Attempt) -> Result<TrialId, Error> {
        self.write(|db| Ok(record(db, setting_of(db, run)?, run, attempt)?.0))
    }

    /// Stores a final, whose fresh figures replace those of its trials and of their equals.
    pub fn record_final(&self, run: RunId, last: &Final) -> Result<(), Error> {
        self.write(|db| apply_final(db, run, last, None))
    }

    /// Withdraws a trial, and its equals, that passed once and failed when run again.
    pub fn disqualify(&self, trial: TrialId, status: Status, log: &str) -> Result<(), Error> {
        self.write(|db| withdraw(db, trial, status, log))
    }

    /// Marks a trial, and its equals, as checked, which may make it the winner. The check may add metrics.
    pub fn confirm(
        &self,
        trial: TrialId,
        coverage: Option<&Coverage>,
        metrics: &BTreeMap<String, f64>,
    ) -> Result<(), Error> {
        self.write(|db| {
            let (setting, code, score): (SettingId, Option<String>, Option<f64>) = db.query_row(
                "SELECT setting, code, score FROM attempts WHERE id = ?",
                [trial],
                |row| row.try_into(),
            )?;
            db.execute(
                "UPDATE attempts SET checked = 1, coverage = ?, metrics = json_patch(?, metrics)
                 WHERE setting = ? AND (id = ? OR code = ?)",
                params![coverage.map(Json), Json(metrics), setting, trial, code],
            )?;
            score.map_or(Ok(()), |score| challenge(db, setting, trial, score))
        })
    }

    /// Removes failures that were the machine's fault, so that a later search tries them again.
    pub fn forget_failures(&self, trials: &[TrialId]) -> Result<(), Error> {
        let change = "DELETE FROM attempts WHERE status <> 'ok'
                      AND (id IN (SELECT value FROM json_each(?1)) OR same_as IN (SELECT value FROM json_each(?1)))";
        self.write(|db| db.execute(change, [Json(trials)]).map(drop))
    }

    /// Stores the times of the code by which a search watches its machine.
    pub fn record_reading(&self, run: RunId, code: &str, samples: &[f64]) -> Result<(), Error> {
        let change = "INSERT INTO readings (run, code, samples) VALUES (?, ?, ?)";
        self.write(|db| {
            db.execute(change, params![run, code, Json(samples)])
                .map(drop)
        })
    }

    /// Keeps a trial's source files, given as name and text.
    pub fn keep_source(&self, trial: TrialId, files: &[(String, String)]) -> Result<(), Error> {
        self.keep("sources", trial, files)
    }

    /// Keeps the files that a trial's export has.
    pub fn keep_export(&self, trial: TrialId, files: &[(String, String)]) -> Result<(), Error> {
        self.keep("exports", trial, files)
    }

    fn keep(&self, table: &str, trial: TrialId, files: &[(String, String)]) -> Result<(), Error> {
        let change = format!("INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)");
        self.write(|db| {
            files.iter().try_for_each(|(name, text)| {
                db.execute(&change, params![trial, name, text]).map(drop)
            })
        })
    }
}

pub(crate) fn enter(db: &Connection, setting: &ResultKey) -> rusqlite::Result<SettingId> {
    let ResultKey {
        name,
        backend,
        device,
        sizes,
        evidence,
        facts,
        file,
    } = setting;
    db.query_row(
        "INSERT INTO settings (name, backend, sizes, device, evidence, facts, file, last_used)
         VALUES (?, ?, ?, ?, ?, ?, ?, (SELECT coalesce(max(last_used), 0) + 1 FROM settings))
         ON CONFLICT DO UPDATE SET last_used = excluded.last_used, file = excluded.file RETURNING id",
        params![name, backend, Json(sizes), device, evidence, Json(facts), file],
        |row| row.get(0),
    )
}

pub(crate) fn begin_run(db: &Connection, setting: SettingId, run: &Run) -> rusqlite::Result<RunId> {
    let Run {
        strategy,
        seed,
        space_text,
        environment,
        context,
    } = run;
    db.query_row(
        "INSERT INTO runs (setting, strategy, seed, space_text, environment, context)
         VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
        params![
            setting,
            strategy,
            seed.to_string(),
            space_text,
            Json(environment),
            context.as_ref().map(Json)
        ],
        |row| row.get(0),
    )
}

/// Also says whether the trial is new.
pub(crate) fn record(
    db: &Connection,
    setting: SettingId,
    run: RunId,
    attempt: &Attempt,
) -> rusqlite::Result<(TrialId, bool)> {
    let stored = db
        .prepare_cached("SELECT id FROM attempts WHERE setting = ? AND config = ?")?
        .query_row(params![setting, Json(&attempt.config)], |row| row.get(0));
    if let Some(id) = stored.optional()? {
        return Ok((id, false));
    }
    let id = insert(db, setting, run, attempt)?;
    if let (Status::Ok, Some(score), None) = (attempt.status, attempt.score, attempt.same_as) {
        challenge(db, setting, id, score)?;
    }
    Ok((id, true))
}

/// Stores a final that was `held` at some time, or else just now.
pub(crate) fn apply_final(
    db: &Connection,
    run: RunId,
    last: &Final,
    held: Option<&str>,
) -> rusqlite::Result<()> {
    let setting = setting_of(db, run)?;
    db.execute(
        "INSERT INTO finals (setting, run, held, field, baseline_seconds, placings)
         VALUES (?, ?, coalesce(?, strftime('%Y-%m-%dT%H:%M:%fZ')), ?, ?, ?)",
        params![
            setting,
            run,
            held,
            last.field,
            last.baseline_seconds,
            Json(&last.placings)
        ],
    )?;
    for placing in &last.placings {
        let (low, high) = placing.interval.unzip();
        db.execute(
            "UPDATE attempts SET seconds = ?3, low = ?4, high = ?5, final_samples = ?6,
                                 cut_short = 0
             WHERE setting = ?1 AND code IS (SELECT code FROM attempts WHERE id = ?2)
               AND (id = ?2 OR code IS NOT NULL AND status = 'ok')",
            params![
                setting,
                placing.trial,
                placing.seconds,
                low,
                high,
                Json(&placing.samples)
            ],
        )?;
    }
    // A holder that took part, itself or through equal code, has no claim but its placing.
    // One that a narrowed space kept out has to be beaten.
    db.execute(
        "UPDATE settings SET winner = NULL WHERE id = ?1 AND EXISTS (
             SELECT 1 FROM json_each(?2) placing
             JOIN attempts entrant ON entrant.id = placing.value ->> 'trial'
             JOIN attempts holder ON holder.id = settings.winner
             WHERE entrant.id = holder.id OR entrant.code = holder.code)",
        params![setting, Json(&last.placings)],
    )?;
    last.placings.first().map_or(Ok(()), |first| {
        challenge(db, setting, first.trial, first.seconds)
    })
}

pub(crate) fn withdraw(
    db: &Connection,
    trial: TrialId,
    status: Status,
    log: &str,
) -> rusqlite::Result<()> {
    let (setting, code): (SettingId, Option<String>) = db.query_row(
        "SELECT setting, code FROM attempts WHERE id = ?",
        [trial],
        |row| row.try_into(),
    )?;
    db.execute(
        "UPDATE attempts SET status = ?, log = ?, score = NULL, seconds = NULL, low = NULL,
                             high = NULL, coverage = NULL
         WHERE setting = ? AND (id = ? OR code = ?)",
        params![status, log, setting, trial, code],
    )?;
    db.execute(
        "UPDATE settings SET (winner, winner_score) = (
             SELECT id, score FROM attempts WHERE setting = ?1 AND status = 'ok'
             ORDER BY checked DESC, score, id LIMIT 1)
         WHERE id = ?1 AND (SELECT status FROM attempts WHERE id = winner) <> 'ok'",
        [setting],
    )
    .map(drop)
}

fn setting_of(db: &Connection, run: RunId) -> rusqlite::Result<SettingId> {
    db.prepare_cached("SELECT setting FROM runs WHERE id = ?")?
        .query_row([run], |row| row.get(0))
}

fn insert(
    db: &Connection,
    setting: SettingId,
    run: RunId,
    attempt: &Attempt,
) -> rusqlite::Result<TrialId> {
    let (low, high) = attempt.interval.unzip();
    db.prepare_cached(
        "INSERT INTO attempts (setting, run, config, status, score, seconds, low, high, samples,
                               metrics, checked, cut_short, imported, code, same_as, log, coverage, effort)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?
    .insert(params![
        setting,
        run,
        Json(&attempt.config),
        attempt.status,
        attempt.score,
        attempt.seconds,
        low,
        high,
        Json(&attempt.samples),
        Json(&attempt.metrics),
        attempt.checked,
        attempt.cut_short,
        attempt.imported,
        attempt.code,
        attempt.same_as,
        attempt.log,
        attempt.coverage.as_ref().map(Json),
attempt.effort,
    ])
}

/// Makes a trial its setting's winner if it beats the holder. Being checked counts before speed.
pub(crate) fn challenge(
    db: &Connection,
    setting: SettingId,
    trial: TrialId,
    score: f64,
) -> rusqlite::Result<()> {
    db.prepare_cached(
        "UPDATE settings SET winner = ?2, winner_score = ?3
         WHERE id = ?1 AND (winner IS NULL OR
             ((SELECT NOT checked FROM attempts WHERE id = ?2), ?3) <
             ((SELECT NOT checked FROM attempts WHERE id = winner), winner_score))",
    )?
    .execute(params![setting, trial, score])
    .map(drop)
}
