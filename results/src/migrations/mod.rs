//! Bringing a database's format up to date. A released step never changes.

use std::path::Path;

use rusqlite::{Connection, Result, params};
use spaces::{Override, SpaceFile};

use crate::key::{self, CHECK_RULES, TIMING_RULES};
use crate::records::Json;
use crate::{Facts, SettingId};

type Step = fn(&Connection) -> Result<()>;

/// Entry `n` takes a file from format `n` to `n + 1`.
const STEPS: &[Step] = &[
    |db| db.execute_batch(include_str!("1.sql")),
    |db| db.execute_batch(include_str!("2.sql")),
    |db| {
        db.execute_batch(include_str!("3.sql"))
            .and_then(|()| rename_programs(db))
    },
    |db| db.execute_batch(include_str!("4.sql")),
];
pub const FORMAT: i64 = STEPS.len() as i64;

/// Takes the steps that a file lacks, within the caller's transaction.
pub fn migrate(db: &Connection) -> Result<()> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let mut lacking = STEPS.iter().skip(found as usize);
    lacking.try_for_each(|step| step(db))?;
    db.pragma_update(None, "user_version", FORMAT)
}

/// Names each program by its canonical text, unless that is now refused, and states the rules that it was tried under.
fn rename_programs(db: &Connection) -> Result<()> {
    let query = "SELECT id, backend, sizes, facts, file, (
                     SELECT space_text FROM runs WHERE setting = s.id AND context IS NOT NULL
                     ORDER BY started DESC, id DESC LIMIT 1)
                 FROM settings s WHERE file IS NOT NULL ORDER BY last_used DESC";
    type Sizes = std::collections::BTreeMap<String, i64>;
    type Row = (SettingId, String, Json<Sizes>, Json<Facts>, String, String);
    let mut statement = db.prepare(query)?;
    let rows = statement.query_map([], |row| row.try_into())?;
    for (id, backend, Json(sizes), Json(mut facts), path, text) in
        rows.collect::<Result<Vec<Row>>>()?
    {
        let sizes = Vec::from_iter(
            sizes
                .into_iter()
                .map(|(name, size)| Override::new(name, size)),
        );
        if let Ok(file) = SpaceFile::parse(Path::new(&path), &text, &sizes) {
            facts.extend(key::facts_of(&file));
        }
        facts.insert(TIMING_RULES.into(), "1".into());
        if backend != "command" {
            facts.insert(CHECK_RULES.into(), "1".into());
        }
        // If two settings prove to be one, the older stays apart under its old name.
        db.execute(
            "UPDATE OR IGNORE settings SET facts = ? WHERE id = ?",
            params![Json(facts), id],
        )?;
    }
    Ok(())
}
