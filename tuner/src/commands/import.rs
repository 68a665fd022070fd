//! `tune import`.

use results::exchange::{self, Imported};
use results::{Run, Status, Store};
use serde_json::json;

use crate::cli::{Common, ImportFlags};
use crate::error::{Error, Result};
use crate::output::{counted, diagnose, print, print_json};

pub fn import(flags: &Common, own: &ImportFlags) -> Result<()> {
    let hints = exchange::Hints {
        time_unit: own.time_unit.clone(),
        minimize: own.minimize.clone(),
        maximize: own.maximize.clone(),
    };
    // Every file is read before the database is opened, so that a bad one changes nothing.
    let read = own
        .files
        .iter()
        .map(|path| exchange::read(path, &hints).map_err(Error::Input));
    let mut files = read.collect::<Result<Vec<Imported>>>()?;
    let backend = flags.backend.as_deref().map(backends::named).transpose()?;
    let sizes = crate::stored::sizes(flags)?;
    for Imported { setting, .. } in &mut files {
        setting.name = own.name.clone().unwrap_or(setting.name.clone());
        setting.device = own.device.clone().unwrap_or(setting.device.clone());
        setting.backend = backend.map_or(setting.backend.clone(), |backend| backend.name().into());
        if !sizes.is_empty() {
            setting.sizes = sizes.clone();
        }
    }
    let store = Store::open(&flags.db)?;
    let mut reports = Vec::new();
    for (
        path,
        Imported {
            setting,
            attempts,
            interrupted,
        },
    ) in own.files.iter().zip(files)
    {
        let file = path.display().to_string();
        if interrupted {
            diagnose(format_args!(
                "note: {file} was left open by an interrupted run; its entries are whole"
            ));
        }
        let run = Run {
            strategy: "import".into(),
            environment: [("file".into(), file.clone())].into(),
            ..Run::default()
        };
        let new = store.import(&setting, &run, &attempts)?;
        let (known, failed) = (
            attempts.len() - new,
            attempts
                .iter()
                .filter(|attempt| attempt.status != Status::Ok)
                .count(),
        );
        let goal = setting
            .facts
            .get("objective")
            .map_or("minimize time", String::as_str);
        if !flags.json {
            print(format_args!(
                "{file}: {} of {} on {} ({failed} failed); {new} new, {known} already stored; ranked to {goal}",
                counted(attempts.len(), "trial"),
                setting.name,
                setting.device
            ))?;
        }
        reports.push(json!({
            "file": file, "name": setting.name, "backend": setting.backend, "device": setting.device, "sizes": setting.sizes,
            "imported": new, "already_stored": known, "failed": failed, "interrupted": interrupted,
        }));
    }
    if flags.json {
        print_json(&reports)
    } else {
        Ok(())
    }
}
