//! The space file: what to compute, and what may vary.

mod arrays;
mod boundary;
mod command;
mod constants;
mod document;
mod dynamic;
mod examples;
mod fpga;
mod function;
mod identity;
mod job;
mod kernel;
mod own;
mod params;
mod python;
mod reference;
mod settings;
mod shrink;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::NamedSource;

pub use command::{Commands, Metric, Reader};
pub use constants::Override;
pub use examples::{example_files, example_names, examples};
pub use fpga::{Flow, FpgaSettings};
pub use function::SourceOptions;
pub use identity::Identity;
pub use job::{JobSettings, MOST_RANKS};
pub use kernel::{Access, Kernel, Language, Parameter};
pub use reference::Reference;
pub use settings::{BackendSettings, SearchDefaults};

use crate::c::Preprocessed;
use crate::check::{Draft, Unknowns, check};
use crate::data::Argument;
use crate::error::{Origin, Result};
use crate::formula::Constants;
use crate::program::{Array, Program};
use crate::space::{Offer, SearchSpace};
use crate::syntax::parse_assignments;
use crate::template::FOLDER;
use crate::{Config, Error, Knob, Value, limits, names, suggest, t1};
use document::Item;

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

const FORMULA_KEYS: [&str; 3] = ["code", "steps", "boundary"];

/// Where candidates come from.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a file has only one")]
pub enum Workload {
    /// Mathematics, for a backend's generator.
    Program(Program),
    /// The user's source, compiled with each setting.
    Kernel(Box<Kernel>),
    /// The user's commands.
    Command(Box<Commands>),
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
    /// What its formulas may not mean to say, a line each.
    pub notes: Vec<String>,
    /// Defaults for flags.
    pub search: SearchDefaults,
    backends: BTreeMap<String, BackendSettings>,
    constants: Constants,
    overrides: Vec<Override>,
    document: Arc<Item>,
    function: Option<Arc<function::Function>>,
    origin: Origin,
}

impl SpaceFile {
    /// Whether a path names C, which needs no space file.
    pub fn is_source(path: &Path) -> bool {
        path.extension().is_some_and(|ending| ending == "c")
    }

    /// Reads a C file as the space file that has it for its source, and `overrides` for its sizes.
    pub fn load_source(
        path: &Path,
        overrides: &[Override],
        options: &SourceOptions,
    ) -> Result<Self> {
        let text = function::implied_text(path, overrides, options);
        let file = Self::parse(path, &text, overrides)?;
        let is_unused = |name: &str| file.preprocessed().is_some_and(|it| !it.mentions(name));
        match overrides.iter().find(|set| is_unused(&set.name)) {
            Some(set) => Err(Error::new(format!(
                "`--set` names `{}`, which is nowhere in {}",
                set.name,
                path.display()
            ))),
            None => Ok(file),
        }
    }

    /// Reads a space file, a T1 file or C. A bare name that is no file here may be a bundled example, with or without `.toml`.
    pub fn load(path: &Path, overrides: &[Override]) -> Result<Self> {
        if path.extension().is_some_and(|ending| ending == "py") {
            return Err(Error::new(format!("{} is Python, which does not say what types and shapes its arrays have", path.display()))
                .with_help("name it as the `source` of a space file's [program], or put `@tunejit.jit` on the function"));
        }
        if Self::is_source(path) {
            return Self::load_source(path, overrides, &SourceOptions::default());
        }
        let example = examples().find(|(name, _)| {
            path.as_os_str() == *name || path.as_os_str() == name.trim_end_matches(".toml")
        });
        if let Some((name, text)) = example.filter(|_| !path.exists() || path.is_dir()) {
            return Ok(Self {
                bundled: true,
                ..Self::parse(Path::new(name), text, overrides)?
            });
        }
        let text = crate::read_text(path, limits::FILE_BYTES as u64 + 1).map_err(|cause| {
            let error = Error::new(format!("cannot read {}: {cause}", path.display()));
            match cause.kind() {
                std::io::ErrorKind::NotFound => error.with_help(format!(
                    "of the bundled examples, {}",
                    suggest(
                        path.to_string_lossy().trim_end_matches(".toml"),
                        example_names()
                    )
                )),
                _ => error,
            }
        })?;
        if !t1::is_json(&text) && path.extension().is_none_or(|ending| ending != "json") {
            return Self::parse(path, &text, overrides);
        }
        let name = format!("{}, as `tune init --from` converts it", path.display());
        Self::parse_as(
            &name,
            path,
            &t1::convert_t1(path, &text, Path::new(""))?,
            overrides,
            None,
        )
    }

    /// Checks a file's text. The path names it in errors, and anchors the files that it mentions.
    pub fn parse(path: &Path, text: &str, overrides: &[Override]) -> Result<Self> {
        Self::parse_with(path, text, overrides, None)
    }

    /// The same with the C that it was [read with](Self::preprocessed) before, in place of its sources.
    /// They are read again only if `#if` tests a size that has changed.
    pub fn parse_with(
        path: &Path,
        text: &str,
        overrides: &[Override],
        source: Option<&Preprocessed>,
    ) -> Result<Self> {
        Self::parse_as(&path.display().to_string(), path, text, overrides, source)
    }

    fn parse_as(
        name: &str,
        path: &Path,
        text: &str,
        overrides: &[Override],
        source: Option<&Preprocessed>,
    ) -> Result<Self> {
        if text.len() > limits::FILE_BYTES {
            return Err(Error::new(format!(
                "{} is larger than {} MiB, the limit for a space file",
                path.display(),
                limits::FILE_BYTES >> 20
            )));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let origin = Arc::new(NamedSource::new(name, text));
        Self::read(path, origin.clone(), overrides, source).map_err(|error| {
            match Self::is_source(path) {
                // The user has not seen the text that a C file stands for.
                true => error.unless_placed(),
                false => error.within(&origin),
            }
        })
    }

    fn read(
        path: &Path,
        origin: Origin,
        overrides: &[Override],
        source: Option<&Preprocessed>,
    ) -> Result<Self> {
        let document = Item::parse(origin.inner())?;
        document.allow_only(&KEYS, "the space file")?;
        let (kind, table) = workload_table(&document)?;
        let mut name = match document.get("name") {
            Some(item) => names::check(item.text()?, &item.span)
                .and(item.text())?
                .into(),
            None => names::identifier(&path.file_stem().unwrap_or_default().to_string_lossy()),
        };
        let (sizes, constants) = constants::read(&document, overrides)?;
        let folder = path.parent().unwrap_or(path);
        let mut notes = Vec::new();
        let mut function = None;
        let (workload, arguments) = match kind {
            "program" if python::is_meant(table) || function::is_meant(table)? => {
                let read = if python::is_meant(table) {
                    python::read
                } else {
                    function::read
                };
                let (mut program, arguments, kept) =
                    read(&document, table, &constants, folder, source)?;
                match Self::is_source(path) {
                    true => name.clone_from(&program.name),
                    false => program.name.clone_from(&name),
                }
                function = Some(kept.into());
                (Workload::Program(program), arguments)
            }
            "program" => {
                let declared = arrays::declare(&document, &constants)?;
                let (program, found) = program(&document, table, &name, declared, &constants)?;
                notes = found;
                let arguments = arrays::arguments(&document, &program.arrays, &constants, folder)?;
                (Workload::Program(program), arguments)
            }
            "kernel" => kernel_workload(&document, table, &constants, folder)?,
            _ => (
                command_workload(&document, table, &constants, folder)?,
                Vec::new(),
            ),
        };
        if let Workload::Kernel(kernel) = &workload {
            notes.clone_from(&kernel.notes);
        }
        let placed = |note: Error| note.within(&origin).to_string();
        Ok(Self {
            name,
            path: path.into(),
            bundled: false,
            sizes,
            arguments,
            workload,
            notes: notes.into_iter().map(placed).collect(),
            search: settings::search(&document, &constants)?,
            backends: settings::backends(&document)?,
            constants,
            overrides: overrides.into(),
            document: document.into(),
            function,
            origin,
        })
    }

    /// The file's text, without a byte-order mark or carriage returns.
    pub fn text(&self) -> &str {
        self.origin.inner()
    }

    /// The text of a `[program]` that has a `source`.
    pub fn preprocessed(&self) -> Option<&Preprocessed> {
        self.function.as_ref().map(|it| &it.preprocessed)
    }

    /// How to call a `[program]` whose `source` is Python.
    pub fn calling(&self) -> Option<&crate::python::Calling> {
        self.function.as_ref()?.calling.as_ref()
    }

    /// The program, if that is the workload.
    pub fn program(&self) -> Option<&Program> {
        match &self.workload {
            Workload::Program(program) => Some(program),
            _ => None,
        }
    }

    /// The same with its program [perturbed](Program::perturbed).
    pub fn perturbed(&self) -> Self {
        let mut file = self.clone();
        if let Workload::Program(program) = &mut file.workload {
            *program = program.perturbed();
            let noise = &program.arrays[file.arguments.len()];
            file.arguments.push(Argument {
                name: noise.name.clone(),
                element: noise.element,
                shape: noise.shape.clone(),
                written: false,
                meaning: crate::Meaning::Numbers,
                input: crate::Input::usual(noise.element),
            });
        }
        file
    }

    /// The kernel, if that is the workload.
    pub fn kernel(&self) -> Option<&Kernel> {
        match &self.workload {
            Workload::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    /// Fails for a kernel whose conversion left something to do.
    pub fn check_finished(&self) -> Result<()> {
        match self.kernel().filter(|kernel| !kernel.todo.is_empty()) {
            None => Ok(()),
            Some(kernel) => Err(Error::new(format!(
                "{} cannot run as it is:\n  {}\nMend these in its space file, which `tune init --from` writes for a T1 file, and remove `todo`.",
                self.path.display(),
                kernel.todo.join("\n  ")
            ))),
        }
    }

    /// The only backend that can run it. A program has a choice.
    pub fn own_backend(&self) -> Option<&'static str> {
        match &self.workload {
            Workload::Program(_) => None,
            Workload::Kernel(kernel) => Some(kernel.language.backend()),
            Workload::Command(_) => Some("command"),
        }
    }

    /// The knobs that a `[kernel]` or `[command]` declares, given the device's limits.
    pub fn own_knobs(&self, limits: &[(String, i64)]) -> Result<Vec<Knob>> {
        let knobs = |backend| own::knobs(&self.document, backend, &self.constants_and(limits));
        self.own_backend()
            .map_or(Ok(Vec::new()), knobs)
            .map_err(|error| error.within(&self.origin))
    }

    /// Their names, in the file's order, which need no device.
    pub fn own_knob_names(&self) -> Vec<String> {
        let entries = self
            .own_backend()
            .and_then(|backend| own::entries(&self.document, backend).ok());
        entries
            .into_iter()
            .flatten()
            .map(|entry| entry.0.text.clone())
            .collect()
    }

    /// The value of every name that a `[kernel]` or `[command]` may use.
    pub fn names(&self, config: &Config) -> Config {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let folder = path
            .parent()
            .unwrap_or(&path)
            .to_string_lossy()
            .into_owned();
        let fixed = [(FOLDER.to_owned(), Value::Text(folder))]
            .into_iter()
            .chain(self.constants.clone());
        fixed.chain(config.0.clone()).collect()
    }

    fn constants_and(&self, limits: &[(String, i64)]) -> Constants {
        let limits = limits
            .iter()
            .map(|(name, limit)| (name.clone(), Value::Int(*limit)));
        limits.chain(self.constants.clone()).collect()
    }

    /// Refuses the name of a backend that is not `known`, and a key that a known one's table does not take.
    pub fn check_backends(&self, known: &[(&str, &[&str])]) -> Result<()> {
        settings::check_backends(&self.document, known).map_err(|error| error.within(&self.origin))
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
    pub fn search_space(&self, mut offer: Offer) -> Result<SearchSpace> {
        if self.program().is_none() {
            offer.knobs = self.own_knobs(&offer.limits)?;
        }
        let build = || {
            let constants = self.constants_and(&offer.limits);
            let knobs = match self.program() {
                Some(_) => params::knobs(&self.document, &offer, &constants)?,
                None => offer.knobs.clone(),
            };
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

    /// Equal for files that ask for the same work, at whatever sizes.
    pub fn identity(&self) -> Identity {
        Identity::of(self).expect("the file has been checked")
    }
}

fn workload_table(document: &Item) -> Result<(&str, &Item)> {
    let mut workloads = document
        .entries()?
        .iter()
        .filter(|(key, _)| ["program", "kernel", "command"].contains(&key.text.as_str()));
    match (workloads.next(), workloads.next()) {
        (None, _) => Err(
            Error::new("the file has no [program], [kernel] or [command]")
                .with_help("`tune init` writes a file to start from"),
        ),
        (Some(_), Some((second, _))) => Err(Error::at(
            &second.span,
            "a space file has only one of [program], [kernel] and [command]",
        )),
        (Some((key, table)), None) => Ok((&key.text, table)),
    }
}

fn kernel_workload(
    document: &Item,
    table: &Item,
    constants: &Constants,
    folder: &Path,
) -> Result<(Workload, Vec<Argument>)> {
    let language = kernel::language(table)?;
    let todo = table.each("todo", |item| item.text().map(String::from))?;
    if !todo.is_empty() {
        let unfinished = Kernel {
            language,
            todo,
            ..Kernel::default()
        };
        return Ok((Workload::Kernel(unfinished.into()), Vec::new()));
    }
    let context = own::Context::new(document, language.backend(), constants, folder)?;
    let mut declared = arrays::declare_for_kernel(document, constants)?;
    let kernel = kernel::read(document, table, &mut declared, &context)?;
    let mut arguments = arrays::arguments(document, &declared, constants, folder)?;
    for (argument, access) in arguments.iter_mut().zip(&kernel.access) {
        argument.written = *access != Access::Input;
    }
    Ok((Workload::Kernel(kernel.into()), arguments))
}

fn command_workload(
    document: &Item,
    table: &Item,
    constants: &Constants,
    folder: &Path,
) -> Result<Workload> {
    if let Some(item) = document.get("arrays").or(document.get("inputs")) {
        return Err(item
            .error("a [command] is given no arrays")
            .with_help("its programs make their own data; a [kernel] takes [arrays]"));
    }
    let context = own::Context::new(document, "command", constants, folder)?;
    Ok(Workload::Command(command::read(table, &context)?.into()))
}

fn program(
    document: &Item,
    table: &Item,
    name: &str,
    mut arrays: Vec<Array>,
    constants: &Constants,
) -> Result<(Program, Vec<Error>)> {
    let code = table.get("code").ok_or_else(|| {
        table
            .error("[program] has no `code`")
            .with_help("add `code = \"y[i] = 2 * x[i]\"`, or name a C or Python file in `source`")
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
    if let Some(item) = table.get("boundary") {
        boundary::apply(item, &mut arrays)?;
    }
    check(Draft {
        name,
        arrays,
        constants,
        unknowns: &Unknowns::default(),
        steps: steps.transpose()?,
        assignments: &parse_assignments(code.snippet()?)?,
        span: code.span.clone(),
    })
}
