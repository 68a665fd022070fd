//! Preprocessed text as tokens, each of which knows where the user wrote it.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use miette::NamedSource;
use regex::Regex;

use super::Preprocessed;
use crate::Error;
use crate::error::Origin;
use crate::program::loops::Place;

/// How far ahead in the user's line a token is looked for, past a macro's name and arguments.
const LOOK_AHEAD: usize = 64;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"//.*|/\*(?s:.*?)\*/",
        r#"(?:u8|[LuU])?(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"#,
        r"\.?[0-9](?:[eEpP][-+]|[0-9A-Za-z_.])*",
        r"[0-9A-Za-z_$[^\x00-\x7f]]+",
        r"\.\.\.|<<=?|>>=?|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S",
    ];
    Regex::new(&kinds.join("|")).expect("the pattern is valid")
});

/// The number of a token.
pub type At = usize;

pub struct Token {
    pub text: String,
    /// Whether space stood before it.
    pub is_spaced: bool,
    /// From 1.
    pub line: usize,
    file: usize,
    /// Its bytes in the file, or those of the macro that it came from.
    span: Range<usize>,
}

/// The tokens of the user's own files.
#[derive(Default)]
pub struct Tokens {
    pub all: Vec<Token>,
    /// The tokens that follow a `#pragma scop`.
    pub scops: Vec<At>,
    files: Vec<File>,
}

struct File {
    name: Arc<str>,
    origin: Origin,
    line_starts: Vec<usize>,
    /// The bytes of each token as it was written.
    written: Vec<Range<usize>>,
}

/// A line such as `# 12 "relax.c" 1`.
pub struct Marker {
    pub line: usize,
    pub file: String,
    pub enters: bool,
    pub enters_system_header: bool,
}

impl Marker {
    pub fn read(text: &str) -> Option<Self> {
        let (line, rest) = text.strip_prefix("# ")?.split_once(" \"")?;
        let (file, flags) = rest.rsplit_once('"')?;
        Some(Self {
            line: line.parse::<u32>().ok()? as usize,
            file: file.trim_start_matches("./").replace("\\\\", "\\"),
            enters: flags.contains('1'),
            enters_system_header: flags.contains('1') && flags.contains('3'),
        })
    }
}

/// The runs of letters, digits and underscores.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

impl Token {
    /// Whether it is a name or a keyword.
    pub fn is_word(&self) -> bool {
        let starts = |c: char| c.is_alphabetic() || c == '_' || c == '$';
        self.text.starts_with(starts) && !self.text.ends_with(['"', '\''])
    }
}

impl File {
    fn new(name: &str, text: &str) -> Self {
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let is_comment = |text: &str| text.starts_with("//") || text.starts_with("/*");
        let written = TOKEN.find_iter(text).filter(|it| !is_comment(it.as_str()));
        Self {
            name: name.into(),
            origin: Arc::new(NamedSource::new(name, text.to_owned())),
            line_starts: std::iter::once(0).chain(ends).collect(),
            written: written.map(|it| it.range()).collect(),
        }
    }

    /// The preprocessor keeps lines but not columns, so a line's tokens are matched with those written.
    fn align(&self, tokens: &mut [Token]) {
        let text = self.origin.inner();
        let start = |line: usize| *self.line_starts.get(line).unwrap_or(&text.len());
        let first_from = |byte: usize| self.written.partition_point(|it| it.start < byte);
        let line = tokens[0].line;
        let begins = start(line.saturating_sub(1));
        let written = &self.written[first_from(begins)..first_from(start(line))];
        let same = |token: &Token, span: &Range<usize>| token.text == text[span.clone()];
        let pairs = tokens.iter().rev().zip(written.iter().rev());
        let tail = pairs.take_while(|(token, span)| same(token, span)).count();
        let (count, mut next, mut latest_macro) = (tokens.len(), 0, 0);
        for (number, token) in tokens.iter_mut().enumerate() {
            let reach = if token.is_word() { LOOK_AHEAD } else { 1 };
            let mut ahead = (next..written.len() - tail).take(reach);
            let found = match count - number {
                left if left <= tail => Some(written.len() - left),
                _ => ahead.find(|at| same(token, &written[*at])),
            };
            let is_name = |span: &Range<usize>| {
                text[span.clone()].starts_with(|c: char| c.is_alphabetic() || c == '_')
            };
            if found != Some(next) && written.get(next).is_some_and(is_name) {
                latest_macro = next;
            }
            let span = written
                .get(found.unwrap_or(latest_macro))
                .or(written.last());
            token.span = span.cloned().unwrap_or(begins..begins);
            next = found.map_or(next, |found| found + 1);
        }
    }
}

impl Tokens {
    pub fn of(source: &Preprocessed) -> Self {
        let mut tokens = Self::default();
        tokens.files.push(File::new("the C source", ""));
        let (mut file, mut line) = (0, 1);
        for text in source.text.lines() {
            if let Some(marker) = Marker::read(text) {
                let known = tokens.files.iter().position(|it| *it.name == marker.file);
                file = known.unwrap_or_else(|| {
                    let text = source.files.get(&marker.file).map_or("", String::as_str);
                    tokens.files.push(File::new(&marker.file, text));
                    tokens.files.len() - 1
                });
                line = marker.line;
                continue;
            }
            if text.trim_start().starts_with('#') {
                if words(text).eq(["pragma", "scop"]) {
                    tokens.scops.push(tokens.all.len());
                }
            } else {
                tokens.all.extend(TOKEN.find_iter(text).map(|found| Token {
                    text: found.as_str().into(),
                    is_spaced: found.start() == 0 || text[..found.start()].ends_with([' ', '\t']),
                    line,
                    file,
                    span: 0..0,
                }));
            }
            line += 1;
        }
        let same_line = |a: &Token, b: &Token| (a.file, a.line) == (b.file, b.line);
        for line in tokens.all.chunk_by_mut(same_line) {
            tokens.files[line[0].file].align(line);
        }
        tokens
    }

    /// Empty past the end.
    pub fn text(&self, at: At) -> &str {
        self.all.get(at).map_or("", |token| &token.text)
    }

    /// The token after the bracket that closes the one at `open`, or the end.
    pub fn after_brackets(&self, open: At) -> At {
        let mut depth = 0;
        let closing = (open..self.all.len()).find(|at| {
            match self.text(*at) {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            depth <= 0
        });
        closing.map_or(self.all.len(), |at| at + 1)
    }

    pub fn place(&self, at: At) -> Place {
        let token = &self.all[at];
        let file = &self.files[token.file];
        let start = file.line_starts.get(token.line.saturating_sub(1));
        let before = start.and_then(|start| file.origin.inner().get(*start..token.span.start));
        Place {
            file: file.name.clone(),
            line: token.line,
            column: before.map_or(0, |text| text.chars().count()) + 1,
        }
    }

    /// An error that points at a token.
    pub fn error(&self, at: At, message: impl Into<String>) -> Error {
        let token = &self.all[at];
        let file = &self.files[token.file];
        match token.span.is_empty() {
            // `#line` can name a file that is not there.
            true => Error::new(format!("{}: {}", self.place(at), message.into())),
            false => Error::at(&token.span, message).within(&file.origin),
        }
    }

    /// An error that points at a place in the translated program.
    pub fn error_at(&self, place: &Place, message: String) -> Error {
        let is_there = |at: &At| self.all[*at].line == place.line && self.place(*at) == *place;
        match (0..self.all.len()).find(is_there) {
            Some(at) => self.error(at, message),
            None => Error::new(format!("{place}: {message}")),
        }
    }
}
