//! Run-time integers that are no cell's subscript and no reduction's variable.

use std::fmt::{self, Display, Formatter};

/// A box that a function is given or declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    Tile,
    /// The cells to work on.
    Box,
}

/// The first four belong to one call of a function. The rest belong to a worker, and outlive calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    /// A parameter, or a variable that a statement declares.
    Named(String),
    /// A box's first cell along an axis.
    Start(Area, usize),
    /// One past its last.
    End(Area, usize),
    /// A size that is left to run time.
    Size(String),
    /// One of a worker's own integers, such as where a buffer in its scratch starts.
    Origin(usize),
    /// The value of `t` that launches start from.
    Time,
    /// How many steps the work at hand is past that.
    Step,
    /// How many steps the run takes.
    Steps,
    /// The number of a GPU's block, or of a core, in its launch.
    Worker,
    /// A thread's place in its block, along an axis.
    Thread(usize),
}

impl Symbol {
    pub fn named(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}

impl Display for Area {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tile => "tile",
            Self::Box => "box",
        })
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) | Self::Size(name) => f.write_str(name),
            Self::Start(area, axis) => write!(f, "{area}.lo[{axis}]"),
            Self::End(area, axis) => write!(f, "{area}.hi[{axis}]"),
            Self::Origin(place) => write!(f, "@origin[{place}]"),
            Self::Thread(axis) => write!(f, "@thread[{axis}]"),
            other => write!(f, "@{}", format!("{other:?}").to_lowercase()),
        }
    }
}
