//! What every command that takes `--space` starts from: a problem, a device and the candidates.

use std::fs::File;
use std::sync::Arc;

use backends::{Options, Plan, fingerprint};
use results::{Evidence, Facts, Setting, Store};
use spaces::{Config, Input, Offer, SearchDefaults, SearchSpace, SpaceFile};

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{assignments, diagnose};
use crate::search::{Ledger, Objective};
use crate::worker::{Assignment, Worker};

/// The fact that tells one program from another of the same name.
const PROGRAM: &str = "program";

pub struct Task {
    pub file: SpaceFile,
    pub backend: &'static str,
    pub options: Options,
    pub objective: Objective,
    pub plan: Arc<dyn Plan>,
    pub space: SearchSpace,
    pub worker: Worker,
}

/// Reads the file that `--space` names.
pub fn load(flags: &Common) -> Result<SpaceFile> {
    let path = flags.space.as_ref().ok_or_else(|| {
        Error::Input(
            "name a space file with --space; try `tune --space stencil3d.toml`, or `tune --help`"
                .into(),
        )
    })?;
    let file = SpaceFile::load(path, &Assignment::overrides(&flags.set)?)?;
    if file.bundled {
        diagnose(format_args!(
            "note: there is no {} here, so using the bundled example",
            path.display()
        ));
    }
    Ok(file)
}

impl Task {
    /// Probes the device and lays out the space. Builds nothing, and writes nothing that lasts.
    pub fn new(file: SpaceFile, flags: &Common, tolerance: Option<f64>) -> Result<Self> {
        let backend = match (&flags.backend, &file.search.backend) {
            (None, Some(name)) => backends::named(name)
                .map_err(|error| file.error_at(&["search", "backend"], error.to_string()))?,
            (name, _) => backends::named(name.as_deref().unwrap_or("cpu"))?,
        };
        let options = Options {
            emulate: flags.emulate,
            tolerance,
            timeout: flags.timeout.or(file.search.timeout),
        };
        let SearchDefaults {
            minimize,
            maximize,
            require,
            ..
        } = &file.search;
        let objective = Objective::new(minimize, maximize, require, &file.sizes)?;
        let worker = Worker::start(Assignment {
            backend: backend.name().to_owned(),
            path: absolute(&file.path)?,
            text: file.text().to_owned(),
            sizes: flags.set.clone(),
            options: options.clone(),
        })?;
        let problem = backends::Problem { file, options };
        let plan = backend.plan(&problem, worker.device())?;
        let judge = Arc::clone(&plan);
        let space = problem.file.search_space(Offer {
            backend: backend.name().to_owned(),
            knobs: plan.knobs(),
            aliases: plan.aliases(),
            limits: worker.device().limits.clone(),
            starts: plan.guesses(),
            test: Some(Arc::new(move |config| judge.check(config))),
        })?;
        Ok(Self {
            file: problem.file,
            backend: backend.name(),
            options: problem.options,
            objective,
            plan,
            space,
            worker,
        })
    }

    /// Such as "stencil3d (N=256 T=32) on cpu (AMD EPYC, 2 threads)".
    pub fn title(&self) -> String {
        let sizes = if self.file.sizes.is_empty() {
            String::new()
        } else {
            format!(" ({})", assignments(&self.file.sizes))
        };
        format!(
            "{}{sizes} on {} ({})",
            self.file.name,
            self.backend,
            self.worker.device().name
        )
    }

    /// The key under which results are stored. The lists of values to try are no part of it.
    pub fn setting(&self) -> Result<Setting> {
        let device = self.worker.device();
        let mut facts: Facts = device.facts.clone();
        facts.insert(
            PROGRAM.into(),
            fingerprint(&format!("{:?}", self.file.workload)),
        );
        let inputs = self
            .file
            .arguments
            .iter()
            .map(|argument| describe(&argument.input));
        facts.insert(
            "input data".into(),
            fingerprint(&inputs.collect::<Result<Vec<_>>>()?),
        );
        facts.extend(
            self.options
                .tolerance
                .map(|tolerance| ("tolerance".into(), format!("{tolerance:e}"))),
        );
        facts.extend(self.objective.fact());
        Ok(Setting {
            name: self.file.name.clone(),
            backend: self.backend.to_owned(),
            device: device.name.clone(),
            sizes: self.file.sizes.clone(),
            evidence: match device.evidence {
                backends::Evidence::Measured => Evidence::Measured,
                backends::Evidence::Synthesized => Evidence::Synthesized,
                backends::Evidence::Estimated => Evidence::Estimated,
            },
            facts,
        })
    }

    /// The configuration that `--config` asks for, or else the best stored.
    pub fn choose(&self, asked: Option<&Config>, flags: &Common) -> Result<Config> {
        match asked {
            Some(partial) => self.complete(partial),
            None => self.best_stored(flags)?.ok_or_else(|| {
                Error::Failed(format!(
                    "{} has no result for {}; search first, or give a configuration with --config",
                    flags.db.display(),
                    self.title()
                ))
            }),
        }
    }

    /// Takes the missing knobs from the backend's first guess, or as near it as validity allows.
    pub fn complete(&self, partial: &Config) -> Result<Config> {
        let guess = self.plan.guesses().into_iter().next().unwrap_or_default();
        let default = self.space.nearest(&guess).unwrap_or(guess);
        Ok(self.space.complete(partial, &default)?)
    }

    /// A winner from another toolchain is still a good choice, but one for another program is not.
    fn best_stored(&self, flags: &Common) -> Result<Option<Config>> {
        let store = match Store::open_to_read(&flags.db) {
            Err(results::Error::Missing(_)) => return Ok(None),
            opened => opened?,
        };
        let current = self.setting()?;
        let mut relatives = store.relatives(&current)?;
        relatives.retain(|(_, setting)| setting.facts.get(PROGRAM) == current.facts.get(PROGRAM));
        relatives.sort_by_key(|(_, setting)| *setting != current);
        for (id, setting) in relatives {
            let ledger = Ledger::load(&store, id, &self.space)?;
            if let Some(best) = ledger.best()? {
                if setting != current {
                    diagnose(format_args!(
                        "note: this configuration was tuned before a change of {}",
                        changes(&setting, &current)
                    ));
                }
                return Ok(Some(best.config.clone()));
            }
        }
        Ok(None)
    }
}

/// The names of the facts in which two settings differ.
pub fn changes(old: &Setting, new: &Setting) -> String {
    let names: std::collections::BTreeSet<_> = old.facts.keys().chain(new.facts.keys()).collect();
    let changed = names
        .into_iter()
        .filter(|name| old.facts.get(*name) != new.facts.get(*name));
    changed.cloned().collect::<Vec<_>>().join(", ")
}

/// A path that means the same to a worker, wherever that starts.
pub fn absolute(path: &std::path::Path) -> Result<std::path::PathBuf> {
    let absolute = std::path::absolute(path)
        .ok()
        .filter(|path| path.to_str().is_some());
    absolute
        .ok_or_else(|| Error::Input(format!("the path {} is empty or not UTF-8", path.display())))
}

/// A file counts by its contents, wherever it lies.
fn describe(input: &Input) -> Result<String> {
    let Input::File(path) = input else {
        return Ok(serde_json::json!(input).to_string());
    };
    let hash =
        File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_string())
        .map_err(|cause| Error::Input(format!("cannot read {}: {cause}", path.display())))
}
