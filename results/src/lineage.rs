//! What decides whether a setting's trials still hold, and passing on those that do.

use rusqlite::{OptionalExtension, params};

use crate::key::SUPERSEDED;
use crate::records::Json;
use crate::write::{begin_run, enter, record};
use crate::{Attempt, Error, Facts, ResultKey, Run, SettingId, Store, TrialId};

/// Trials that a new setting starts with.
pub struct Bequest<'a> {
    /// A setting with the new one's key, which has to make way.
    pub supersedes: Option<SettingId>,
    /// Where the trials come from.
    pub from: SettingId,
    /// Each with its original.
    pub trials: Vec<(TrialId, Attempt)>,
    /// Stands for the search that takes them over.
    pub run: &'a Run,
}

impl Store {
    /// Enters a setting afresh, with copies of some trials. The old setting stays whole.
    pub fn inherit(&self, setting: &ResultKey, bequest: &Bequest) -> Result<SettingId, Error> {
        self.write(|db| {
            if let Some(old) = bequest.supersedes {
                let now: String = db.query_row("SELECT strftime('%Y-%m-%dT%H:%M:%fZ')", [], |row| row.get(0))?;
                let mut facts = setting.facts.clone();
                facts.insert(SUPERSEDED.into(), now);
                // Another process may have been quicker.
                let change = "UPDATE settings SET facts = ? WHERE id = ? AND facts = ?";
                db.execute(change, params![Json(facts), old, Json(&setting.facts)])?;
            }
            let heir = enter(db, setting)?;
            if bequest.trials.is_empty() {
                return Ok(heir);
            }
            let run = begin_run(db, heir, bequest.run)?;
            for (original, attempt) in &bequest.trials {
                let first = "SELECT min(id) FROM attempts WHERE setting = ? AND code = ?";
                let same_as = db.query_row(first, params![heir, attempt.code], |row| row.get(0))?;
                let (copy, _) = record(db, heir, run, &Attempt { same_as, ..attempt.clone() })?;
                let change = "UPDATE attempts SET (finished, final_samples) =
                              (SELECT finished, final_samples FROM attempts WHERE id = ?) WHERE id = ?";
                db.prepare_cached(change)?.execute([*original, copy])?;
            }
            db.execute("UPDATE runs SET ended = started, ending = 'inherited' WHERE id = ?", [run])?;
            let change = "INSERT OR IGNORE INTO reads SELECT ?, path, hash FROM reads WHERE setting = ?";
            db.execute(change, [heir, bequest.from])?;
            Ok(heir)
        })
    }

    /// Notes that a build of `tune` generates the code of each trial of a setting.
    pub fn vouch(&self, setting: SettingId, build: &str) -> Result<(), Error> {
        let change = "UPDATE settings SET vouched_by = ? WHERE id = ?";
        self.write(|db| db.execute(change, params![build, setting]).map(drop))
    }

    /// Whether it has, and no trial has come from elsewhere since.
    pub fn is_vouched_for(&self, setting: SettingId, build: &str) -> Result<bool, Error> {
        let query = "SELECT 1 FROM settings WHERE id = ? AND vouched_by = ?";
        self.read(|db| db.prepare(query)?.exists(params![setting, build]))
    }

    /// The hash of each file that a setting's trials have read.
    pub fn reads(&self, setting: SettingId) -> Result<Facts, Error> {
        let query = "SELECT path, hash FROM reads WHERE setting = ?";
        Ok(Facts::from_iter(
            self.rows(query, [setting], |row| row.try_into())?,
        ))
    }

    /// Adds to them. A file without a hash has proved to be an output. One that comes with a second hash will match nothing.
    pub fn note_reads<'a>(
        &self,
        setting: SettingId,
        reads: impl IntoIterator<Item = (&'a String, &'a Option<String>)>,
    ) -> Result<(), Error> {
        self.write(|db| {
            for (path, hash) in reads {
                match hash {
                    Some(hash) => db.execute(NOTE_READ, params![setting, path, hash])?,
                    None => db.execute(
                        "DELETE FROM reads WHERE setting = ? AND path = ?",
                        params![setting, path],
                    )?,
                };
            }
            Ok(())
        })
    }

    /// The log of a configuration's latest verdict in some settings, if that is `wrong`. `code` is its source's hash.
    pub fn condemnation(
        &self,
        settings: &[SettingId],
        code: &str,
    ) -> Result<Option<String>, Error> {
        let query = "SELECT iif(status = 'wrong', coalesce(log, ''), NULL)
                     FROM attempts JOIN settings s ON s.id = setting
                     WHERE setting IN (SELECT value FROM json_each(?)) AND code = ?
                       AND (status = 'wrong' OR status = 'ok' AND checked)
                     ORDER BY check_rules DESC, last_used DESC LIMIT 1";
        let log = self.read(|db| {
            db.query_row(query, params![Json(settings), code], |row| row.get(0))
                .optional()
        })?;
        Ok(log.flatten())
    }
}

pub(crate) const NOTE_READ: &str = "INSERT INTO reads VALUES (?, ?, ?)
    ON CONFLICT DO UPDATE SET hash = iif(hash = excluded.hash, hash, '')";
