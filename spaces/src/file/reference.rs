//! `[kernel.reference]`: where a kernel's right answer comes from.

use std::path::PathBuf;

use super::arrays::input;
use super::document::{Data, Item};
use super::kernel::{Access, Kernel, LAUNCH_KEYS, Language, entry, launch, parameters, place_of};
use super::own::Context;
use crate::error::Result;
use crate::program::{Array, Program, Role};
use crate::{Config, Error, Input, Value, suggest};

const PLACE: &str = "[kernel.reference]";

/// Where the right answer comes from.
#[derive(Clone, Debug)]
pub enum Reference {
    /// The contents of some of the arrays.
    Answers(Vec<(usize, Input)>),
    /// A function on the host that takes the kernel's arguments.
    Function {
        /// Its name.
        entry: String,
        /// The files that hold it.
        sources: Vec<PathBuf>,
        /// C, C++ or Fortran.
        language: Language,
        /// Its macros. Other knobs have their first values.
        config: Config,
    },
    /// Another kernel on the same device, with the macros of a configuration.
    Kernel(Box<Kernel>, Config),
    /// A function on the host that takes the kernel's arguments after a run, with its macros, and says whether they are right.
    Check {
        /// Its name.
        entry: String,
        /// The files that hold it.
        sources: Vec<PathBuf>,
        /// C or C++.
        language: Language,
    },
    /// The same mathematics, in the program language.
    Program(Program),
    /// The kernel itself at these values. Other knobs have their first.
    Config(Config),
}

pub fn read(
    document: &Item,
    table: &Item,
    kernel: &mut Kernel,
    arrays: &mut Vec<Array>,
    context: &Context,
) -> Result<Reference> {
    let on_device = [
        &["function", "source", "config", "arguments"][..],
        &LAUNCH_KEYS,
    ]
    .concat();
    table.allow_only(
        &[
            &on_device[..],
            &["answers", "check", "code", "steps", "boundary"],
        ]
        .concat(),
        PLACE,
    )?;
    let has = |key| table.get(key).is_some();
    let only =
        |keys: &[&str], kind: &str| table.allow_only(keys, &format!("a reference with `{kind}`"));
    if has("code") {
        only(&["code", "steps", "boundary"], "code")?;
        if let Some(Array { name, element, .. }) =
            arrays.iter().find(|array| array.element.is_half())
        {
            return Err(table
                .error(format!("a formula has no `{element}`, which `{name}` is"))
                .with_help("give the reference as `function`, `config` or `answers`"));
        }
        let (program, notes) = super::program(
            document,
            table,
            "reference",
            arrays.clone(),
            context.constants,
        )?;
        for (place, array) in program.arrays.iter().enumerate() {
            if array.role != Role::Input {
                require_result(kernel, place, &array.name)
                    .map_err(|error| error.or_at(&table.span))?;
            }
        }
        arrays.clone_from(&program.arrays);
        kernel.notes = notes;
        Ok(Reference::Program(program))
    } else if has("answers") {
        only(&["answers"], "answers")?;
        answers(table, kernel, arrays, context)
    } else if let Some(function) = table.get("function") {
        let (sources, language) = sources(table, kernel, context)?;
        if language.is_for_gpu() {
            only(&on_device, "function")?;
            let other = Kernel {
                sources,
                entry: entry(function)?,
                ..kernel.clone()
            };
            return Ok(Reference::Kernel(
                launched(table, other, arrays, context)?.into(),
                config(table, context)?,
            ));
        }
        only(&["function", "source", "config"], "function")?;
        require_plain_arguments(table, kernel)?;
        Ok(Reference::Function {
            entry: entry(function)?,
            sources,
            language,
            config: config(table, context)?,
        })
    } else if let Some(check) = table.get("check") {
        only(&["check", "source"], "check")?;
        require_plain_arguments(table, kernel)?;
        match sources(table, kernel, context)? {
            (sources, language @ (Language::C | Language::Cpp)) => Ok(Reference::Check {
                entry: entry(check)?,
                sources,
                language,
            }),
            _ => Err(table
                .error("a check runs on the host")
                .with_help("give it a `source` that ends in .c or .cpp")),
        }
    } else if has("config") {
        only(&["config"], "config")?;
        Ok(Reference::Config(config(table, context)?))
    } else {
        Err(table.error(format!(
            "{PLACE} needs `answers`, `function`, `code`, `config` or `check`"
        )))
    }
}

fn require_result(kernel: &Kernel, place: usize, name: &str) -> Result<()> {
    match kernel.access[place] {
        Access::Output | Access::InOut => Ok(()),
        _ => Err(Error::new(format!(
            "the reference gives `{name}`, which is not among `outputs` or `inouts`"
        ))),
    }
}

fn answers(
    table: &Item,
    kernel: &Kernel,
    arrays: &[Array],
    context: &Context,
) -> Result<Reference> {
    let mut answers = Vec::new();
    for (key, item) in table.section("answers")? {
        let place = place_of(key, arrays)?;
        require_result(kernel, place, &key.text).map_err(|error| error.or_at(&key.span))?;
        let answer = match item.text() {
            Ok(_) => Input::File(context.path(item)?),
            Err(_) => input(
                item,
                arrays[place].element,
                context.constants,
                context.folder,
            )?,
        };
        answers.push((place, answer));
    }
    match answers.is_empty() {
        true => Err(table
            .error("`answers` is empty")
            .with_help("write `answers = { y = \"y.npy\" }`")),
        false => Ok(Reference::Answers(answers)),
    }
}

/// Those of a function: on the host, or in the language of a GPU's kernel.
fn sources(table: &Item, kernel: &Kernel, context: &Context) -> Result<(Vec<PathBuf>, Language)> {
    let given = table.each("source", |item| context.path(item))?;
    let (sources, language) = match given.last().map(|last| Language::of_file(last)) {
        Some(language) => (given, language),
        None => (kernel.sources.clone(), Some(kernel.language)),
    };
    match language {
        Some(language)
            if language.backend() == "cpu"
                || language.is_for_gpu() && language == kernel.language =>
        {
            Ok((sources, language))
        }
        _ => Err(table
            .get("source")
            .unwrap_or(table)
            .error("a reference function runs on the host, or on the kernel's GPU")
            .with_help("give it a `source` that ends in .c, .cpp or .f90")),
    }
}

/// A second kernel has the first one's arguments and launch, unless the table gives others.
fn launched(
    table: &Item,
    mut kernel: Kernel,
    arrays: &[Array],
    context: &Context,
) -> Result<Kernel> {
    if let Some(own) = parameters(table, arrays, kernel.language, context)? {
        kernel.parameters = own;
    }
    if LAUNCH_KEYS.iter().any(|key| table.get(key).is_some()) {
        launch(table, &mut kernel, context)?;
    }
    Ok(kernel)
}

fn require_plain_arguments(table: &Item, kernel: &Kernel) -> Result<()> {
    match kernel
        .parameters
        .iter()
        .any(|parameter| matches!(parameter, super::kernel::Parameter::Members(_)))
    {
        true => Err(table
            .error("a function on the host cannot be given a vector or a structure")
            .with_help("make the reference a second kernel, or use `config`, `code` or `answers`")),
        false => Ok(()),
    }
}

fn config(table: &Item, context: &Context) -> Result<Config> {
    fn literal(item: &Item) -> Result<Value> {
        match &item.data {
            Data::Scalar(value) => Ok(value.clone()),
            Data::Text(snippet) => Ok(Value::Text(snippet.text.clone())),
            Data::List(items) => items
                .iter()
                .map(literal)
                .collect::<Result<_>>()
                .map(Value::List),
            Data::Table(_) => Err(item.expected("a knob's value")),
        }
    }
    let known = || context.knobs.iter().map(|knob| knob.text.as_str());
    let mut config = Config::default();
    for (key, item) in table.section("config")? {
        if known().all(|name| name != key.text) {
            return Err(Error::at(&key.span, format!("unknown knob `{}`", key.text))
                .with_help(suggest(&key.text, known())));
        }
        config.0.insert(key.text.clone(), literal(item)?);
    }
    Ok(config)
}
