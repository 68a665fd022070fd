//! `tune --space F`.

use std::collections::BTreeMap;
use std::time::Instant;

use results::{Evidence, Facts, Run, Setting, Store};
use spaces::{SearchDefaults, SpaceFile};

use super::summary;
use crate::cli::{Common, SearchFlags};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::output::{counted, diagnose, print, print_json};
use crate::search::{Ending, Executor, Limits, Objective, Progress, Report, Search};
use crate::strategy::Kind;
use crate::task::{self, Task};

/// The number of trials for a search that is given neither a budget nor a time.
const DEFAULT_BUDGET: u64 = 60;

pub fn search(flags: &Common, own: &SearchFlags) -> Result<()> {
    let started = Instant::now();
    let file = task::load(flags)?;
    file.check_inputs()?;
    let strategy = own.strategy.map_or_else(|| strategy_of(&file), Ok)?;
    let objective = objective(own, &file.search, &file.sizes)?;
    let mut task = Task {
        objective,
        ..Task::new(file, flags, own.tolerance)?
    };
    let limits = Limits {
        timeout: task.options.timeout,
        ..limits(own, &task.file.search, strategy, started)
    };
    let setting = task.setting()?;
    interrupt::listen();
    diagnose(format_args!("tuning {}", task.title()));

    // Preparing is the last step that can find bad input, which must leave no database behind.
    if !flags.db.exists() {
        task.worker.stop_at(limits.end());
        task.worker.prepare()?;
    }
    let store = Store::open(&flags.db)?;
    warn(&store, &setting)?;
    let run = Run {
        strategy: strategy.to_string(),
        seed: flags.seed.or(task.file.search.seed).unwrap_or(0),
        space_text: task.file.text().to_owned(),
        environment: environment(),
    };
    let mut progress = Progress::new(limits);
    let report = Search {
        plan: &*task.plan,
        space: &task.space,
        executor: &mut task.worker,
        observer: &mut progress,
        store: &store,
        setting: store.enter(&setting)?,
        noisy: setting.evidence == Evidence::Measured,
        objective: &task.objective,
        priors: Vec::new(),
        strategy,
        run,
        limits,
    }
    .run()?;
    drop(progress);

    if flags.json {
        print_json(&report)?;
    } else if let Some(best) = &report.best {
        print(summary::summary(&task, flags, &report, best))?;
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
        Report { best: None, .. } => Err(Error::Failed(summary::failure(report))),
        _ => Ok(()),
    }
}

fn strategy_of(file: &SpaceFile) -> Result<Kind> {
    let named = file
        .search
        .strategy
        .as_ref()
        .map(|name| name.parse::<Kind>())
        .transpose();
    Ok(named
        .map_err(|why| file.error_at(&["search", "strategy"], why))?
        .unwrap_or_default())
}

/// Objectives on the command line replace those of the file, and so do requirements.
pub fn objective(
    own: &SearchFlags,
    file: &SearchDefaults,
    sizes: &BTreeMap<String, i64>,
) -> Result<Objective> {
    let (minimize, maximize) = match own.minimize.is_empty() && own.maximize.is_empty() {
        true => (&file.minimize, &file.maximize),
        false => (&own.minimize, &own.maximize),
    };
    Objective::new(
        minimize,
        maximize,
        if own.require.is_empty() {
            &file.require
        } else {
            &own.require
        },
        sizes,
    )
}

pub fn limits(
    own: &SearchFlags,
    file: &SearchDefaults,
    strategy: Kind,
    started: Instant,
) -> Limits {
    let time = own.time.or(file.time);
    let default = (time.is_none() && strategy != Kind::Exhaustive).then_some(DEFAULT_BUDGET);
    let budget = own
        .budget
        .or(file.budget)
        .or(default)
        .map(|budget| budget as usize);
    Limits {
        budget,
        started,
        time,
        timeout: file.timeout,
    }
}

fn warn(store: &Store, setting: &Setting) -> Result<()> {
    if store.is_on_network() {
        diagnose(
            "note: the database is on a network file system, where locks may fail; let one machine at a time write to it",
        );
    }
    let relatives = store.relatives(setting)?;
    if let Some((id, latest)) = relatives
        .first()
        .filter(|_| relatives.iter().all(|(_, other)| other != setting))
    {
        let (stale, changes) = (
            counted(store.attempts(*id)?.len(), "stored trial"),
            task::changes(latest, setting),
        );
        diagnose(format_args!(
            "note: not reusing {stale}, stale since this changed: {changes}"
        ));
    }
    Ok(())
}

fn environment() -> Facts {
    let system = |name, file| {
        let text = std::fs::read_to_string(format!("/proc/{file}")).ok()?;
        Some((String::from(name), text.trim().to_owned()))
    };
    let command: Vec<_> = std::env::args_os()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let ours = [
        ("tune", env!("CARGO_PKG_VERSION").to_owned()),
        ("command", serde_json::json!(command).to_string()),
    ];
    let system = [
        system("host", "sys/kernel/hostname"),
        system("linux", "sys/kernel/osrelease"),
        system("load", "loadavg"),
    ];
    ours.into_iter()
        .map(|(name, text)| (name.to_owned(), text))
        .chain(system.into_iter().flatten())
        .collect()
}
