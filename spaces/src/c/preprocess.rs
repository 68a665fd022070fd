//! Running the user's preprocessor, and keeping what it makes of the user's own files.
//!
//! A size or a constant is defined as itself (`-DN=N`). So `#ifndef N` sees it, a parameter of the same
//! name is unharmed, and one text serves every size. Only a name that `#if` tests is given its value.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::tokens::{Marker, words};
use crate::error::Result;
use crate::{Error, limits};

const STANDARD_HEADERS: &str = "assert.h ctype.h errno.h float.h inttypes.h limits.h math.h stdarg.h stdbool.h stddef.h \
    stdint.h stdio.h stdlib.h string.h time.h";

/// What to preprocess.
pub struct Sources {
    /// Compiled as one, in this order.
    pub files: Vec<PathBuf>,
    pub include: Vec<PathBuf>,
    /// Macros that are the same at every size, with their texts.
    pub defines: BTreeMap<String, String>,
    /// Sizes, constants and macros that follow from them, each with its value as a C literal.
    pub numbers: BTreeMap<String, String>,
}

/// A user's C after the preprocessor. With it, a space file can be read where the sources are not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preprocessed {
    /// With line markers, and without the text of system headers.
    pub(super) text: String,
    /// The user's files by name, which messages quote.
    pub(super) files: BTreeMap<String, String>,
    /// Definitions such as `_GNU_SOURCE`, which choose what system headers declare.
    pub(super) features: Vec<(String, String)>,
    pub(super) headers: Vec<Header>,
    /// The numbers that `#if` tested, at which alone the text holds.
    tested: BTreeMap<String, String>,
}

/// A system header that the user includes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Header {
    pub name: String,
    /// The words that it shares with the user's text. `None` for a header that every compiler has.
    pub shared: Option<BTreeSet<String>>,
}

impl Preprocessed {
    /// Of Python, which needs no preprocessor.
    pub(crate) fn of_one_file(name: String, text: String) -> Self {
        Self {
            files: [(name, text)].into(),
            ..Self::default()
        }
    }

    /// The name and the text that [`Self::of_one_file`] was given.
    pub(crate) fn only_file(&self) -> (&str, &str) {
        self.files
            .first_key_value()
            .map_or(("", ""), |(name, text)| (name, text))
    }

    /// Whether the preprocessor would give the same for these numbers.
    pub(crate) fn holds_for(&self, sources: &Sources) -> bool {
        let mut tested = self.tested.iter();
        tested.all(|(name, value)| sources.numbers.get(name) == Some(value))
    }

    /// Whether any of the user's files has this word.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        let mut texts = self.files.values();
        texts.any(|text| words(text).any(|word| word == name))
    }

    pub(crate) fn of(sources: &Sources) -> Result<Self> {
        let mut tested = BTreeMap::new();
        loop {
            let (output, warnings, succeeded) = run(sources, &tested)?;
            let undefined = warnings.lines().filter(|line| line.contains("-Wundef"));
            let named: BTreeSet<&str> = undefined
                .filter_map(|line| line.split_once("warning:")?.1.split(['"', '\'']).nth(1))
                .collect();
            let count = tested.len();
            let numbers = sources.numbers.clone().into_iter();
            tested.extend(numbers.filter(|(name, _)| named.contains(name.as_str())));
            if tested.len() > count {
                continue;
            }
            if !succeeded {
                return Err(failure(&warnings));
            }
            return Ok(Self {
                tested,
                ..Self::sift(&output, sources)?
            });
        }
    }

    fn sift(output: &str, sources: &Sources) -> Result<Self> {
        let mut sifted = Self::default();
        let mut foreign = BTreeSet::new();
        let (mut file, mut line, mut is_own) = (String::new(), 0, false);
        let mut included = None;
        for text in output.lines() {
            if let Some(marker) = Marker::read(text) {
                if marker.enters_system_header || marker.file.starts_with('<') {
                    foreign.insert(marker.file.clone());
                }
                if let Some(name) = included.take_if(|_| marker.enters)
                    && marker.enters_system_header
                {
                    let is_standard = STANDARD_HEADERS.split(' ').any(|known| known == name);
                    let shared = (!is_standard).then(BTreeSet::new);
                    sifted.headers.push(Header { name, shared });
                }
                (is_own, line) = (!foreign.contains(&marker.file), marker.line);
                file = marker.file;
                if is_own {
                    sifted.text.extend([text, "\n"]);
                    sifted.files.entry(file.clone()).or_insert_with(|| {
                        let is_plain = std::fs::metadata(&file)
                            .is_ok_and(|it| it.is_file() && it.len() <= limits::FILE_BYTES as u64);
                        let bytes = is_plain
                            .then(|| std::fs::read(&file).ok())
                            .flatten()
                            .unwrap_or_default();
                        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
                    });
                }
                continue;
            }
            if !is_own {
                included = None;
                let header = sifted.headers.last_mut();
                if let Some(shared) = header.and_then(|header| header.shared.as_mut()) {
                    shared.extend(words(text).map(String::from));
                }
                continue;
            }
            if let Some(rest) = text.strip_prefix("#include ") {
                included = rest.split(['<', '>', '"']).nth(1).map(String::from);
            } else if let Some(rest) = text.strip_prefix("#define ") {
                let (name, value) = rest.split_once(' ').unwrap_or((rest, ""));
                if sources.numbers.contains_key(name) {
                    return Err(Error::new(format!(
                        "{file}:{line}:1: this defines `{name}`, so the value that it is given would have no effect"
                    ))
                    .with_help(format!("put the definition between `#ifndef {name}` and `#endif`")));
                }
                if name.starts_with('_') && name.ends_with("_SOURCE") {
                    sifted.features.push((name.into(), value.into()));
                }
            } else if !text.starts_with("#undef ") {
                sifted.text += text;
            }
            sifted.text.push('\n');
            line += 1;
        }
        if sifted.text.len() > limits::FILE_BYTES {
            return Err(Error::new(format!(
                "the C source is larger than {} MiB after the preprocessor, without system headers",
                limits::FILE_BYTES >> 20
            )));
        }
        let used = BTreeSet::from_iter(words(&sifted.text));
        for shared in sifted.headers.iter_mut().flat_map(|it| &mut it.shared) {
            shared.retain(|word| used.contains(word.as_str()));
        }
        Ok(sifted)
    }
}

/// Its output, its warnings, and whether it succeeded.
fn run(sources: &Sources, tested: &BTreeMap<String, String>) -> Result<(String, String, bool)> {
    let mut input = String::new();
    for file in &sources.files {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot read {}: {cause}", file.display()))
        };
        let about = std::fs::metadata(file).map_err(|cause| unreadable(&cause))?;
        let name = file.to_str().filter(|name| !name.contains(['"', '\n']));
        match name {
            _ if !about.is_file() => return Err(unreadable(&"it is not a plain file")),
            None => return Err(unreadable(&"`#include` cannot spell its name")),
            Some(name) => input += &format!("#include \"{name}\"\n"),
        }
    }
    let compiler = std::env::var("CC").unwrap_or_default();
    let mut compiler = compiler.split_whitespace();
    let name = compiler.next().unwrap_or("cc");
    let mut command = Command::new(name);
    command.args(compiler).env("LC_ALL", "C");
    command.args(["-E", "-dD", "-dI", "-Wundef", "-x", "c"]);
    for folder in &sources.include {
        // As one word, since a word of its own could be an option or a file of them.
        command.arg(format!("-I{}", Path::new(".").join(folder).display()));
    }
    let numbers = sources.numbers.keys();
    let numbers = numbers.map(|name| (name, tested.get(name).unwrap_or(name)));
    for (name, text) in numbers.chain(&sources.defines) {
        command.arg(format!("-D{name}={text}"));
    }
    command.arg("-").stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = command.spawn().and_then(|mut child| {
        // A compiler that ends without reading says why itself.
        let _ = child
            .stdin
            .take()
            .map(|mut to| to.write_all(input.as_bytes()));
        child.wait_with_output()
    });
    let output = output.map_err(|cause| {
        Error::new(format!("cannot run the C preprocessor `{name}`: {cause}"))
            .with_help("install gcc or clang, or name a compiler in `CC`")
    })?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok((
        text(&output.stdout),
        text(&output.stderr),
        output.status.success(),
    ))
}

fn failure(warnings: &str) -> Error {
    let mut lines = warnings.lines();
    let cause = lines.clone().find(|line| line.contains("error"));
    let cause = cause.or(lines.next()).unwrap_or("it gave no reason");
    let error = Error::new(format!("the C preprocessor failed: {cause}"));
    match cause.contains("No such file") || cause.contains("not found") {
        true => error.with_help("name the header's folder with `-I`, or in `include`"),
        false => error,
    }
}
