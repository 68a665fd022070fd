//! The space file: what to compute, and what may vary.

mod arrays;
mod constants;
mod document;
mod params;
mod settings;
mod shrink;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use miette::NamedSource;

pub use constants::Override;
pub use settings::{BackendSettings, SearchDefaults};

use crate::check::{Draft, check};
use crate::data::Argument;
use crate::error::{Origin, Result};
use crate::formula::Constants;
use crate::program::{Array, Boundary, Program};
use crate::space::{Offer, SearchSpace};
use crate::syntax::parse_assignments;
use crate::{Error, Value, limits, names, suggest};
use document::Item;

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");

const KEYS: [&str; 11] = [
    "name",
    "sizes",
    "constants",
    "arrays",
    "inputs",
    "program",
    "kernel",
    "command",
    "params",
    "search",
    "backend",
];
const BOUNDARIES: [(&str, Boundary); 5] = [
    ("fixed", Boundary::Fixed),
    ("periodic", Boundary::Periodic),
    ("clamp", Boundary::Clamp),
    ("mirror", Boundary::Mirror),
    ("zero", Boundary::Zero),
];

/// The bundled space files: each one's file name and text.
pub fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = EXAMPLES
        .files()
        .filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)));
    files.filter(|(name, _)| name.ends_with(".toml"))
}

/// Where candidates come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Workload {
    /// Mathematics, for a backend's generator.
    Program(Program),
}

/// A checked space file, at fixed sizes.
#[derive(Clone, Debug)]
pub struct SpaceFile {
    /// Names the problem and the exported code. A C identifier.
    pub name: String,
    /// As it was given.
    pub path: PathBuf,
    /// Whether it is a bundled example, used because there is no such file.
    pub bundled: bool,
    /// After overrides.
    pub sizes: BTreeMap<String, i64>,
    /// What the caller passes, in order.
    pub arguments: Vec<Argument>,
    /// What to compute.
    pub workload: Workload,
    /// Defaults for flags.
    pub search: SearchDefaults,
    backends: BTreeMap<String, BackendSettings>,
    constants: Constants,
    overrides: Vec<Override>,
    document: Arc<Item>,
    origin: Origin,
}

impl SpaceFile {
    /// Reads a file. A bare name that is no file here may be a bundled example, with or without `.toml`.
    pub fn load(path: &Path, overrides: &[Override]) -> Result<Self> {
        let example = examples().find(|(name, _)| {
            path.as_os_str() == *name || path.as_os_str() == name.trim_end_matches(".toml")
        });
        if let Some((name, text)) = example.filter(|_| !path.exists() || path.is_dir()) {
            return Ok(Self {
                bundled: true,
                ..Self::parse(Path::new(name), text, overrides)?
            });
        }
        let mut text = String::new();
        let read = std::fs::File::open(path).and_then(|file| {
            file.take(limits::FILE_BYTES as u64 + 1)
                .read_to_string(&mut text)
        });
        read.map_err(|cause| {
            let error = Error::new(format!("cannot read {}: {cause}", path.display()));
            match cause.kind() {
                std::io::ErrorKind::NotFound => error.with_help(format!(
                    "of the bundled examples, {}",
                    suggest(&path.to_string_lossy(), examples().map(|example| example.0))
                )),
                std::io::ErrorKind::InvalidData => error.with_help("save the file as UTF-8"),
                _ => error,
            }
        })?;
        Self::parse(path, &text, overrides)
    }

    /// Checks a file's text. The path names it in errors, and anchors the files that it mentions.
    pub fn parse(path: &Path, text: &str, overrides: &[Override]) -> Result<Self> {
        if text.len() > limits::FILE_BYTES {
            return Err(Error::new(format!(
                "{} is larger than {} MiB, the limit for a space file",
                path.display(),
                limits::FILE_BYTES >> 20
            )));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let origin = Arc::new(NamedSource::new(path.display().to_string(), text));
        Self::read(path, origin.clone(), overrides).map_err(|error| error.within(&origin))
    }

    fn read(path: &Path, origin: Origin, overrides: &[Override]) -> Result<Self> {
        let document = Item::parse(origin.inner())?;
        document.allow_only(&KEYS, "the space file")?;
        let table = program_table(&document)?;
        let name = match document.get("name") {
            Some(item) => names::check(item.text()?, &item.span)
                .and(item.text())?
                .into(),
            None => names::identifier(&path.file_stem().unwrap_or_default().to_string_lossy()),
        };
        let (sizes, constants) = constants::read(&document, overrides)?;
        let program = program(
            &document,
            table,
            &name,
            arrays::declare(&document, &constants)?,
            &constants,
        )?;
        params::check(&document)?;
        Ok(Self {
            name,
            path: path.into(),
            bundled: false,
            sizes,
            arguments: arrays::arguments(
                &document,
                &program.arrays,
                &constants,
                path.parent().unwrap_or(path),
            )?,
            workload: Workload::Program(program),
            search: settings::search(&document, &constants)?,
            backends: settings::backends(&document)?,
            constants,
            overrides: overrides.into(),
            document: document.into(),
            origin,
        })
    }

    /// The file's text, without a byte-order mark or carriage returns.
    pub fn text(&self) -> &str {
        self.origin.inner()
    }

    /// The program, if that is the workload.
    pub fn program(&self) -> Option<&Program> {
        match &self.workload {
            Workload::Program(program) => Some(program),
        }
    }

    /// The settings of `[backend.NAME]`.
    pub fn backend(&self, name: &str) -> BackendSettings {
        self.backends.get(name).cloned().unwrap_or_default()
    }

    /// An error that points at the value of a dotted key, or at the file if it has no such key.
    pub fn error_at(&self, key: &[&str], message: impl Into<String>) -> Error {
        let item = key
            .iter()
            .try_fold(&*self.document, |table, key| table.get(key));
        Error::new(message)
            .placed(item.map(|item| item.span.clone()))
            .within(&self.origin)
    }

    /// Checks that each file in `[inputs]` is there, with its array's type and shape.
    pub fn check_inputs(&self) -> Result<()> {
        self.arguments.iter().try_for_each(|argument| {
            let item = self
                .document
                .get("inputs")
                .and_then(|inputs| inputs.get(&argument.name));
            argument.check_input().map_err(|error| {
                error
                    .placed(item.map(|item| item.span.clone()))
                    .within(&self.origin)
            })
        })
    }

    /// What a backend offers, narrowed by `[params]` and the constraints. Refused if no point is valid.
    pub fn search_space(&self, offer: Offer) -> Result<SearchSpace> {
        let build = || {
            let mut constants: Constants = offer
                .limits
                .iter()
                .map(|(name, limit)| (name.clone(), Value::Int(*limit)))
                .collect();
            constants.extend(self.constants.clone());
            let knobs = params::knobs(&self.document, &offer, &constants)?;
            SearchSpace::build(
                offer,
                knobs,
                &settings::expressions(&self.document, "constraints")?,
                &constants,
                Some(self.origin.clone()),
            )
        };
        build().map_err(|error| error.within(&self.origin))
    }
}

fn program_table(document: &Item) -> Result<&Item> {
    let mut workloads = document
        .entries()?
        .iter()
        .filter(|(key, _)| ["program", "kernel", "command"].contains(&key.text.as_str()));
    match (workloads.next(), workloads.next()) {
        (None, _) => Err(Error::new("the file has no [program]")
            .with_help("add one with its `code`, and declare the [arrays]")),
        (Some(_), Some((second, _))) => Err(Error::at(
            &second.span,
            "a space file has only one of [program], [kernel] and [command]",
        )),
        (Some((key, table)), None) if key.text == "program" => Ok(table),
        (Some((key, _)), None) => Err(Error::at(
            &key.span,
            format!("[{}] is not supported yet", key.text),
        )
        .with_help("this version tunes only a [program]")),
    }
}

fn program(
    document: &Item,
    table: &Item,
    name: &str,
    arrays: Vec<Array>,
    constants: &Constants,
) -> Result<Program> {
    table.allow_only(&["code", "steps", "boundary"], "[program]")?;
    let code = table.get("code").ok_or_else(|| {
        table
            .error("[program] has no `code`")
            .with_help("add `code = \"y[i] = 2 * x[i]\"`")
    })?;
    if arrays.is_empty() {
        return Err(table
            .error("the program has no [arrays]")
            .with_help("declare what the caller passes, as in `u = \"f32[N, N]\"`"));
    }
    let steps = table
        .get("steps")
        .map(|item| match item.integer(constants)? {
            steps @ 1..=limits::EXTENT => Ok(steps as u64),
            steps => Err(item.error(format!(
                "`steps` is at least 1 and below 2^31, and this is {steps}"
            ))),
        });
    let mut declared = ["sizes", "constants", "arrays"]
        .into_iter()
        .filter_map(|section| document.section(section).ok())
        .flatten();
    if let Some((key, _)) = declared.find(|(key, _)| key.text == "t" && steps.is_some()) {
        return Err(
            Error::at(&key.span, "in a program with `steps`, `t` is the step")
                .with_help("choose another name"),
        );
    }
    check(Draft {
        name,
        arrays,
        constants,
        steps: steps.transpose()?,
        boundary: table
            .get("boundary")
            .map_or(Ok(Boundary::Fixed), boundary)?,
        assignments: &parse_assignments(code.snippet()?)?,
        span: code.span.clone(),
    })
}

fn boundary(item: &Item) -> Result<Boundary> {
    let given = item.text()?.trim();
    let known = BOUNDARIES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(given));
    known.map(|known| known.1).ok_or_else(|| {
        item.error(format!("unknown boundary `{given}`"))
            .with_help(suggest(given, BOUNDARIES.map(|known| known.0)))
    })
}
