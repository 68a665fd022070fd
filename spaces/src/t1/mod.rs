//! T1, the problem format of KTT, Kernel Tuner and BAT, turned into a space file.
//!
//! Its Python expressions are carried over as text, for our own parser. A fault in the kernel's
//! description becomes a `todo`, so that the space can still be shown and the file mended.

mod json;
mod kernel;

use std::path::Path;

use self::json::Entry;
use crate::error::Result;
use crate::formula::{Constants, Scope};
use crate::syntax::{Snippet, Word, parse_expression};
use crate::{Error, Offer, SpaceFile, Value, names};

/// Whether text is JSON, which no TOML file can be.
pub(crate) fn is_json(text: &str) -> bool {
    text.trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('{')
}

/// The space file for a T1 file. Paths in it count from `folder`, as seen from the new file.
pub fn convert_t1(path: &Path, text: &str, folder: &Path) -> Result<String> {
    let within = |error: Error| {
        error
            .placed(None)
            .reworded(|cause| format!("{}: {cause}", path.display()))
    };
    let document = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| within(Error::new(format!("it is not valid JSON: {cause}"))))?;
    convert(&Entry::root(&document), path, folder).map_err(within)
}

fn convert(root: &Entry, path: &Path, folder: &Path) -> Result<String> {
    let space = root.get("ConfigurationSpace").ok_or_else(|| {
        Error::new("it has no `ConfigurationSpace`, so it is not a T1 problem file")
            .with_help("a file of results is read by `tune import`")
    })?;
    let mut draft = Draft::new(root, &space)?;
    let mut todo = Vec::new();
    let kernel = kernel::describe(
        &root.need("KernelSpecification")?,
        &mut draft,
        path,
        folder,
        &mut todo,
    )?;
    draft.conditions(&space)?;
    let render = |draft: &Draft, todo: &[String]| draft.render(path, &kernel, todo);
    if todo.is_empty()
        && let Err(error) = SpaceFile::parse(path, &render(&draft, &[]), &[])
    {
        todo.push(error.message().into());
    }
    let count = |draft: &Draft| {
        let file = SpaceFile::parse(path, &render(draft, &todo), &[]).ok()?;
        Some(
            file.search_space(Offer::default())
                .ok()?
                .candidates()
                .as_f64(),
        )
    };
    let search = search(root, || count(&draft))?;
    draft.search.extend(search);
    Ok(render(&draft, &todo))
}

/// Keys, each with its value as TOML.
type Table = Vec<(String, String)>;

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn list(entries: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let entries: Vec<_> = entries
        .into_iter()
        .map(|entry| quoted(entry.as_ref()))
        .collect();
    match entries.join(", ") {
        short if short.len() <= 80 => format!("[{short}]"),
        _ => format!("[\n    {},\n]", entries.join(",\n    ")),
    }
}

fn key(name: &str) -> String {
    if names::is_identifier(name) {
        name.into()
    } else {
        quoted(name)
    }
}

/// The identifiers in an expression, and everything between them.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let runs = text
        .as_bytes()
        .chunk_by(move |a, b| is_word(a) == is_word(b));
    runs.filter_map(|run| str::from_utf8(run).ok())
}

/// The parts of the space file that the kernel's description also draws on.
struct Draft {
    /// Each with the expression for its values.
    knobs: Vec<(String, String)>,
    sizes: Table,
    /// The numbers of `BenchmarkConfig`, each with whether an expression names it.
    constants: Vec<(String, Value, bool)>,
    search: Table,
}

impl Draft {
    fn new(root: &Entry, space: &Entry) -> Result<Self> {
        let given = root.get("BenchmarkConfig").map(|table| table.numbers());
        let mut draft = Self {
            knobs: Vec::new(),
            sizes: Vec::new(),
            constants: given
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value, false))
                .collect(),
            search: Vec::new(),
        };
        let parameters = space.need("TuningParameters")?.entries();
        for parameter in &parameters {
            let (name, values) = (parameter.need("Name")?, parameter.need("Values")?);
            let knob = (name.text()?, values.expression());
            names::check_macro(&Word {
                span: 0..0,
                text: knob.0.clone(),
            })
            .map_err(|error| error.reworded(|cause| name.remark(cause)))?;
            if draft.is_knob(&knob.0) {
                return Err(name.error(format!("there is already a parameter `{}`", knob.0)));
            }
            draft.constants.retain(|constant| constant.0 != knob.0);
            draft.knobs.push(knob);
        }
        for (parameter, (_, values)) in parameters.iter().zip(draft.knobs.clone()) {
            let place = parameter.need("Values")?;
            if draft
                .compile(&values, &[])
                .and_then(|formula| formula.evaluate(&[]))
                .map_err(|error| place.quoting(error))?
                == Value::List(Vec::new())
            {
                return Err(place.error("there are no values"));
            }
        }
        Ok(draft)
    }

    fn is_knob(&self, name: &str) -> bool {
        self.knobs.iter().any(|knob| knob.0 == name)
    }

    /// Keeps the constants that an expression names.
    fn note(&mut self, expression: &str) {
        for (name, _, used) in &mut self.constants {
            *used |= tokens(expression).any(|token| token == name);
        }
    }

    fn compile(
        &mut self,
        expression: &str,
        slots: &[(&str, usize)],
    ) -> Result<crate::formula::Formula> {
        self.note(expression);
        let constants: Constants = self
            .constants
            .iter()
            .map(|(name, value, _)| (name.clone(), value.clone()))
            .collect();
        Scope {
            constants: &constants,
            slots,
        }
        .compile(&parse_expression(&Snippet::loose(expression))?)
    }

    /// A condition's own list of parameters is often wrong, and is not needed.
    fn conditions(&mut self, space: &Entry) -> Result<()> {
        let names: Vec<_> = self.knobs.iter().map(|knob| knob.0.clone()).collect();
        let slots: Vec<_> = names
            .iter()
            .map(String::as_str)
            .chain([kernel::PROBLEM_SIZE])
            .zip(0..)
            .collect();
        let lists = ["Conditions", "Constraints", "Restrictions"].map(|key| space.get(key));
        let mut constraints = Vec::new();
        for condition in lists.iter().flatten().flat_map(Entry::entries) {
            let place = condition.get("Expression").unwrap_or(condition);
            let text = place.text()?;
            if !text.trim().is_empty() {
                self.compile(&text, &slots)
                    .map_err(|error| place.quoting(error))?;
                constraints.push(text);
            }
        }
        if !constraints.is_empty() {
            self.search.push(("constraints".into(), list(constraints)));
        }
        Ok(())
    }

    fn render(&self, path: &Path, kernel: &kernel::Tables, todo: &[String]) -> String {
        let used = self.constants.iter().filter(|constant| constant.2);
        let mut constants: Table = used
            .map(|(name, value, _)| (name.clone(), value.to_string()))
            .collect();
        if !self.sizes.is_empty() {
            constants.push((
                kernel::PROBLEM_SIZE.into(),
                list(self.sizes.iter().map(|size| &size.0)),
            ));
        }
        let params = self
            .knobs
            .iter()
            .map(|(name, values)| (name.clone(), quoted(values)))
            .collect();
        let mut main = kernel.main.clone();
        main.extend((!todo.is_empty()).then(|| ("todo".into(), list(todo))));
        let backend = format!("backend.{}", kernel.language);
        let tables: [(&str, &Table); 9] = [
            ("sizes", &self.sizes),
            ("constants", &constants),
            ("arrays", &kernel.arrays),
            ("inputs", &kernel.inputs),
            ("kernel", &main),
            ("kernel.reference.answers", &kernel.answers),
            ("params", &params),
            ("search", &self.search),
            (&backend, &kernel.device),
        ];
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut text = format!("name = {}\n", quoted(&names::identifier(&stem)));
        for (heading, table) in tables.into_iter().filter(|(_, table)| !table.is_empty()) {
            text += &format!("\n[{heading}]\n");
            text.extend(
                table
                    .iter()
                    .map(|(name, value)| format!("{} = {value}\n", key(name))),
            );
        }
        text
    }
}

/// Another tuner's own strategies give way to our default.
fn search(root: &Entry, count: impl Fn() -> Option<f64>) -> Result<Table> {
    let name = root
        .get("Search")
        .and_then(|search| search.get("Name")?.text().ok());
    let strategy = match name.unwrap_or_default().to_lowercase().as_str() {
        "deterministic" | "brute_force" => Some("exhaustive"),
        "random" | "random_sample" => Some("random"),
        _ => None,
    };
    let mut table = Table::from_iter(strategy.map(|name| ("strategy".into(), quoted(name))));
    let (mut trials, mut seconds) = (f64::INFINITY, f64::INFINITY);
    for budget in root.get("Budget").iter().flat_map(Entry::entries) {
        let (kind, amount) = (budget.need("Type")?, budget.need("BudgetValue")?);
        let value = amount.number().filter(|value| *value > 0.0);
        let value = value.ok_or_else(|| amount.error("expected a number above 0"))?;
        match kind.text()?.as_str() {
            "ConfigurationCount" => trials = trials.min(value),
            "ConfigurationFraction" => {
                trials = trials.min(count().map_or(trials, |count| count * value))
            }
            "TuningDuration" => seconds = seconds.min(value),
            other => return Err(kind.error(format!("unknown kind of budget `{other}`"))),
        }
    }
    table.extend(
        trials
            .is_finite()
            .then(|| ("budget".into(), (trials.ceil() as i64).to_string())),
    );
    table.extend(
        seconds
            .is_finite()
            .then(|| ("time".into(), format!("{seconds:?}"))),
    );
    Ok(table)
}
