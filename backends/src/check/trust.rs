//! Why a target's plain kernel may serve as the reference: at small sizes it agrees with the evaluator.

use spaces::program::Program;
use spaces::{HostArray, SpaceFile};

use super::in_files::StoredReference;
use super::reference::{Method, Plain};
use super::{Arrays, Folder, PlainOnFiles, Reference};
use crate::host::memory::Buffer;
use crate::{Error, Preparation};

/// One run of an original this slow times it well enough.
const LONGEST_RETIMED_SECONDS: f64 = 1.0;
/// The evaluator takes some hundred times as long as a compiled original.
const LONGEST_EVALUATED_SECONDS: f64 = 2e-3;

/// What is known of a plain kernel, and how the errors to allow are found.
#[derive(Clone, Copy)]
pub struct Trust {
    method: Method,
    confirmed: bool,
}

impl Trust {
    pub fn new(tolerance: Option<f64>) -> Self {
        Self {
            method: Method {
                tolerance,
                ..Method::default()
            },
            confirmed: false,
        }
    }

    /// For a reference whose answers will be handed to a job.
    pub fn keeping_all_cells(mut self) -> Self {
        self.method.keeps_all_cells = true;
        self
    }

    /// For a caller that makes the reference again, without this, before it calls a kernel wrong.
    pub fn strict_if_slow(mut self) -> Self {
        self.method = self.method.strict_if_slow();
        self
    }

    /// Holds the plain kernel of a problem's small instance to the evaluator. The perturbed kernel is
    /// built only if they differ by more than the least allowance.
    pub fn confirm(&mut self, small: &SpaceFile, plain: &mut dyn Plain) -> Result<(), Error> {
        self.confirm_on(small, &mut Arrays::new(&small.arguments)?, plain)
    }

    /// The same on arrays that hold its data. A loop program's original is right by definition, and it is our translation that is tested.
    pub fn confirm_on(
        &mut self,
        small: &SpaceFile,
        arrays: &mut Arrays,
        plain: &mut dyn Plain,
    ) -> Result<(), Error> {
        let mut attempt = |tolerance, strict_beyond| {
            let method = Method {
                tolerance,
                strict_beyond,
                keeps_all_cells: true,
            };
            agrees_with_evaluator(method, small, arrays, plain)
        };
        self.confirmed = attempt(None, Some(0.0))
            .or_else(|_| attempt(None, None))
            .or_else(|error| match self.method.tolerance {
                Some(_) => attempt(self.method.tolerance, None),
                None => Err(error),
            })?;
        Ok(())
    }

    pub fn is_confirmed(self) -> bool {
        self.confirmed
    }

    /// Takes the answers of the plain kernel at full size. See [`Reference::learn`] for `strict`.
    pub fn learn(
        self,
        program: &Program,
        arrays: &mut Arrays,
        plain: &mut dyn Plain,
        strict: Option<Reference>,
    ) -> Result<(Reference, Preparation), Error> {
        let reference = Reference::learn(self.method, program, arrays, plain, strict)?;
        let preparation = self.preparation(program, reference.seconds, &reference.note);
        Ok((reference, preparation))
    }

    /// The same where the arrays stay in a folder.
    pub fn learn_in_files(
        self,
        file: &SpaceFile,
        folder: &Folder,
        plain: &mut dyn PlainOnFiles,
    ) -> Result<(StoredReference, Preparation), Error> {
        let reference = StoredReference::learn(file, self.method.tolerance, folder, plain)?;
        let program = file.program().expect("only a program has plain loops");
        let preparation = self.preparation(program, reference.seconds, &reference.note);
        Ok((reference, preparation))
    }

    fn preparation(self, program: &Program, seconds: f64, note: &Option<String>) -> Preparation {
        let unconfirmed = "the plain loop was not compared with the evaluator, for want of a small version of this problem, which needs its shapes under [sizes]";
        let caveat = (!self.confirmed && program.loops.is_none()).then(|| unconfirmed.to_owned());
        Preparation {
            baseline_seconds: Some(seconds).filter(|seconds| seconds.is_finite()),
            is_baseline_final: program.loops.is_some() && seconds > LONGEST_RETIMED_SECONDS,
            notes: note.iter().cloned().chain(caveat).collect(),
        }
    }
}

/// False if the small instance's data allows no comparison.
fn agrees_with_evaluator(
    method: Method,
    small: &SpaceFile,
    arrays: &mut Arrays,
    plain: &mut dyn Plain,
) -> Result<bool, Error> {
    let program = small.program().expect("only a program can be shrunk");
    arrays.restore_everything();
    let reference = match Reference::learn(method, program, arrays, plain, None) {
        Err(Error::Input(_)) => return Ok(false),
        Ok(slow) if program.loops.is_some() && slow.seconds > LONGEST_EVALUATED_SECONDS => {
            return Ok(false);
        }
        learnt => learnt?,
    };
    let mut run = |buffers: &mut [Buffer], steps, _: &_| {
        evaluate(small, buffers, steps);
        Ok(0.0)
    };
    reference.check(arrays, &mut run).map(|_| true).map_err(|failure| {
        if let Some(loops) = &program.loops {
            return Error::Failed(format!(
                "`{}` as compiled and as tune reads it disagree, so no candidate was tried. It may rely on what C leaves \
                 undefined, such as a signed overflow, a division by zero or a variable that is not set; if not, this is a fault in tune. At small sizes: {failure}",
                loops.original.entry.name
            ));
        }
        Error::Failed(format!(
            "the evaluator and the compiled plain loop disagree, so there is no reference to trust; \
             suspect the compiler or its flags, or else allow more with --tolerance. Taking the plain loop as right, at small sizes: {failure}"
        ))
    })
}

pub(super) fn evaluate(file: &SpaceFile, buffers: &mut [Buffer], steps: u64) {
    let pairs = file.arguments.iter().zip(&*buffers);
    let mut values: Vec<_> = pairs
        .map(|(array, bytes)| HostArray::from_bytes(array.element, array.shape.clone(), bytes))
        .collect();
    let program = file.program().expect("only a program is evaluated");
    spaces::evaluate(program, &mut values, 0, steps);
    for (buffer, values) in buffers.iter_mut().zip(&values) {
        buffer.copy_from_slice(values.bytes());
    }
}
