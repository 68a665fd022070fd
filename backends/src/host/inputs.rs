//! Giving a problem's arrays their data, which may take the user's own function, and seeing that a loop program can run on it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use spaces::program::{Guarded, Program};
use spaces::{Argument, SpaceFile};

use super::isolated::Call;
use super::memory::{self, Buffer};
use super::plain::Builder;
use crate::{Error, Failure, Fault, Problem};

/// Ends a complaint about data.
pub const ADVICE: &str = "give the arrays suitable data under [inputs], which can name a file, or for C your own function that fills them";

/// The arrays for one run. `files` replace the data of the arrays at some places.
pub fn for_one_run(
    problem: &Problem,
    files: &[(usize, PathBuf)],
    scratch: &Path,
) -> Result<Vec<Buffer>, Error> {
    let mut file = problem.file.clone();
    memory::require(memory::total_bytes(&file.arguments), "holding the arrays")?;
    for (place, path) in files {
        file.arguments[*place].input = spaces::Input::File(path.clone());
    }
    let is_filled = file.arguments.iter().any(|it| filler_of(it).is_some());
    if !is_filled && !file.program().is_some_and(Program::may_escape) {
        return without_fillers(&file.arguments);
    }
    let timeout = problem.options.timeout;
    let builder = Builder::here(&file.backend("cpu"), timeout)?;
    let source = DataSource {
        file: &file,
        builder: &builder,
        scratch,
        deadline: timeout,
    };
    let arrays = source.arrays(None)?;
    source.hold_subscripts(&arrays).map(|()| arrays)
}

/// The function that `[inputs]` names for an array.
pub(crate) fn filler_of(argument: &Argument) -> Option<&str> {
    match &argument.input {
        spaces::Input::Function(name) => Some(name),
        _ => None,
    }
}

/// Each array from its seed or file. Those that a function fills are zeros.
pub(crate) fn without_fillers(arguments: &[Argument]) -> Result<Vec<Buffer>, Error> {
    let mut arrays = Buffer::for_arguments(arguments)?;
    for (argument, array) in arguments.iter().zip(&mut arrays) {
        if filler_of(argument).is_none() {
            argument.fill(array)?;
        }
    }
    Ok(arrays)
}

/// A loop program's data.
pub(crate) struct DataSource<'a> {
    pub file: &'a SpaceFile,
    pub builder: &'a Builder,
    pub scratch: &'a Path,
    /// For a run of the program.
    pub deadline: Option<Duration>,
}

impl DataSource<'_> {
    fn program(&self) -> &Program {
        self.file.program().expect("it is a loop program")
    }

    /// Each filler runs once, within the `deadline`, and only the arrays that name it keep what it writes.
    pub fn arrays(&self, deadline: Option<Duration>) -> Result<Vec<Buffer>, Error> {
        let (program, arguments) = (self.program(), &self.file.arguments);
        let mut arrays = without_fillers(arguments)?;
        for function in &program.function().original.fillers {
            let is_its = |place: &usize| filler_of(&arguments[*place]) == Some(&function.name);
            let results = Vec::from_iter((0..arguments.len()).filter(is_its));
            if results.is_empty() {
                continue;
            }
            let library = codegen::abi::filler(program, function);
            let what = format!("`{}`, which [inputs] names", function.name);
            let built = self.builder.build_library(library, self.scratch, &what)?;
            let call = Call {
                folder: &built.folder,
                arguments,
                arrays: &arrays,
                results: &results,
                last: &[],
                deadline,
                is_timed: false,
            };
            let failed = |Failure { log, .. }| Error::Input(format!("{what}, failed: {log}"));
            call.make().map_err(failed)?.copy_to(&mut arrays);
        }
        Ok(arrays)
    }

    /// Refuses data on which a subscript leaves its array.
    pub fn hold_subscripts(&self, arrays: &[Buffer]) -> Result<(), Error> {
        if !self.program().may_escape() {
            return Ok(());
        }
        let guarded = Guarded::of(self.program());
        let library = codegen::portable(&guarded.program, format!("{}.c", guarded.program.name));
        let what = "the test of the subscripts";
        let built = self.builder.build_library(library, self.scratch, what)?;
        let record = [0; 8 * Guarded::CELLS];
        let call = Call {
            folder: &built.folder,
            arguments: &self.file.arguments,
            arrays,
            results: &[],
            last: &record,
            deadline: self.deadline,
            is_timed: false,
        };
        let results = call.make().map_err(|failure| match failure.fault {
            Fault::Timeout => unsuitable(self.program(), &failure),
            _ => Error::Failed(format!("{what} failed: {failure}")),
        })?;
        let escape = guarded.escape(bytemuck::pod_read_unaligned(results.last(record.len())));
        escape.map_or(Ok(()), |escape| {
            Err(Error::Input(format!("{escape} on this data; {ADVICE}")))
        })
    }
}

/// Why a loop program's run has failed, which its data most likely caused.
pub(crate) fn unsuitable(program: &Program, failure: &Failure) -> Error {
    let (loops, log) = (program.function(), &failure.log);
    let mut whiles = Vec::new();
    loops.walk(|statement| {
        if let spaces::program::loops::Stmt::While { place, .. } = statement {
            whiles.push(place.to_string());
        }
    });
    let name = &loops.original.entry.name;
    match failure.fault {
        Fault::Timeout if whiles.is_empty() => {
            Error::Input(format!("`{name}` is slow: {log}; raise --timeout"))
        }
        Fault::Timeout => Error::Input(format!(
            "`{name}` may never leave the loop at {} on this data: {log}. Raise --timeout, or {ADVICE}",
            whiles.join(" or ")
        )),
        Fault::Run => Error::Input(format!("`{name}` failed on this data: {log}; {ADVICE}")),
        _ => Error::Failed(format!("`{name}` could not be run: {failure}")),
    }
}
