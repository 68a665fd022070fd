//! Bad input, with its place in the file and what to do about it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};

/// The most alternatives that a suggestion spells out.
const LISTED_CHOICES: usize = 24;

/// A range of bytes in a space file.
pub(crate) type Span = Range<usize>;

/// A space file's name and text, which errors point into.
pub(crate) type Origin = Arc<NamedSource<String>>;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Something wrong with what the user gave.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    help: Option<String>,
    exception: Option<String>,
    span: Option<Span>,
    origin: Option<Origin>,
}

impl Error {
    /// An error with no place in a file.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            help: None,
            exception: None,
            span: None,
            origin: None,
        }))
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The class of exception, where Python itself would raise one.
    pub fn exception(&self) -> Option<&str> {
        self.0.exception.as_deref()
    }

    /// The line and column, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        let before = self
            .0
            .origin
            .as_ref()?
            .inner()
            .get(..self.0.span.as_ref()?.start)?;
        let line = before.rsplit('\n').next().unwrap_or_default();
        Some((before.matches('\n').count() + 1, line.chars().count() + 1))
    }

    pub(crate) fn at(span: &Span, message: impl Into<String>) -> Self {
        let mut error = Self::new(message);
        error.0.span = Some(span.clone());
        error
    }

    /// What Python itself would raise.
    pub(crate) fn raising(exception: &str, message: impl Into<String>) -> Self {
        let mut error = Self::new(message);
        error.0.exception = Some(exception.into());
        error
    }

    /// The same as a refusal.
    pub(crate) fn unraised(mut self) -> Self {
        self.0.exception = None;
        self
    }

    /// Where its span starts.
    pub(crate) fn offset(&self) -> Option<usize> {
        self.0.span.as_ref().map(|span| span.start)
    }

    /// The same under another class.
    pub(crate) fn raised_as(mut self, exception: &str) -> Self {
        self.0.exception = self.0.exception.take().map(|_| exception.into());
        self
    }

    /// Gives it this place, unless it has one.
    pub(crate) fn or_at(mut self, span: &Span) -> Self {
        self.0.span.get_or_insert_with(|| span.clone());
        self
    }

    /// Names the file that the span counts in.
    pub(crate) fn within(mut self, origin: &Origin) -> Self {
        self.0.origin.get_or_insert_with(|| origin.clone());
        self
    }

    /// Drops a place that counts in no named file.
    pub(crate) fn unless_placed(mut self) -> Self {
        self.0.span.take_if(|_| self.0.origin.is_none());
        self
    }

    /// Rewords the cause, and keeps the place and the help.
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// Moves the error to another place, or to none.
    pub(crate) fn placed(mut self, span: Option<Span>) -> Self {
        self.0.span = span;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.origin, self.position()) {
            (Some(origin), Some((line, column))) => {
                write!(f, "{}:{line}:{column}: ", origin.name())?
            }
            (Some(origin), None) => write!(f, "{}: ", origin.name())?,
            (None, _) => {}
        }
        if let Some(exception) = &self.0.exception {
            write!(f, "{exception}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl Diagnostic for Error {
    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.0.origin.as_deref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        // Quoting a line of thousands of characters would bury the message.
        const LONGEST_QUOTED_LINE: usize = 1000;
        let (line, _) = self.position()?;
        let mut quoted = self
            .0
            .origin
            .as_ref()?
            .inner()
            .lines()
            .skip(line.saturating_sub(2))
            .take(3);
        let span = self
            .0
            .span
            .clone()
            .filter(|_| quoted.all(|line| line.len() <= LONGEST_QUOTED_LINE))?;
        Some(Box::new(std::iter::once(LabeledSpan::underline(span))))
    }
}

/// Help for a misspelt word: the closest known one, or else all of them.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::osa_distance(&word.to_lowercase(), &other.to_lowercase());
    let closest = known.iter().min_by_key(|other| distance(other));
    match closest {
        None => "there are none to choose from".into(),
        Some(other) if distance(other) <= (word.len() + 1) / 3 => {
            format!("did you mean `{other}`?")
        }
        Some(_) => {
            let listed: Vec<String> = known
                .iter()
                .take(LISTED_CHOICES)
                .map(|name| format!("`{name}`"))
                .collect();
            let more = if known.len() > LISTED_CHOICES {
                ", ..."
            } else {
                ""
            };
            format!("choose from {}{more}", listed.join(", "))
        }
    }
}
