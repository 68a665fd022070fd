//! Why a command ends early, and the exit status that follows.

use std::process::ExitCode;

use miette::{GraphicalReportHandler, GraphicalTheme};

use crate::output::diagnose;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad input with a place in a space file.
    #[error(transparent)]
    Space(#[from] spaces::Error),
    /// Other bad input.
    #[error("{0}")]
    Input(String),
    /// No valid result, no match or a failed run.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(#[from] results::Error),
    /// A worker elsewhere went away, as when it is preempted.
    #[error("a worker was lost: {0}")]
    Lost(String),
    #[error("interrupted")]
    Interrupted,
    #[error("the time ran out")]
    OutOfTime,
}

impl From<backends::Error> for Error {
    fn from(error: backends::Error) -> Self {
        match error {
            backends::Error::Input(message) => Self::Input(message),
            backends::Error::Failed(message) => Self::Failed(message),
        }
    }
}

impl From<backends::Refusal> for Error {
    fn from(refusal: backends::Refusal) -> Self {
        Self::Input(refusal.0)
    }
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Space(_) | Self::Input(_) => true,
            Self::Store(error) => error.is_bad_input(),
            _ => false,
        }
    }

    /// Tells the user.
    pub fn show(&self) {
        match self {
            Self::Space(error) => diagnose(with_excerpt(error).trim()),
            Self::Interrupted => diagnose(self),
            _ => diagnose(format_args!("error: {self}")),
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        self.show();
        ExitCode::from(match self {
            Self::Interrupted => 130,
            _ if self.is_bad_input() => 2,
            _ => 1,
        })
    }
}

/// The message, the line that it is about, and the help.
fn with_excerpt(error: &spaces::Error) -> String {
    let mut theme = GraphicalTheme::default();
    theme.characters.error = "error:".into();
    let mut text = String::new();
    // Wrapping would break paths and quoted names across lines.
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    handler
        .render_report(&mut text, error)
        .map_or_else(|_| format!("error: {error}"), |()| text)
}
