//! One problem's search, from its flags to its report.

use std::collections::BTreeMap;
use std::time::Instant;

use results::{Evidence, Facts, ResultKey, Run, SettingId, Status, Store};
use spaces::{SearchDefaults, SpaceFile, Workload};

use crate::cli::{Common, SearchFlags};
use crate::error::Result;
use crate::output::diagnose;
use crate::search::{
    Ending, Entered, Figures, Heir, Limits, Objective, Part, Progress, Report, Search, WorkerPool,
    config_of, on_one, this_build,
};
use crate::ship;
use crate::stored_problem::Context;
use crate::strategy::Kind;
use crate::task::{self, Task};
use crate::worker::{Assignment, Pool};

/// The number of trials for a search that is given neither a budget nor a time.
const DEFAULT_BUDGET: u64 = 60;

/// A problem that is ready to be searched, in one go or in turns.
pub struct Prepared {
    pub task: Task,
    /// Those that the user set.
    pub limits: Limits,
    assignment: Assignment,

    setting: ResultKey,
    strategy: Kind,
    flags: Common,
    retry_failed: bool,
    /// From its first turn on.
    entered: Option<Entered>,
}

impl Prepared {
    /// Reads the file and has a worker probe the device. Writes nothing that lasts.
    pub fn new(
        flags: &Common,
        own: &SearchFlags,
        started: Instant,
        pool: &mut Pool,
    ) -> Result<Self> {
        let file = task::load(flags)?;
        file.check_inputs()?;
        let strategy = own.strategy.map_or_else(|| strategy_of(&file), Ok)?;
        let objective = objective(own, &file.search, &file.sizes)?;
        let mut assignment = task::assign(&file, flags)?;
        assignment.options.energy = objective.mentions("joules");
        let limits = Limits {
            timeout: assignment.options.timeout,
            ..limits(own, &file.search, strategy, started)
        };
        let task = Task {
            objective,
            ..Task::on(pool.probe(&assignment)?, file, &assignment)?
        };
        Ok(Self {
            setting: task.setting()?,
            task,
            limits,
            assignment,
            strategy,
            flags: flags.clone(),
            retry_failed: own.retry_failed,
            entered: None,
        })
    }

    pub fn run(&mut self, pool: &mut Pool, limits: Limits) -> Result<Report> {
        let task = &self.task;
        diagnose(format_args!("tuning {}", task.title()));
        let overlap =
            matches!(&task.file.workload, Workload::Command(commands) if !commands.exclusive);
        pool.turn_to(&self.assignment, &task.device, overlap);
        pool.stop_at(limits.end());
        let mut progress = Progress::new(limits);
        // Preparing is the last step that can find bad input, which must leave no database behind.
        if !self.flags.db.exists() {
            on_one(pool, &mut progress, |executor| executor.prepare())?;
        }
        let store = Store::open(&self.flags.db)?;
        let run = Run {
            strategy: self.strategy.to_string(),
            seed: self.flags.seed.or(task.file.search.seed).unwrap_or(0),
            space_text: task.file.text().to_owned(),
            environment: environment(),
            context: Some(Context::of(&self.assignment, &task.device)),
        };
        let entered = self
            .entered
            .take()
            .map_or_else(|| self.enter(&store, &run), Ok)?;
        let Entered {
            setting, ref again, ..
        } = *self.entered.insert(entered);
        let report = Search {
            plan: &*task.plan,
            space: &task.space,
            workers: pool,
            observer: &mut progress,
            store: &store,
            setting,
            figures: match self.setting.evidence {
                Evidence::Measured => Figures::Timed,
                _ => Figures::Predicted,
            },
            objective: &task.objective,
            priors: Vec::new(),
            strategy: self.strategy,
            again: again.clone(),
            run,
            limits,
        }
        .run()?;
        if report.ending != Ending::Interrupted {
            self.keep_export(&store, setting)?;
        }
        Ok(report)
    }

    /// Lets the winner be shipped as it was timed, whatever becomes of the sources or the generator.
    fn keep_export(&self, store: &Store, setting: SettingId) -> Result<()> {
        if let Some(winner) = store.winner(setting)?
            && store.export(winner.id)?.is_empty()
            && let Some(config) = config_of(&winner.attempt.config)
            && self.task.space.contains(&config)
            && let Ok(files) = ship::project(&self.task, &config)
        {
            match store.keep_export(winner.id, &files) {
                // Without it, an export generates the code again.
                Ok(()) | Err(results::Error::Locked(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn enter(&self, store: &Store, run: &Run) -> Result<Entered> {
        if store.is_on_network() {
            diagnose(
                "note: the database is on a network file system, where locks may fail; let one machine at a time write to it",
            );
        }
        let heir = Heir {
            store,
            setting: &self.setting,
            plan: &*self.task.plan,
            space: &self.task.space,
            run,
            build: &this_build(),
        };
        let entered = heir.enter()?;
        if let Some(note) = &entered.note {
            diagnose(format_args!("note: {note}"));
        }
        if self.retry_failed {
            let mut failures = Vec::new();
            // A kernel that was once wrong stays out, even if it would pass next time.
            store.scan(entered.setting, 0, |id, _, attempt| {
                failures.extend(
                    (!matches!(attempt.status, Status::Ok | Status::Pruned | Status::Wrong))
                        .then_some(id),
                )
            })?;
            store.forget_failures(&failures)?;
        }
        Ok(entered)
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
        part: Part::Whole,
        gives_up: true,
    }
}

pub fn environment() -> Facts {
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
        system("boot", "sys/kernel/random/boot_id"),
        system("load", "loadavg"),
    ];
    ours.into_iter()
        .map(|(name, text)| (name.to_owned(), text))
        .chain(system.into_iter().flatten())
        .collect()
}
