//! A configuration's source, and the folder in which it is built.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Files};

const C_ENDINGS: [&str; 5] = [".c", ".h", ".cpp", ".cu", ".cl"];

/// The file that holds a `[kernel]`'s macros, whose values are the user's and count as they are.
pub(crate) const MACROS: &str = "tune-macros.h";
/// The file that holds the model's seconds, where those are a candidate's result.
const ESTIMATE: &str = "tune-estimate.txt";

/// A short hash of a value, for keys.
pub fn fingerprint(value: &impl Serialize) -> String {
    let mut hasher = blake3::Hasher::new();
    serde_json::to_writer(&mut hasher, value).expect("keys are plain data");
    hasher.finalize().to_hex()[..32].to_owned()
}

/// Everything needed to build and run one configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Its source, with anything else that a configuration decides, such as launch geometry.
    pub files: Files,
    /// The names of those that have no part in its figures, such as a test bench.
    pub aids: Vec<String>,
    /// The memory that it allocates beyond the caller's arrays.
    pub extra_bytes: u64,
}

impl Candidate {
    /// One whose files all count.
    pub fn new(files: Files, extra_bytes: u64) -> Self {
        Self {
            files,
            aids: Vec::new(),
            extra_bytes,
        }
    }

    /// The same with the model's seconds as its result, so that a changed model changes the candidate.
    pub(crate) fn estimated(mut self, seconds: f64) -> Self {
        self.files
            .push((ESTIMATE.to_owned(), format!("{seconds:e}\n")));
        self
    }

    /// What [`Self::estimated`] gave it.
    pub(crate) fn estimate(&self) -> Option<f64> {
        self.file(ESTIMATE)?.trim().parse().ok()
    }

    pub(crate) fn file(&self, name: &str) -> Option<&str> {
        Some(&self.files.iter().find(|file| file.0 == name)?.1)
    }

    /// A record that its plan has put among its files.
    pub(crate) fn record<T: DeserializeOwned>(&self, name: &str) -> T {
        let record = self
            .file(name)
            .and_then(|text| serde_json::from_str(text).ok());
        record.expect("the plan wrote it")
    }

    /// Equal for candidates that need timing only once, whichever build of `tune` made them. It is
    /// stored, so the way that it is worked out never changes.
    pub fn hash(&self) -> String {
        let counted = self
            .files
            .iter()
            .filter(|(name, _)| !self.aids.contains(name));
        fingerprint(&Vec::from_iter(counted.map(|(name, text)| {
            let is_generated = name != MACROS && C_ENDINGS.iter().any(|end| name.ends_with(end));
            (
                name,
                if is_generated {
                    Cow::Owned(bare(text))
                } else {
                    Cow::Borrowed(text)
                },
            )
        })))
    }

    /// Writes its files to a new folder.
    pub fn place(self, folder: PathBuf) -> Result<BuildDir, Error> {
        let write = || {
            std::fs::create_dir(&folder)?;
            self.files
                .iter()
                .try_for_each(|(name, text)| std::fs::write(folder.join(name), text))
        };
        write().map_err(|cause| {
            Error::Failed(format!("cannot write to {}: {cause}", folder.display()))
        })?;
        Ok(BuildDir {
            candidate: self,
            folder,
        })
    }
}

impl From<codegen::Library> for Candidate {
    fn from(library: codegen::Library) -> Self {
        Self::new(library.files, library.extra_bytes)
    }
}

/// Generated C without its comments, indentation and blank lines.
fn bare(source: &str) -> String {
    static COMMENT_OR_TEXT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"/\*(?s:.*?)\*/|//.*|"(?:\\.|[^"\\\n])*""#).expect("it is valid")
    });
    let (mut code, mut copied) = (String::new(), 0);
    for comment in COMMENT_OR_TEXT
        .find_iter(source)
        .filter(|found| found.as_str().starts_with('/'))
    {
        code.extend([source[copied..comment.start()].trim_end_matches(' '), " "]);
        copied = comment.end();
    }
    code += &source[copied..];
    let lines = code.lines().map(|line| line.trim_end_matches('\\').trim());
    Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n")
}

/// A candidate and its folder, which goes when this is dropped.
#[derive(Debug)]
pub struct BuildDir {
    /// What the folder was given.
    pub candidate: Candidate,
    /// Never the path of an earlier one.
    pub folder: PathBuf,
}

impl Drop for BuildDir {
    fn drop(&mut self) {
        // What stays goes with the worker's scratch folder.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(source: &str) -> String {
        Candidate::new(vec![("k.c".into(), source.into())], 0).hash()
    }

    #[test]
    fn comments_and_indentation_do_not_count_but_strings_do() {
        let plain = hash("int x = 1;\nputs(\"/* a */\");");
        assert_eq!(
            hash("/* it's\n \"new\" */\n\n  int x = 1; // one\nputs(\"/* a */\");\n"),
            plain
        );
        assert_ne!(hash("int x = 2;\nputs(\"/* a */\");"), plain);
        assert_ne!(hash("int x = 1;\nputs(\"/* b */\");"), plain);
    }
}
