//! The public interface. It has types of its own, so that the internal ones may change.

mod closure;
mod types;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use results::{Filter, Store};

pub use self::types::{Config, Error, Evidence, Trial, Value};
use crate::campaign::Prepared;
use crate::cli::{Common, SearchFlags, WorkerFlags};
use crate::commands::verdict;
use crate::error;
use crate::search::{Report, WorkerPool};
use crate::worker::{self, Pool};

static CAN_START_WORKERS: AtomicBool = AtomicBool::new(false);

/// Lets this program [tune space files](Tuner::tune_file). Call it first in `main`.
///
/// Candidates run in copies of the program, so that a crash costs one trial. In such a copy, this does not return.
pub fn init() {
    if std::env::args_os().eq(["tune", "worker"]) {
        std::process::exit(i32::from(worker::serve().is_err()));
    }
    CAN_START_WORKERS.store(true, Ordering::Relaxed);
}

/// The settings of a search or a query. Those not given are as for the `tune` command.
///
/// A search shows its progress on stderr, stores every trial, and resumes from those already stored.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tuner {
    database: Option<PathBuf>,
    backend: Option<String>,
    sizes: BTreeMap<String, i64>,
    budget: Option<u64>,
    time: Option<Duration>,
    seed: Option<u64>,
    knobs: Vec<(String, Vec<Value>)>,
    constraints: Vec<String>,
    version: Option<String>,
}

impl Tuner {
    /// One with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the database. The default is `$TUNE_DB`, else `tune.db`.
    pub fn database(mut self, path: impl Into<PathBuf>) -> Self {
        self.database = Some(path.into());
        self
    }

    /// Sets the backend of a space file or a query, such as `"cuda"`.
    pub fn backend(mut self, name: &str) -> Self {
        self.backend = Some(name.to_lowercase());
        self
    }

    /// Sets a size. Each combination of sizes is a problem of its own.
    pub fn size(mut self, name: &str, value: i64) -> Self {
        self.sizes.insert(name.into(), value);
        self
    }

    /// Sets how many configurations to have tried in all, stored and failed ones included.
    pub fn budget(mut self, trials: u64) -> Self {
        self.budget = Some(trials);
        self
    }

    /// Sets the wall clock of a search. A closure's call is never cut off.
    pub fn time(mut self, limit: Duration) -> Self {
        self.time = Some(limit);
        self
    }

    /// Seeds the search.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Gives a closure a knob, with the values to try.
    pub fn knob(mut self, name: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.knobs
            .push((name.into(), values.into_iter().map(Into::into).collect()));
        self
    }

    /// Has a closure's configurations meet an expression of knobs and sizes, such as `"N % tile == 0"`.
    pub fn constraint(mut self, expression: &str) -> Self {
        self.constraints.push(expression.into());
        self
    }

    /// Names the version of a closure's code. Stored trials are reused until it changes.
    ///
    /// The default is a hash of the running program, so that any new build starts afresh.
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Finds the configuration for which `run` reports the least time.
    ///
    /// `run` is called on this thread, several times for each configuration, and times what matters
    /// itself. It should check its answer too: an error fails that configuration, and the search goes on.
    /// The trials are stored under `name`, with the backend `closure`.
    ///
    /// # Errors
    ///
    /// If no configuration is valid or works, or the database cannot be written.
    pub fn tune(
        &self,
        name: &str,
        mut run: impl FnMut(&Config) -> Result<Duration, Box<dyn std::error::Error>>,
    ) -> Result<Trial, Error> {
        self.check(
            self.backend.is_none(),
            "a closure runs in this process, so it takes no backend",
        )?;
        winner(closure::search(self, name, &mut run))
    }

    /// Searches a space file, or the bundled example of that name, as `tune --space` does.
    ///
    /// ```no_run
    /// tuner::init(); // first in `main`
    /// let best = tuner::Tuner::new().size("N", 128).budget(20).tune_file("stencil3d.toml")?;
    /// println!("{}", best.config);
    /// # Ok::<(), tuner::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If [`init`] was not called, the file or a setting is bad, or no configuration works.
    pub fn tune_file(&self, path: impl AsRef<Path>) -> Result<Trial, Error> {
        self.check(
            CAN_START_WORKERS.load(Ordering::Relaxed),
            "to tune a space file, call `tuner::init()` first in `main`",
        )?;
        self.check(
            self.knobs.is_empty() && self.constraints.is_empty() && self.version.is_none(),
            "`knob`, `constraint` and `version` are for closures; a space file has its own",
        )?;
        let flags = Common {
            space: Some(path.as_ref().into()),
            backend: self.backend.clone(),
            set: self
                .sizes
                .iter()
                .map(|(name, size)| format!("{name}={size}"))
                .collect(),
            db: self.path(),
            seed: self.seed,
            ..Common::default()
        };
        let search = || {
            let (started, mut pool) = (Instant::now(), Pool::new(&WorkerFlags::default())?);
            pool.stop_at(self.time.and_then(|time| started.checked_add(time)));
            let mut search = Prepared::new(&flags, &self.search_flags(), started, &mut pool)?;
            search.run(&mut pool, search.limits)
        };
        winner(search())
    }

    /// The winners of the problem `name` that have these sizes and this backend: one for each device and
    /// combination of sizes. It only reads, and works during a search.
    ///
    /// # Errors
    ///
    /// If the database cannot be read. One that does not exist yet has no winners.
    pub fn best(&self, name: &str) -> Result<Vec<Trial>, Error> {
        let filter = Filter {
            name: Some(name.into()),
            backend: self.backend.clone(),
            sizes: self.sizes.clone(),
            ..Filter::default()
        };
        match Store::open_to_read(&self.path()).and_then(|store| store.best(&filter)) {
            Ok(winners) => Ok(winners.into_iter().map(Trial::of).collect()),
            Err(results::Error::Missing(_)) => Ok(Vec::new()),
            Err(error) => Err(Error(error.into())),
        }
    }

    /// Of any search, with a condition of its own.
    fn check(&self, holds: bool, otherwise: &str) -> Result<(), Error> {
        let complaint = match self.budget == Some(0) || self.time == Some(Duration::ZERO) {
            true => "a budget or a time has to be above zero",
            false if holds => return Ok(()),
            false => otherwise,
        };
        Err(Error(error::Error::Input(complaint.into())))
    }

    fn path(&self) -> PathBuf {
        let named = || {
            std::env::var_os("TUNE_DB")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        self.database
            .clone()
            .or_else(named)
            .unwrap_or("tune.db".into())
    }

    fn search_flags(&self) -> SearchFlags {
        SearchFlags {
            budget: self.budget,
            time: self.time,
            ..SearchFlags::default()
        }
    }
}

fn winner(searched: error::Result<Report>) -> Result<Trial, Error> {
    let report = searched.map_err(Error)?;
    verdict(&report).map_err(Error)?;
    Ok(Trial::of(
        report.best.expect("a search without a winner fails"),
    ))
}
