//! `tune merge`.

use std::path::PathBuf;

use results::Store;
use serde_json::json;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{counted, print, print_json};

pub fn merge(flags: &Common, files: &[PathBuf]) -> Result<()> {
    // A file that cannot serve is found before anything is written.
    for file in files {
        open(file)?.check_integrity()?;
    }
    let (store, mut rows) = (Store::open(&flags.db)?, Vec::new());
    for file in files {
        let merged = store.merge(&open(file)?)?;
        if !flags.json {
            print(format_args!(
                "{}: {}, {} already in {}",
                file.display(),
                counted(merged.added, "new trial"),
                merged.known,
                flags.db.display()
            ))?;
        }
        rows.push(
            json!({"file": file.to_string_lossy(), "added": merged.added, "known": merged.known}),
        );
    }
    if flags.json {
        print_json(&rows)
    } else {
        Ok(())
    }
}

fn open(file: &std::path::Path) -> Result<Store> {
    Store::open_to_read(file).map_err(|error| match error {
        results::Error::Missing(_) => Error::Input(error.to_string()),
        results::Error::Foreign(_) => Error::Input(format!(
            "{} is not a tune database, and was left untouched",
            file.display()
        )),
        error => error.into(),
    })
}
