//! A `[program]` whose `source` is the user's C.

use std::collections::BTreeMap;
use std::path::Path;

use super::document::{Data, Item};
use super::{FORMULA_KEYS, Override, arrays};
use crate::c::{self, Preprocessed, Request, Sources, Translation};
use crate::data::{Argument, Input, Meaning};
use crate::error::Result;
use crate::formula::Constants;
use crate::program::loops::{Binding, Signature};
use crate::program::{Array, Program, Role};
use crate::python::Calling;
use crate::syntax::Word;
use crate::{Error, Value, names, suggest};

const KEYS: [&str; 4] = ["source", "entry", "include", "defines"];

/// What the command line says about a C file that has no space file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceOptions {
    /// The function to tune.
    pub entry: Option<String>,
    /// Where included files are looked for.
    pub include: Vec<std::path::PathBuf>,
    /// Macros, each as `NAME` or `NAME=TEXT`.
    pub defines: Vec<String>,
}

/// What a space file keeps of its function.
#[derive(Debug)]
pub struct Function {
    pub preprocessed: Preprocessed,
    /// What [`super::Identity`] takes from it.
    pub canonical: String,
    /// `None` for C.
    pub calling: Option<Calling>,
}

impl Function {
    /// Whether its functions have this word.
    pub fn mentions(&self, name: &str) -> bool {
        self.canonical.split_whitespace().any(|word| word == name)
    }
}

/// The space file that a C file stands for.
pub fn implied_text(path: &Path, overrides: &[Override], options: &SourceOptions) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let sizes = BTreeMap::from_iter(overrides.iter().map(|set| (&set.name, set.value)));
    let key = |name: &str| {
        if names::is_identifier(name) {
            name.into()
        } else {
            quoted(name)
        }
    };
    let mut text = String::from("[sizes]\n");
    text.extend(
        sizes
            .iter()
            .map(|(name, size)| format!("{} = {size}\n", key(name))),
    );
    text += &format!(
        "\n[program]\nsource = {}\n",
        quoted(&path.file_name().unwrap_or_default().to_string_lossy())
    );
    text.extend(
        options
            .entry
            .iter()
            .map(|entry| format!("entry = {}\n", quoted(entry))),
    );
    if !options.include.is_empty() {
        let absolute = |folder| std::path::absolute(folder).unwrap_or_default();
        let folders = options
            .include
            .iter()
            .map(|folder| quoted(&absolute(folder).to_string_lossy()));
        text += &format!("include = [{}]\n", Vec::from_iter(folders).join(", "));
    }
    let defines = BTreeMap::from_iter(
        options
            .defines
            .iter()
            .map(|it| it.split_once('=').unwrap_or((it, "1"))),
    );
    if !defines.is_empty() {
        let defines = defines
            .iter()
            .map(|(name, text)| format!("{} = {{ text = {} }}", key(name), quoted(text)));
        text += &format!("defines = {{ {} }}\n", Vec::from_iter(defines).join(", "));
    }
    text
}

/// Whether a `[program]` is C. Refuses one that mixes the keys of C and of formulas.
pub fn is_meant(table: &Item) -> Result<bool> {
    table.allow_only(&[&FORMULA_KEYS[..], &KEYS].concat(), "[program]")?;
    let is_c = table.get("source").is_some();
    let mut keys = table.entries()?.iter().map(|entry| &entry.0);
    let Some(stray) = keys.find(|key| KEYS.contains(&key.text.as_str()) != is_c) else {
        return Ok(is_c);
    };
    let cause = if is_c {
        "is for formulas, and this [program] has a `source`"
    } else {
        "goes with a `source`"
    };
    Err(Error::at(&stray.span, format!("`{}` {cause}", stray.text)))
}

/// `earlier` is used in place of the sources if it holds at these sizes.
pub fn read(
    document: &Item,
    table: &Item,
    constants: &Constants,
    folder: &Path,
    earlier: Option<&Preprocessed>,
) -> Result<(Program, Vec<Argument>, Function)> {
    let sources = sources(table, constants, folder)?;
    let preprocessed = match earlier.filter(|it| it.holds_for(&sources)) {
        Some(earlier) => earlier.clone(),
        None => Preprocessed::of(&sources)?,
    };
    let mut fillers: Vec<Word> = Vec::new();
    for (key, item) in document.section("inputs")? {
        let filler = filler(key, item).map(word).transpose()?;
        fillers.extend(filler.filter(|new| fillers.iter().all(|it| it.text != new.text)));
    }
    let request = Request {
        entry: entry(table)?,
        fillers,
        constants,
        numbers: &sources.numbers,
        declared: arrays::declare_for_function(document, constants)?,
    };
    let translation = c::translate(&preprocessed, &request)?;
    let arguments = arguments(document, &translation, constants, folder)?;
    Ok((
        translation.program,
        arguments,
        Function {
            preprocessed,
            canonical: translation.canonical,
            calling: None,
        },
    ))
}

fn word(item: &Item) -> Result<Word> {
    Ok(Word {
        span: item.span.clone(),
        text: item.text()?.into(),
    })
}

pub fn entry(table: &Item) -> Result<Option<Word>> {
    table.optional("entry", word)
}

fn sources(table: &Item, constants: &Constants, folder: &Path) -> Result<Sources> {
    let path = |item: &Item| {
        let text = item.text()?;
        Ok(folder.join(text.strip_prefix("{dir}/").unwrap_or(text)))
    };
    let file = |item: &Item| {
        match path(item)? {
        path if path
            .extension()
            .is_some_and(|ending| ending == "c" || ending == "h") =>
        {
            Ok(path)
        }
        _ => Err(item
            .error("a [program]'s `source` is C, in files that end in `.c` or `.h`, or one file of Python")
            .with_help("a [kernel] takes C++, CUDA and OpenCL")),
    }
    };
    let mut sources = Sources {
        files: table.each("source", file)?,
        include: table.each("include", path)?,
        defines: BTreeMap::new(),
        numbers: constants
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), literal(value)?)))
            .collect(),
    };
    if sources.files.is_empty() {
        return Err(table.error("`source` names no file"));
    }
    for (key, item) in table.section("defines")? {
        names::check_macro(key)?;
        sources.numbers.remove(&key.text);
        let (text, follows_sizes) = match &item.data {
            Data::Table(_) => {
                item.allow_only(&["text"], "a macro")?;
                (
                    item.required("text", "a macro", "text = \"float\"")?
                        .text()?
                        .to_owned(),
                    false,
                )
            }
            _ => match item.evaluate(constants).map_err(|error| {
                error.with_help("for a macro that is no number, write `{ text = \"float\" }`")
            })? {
                Value::Text(text) => (text, false),
                value => (
                    literal(&value).ok_or_else(|| item.expected("a number or text"))?,
                    item.evaluate(&Constants::new()).is_err(),
                ),
            },
        };
        if text.contains(['\n', '\0']) {
            return Err(item.error("a macro is one line of text"));
        }
        if follows_sizes {
            &mut sources.numbers
        } else {
            &mut sources.defines
        }
        .insert(key.text.clone(), text);
    }
    Ok(sources)
}

fn literal(value: &Value) -> Option<String> {
    match value {
        Value::Bool(on) => Some(u8::from(*on).to_string()),
        Value::Int(n) => Some(n.to_string()),
        Value::Float(x) if x.is_finite() => Some(format!("{x:?}")),
        _ => None,
    }
}

/// The name of the function that an entry of `[inputs]` gives, for one array or for all.
fn filler<'a>(key: &Word, item: &'a Item) -> Option<&'a Item> {
    item.get("function")
        .or((key.text == "function" && item.text().is_ok()).then_some(item))
}

fn arguments(
    document: &Item,
    translation: &Translation,
    constants: &Constants,
    folder: &Path,
) -> Result<Vec<Argument>> {
    let Translation {
        program,
        spellings,
        truths,
        ..
    } = translation;
    let fillers = program.loops.iter().flat_map(|it| &it.original.fillers);
    let fills = |name: &str, array: usize| {
        let takes = |it: &Signature| {
            it.parameters.iter().any(|it| {
                it.binding == Binding::Pointer(array) && !it.declaration.starts_with("const ")
            })
        };
        fillers.clone().any(|it| it.name == name && takes(it))
    };
    let usual = |(number, array): (usize, &Array)| Argument {
        name: array.name.clone(),
        element: array.element,
        shape: array.shape.clone(),
        written: array.role != Role::Input,
        meaning: Meaning::Numbers,
        input: if truths.contains(&number) {
            Input::Integers { min: 0, max: 1 }
        } else {
            Input::usual(array.element)
        },
    };
    let mut arguments = Vec::from_iter(program.arrays.iter().enumerate().map(usual));
    let (for_all, for_one): (Vec<_>, Vec<_>) = document
        .section("inputs")?
        .iter()
        .partition(|(key, item)| key.text == "function" && item.text().is_ok());
    for (_, item) in for_all {
        let (name, mut fills_any) = (item.text()?, false);
        for (_, argument) in arguments
            .iter_mut()
            .enumerate()
            .filter(|it| fills(name, it.0))
        {
            (argument.input, fills_any) = (Input::Function(name.into()), true);
        }
        if !fills_any {
            return Err(item.error(format!("`{name}` takes no array that it could fill")));
        }
    }
    for (key, item) in for_one {
        let named = spellings
            .iter()
            .position(|it| *it == key.text)
            .or(arguments.iter().position(|it| it.name == key.text));
        let array = named.ok_or_else(|| {
            Error::at(
                &key.span,
                format!("`{}` is no array of the function", key.text),
            )
            .with_help(suggest(&key.text, spellings.iter().map(String::as_str)))
        })?;
        arguments[array].input = match item.get("function") {
            None => arrays::input(item, arguments[array].element, constants, folder)?,
            Some(function) => {
                item.allow_only(&["function"], "an input that a function fills")?;
                let name = function.text()?;
                if !fills(name, array) {
                    return Err(function.error(format!(
                        "`{name}` has no parameter `{}` through which it could fill that",
                        spellings[array]
                    )));
                }
                Input::Function(name.into())
            }
        };
    }
    Ok(arguments)
}
