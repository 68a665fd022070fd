//! T1's `KernelSpecification`.

use std::path::Path;

use super::json::Entry;
use super::{Draft, Table, list, quoted, tokens};
use crate::error::Result;
use crate::names;
use crate::program::Element;

/// The list by which expressions know the problem's sizes.
pub const PROBLEM_SIZE: &str = "ProblemSize";
const AXES: [&str; 3] = ["X", "Y", "Z"];
const TYPES: [(&str, Element); 15] = [
    ("half", Element::F16),
    ("bool", Element::U8),
    ("char", Element::I8),
    ("int8", Element::I8),
    ("uint8", Element::U8),
    ("int16", Element::I16),
    ("uint16", Element::U16),
    ("int32", Element::I32),
    ("int", Element::I32),
    ("uint32", Element::U32),
    ("uint", Element::U32),
    ("int64", Element::I64),
    ("uint64", Element::U64),
    ("float", Element::F32),
    ("double", Element::F64),
];

/// The tables that describe the kernel.
#[derive(Default)]
pub struct Tables {
    pub language: &'static str,
    pub arrays: Table,
    pub inputs: Table,
    pub main: Table,
    pub answers: Table,
    pub device: Table,
}

struct Converter<'a> {
    draft: &'a mut Draft,
    tables: Tables,
    /// Where the T1 file is, as seen from here and from the new file.
    folders: (&'a Path, &'a Path),
    /// The entries of `arguments`, `outputs`, `inouts` and `symbols`.
    lists: Vec<(&'static str, String)>,
    /// The terms of `shared_memory`.
    shared: Vec<String>,
}

/// What cannot be carried over is added to `todo`.
pub fn describe(
    spec: &Entry,
    draft: &mut Draft,
    path: &Path,
    folder: &Path,
    todo: &mut Vec<String>,
) -> Result<Tables> {
    let sizes = spec
        .get(PROBLEM_SIZE)
        .map(|sizes| sizes.entries())
        .unwrap_or_default();
    for (axis, size) in sizes.iter().enumerate() {
        let size = size.number().map_or_else(
            || quoted(&draft.of_lists(&size.expression())),
            |n| n.to_string(),
        );
        draft.sizes.push((format!("problem_size_{axis}"), size));
    }
    let mut converter = Converter {
        draft,
        tables: Tables::default(),
        folders: (path.parent().unwrap_or(path), folder),
        lists: Vec::new(),
        shared: Vec::new(),
    };
    let mut attempt =
        |step: Result<()>| todo.extend(step.err().map(|error| error.message().into()));
    attempt(converter.language(spec));
    attempt(converter.source(spec));
    let entries = |key| spec.get(key).map(|list| list.entries()).unwrap_or_default();
    let references = entries("ReferenceArguments");
    for (place, argument) in entries("Arguments").iter().enumerate() {
        attempt(converter.argument(argument, place, &references));
    }
    if let Some(unused) = references.get(converter.tables.answers.len()) {
        attempt(Err(unused.error(
            "not every reference has an argument as its `TargetName`",
        )));
    }
    for key in ["arguments", "outputs", "inouts", "symbols"] {
        let entries = converter.lists.iter().filter(|entry| entry.0 == key);
        let entries: Vec<_> = entries.map(|entry| entry.1.clone()).collect();
        if !entries.is_empty() {
            converter.set(key, list(entries));
        }
    }
    attempt(converter.geometry(spec));
    converter.thresholds(&references);
    // Sources written for Kernel Tuner set their own values for the knobs unless they see this.
    if !sizes.is_empty() {
        converter.set("defines", "{ kernel_tuner = 1 }".into());
    }
    Ok(converter.tables)
}

impl Draft {
    /// In a size a knob stands for the list of its values, and on its own for the largest.
    fn of_lists(&mut self, expression: &str) -> String {
        self.note(expression);
        let mut text = String::new();
        for token in tokens(expression) {
            let is_folded = ["max(", "min(", "len(", "sum("]
                .iter()
                .any(|call| text.trim_end().ends_with(call));
            match self.knobs.iter().find(|knob| knob.0 == token) {
                Some((_, values)) if is_folded && !expression.contains(',') => text += values,
                Some((_, values)) => text += &format!("max({values})"),
                None => text += token,
            }
        }
        truncated(text)
    }

    fn integer(&mut self, entry: &Entry) -> String {
        self.note(&entry.expression());
        truncated(entry.expression())
    }
}

/// The other tuners drop the fraction of a true division.
fn truncated(expression: String) -> String {
    match expression.replace("//", "").contains('/') {
        true => format!("int({expression})"),
        false => expression,
    }
}

fn grouped(expression: &str) -> String {
    if tokens(expression).count() > 1 {
        format!("({expression})")
    } else {
        expression.into()
    }
}

/// The element, and how many of it a vector type such as `float4` holds in memory.
fn element(entry: &Entry, language: &str) -> Result<(Element, usize)> {
    let name = entry.text()?.to_lowercase();
    let find = |name: &str| {
        TYPES
            .iter()
            .find(|known| known.0 == name)
            .map(|known| known.1)
    };
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    match (find(&name), find(scalar), name[scalar.len()..].parse()) {
        (Some(element), ..) => Ok((element, 1)),
        (None, Some(element), Ok(3)) if language == "opencl" => Ok((element, 4)),
        (None, Some(element), Ok(lanes @ (2 | 3 | 4 | 8 | 16))) => Ok((element, lanes)),
        _ => Err(entry.error(format_args!("the type `{name}` is not supported"))),
    }
}

impl Converter<'_> {
    fn set(&mut self, key: &str, value: String) {
        self.tables.main.push((key.into(), value));
    }

    fn language(&mut self, spec: &Entry) -> Result<()> {
        let given = spec.word("Language");
        let known = ["cuda", "opencl"].into_iter().find(|known| *known == given);
        self.tables.language = known.unwrap_or("cuda");
        self.set("language", quoted(self.tables.language));
        let id = |key| spec.get("Device")?.get(key)?.number();
        let device = match (id("PlatformId"), id("DeviceId")) {
            (Some(platform), device) if given == "opencl" => {
                Some(format!("{platform}:{}", device.unwrap_or(0.0)))
            }
            (_, device) => device.map(|device| device.to_string()),
        };
        self.tables
            .device
            .extend(device.map(|device| ("device".into(), quoted(&device))));
        known
            .map(drop)
            .ok_or_else(|| spec.error(format_args!("the language `{given}` is not supported")))
    }

    /// Kernel Tuner also looks one folder up.
    fn path(&self, entry: &Entry) -> Result<String> {
        let (name, (here, there)) = (entry.text()?, self.folders);
        let above = Path::new("..").join(&name);
        let is_above = !here.join(&name).exists() && here.join(&above).exists();
        Ok(quoted(
            &there
                .join(if is_above { above } else { name.into() })
                .to_string_lossy(),
        ))
    }

    fn source(&mut self, spec: &Entry) -> Result<()> {
        self.set("source", self.path(&spec.need("KernelFile")?)?);
        self.set("entry", quoted(&spec.need("KernelName")?.text()?));
        let options = spec
            .get("CompilerOptions")
            .map(|list| list.entries())
            .unwrap_or_default();
        let mut flags = Vec::new();
        for option in options {
            let literal = option.text()?.replace('{', "{{").replace('}', "}}");
            flags.extend(literal.split_whitespace().map(String::from));
        }
        if !flags.is_empty() {
            self.set("flags", list(flags));
        }
        Ok(())
    }

    fn argument(&mut self, argument: &Entry, place: usize, references: &[Entry]) -> Result<()> {
        let (element, lanes) = element(&argument.need("Type")?, self.tables.language)?;
        let memory = argument.word("MemoryType");
        let is_symbol = memory == "symbol"
            || argument.word("MemType") == "constant" && self.tables.language == "cuda";
        if memory == "scalar" {
            let value = argument.need("FillValue")?.expression();
            if lanes > 1 {
                return Err(argument.error("a vector type cannot be passed by value"));
            }
            self.draft.note(&value);
            self.lists
                .push(("arguments", format!("{element}({value})")));
            return Ok(());
        }
        let times = |size: String, factor: usize| {
            if factor == 1 {
                size
            } else {
                format!("{} * {factor}", grouped(&size))
            }
        };
        if memory == "local" {
            let bytes = times(
                self.draft.integer(&argument.need("Size")?),
                lanes * element.bytes(),
            );
            match self.tables.language {
                "opencl" => self.lists.push(("arguments", format!("local({bytes})"))),
                _ => self.shared.push(bytes),
            }
            return Ok(());
        }
        let given = argument
            .get("Name")
            .map_or(Ok(String::new()), |name| name.text())?;
        let name = self.array_name(&given, place);
        let size = match argument.need("Size") {
            Err(_) if is_symbol => "1".into(),
            size => self.draft.of_lists(&size?.expression()),
        };
        self.tables.arrays.push((
            name.clone(),
            quoted(&format!("{element}[{}]", times(size, lanes))),
        ));
        self.lists
            .extend((memory != "symbol").then(|| ("arguments", name.clone())));
        self.lists
            .extend(is_symbol.then(|| ("symbols", name.clone())));
        let is_target = |reference: &&Entry| {
            reference
                .get("TargetName")
                .is_some_and(|target| target.expression() == given)
        };
        let reference = references.iter().find(is_target);
        let is_output = reference.is_some()
            || argument.get("Output").and_then(|flag| flag.number()) == Some(1.0);
        // With no answer to compare, poison would only blame a kernel that leaves a border alone.
        match argument.word("AccessType").as_str() {
            "writeonly" if reference.is_some() => self.lists.push(("outputs", name.clone())),
            "readonly" if !is_output => {}
            _ if memory == "symbol" => {}
            _ => self.lists.push(("inouts", name.clone())),
        }
        if let Some(reference) = reference {
            let answer = self.fill(reference, element)?;
            self.tables.answers.push((name.clone(), answer));
        }
        let input = self.fill(argument, element)?;
        self.tables.inputs.push((name, input));
        Ok(())
    }

    fn array_name(&self, given: &str, place: usize) -> String {
        let name = names::identifier(given);
        let is_taken = self.draft.is_knob(&name)
            || self
                .draft
                .constants
                .iter()
                .any(|constant| constant.0 == name)
            || self.tables.arrays.iter().any(|array| array.0 == name);
        if given.is_empty() || is_taken {
            format!("argument_{place}")
        } else {
            name
        }
    }

    /// An entry of `[inputs]`.
    fn fill(&mut self, entry: &Entry, element: Element) -> Result<String> {
        let value = |default: &str| {
            entry
                .get("FillValue")
                .map_or(default.into(), |value| value.expression())
        };
        Ok(match entry.word("FillType").as_str() {
            "constant" | "uninitialized" | "" => {
                let value = quoted(&value("0"));
                self.draft.note(&value);
                format!("{{ min = {value}, max = {value} }}")
            }
            "random" => format!(
                "{{ min = 0, max = {} }}",
                quoted(&value(if element.is_float() { "1" } else { "100" }))
            ),
            "generator" => {
                let formula = entry.need("DataSource")?.expression();
                self.draft.note(&formula);
                format!("{{ cell = {} }}", quoted(&formula))
            }
            "binaryraw" => format!("{{ raw = {} }}", self.path(&entry.need("DataSource")?)?),
            other => {
                return Err(entry.error(format_args!(
                    "data of the kind `{other}` is not read or run; save it as an .npy file"
                )));
            }
        })
    }

    /// Where there is a `ProblemSize`, Kernel Tuner derives the grid from it and ignores `GlobalSize`.
    fn geometry(&mut self, spec: &Entry) -> Result<()> {
        let mut axes = |key| -> Result<Vec<String>> {
            let table = spec.need(key)?;
            Ok(AXES
                .map(|axis| {
                    table
                        .get(axis)
                        .map_or("1".into(), |extent| self.draft.integer(&extent))
                })
                .into())
        };
        let block = axes("LocalSize")?;
        let (key, grid) = if spec.get(PROBLEM_SIZE).is_some() {
            ("grid", self.divided_sizes(spec, &block))
        } else {
            let kind = Some(spec.word("GlobalSizeType")).filter(|kind| !kind.is_empty());
            let counts_threads = kind.as_deref().unwrap_or(self.tables.language) == "opencl";
            (
                if counts_threads { "threads" } else { "grid" },
                axes("GlobalSize")?,
            )
        };
        for (key, mut axes) in [("block", block), (key, grid)] {
            while axes.len() > 1 && axes.pop_if(|last| last == "1").is_some() {}
            self.set(key, list(axes));
        }
        let declared = spec
            .get("SharedMemory")
            .filter(|bytes| bytes.number() != Some(0.0) && self.tables.language == "cuda");
        self.shared
            .extend(declared.map(|bytes| self.draft.integer(&bytes)));
        if !self.shared.is_empty() {
            self.set("shared_memory", quoted(&self.shared.join(" + ")));
        }
        Ok(())
    }

    fn divided_sizes(&mut self, spec: &Entry, block: &[String]) -> Vec<String> {
        let mut grid = Vec::new();
        for axis in 0..self.draft.sizes.len().min(AXES.len()) {
            let given = spec
                .get(&format!("GridDiv{}", AXES[axis]))
                .map(|list| list.entries());
            let mut divisors: Vec<_> = given
                .iter()
                .flatten()
                .map(|entry| grouped(&self.draft.integer(entry)))
                .collect();
            divisors.extend(divisors.is_empty().then(|| block[axis].clone()));
            grid.push(format!(
                "ceil({} / {})",
                self.draft.sizes[axis].0,
                grouped(&divisors.join(" * "))
            ));
        }
        grid
    }

    /// The strictest threshold of each kind serves for all arrays.
    fn thresholds(&mut self, references: &[Entry]) {
        for (key, relative) in [("tolerance", true), ("absolute_tolerance", false)] {
            let of_kind = references
                .iter()
                .filter(|entry| entry.word("ValidationMethod").contains("relative") == relative);
            let thresholds = of_kind.filter_map(|entry| entry.get("ValidationThreshold")?.number());
            if let Some(least) = thresholds.reduce(f64::min) {
                self.set(key, format!("{least:?}"));
            }
        }
    }
}
