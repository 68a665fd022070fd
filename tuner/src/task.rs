//! What every command that takes `--space` starts from: a problem, a device and the candidates.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use backends::host::process::Scratch;
use backends::host::sources::hash_file;
use backends::{Backend, Device, Features, Options, Plan, fingerprint, rules};
use results::{Evidence, Facts, ResultKey, key};
use serde_json::json;
use spaces::{Config, Input, Offer, SearchDefaults, SearchSpace, SourceOptions, SpaceFile};

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{assignments, diagnose};
use crate::search::Objective;
use crate::worker::{Assignment, Stop, Worker};

/// Where a `[program]` runs unless the user says otherwise.
pub const DEFAULT_BACKEND: &str = "cpu";

/// Ends the device's name in results of `--cold`, which keeps them apart from warm ones in every query.
pub const COLD: &str = ", cold caches";

pub struct Task {
    pub file: SpaceFile,
    pub backend: &'static str,

    pub options: Options,
    pub objective: Objective,
    pub plan: Arc<dyn Plan>,
    pub space: SearchSpace,
    pub device: Device,
}

/// Reads the file that `--space` names.
pub fn load(flags: &Common) -> Result<SpaceFile> {
    let path = flags.space.as_ref().ok_or_else(|| {
        Error::Input(
            "name a space file with --space; try `tune --space stencil3d.toml`, or `tune --help`"
                .into(),
        )
    })?;
    let options = SourceOptions {
        entry: flags.entry.clone(),
        include: flags.include.clone(),
        defines: flags.define.clone(),
    };
    if SpaceFile::is_source(path) {
        return Ok(SpaceFile::load_source(
            path,
            &Assignment::overrides(&flags.set)?,
            &options,
        )?);
    }
    if options != SourceOptions::default()
        && !flags.spaces.iter().any(|it| SpaceFile::is_source(it))
    {
        return Err(Error::Input("--entry, -I and -D are for a .c file; a space file has `entry`, `include` and `defines`".into()));
    }
    let file = read(path, &flags.set)?;
    if file.bundled {
        diagnose(format_args!(
            "note: there is no {} here, so using the bundled example",
            path.display()
        ));
    }
    Ok(file)
}

/// Reads a file, or else the bundled example of its name.
pub fn read(path: &Path, set: &[String]) -> Result<SpaceFile> {
    let unpacked = unpack(path)?;
    let mut file = SpaceFile::load(
        unpacked.as_deref().unwrap_or(path),
        &Assignment::overrides(set)?,
    )?;
    backends::check_tables(&file)?;
    file.bundled |= unpacked.is_some();
    for note in &file.notes {
        diagnose(format_args!("note: {note}"));
    }
    Ok(file)
}

/// Writes a bundled example that has sources to a folder that lasts as long as this process.
fn unpack(name: &Path) -> Result<Option<PathBuf>> {
    static FOLDER: OnceLock<std::io::Result<Scratch>> = OnceLock::new();
    let files = name.to_str().and_then(spaces::example_files);
    let Some(files) = files.filter(|files| files.len() > 1 && !name.is_file()) else {
        return Ok(None);
    };
    let failed =
        |cause: &std::io::Error| Error::Failed(format!("cannot unpack the example: {cause}"));
    let folder = FOLDER
        .get_or_init(Scratch::new)
        .as_ref()
        .map_err(failed)?
        .path();
    for (name, text) in &files {
        std::fs::write(folder.join(name), text).map_err(|cause| failed(&cause))?;
    }
    Ok(Some(folder.join(files[0].0)))
}

/// A `[kernel]` or `[command]` has its own.
fn backend_for(file: &SpaceFile, flags: &Common) -> Result<&'static dyn Backend> {
    let backend = match (&flags.backend, &file.search.backend) {
        (None, Some(name)) => backends::named(name)
            .map_err(|error| file.error_at(&["search", "backend"], error.to_string()))?,
        (name, _) => backends::named(
            name.as_deref()
                .or(file.own_backend())
                .unwrap_or(DEFAULT_BACKEND),
        )?,
    };
    match file.own_backend().filter(|own| *own != backend.name()) {
        Some(own) => Err(Error::Input(format!(
            "{} runs only on the {own} backend, not on {}",
            file.path.display(),
            backend.name()
        ))),
        None => Ok(backend),
    }
}

fn refuse_unheeded_flags(backend: &dyn Backend, file: &SpaceFile, flags: &Common) -> Result<()> {
    let those = |has: fn(Features) -> bool| {
        let able = backends::all()
            .iter()
            .filter(|backend| has(backend.features()));
        let names = Vec::from_iter(able.map(|backend| backend.name()));
        match &names[..] {
            [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
            _ => names.concat(),
        }
    };
    let (features, is_program) = (backend.features(), file.program().is_some());
    // Among several backends, a flag is for those that take it.
    let is_alone = flags.backends.len() < 2;
    let is_spread = flags.ranks.or(file.backend(backend.name()).job.ranks) > Some(1);
    let why = if flags.arch.is_some() && is_alone && !features.cross_compiles {
        format!("--arch needs --backend {}", those(|it| it.cross_compiles))
    } else if flags.device.is_some() && is_alone && !features.chooses_device {
        format!(
            "--device chooses a GPU, so it needs --backend {}",
            those(|it| it.chooses_device)
        )
    } else if is_spread && !(features.spans_ranks && is_program) {
        format!(
            "several ranks need a [program], on the {} backend",
            those(|it| it.spans_ranks)
        )
    } else if is_spread && file.program().is_some_and(|it| it.loops.is_some()) {
        "a function runs on one rank: only formulas are split among several, so leave out --ranks and `ranks`".to_owned()
    } else if flags.cold && (flags.emulate || is_spread || !features.empties_caches) {
        format!(
            "--cold needs a kernel that tune itself times, on {}, with one rank",
            those(|it| it.empties_caches)
        )
    } else {
        return Ok(());
    };
    Err(Error::Input(why))
}

/// What a worker needs to know.
pub fn assign(file: &SpaceFile, flags: &Common) -> Result<Assignment> {
    let backend = backend_for(file, flags)?;
    refuse_unheeded_flags(backend, file, flags)?;
    Ok(Assignment {
        backend: backend.name().to_owned(),
        path: absolute(&file.path)?,
        text: file.text().to_owned(),
        source: file.preprocessed().cloned().map(Box::new),
        sizes: flags.set.clone(),
        options: Options {
            seat: 0,
            emulate: flags.emulate,
            device: flags.device.clone(),
            arch: flags.arch.clone(),
            energy: false,
            cold: flags.cold,
            ranks: flags.ranks,
            tolerance: flags.tolerance,
            timeout: flags.timeout.or(file.search.timeout),
            memory: flags.memory.map(|size| size.as_u64()),
            only_looks: false,
        },
    })
}

impl Task {
    /// Has a new worker probe this machine. Builds nothing, and writes nothing that lasts.
    pub fn here(file: SpaceFile, flags: &Common) -> Result<(Self, Worker)> {
        Self::probed(assign(&file, flags)?, file)
    }

    /// The same without starting anything that the file names.
    pub fn looked_at(file: SpaceFile, flags: &Common) -> Result<Self> {
        let mut assignment = assign(&file, flags)?;
        assignment.options.only_looks = true;
        Ok(Self::probed(assignment, file)?.0)
    }

    fn probed(assignment: Assignment, file: SpaceFile) -> Result<(Self, Worker)> {
        let worker = Worker::start(assignment.clone(), Stop::default())?;
        Ok((
            Self::on(worker.device().clone(), file, &assignment)?,
            worker,
        ))
    }

    /// Lays out the space for a device.
    pub fn on(device: Device, file: SpaceFile, assignment: &Assignment) -> Result<Self> {
        let (backend, options) = (
            backends::named(&assignment.backend)?,
            assignment.options.clone(),
        );
        let SearchDefaults {
            minimize,
            maximize,
            require,
            ..
        } = &file.search;
        let objective = Objective::new(minimize, maximize, require, &file.sizes)?;
        let problem = backends::Problem { file, options };
        let plan = backend.plan(&problem, &device)?;
        let judge = Arc::clone(&plan);
        let space = problem.file.search_space(Offer {
            backend: backend.name().to_owned(),
            knobs: plan.knobs(),
            aliases: plan.aliases(),
            limits: device.limits.clone(),
            starts: plan.guesses(),
            test_is_slow: plan.check_is_slow(),
            // Without a test, valid points are counted and drawn without being listed.
            test: problem.file.program().map(|_| {
                Arc::new(move |config: &Config| judge.check(config).map_err(|refusal| refusal.0))
                    as _
            }),
        })?;
        Ok(Self {
            file: problem.file,
            backend: backend.name(),
            options: problem.options,
            objective,
            plan,
            space,
            device,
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
            self.device_name()
        )
    }

    fn device_name(&self) -> String {
        self.device.name.clone() + if self.options.cold { COLD } else { "" }
    }

    /// The key under which results are stored. The lists of values to try are no part of it.
    pub fn setting(&self) -> Result<ResultKey> {
        let inputs = self
            .file
            .arguments
            .iter()
            .map(|argument| describe(&argument.input));
        let mut setting = self.setting_without_data();
        setting.facts.insert(
            "input data".into(),
            fingerprint(&inputs.collect::<Result<Vec<_>>>()?),
        );
        Ok(setting)
    }

    /// The same without what takes reading the input files, which need not be here.
    pub fn setting_without_data(&self) -> ResultKey {
        let device = &self.device;
        let mut facts: Facts = device.facts.clone();
        facts.extend(key::facts_of(&self.file));
        facts.insert(key::TIMING_RULES.into(), rules::TIMING.to_string());
        // A command's verdicts are its own.
        if !matches!(self.file.workload, spaces::Workload::Command(_)) {
            facts.insert(key::CHECK_RULES.into(), rules::CHECK.to_string());
        }
        facts.extend(
            self.options
                .tolerance
                .map(|tolerance| (key::TOLERANCE.into(), format!("{tolerance:e}"))),
        );

        facts.extend(self.objective.fact());
        ResultKey {
            name: self.file.name.clone(),
            backend: self.backend.to_owned(),
            device: self.device_name(),
            sizes: self.file.sizes.clone(),
            evidence: match device.evidence {
                backends::Evidence::Measured => Evidence::Measured,
                backends::Evidence::Synthesized => Evidence::Synthesized,
                backends::Evidence::Estimated => Evidence::Estimated,
            },
            facts,
            file: absolute(&self.file.path)
                .ok()
                .map(|path| path.display().to_string()),
        }
    }

    /// Takes the missing knobs from the backend's first guess, or as near it as validity allows.
    pub fn complete(&self, partial: &Config) -> Result<Config> {
        let guess = self.plan.guesses().into_iter().next().unwrap_or_default();
        let default = self.space.nearest(&guess).unwrap_or(guess);
        Ok(self.space.complete(partial, &default)?)
    }
}

/// A path that means the same to a worker, wherever that starts.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path)
        .ok()
        .filter(|path| path.to_str().is_some());
    absolute
        .ok_or_else(|| Error::Input(format!("the path {} is empty or not UTF-8", path.display())))
}

/// A file counts by its contents, wherever it lies. These texts are in stored keys, so they never change.
fn describe(input: &Input) -> Result<String> {
    Ok(match input {
        Input::Floats { min, max } => format!(
            r#"{{"Floats":{{"max":{},"min":{}}}}}"#,
            json!(max),
            json!(min)
        ),
        Input::Integers { min, max } => format!(r#"{{"Integers":{{"max":{max},"min":{min}}}}}"#),
        Input::Cell(formula, names) => json!({"Cell": [formula, names]}).to_string(),
        // Its text is part of the program's identity.
        Input::Function(name) => json!({"Function": name}).to_string(),
        Input::File(path) | Input::Raw(path) => hash_file(path)?,
    })
}
