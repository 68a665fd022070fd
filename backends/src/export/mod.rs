//! What the exported projects of all targets have in common.

mod originals;
mod self_test;

use codegen::abi::Abi;
use codegen::{Files, Library, add_missing};
use spaces::{Config, SpaceFile};

pub(crate) use self::originals::original_rules;
pub use self::originals::{reference_endings, rules_for};
pub(crate) use self::self_test::{SelfTest, array_bytes};

/// A project that builds without `tune`.
#[derive(Clone, Debug)]
pub struct Export {
    /// Each with its name.
    pub files: Files,
    /// Only a `[program]` has one.
    pub linkage: Option<Linkage>,
}

/// What other languages and build systems need to know of an exported library.
#[derive(Clone, Debug)]
pub struct Linkage {
    /// Its interface.
    pub abi: Abi,
    /// The file that defines the exported functions.
    pub host_file: String,
    /// Each has a self-test: `STEM_test.c`, with `STEM_plain` and `STEM_perturbed`.
    pub tests: Vec<String>,
    /// How it is made.
    pub build: Build,
}

/// How an exported library is made.
#[derive(Clone, Debug, PartialEq)]
pub enum Build {
    /// By a C compiler alone, which any build system can run.
    Compiler {
        /// The program and its first arguments.
        command: Vec<String>,
        /// Those of the tuning.
        flags: Vec<String>,
        /// The library's files.
        sources: Vec<String>,
    },
    /// By the Makefile, which knows the target's own tools.
    Make {
        /// Whether it makes an archive, and no shared library.
        is_static: bool,
        /// Whether a program that is running already can load the library and call it.
        is_loadable: bool,
    },
}

impl From<Files> for Export {
    fn from(files: Files) -> Self {
        Self {
            files,
            linkage: None,
        }
    }
}

impl Export {
    /// A library, headed by what it was generated for, with `more` files: its self-test, and what builds both.
    pub(crate) fn of_library(
        file: &SpaceFile,
        config: &Config,
        library: Library,
        more: Files,
        build: Build,
    ) -> Self {
        let Library { mut files, abi, .. } = library;
        files[0].1 = heading(file, config) + &files[0].1;
        add_missing(&mut files, more);
        let linkage = Linkage {
            host_file: files[0].0.clone(),
            tests: vec![abi.name().to_owned()],
            abi,
            build,
        };
        Self {
            files,
            linkage: Some(linkage),
        }
    }
}

/// Comment lines that say what a source was generated for.
pub(crate) fn heading(file: &SpaceFile, config: &Config) -> String {
    // JSON has no line breaks, so no value can end the comment.
    let (sizes, config) = (serde_json::json!(file.sizes), serde_json::json!(config));
    format!("// Sizes: {sizes}\n// Configuration: {config}\n")
}

/// Words that reach the compiler as they are, through both make and the shell.
pub fn make_words(words: &[String]) -> String {
    let quote = |word: &String| match word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=+.,/:".contains(c))
    {
        true if !word.is_empty() => word.clone(),
        _ => shlex::try_quote(word)
            .expect("control characters were refused")
            .into_owned(),
    };
    words
        .iter()
        .map(quote)
        .collect::<Vec<_>>()
        .join(" ")
        .replace('$', "$$")
        .replace('#', "$(HASH)")
}
