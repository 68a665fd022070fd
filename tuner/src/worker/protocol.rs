//! What a tuner and its worker say to each other: one JSON value a line.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use backends::{Candidate, Job, Options, Problem};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spaces::{Override, Preprocessed, SpaceFile};

/// A candidate's place in the current batch.
pub type Slot = usize;

/// All that a worker needs to know of the problem.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub backend: String,
    /// Absolute. It anchors the files that the text names.
    pub path: PathBuf,
    pub text: String,
    /// The C that the text names, which may change or go while this lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<Preprocessed>>,
    /// The `--set` flags.
    pub sizes: Vec<String>,
    pub options: Options,
}

impl Assignment {
    pub fn problem(&self) -> Result<Problem, spaces::Error> {
        let sizes = Self::overrides(&self.sizes)?;
        let file = SpaceFile::parse_with(&self.path, &self.text, &sizes, self.source.as_deref())?;
        Ok(Problem {
            file,
            options: self.options.clone(),
        })
    }

    pub fn overrides(sizes: &[String]) -> Result<Vec<Override>, spaces::Error> {
        sizes.iter().map(|size| size.parse()).collect()
    }
}

/// One run on the user's data.
#[derive(Serialize, Deserialize)]
pub struct Execution {
    pub candidate: Candidate,
    /// Files by the array's place. Other arrays get the data that tuning uses.
    pub inputs: Vec<(usize, PathBuf)>,
    pub outputs: Vec<(usize, PathBuf)>,
    pub first_step: u64,
}

/// Each names what its [`Reply::Done`] holds.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first request. Gives a `Device`.
    Probe(Assignment),
    /// Gives a `Preparation`.
    Prepare,
    /// Gives a `Result<(), Failure>` for each candidate. A `fresh` batch discards earlier builds.
    Build {
        candidates: Vec<(Slot, Candidate)>,
        fresh: bool,
    },
    /// Gives nothing, at once. The builds go on, for a later `Build` to collect.
    Foresee(Vec<Candidate>),
    /// Gives an `Outcome` for each job.
    Evaluate(Vec<(Slot, Job)>),
    /// Gives an `Outcome`.
    Execute(Execution),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Take the worker for hung if it says nothing more within this time.
    Expect(Option<Duration>),
    /// Another process has the machine. No deadline runs meanwhile.
    Waiting,
    Done(serde_json::Value),
    Refused(backends::Error),
}

pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    pipe.write_all(&line)
}

/// The messages in a pipe, or why one cannot be read. Lines that do not start as every message does,
/// such as a remote login's greeting, are passed over.
pub fn receive<T: DeserializeOwned>(pipe: impl Read) -> impl Iterator<Item = Result<T, Garbled>> {
    let is_message = |line: &Vec<u8>| {
        matches!(
            line[..],
            [b'{', b'"', b'A'..=b'Z', ..] | [b'"', b'A'..=b'Z', .., b'"']
        )
    };
    let decode = |line: Vec<u8>| serde_json::from_slice(&line).map_err(Garbled);
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    lines.filter(is_message).map(decode)
}

#[derive(Debug, thiserror::Error)]
#[error("a message between tune and its worker cannot be read ({0}); are they of the same build?")]
pub struct Garbled(serde_json::Error);

impl From<Garbled> for Reply {
    fn from(garbled: Garbled) -> Self {
        Self::Refused(backends::Error::Failed(garbled.to_string()))
    }
}
