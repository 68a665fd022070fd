//! Why a command ends early, and the exit status that follows.

use std::process::ExitCode;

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

impl Error {
    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        let status = match &self {
            Self::Space(_) | Self::Input(_) => 2,
            Self::Store(error) if error.is_bad_input() => 2,
            Self::Failed(_) | Self::Store(_) | Self::OutOfTime => 1,
            Self::Interrupted => 130,
        };
        match self {
            Self::Space(error) => {
                // Wrapping would break paths and quoted names across lines.
                let handler = || miette::MietteHandlerOpts::new().wrap_lines(false).build();
                let _ = miette::set_hook(Box::new(move |_| Box::new(handler())));
                diagnose(format!("error:{:?}", miette::Report::new(error)).trim_end());
            }
            Self::Interrupted => diagnose(&self),
            _ => diagnose(format_args!("error: {self}")),
        }
        ExitCode::from(status)
    }
}
