//! Copying one database into another. Rows are known by what they hold, so a repeat adds nothing.

use std::collections::HashMap;

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Result, params_from_iter};
use serde::Serialize;

use crate::lineage::NOTE_READ;
use crate::records::Json;
use crate::write::{apply_final, challenge, withdraw};
use crate::{Error, Final, Placing, RunId, SettingId, Status, Store, TrialId};

/// What a merge did with the trials of one database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Merged {
    /// Trials that were new.
    pub added: usize,
    /// Trials whose configuration was there already, under the same key.
    pub known: usize,
}

/// How to copy the rows of a table.
struct Table {
    name: &'static str,
    /// The columns that tell one row from another.
    key: &'static [&'static str],
    rest: &'static [&'static str],
}

const SETTINGS: Table = Table {
    name: "settings",
    key: &["name", "backend", "sizes", "device", "evidence", "facts"],
    rest: &["last_used", "file"],
};
const RUNS: Table = Table {
    name: "runs",
    key: &["setting", "started", "strategy", "seed", "environment"],
    rest: &["ended", "ending", "space_text", "context"],
};
#[rustfmt::skip]
const ATTEMPTS: Table = Table {
    name: "attempts",
    key: &["setting", "config"],
    rest: &[
        "run", "finished", "status", "score", "seconds", "low", "high", "samples", "final_samples",
        "metrics", "checked", "cut_short", "imported", "code", "same_as", "log", "coverage", "effort",
    ],
};
const READINGS: Table = Table {
    name: "readings",
    key: &["run", "taken", "code"],
    rest: &["samples"],
};
const SOURCES: Table = Table {
    name: "sources",
    key: &["attempt", "name"],
    rest: &["text"],
};

const EXPORTS: Table = Table {
    name: "exports",
    ..SOURCES
};

impl Store {
    /// Adds what another database holds, in one transaction. Where both have tried a configuration,
    /// this one's trial stays, unless the other found it wrong.
    pub fn merge(&self, other: &Store) -> Result<Merged, Error> {
        if self.is_same_file(other) {
            let count = |db: &Connection| {
                db.query_row("SELECT count(*) FROM attempts", [], |row| row.get(0))
            };
            let known: i64 = self.read(count)?;
            return Ok(Merged {
                added: 0,
                known: known as usize,
            });
        }
        self.write(|to| {
            // A search may be writing there, so everything is read from one snapshot.
            let from = other.connection().unchecked_transaction()?;
            Merge {
                from: &from,
                to,
                ids: HashMap::new(),
            }
            .run()
        })
    }
}

struct Merge<'a> {
    from: &'a Connection,
    to: &'a Connection,
    /// For each table, where each row of the source is now.
    ids: HashMap<&'static str, HashMap<i64, Copied>>,
}

#[derive(Clone, Copy)]
struct Copied {
    id: i64,
    is_new: bool,
}

impl Merge<'_> {
    fn run(mut self) -> Result<Merged> {
        for table in [SETTINGS, RUNS, ATTEMPTS, READINGS, SOURCES, EXPORTS] {
            self.copy(&table)?;
        }
        self.copy_reads()?;
        self.withdraw_failures()?;
        self.challenge_winners()?;
        self.copy_finals()?;
        if self.ids[RUNS.name].values().any(|run| run.is_new) {
            // The clock is the only order that two files share.
            self.to.execute(
                "UPDATE settings SET last_used = ranked.place FROM (
                     SELECT id, row_number() OVER (ORDER BY
                         (SELECT max(started) FROM runs WHERE setting = s.id), last_used) AS place
                     FROM settings s) ranked
                 WHERE ranked.id = settings.id",
                [],
            )?;
        }
        let attempts = &self.ids[ATTEMPTS.name];
        let added = attempts.values().filter(|trial| trial.is_new).count();
        Ok(Merged {
            added,
            known: attempts.len() - added,
        })
    }

    fn copied(&self, table: &str, id: i64) -> Result<Copied> {
        let found = self.ids.get(table).and_then(|ids| ids.get(&id));
        found.copied().ok_or(rusqlite::Error::QueryReturnedNoRows)
    }

    /// Makes a reference to another row point to that row's copy.
    fn translate(&self, column: &str, value: Value) -> Result<Value> {
        let (table, id) = match (column, &value) {
            ("setting", Value::Integer(id)) => (SETTINGS.name, *id),
            ("run", Value::Integer(id)) => (RUNS.name, *id),
            ("attempt" | "same_as", Value::Integer(id)) => (ATTEMPTS.name, *id),
            _ => return Ok(value),
        };
        Ok(Value::Integer(self.copied(table, id)?.id))
    }

    fn copy(&mut self, &Table { name, key, rest }: &Table) -> Result<()> {
        let (from, to, columns) = (self.from, self.to, [key, rest].concat());
        let (list, slots) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
        let mut select =
            from.prepare(&format!("SELECT rowid, {list} FROM {name} ORDER BY rowid"))?;
        let mut find = to.prepare(&format!(
            "SELECT rowid FROM {name} WHERE {} = ?",
            key.join(" = ? AND ")
        ))?;
        let mut insert = to.prepare(&format!("INSERT INTO {name} ({list}) VALUES ({slots})"))?;
        self.ids.insert(name, HashMap::new());
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let value = |(column, place): (&&str, usize)| self.translate(column, row.get(place)?);
            let values: Vec<Value> = columns.iter().zip(1..).map(value).collect::<Result<_>>()?;
            let known = find.query_row(params_from_iter(&values[..key.len()]), |row| row.get(0));
            let copied = match known.optional()? {
                Some(id) => Copied { id, is_new: false },
                None => Copied {
                    id: insert.insert(params_from_iter(&values))?,
                    is_new: true,
                },
            };
            self.ids
                .entry(name)
                .or_default()
                .insert(row.get(0)?, copied);
        }
        Ok(())
    }

    /// The next search of each setting looks at its files, and at its trials' code, again.
    fn copy_reads(&self) -> Result<()> {
        for setting in self.ids[SETTINGS.name].values() {
            self.to.execute(
                "UPDATE settings SET vouched_by = NULL WHERE id = ?",
                [setting.id],
            )?;
        }
        let mut reads = self.from.prepare("SELECT setting, path, hash FROM reads")?;
        for read in reads.query_map([], |row| row.try_into())? {
            let (setting, path, hash): (SettingId, String, String) = read?;
            self.to.execute(
                NOTE_READ,
                (self.copied(SETTINGS.name, setting)?.id, path, hash),
            )?;
        }
        Ok(())
    }

    /// The run of a trial here, if it counts as having worked.
    fn run_if_ok(&self, trial: TrialId) -> Result<Option<RunId>> {
        self.to
            .prepare_cached("SELECT run FROM attempts WHERE id = ? AND status = 'ok'")?
            .query_row([trial], |row| row.get(0))
            .optional()
    }

    /// Follows the source where it saw a wrong answer, or has withdrawn a trial since the last merge.
    fn withdraw_failures(&self) -> Result<()> {
        let query = "SELECT id, run, status, coalesce(log, '') FROM attempts WHERE status <> 'ok'";
        for failure in self
            .from
            .prepare(query)?
            .query_map([], |row| row.try_into())?
        {
            let (id, run, status, log): (TrialId, RunId, Status, String) = failure?;
            let (trial, run) = (
                self.copied(ATTEMPTS.name, id)?.id,
                self.copied(RUNS.name, run)?.id,
            );
            if self
                .run_if_ok(trial)?
                .is_some_and(|ours| ours == run || status == Status::Wrong)
            {
                withdraw(self.to, trial, status, &log)?;
            }
        }
        Ok(())
    }

    /// New trials compete for `best`, but for those that a final has passed over.
    fn challenge_winners(&self) -> Result<()> {
        let query = "SELECT a.id, a.setting, iif(a.id = s.winner, s.winner_score, a.score)
                     FROM attempts a JOIN settings s ON s.id = a.setting
                     WHERE a.status = 'ok' AND a.score IS NOT NULL AND (a.id = s.winner
                         OR a.same_as IS NULL AND s.id NOT IN (SELECT setting FROM finals))";
        for contender in self
            .from
            .prepare(query)?
            .query_map([], |row| row.try_into())?
        {
            let (id, setting, score): (TrialId, SettingId, f64) = contender?;
            let trial = self.copied(ATTEMPTS.name, id)?;
            if trial.is_new && self.run_if_ok(trial.id)?.is_some() {
                challenge(
                    self.to,
                    self.copied(SETTINGS.name, setting)?.id,
                    trial.id,
                    score,
                )?;
            }
        }
        Ok(())
    }

    fn copy_finals(&self) -> Result<()> {
        let query = "SELECT run, held, field, baseline_seconds, placings FROM finals ORDER BY id";
        for last in self
            .from
            .prepare(query)?
            .query_map([], |row| row.try_into())?
        {
            let (run, held, field, baseline_seconds, Json(theirs)): (
                _,
                String,
                String,
                _,
                Json<Vec<Placing>>,
            ) = last?;
            let run = self.copied(RUNS.name, run)?.id;
            let mut known = self
                .to
                .prepare_cached("SELECT 1 FROM finals WHERE (run, held, field) = (?, ?, ?)")?;
            if known.exists((run, &held, &field))? {
                continue;
            }
            let mut placings = Vec::new();
            for placing in theirs {
                let trial = self.copied(ATTEMPTS.name, placing.trial)?.id;
                placings.extend(self.run_if_ok(trial)?.map(|_| Placing { trial, ..placing }));
            }
            apply_final(
                self.to,
                run,
                &Final {
                    field,
                    baseline_seconds,
                    placings,
                },
                Some(&held),
            )?;
        }
        Ok(())
    }
}
