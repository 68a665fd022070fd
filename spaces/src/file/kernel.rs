//! `[kernel]`: the user's own source, whose knobs arrive as macros.

use std::path::{Path, PathBuf};

use super::document::{Data, Item};
use super::own::Context;
use super::reference::{self, Reference};
use crate::error::Result;
use crate::program::{Array, Element};
use crate::syntax::{Snippet, Syntax, Word, parse_expression};
use crate::{Error, Expression, Template, Value, names, suggest};

const KEYS: [&str; 20] = [
    "source",
    "language",
    "entry",
    "arguments",
    "outputs",
    "inouts",
    "scratch",
    "block",
    "grid",
    "threads",
    "shared_memory",
    "symbols",
    "include",
    "depends",
    "flags",
    "defines",
    "reference",
    "tolerance",
    "absolute_tolerance",
    "todo",
];
pub(super) const LAUNCH_KEYS: [&str; 4] = ["block", "grid", "threads", "shared_memory"];
/// Each with its name and the endings of its files.
const LANGUAGES: [(Language, &str, &[&str]); 6] = [
    (Language::C, "c", &["c"]),
    (Language::Cpp, "c++", &["cpp", "cc", "cxx", "hpp"]),
    (Language::Cuda, "cuda", &["cu", "cuh"]),
    (Language::OpenCl, "opencl", &["cl", "opencl"]),
    (
        Language::Fortran,
        "fortran",
        &[
            "f90", "F90", "f95", "F95", "f03", "F03", "f08", "F08", "f", "F", "for",
        ],
    ),
    (Language::Hls, "hls", &[]),
];

/// What a kernel is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Cuda,
    OpenCl,
    Hls,
    Fortran,
}

impl Language {
    /// The backend that runs it.
    pub fn backend(self) -> &'static str {
        match self {
            Self::C | Self::Cpp | Self::Fortran => "cpu",
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Hls => "hls",
        }
    }

    /// Whether it is launched on a grid of threads.
    pub fn is_for_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::OpenCl)
    }

    pub(super) fn of_file(path: &Path) -> Option<Self> {
        let ending = path.extension()?.to_str()?;
        let known = LANGUAGES.iter().find(|known| known.2.contains(&ending));
        known.map(|known| known.0)
    }
}

/// A checked `[kernel]`.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// What it is written in.
    pub language: Language,
    /// Compiled as one, in this order.
    pub sources: Vec<PathBuf>,
    /// The function to call, which may have template arguments.
    pub entry: String,
    /// What it is called with.
    pub parameters: Vec<Parameter>,
    /// What it does with each of `[arrays]`.
    pub access: Vec<Access>,
    /// The threads of a block along each axis. Empty if not given.
    pub block: Vec<Expression>,
    /// The blocks along each axis, or the threads if `grid_counts_threads`.
    pub grid: Vec<Expression>,
    /// Whether `grid` is still to be divided by `block`, rounding up.
    pub grid_counts_threads: bool,
    /// Bytes of dynamic shared memory.
    pub shared_memory: Option<Expression>,
    /// The arrays that are copied to device variables of the same names.
    pub symbols: Vec<usize>,
    /// Where included files are looked for.
    pub include: Vec<PathBuf>,
    /// Further files and folders that results depend on.
    pub depends: Vec<PathBuf>,
    /// Further arguments for the compiler.
    pub flags: Vec<Template>,
    /// The macros besides the knobs.
    pub defines: Vec<(String, Expression)>,
    /// Where the right answer comes from.
    pub reference: Option<Reference>,
    /// What its formulas may not mean to say.
    pub(super) notes: Vec<Error>,
    /// The relative error to accept.
    pub tolerance: Option<f64>,
    /// An error that is accepted whatever the value.
    pub absolute_tolerance: Option<f64>,
    /// What a conversion left for the user to do. Until it is done, only the language is read.
    pub todo: Vec<String>,
}

/// One argument of the entry point.
#[derive(Clone, Debug)]
pub enum Parameter {
    /// One of `[arrays]`: a pointer, but for a scalar that is only read.
    Array(usize),
    /// A number, with its type if a cast gives one.
    Number(Expression, Option<Element>),
    /// This many bytes of OpenCL's local memory.
    Local(Expression),
    /// A vector or a structure, by value: each member, with its type.
    Members(Vec<(Expression, Element)>),
}

/// What a kernel does with an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reads it.
    Input,
    /// Writes it without reading it.
    Output,
    /// Reads and writes it.
    InOut,
    /// May leave anything in it.
    Scratch,
}

pub fn language(table: &Item) -> Result<Language> {
    table.allow_only(&KEYS, "[kernel]")?;
    let names = LANGUAGES.map(|known| known.1);
    if let Some(item) = table.get("language") {
        let given = item.text()?.to_lowercase().replace("cpp", "c++");
        let known = LANGUAGES.iter().find(|known| known.1 == given);
        return known.map(|known| known.0).ok_or_else(|| {
            item.error(format!("unknown language `{given}`"))
                .with_help(suggest(&given, names))
        });
    }
    let source = table.required("source", "[kernel]", "source = \"kernel.c\"")?;
    let last = table.each("source", Item::text)?.pop().unwrap_or_default();
    Language::of_file(Path::new(last)).ok_or_else(|| {
        source
            .error("the file's ending does not tell its language")
            .with_help(format!("set `language` to one of {}", names.join(", ")))
    })
}

/// `arrays` gain their roles if the reference is a program.
pub fn read(
    document: &Item,
    table: &Item,
    arrays: &mut Vec<Array>,
    context: &Context,
) -> Result<Kernel> {
    let language = language(table)?;
    context
        .knobs
        .iter()
        .try_for_each(|knob| names::check_macro(knob))?;
    let source = table.required("source", "[kernel]", "source = \"kernel.c\"")?;
    let sources = table.each("source", |item| context.path(item))?;
    if sources.is_empty() {
        return Err(source.error("name at least one file"));
    }
    let access = access(table, arrays)?;
    let parameters = parameters(table, arrays, language, context)?;
    let parameters =
        parameters.unwrap_or_else(|| (0..arrays.len()).map(Parameter::Array).collect());
    let tolerance = |item: &Item| {
        let number = item.evaluate(context.constants)?.as_number();
        number
            .filter(|x| *x >= 0.0)
            .ok_or_else(|| item.expected("a number of at least 0"))
    };
    let mut kernel = Kernel {
        language,
        sources,
        entry: entry(table.required("entry", "[kernel]", "entry = \"my_function\"")?)?,
        defines: defines(table, &parameters, context)?,
        parameters,
        access,
        symbols: table.each("symbols", |item| place(item, arrays))?,
        include: table.each("include", |item| context.path(item))?,
        depends: table.each("depends", |item| context.path(item))?,
        flags: table.each("flags", |item| context.template(item))?,
        tolerance: table.optional("tolerance", tolerance)?,
        absolute_tolerance: table.optional("absolute_tolerance", tolerance)?,
        ..Kernel::default()
    };
    launch(table, &mut kernel, context)?;
    kernel.reference = table.optional("reference", |item| {
        reference::read(document, item, &mut kernel, arrays, context)
    })?;
    Ok(kernel)
}

pub fn entry(item: &Item) -> Result<String> {
    let (text, allowed) = (item.text()?.trim(), |c: char| {
        c.is_ascii_alphanumeric() || "_:<>, ".contains(c)
    });
    match !text.is_empty() && text.chars().all(allowed) {
        true => Ok(text.into()),
        false => {
            Err(item.error("expected a function's name, such as `sweep` or `blas::axpy<TILE>`"))
        }
    }
}

fn place(item: &Item, arrays: &[Array]) -> Result<usize> {
    place_of(
        &Word {
            span: item.span.clone(),
            text: item.text()?.into(),
        },
        arrays,
    )
}

pub fn place_of(name: &Word, arrays: &[Array]) -> Result<usize> {
    let names = || arrays.iter().map(|array| array.name.as_str());
    names().position(|known| known == name.text).ok_or_else(|| {
        Error::at(&name.span, format!("`{}` is not in [arrays]", name.text))
            .with_help(suggest(&name.text, names()))
    })
}

fn access(table: &Item, arrays: &[Array]) -> Result<Vec<Access>> {
    let mut access = vec![Access::Input; arrays.len()];
    for (key, kind) in [
        ("outputs", Access::Output),
        ("inouts", Access::InOut),
        ("scratch", Access::Scratch),
    ] {
        for (item, place) in table.each(key, |item| Ok((item, place(item, arrays)?)))? {
            if std::mem::replace(&mut access[place], kind) != Access::Input {
                return Err(
                    item.error("this array is already among `outputs`, `inouts` and `scratch`")
                );
            }
        }
    }
    if access.iter().all(|kind| *kind == Access::Input) {
        return Err(table
            .error("[kernel] names no array that it writes")
            .with_help(
                "list them under `outputs`, or under `inouts` if the kernel also reads them",
            ));
    }
    Ok(access)
}

/// None if the table has no `arguments`.
pub(super) fn parameters(
    table: &Item,
    arrays: &[Array],
    language: Language,
    context: &Context,
) -> Result<Option<Vec<Parameter>>> {
    let all = || {
        table.each("arguments", |item| {
            parameter(item, arrays, language, context)
        })
    };
    table.get("arguments").map(|_| all()).transpose()
}

fn parameter(
    item: &Item,
    arrays: &[Array],
    language: Language,
    context: &Context,
) -> Result<Parameter> {
    if let Data::List(members) = &item.data {
        let member = |member: &Item| match parameter(member, arrays, language, context)? {
            Parameter::Number(value, Some(element)) => Ok((value, element)),
            _ => Err(member
                .error("each member of a vector or a structure needs its type")
                .with_help("write it as in \"f32(0.5)\" or \"i32(N)\"")),
        };
        return match language.is_for_gpu() && !members.is_empty() {
            true => members.iter().map(member).collect::<Result<_>>().map(Parameter::Members),
            false => Err(item.error("only a CUDA or OpenCL kernel takes a list, as the members of a vector or a structure")),
        };
    }
    let Data::Text(snippet) = &item.data else {
        return Ok(Parameter::Number(context.expression(item)?, None));
    };
    if let Ok(place) = place(item, arrays) {
        return Ok(Parameter::Array(place));
    }
    let node = parse_expression(snippet)?;
    match &node.syntax {
        Syntax::Call(name, arguments) if name.text == "local" && arguments.len() == 1 => {
            if language != Language::OpenCl {
                return Err(item
                    .error("only OpenCL has `local` arguments")
                    .with_help("CUDA takes `shared_memory`"));
            }
            let bytes = Item {
                span: item.span.clone(),
                data: Data::Text(Snippet::loose(&snippet.text.replacen("local", "", 1))),
            };
            let bytes = context.expression(&bytes);
            Ok(Parameter::Local(
                bytes.map_err(|error| error.placed(Some(item.span.clone())))?,
            ))
        }
        Syntax::Call(name, _) => Ok(Parameter::Number(
            context.expression(item)?,
            Element::named(&name.text),
        )),
        _ => Ok(Parameter::Number(context.expression(item)?, None)),
    }
}

/// A size that is passed as an argument is no macro, since the parameter may well have its name.
fn defines(
    table: &Item,
    parameters: &[Parameter],
    context: &Context,
) -> Result<Vec<(String, Expression)>> {
    let given = table.section("defines")?;
    let is_passed = |name: &str| {
        parameters.iter().any(|parameter| match parameter {
            Parameter::Members(members) => members
                .iter()
                .any(|(value, cast)| value.to_string() == format!("{cast}({name})")),
            Parameter::Number(value, None) => value.to_string() == name,
            Parameter::Number(value, Some(cast)) => value.to_string() == format!("{cast}({name})"),
            _ => false,
        })
    };
    let mut defines = Vec::new();
    for (name, value) in context.constants {
        if !(matches!(value, Value::List(_))
            || is_passed(name)
            || given.iter().any(|own| own.0.text == *name))
        {
            defines.push((name.clone(), name.parse()?));
        }
    }
    for (key, item) in given {
        names::check_macro(key)?;
        if context.knobs.iter().any(|knob| knob.text == key.text) {
            return Err(Error::at(
                &key.span,
                format!("`{}` is already a knob", key.text),
            ));
        }
        defines.push((key.text.clone(), context.expression(item)?));
    }
    Ok(defines)
}

pub(super) fn launch(table: &Item, kernel: &mut Kernel, context: &Context) -> Result<()> {
    if let Some(item) = table
        .get("symbols")
        .filter(|_| kernel.language != Language::Cuda)
    {
        return Err(item.error("only CUDA has `symbols`"));
    }
    if !kernel.language.is_for_gpu() {
        return match LAUNCH_KEYS
            .iter()
            .find_map(|key| Some((key, table.get(key)?)))
        {
            Some((key, item)) => Err(item.error(format!("`{key}` is for CUDA and OpenCL kernels"))),
            None => Ok(()),
        };
    }
    let axes = |key: &str| match (
        table.each(key, |item| context.expression(item))?,
        table.get(key),
    ) {
        (axes, Some(item)) if !(1..=3).contains(&axes.len()) => {
            Err(item.error("expected one to three axes"))
        }
        (axes, _) => Ok(axes),
    };
    kernel.grid_counts_threads = table.get("threads").is_some();
    if kernel.grid_counts_threads == table.get("grid").is_some() {
        return Err(table
            .error("a GPU kernel has either `grid` or `threads`")
            .with_help(
                "`grid` counts the blocks along each axis, and `threads` counts all threads",
            ));
    }
    kernel.grid = axes(if kernel.grid_counts_threads {
        "threads"
    } else {
        "grid"
    })?;
    if kernel.language == Language::Cuda || !kernel.grid_counts_threads {
        table.required("block", "[kernel]", "block = [\"block_x\", \"block_y\"]")?;
    }
    kernel.block = axes("block")?;
    kernel.shared_memory = table.optional("shared_memory", |item| context.expression(item))?;
    if kernel.language == Language::OpenCl {
        kernel
            .parameters
            .extend(kernel.shared_memory.take().map(Parameter::Local));
    }
    Ok(())
}
