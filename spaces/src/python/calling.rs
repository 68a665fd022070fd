//! How a kernel stands in for a Python function. Arrays are named by their places among the program's.

use serde::Serialize;

/// What a caller has to know beyond the arrays.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Calling {
    /// The entries of `[arrays]`.
    pub parameters: Vec<Passed>,
    /// What the function returns.
    pub returns: Returned,
    /// An `i32` that is passed as 0. A run that raises leaves the number of one of the `faults` there, from 1.
    pub fault: Option<usize>,
    /// What a run may raise.
    pub faults: Vec<Fault>,
    /// Whether it holds only for arguments that NumPy has in C's order. With others, a `reshape` that is stored to might not be a view, or be one.
    pub needs_c_order: bool,
    /// The sizes that are free at run time.
    pub counts: Vec<Count>,
}

impl Calling {
    /// What a run has raised, given the bytes of its arrays.
    pub fn raised<'a>(&self, array: impl FnOnce(usize) -> &'a [u8]) -> Option<&Fault> {
        let number = u32::from_ne_bytes(*array(self.fault?).first_chunk()?);
        self.faults.get((number as usize).checked_sub(1)?)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "line {} raises {}: {}",
            self.line, self.exception, self.message
        )
    }
}

/// An argument.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Passed {
    pub name: String,
    pub array: usize,
}

/// A value that is returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Returned {
    #[default]
    None,
    /// In Python's syntax.
    Constant {
        literal: String,
    },
    Tuple {
        items: Vec<Returned>,
    },
    List {
        items: Vec<Returned>,
    },
    Dict {
        keys: Vec<String>,
        items: Vec<Returned>,
    },
    /// The very object that was passed.
    Argument {
        name: String,
    },
    /// `dtype` is NumPy's name. One that `is_python` is a `bool`, an `int`, a `float` or a `complex`.
    Scalar {
        array: usize,
        dtype: &'static str,
        is_python: bool,
    },
    /// Where data decides how long the first axis is, `shape` has its room and the `i64` in `length` its length.
    Array {
        array: usize,
        dtype: &'static str,
        shape: Vec<usize>,
        length: Option<usize>,
    },
}

/// An exception that depends on the data.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Fault {
    /// Its class, such as `IndexError`.
    pub exception: String,
    pub message: String,
    pub line: usize,
    pub column: usize,
}

/// An integer that only counts an outer loop's rounds, and is passed as an `i64`.
///
/// The kernel holds from `least` until 2^30, for the values that are a multiple of `period` from the tuned one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Count {
    pub name: String,
    pub array: usize,
    pub least: i64,
    pub period: i64,
}
