//! Why a target's plain kernel may serve as the reference: at small sizes it agrees with the evaluator.

use spaces::program::Program;
use spaces::{HostArray, SpaceFile};

use super::reference::{Method, Plain};
use super::{Arrays, Reference};
use crate::host::memory::Buffer;
use crate::{Error, Preparation};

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
        let mut attempt = |tolerance, strict_beyond| {
            let method = Method {
                tolerance,
                strict_beyond,
                keeps_all_cells: true,
            };
            agrees_with_evaluator(method, small, plain)
        };
        self.confirmed = attempt(None, Some(0.0))
            .or_else(|_| attempt(None, None))
            .or_else(|error| match self.method.tolerance {
                Some(_) => attempt(self.method.tolerance, None),
                None => Err(error),
            })?;
        Ok(())
    }

    /// Takes the answers of the plain kernel at full size.
    pub fn learn(
        self,
        program: &Program,
        arrays: &mut Arrays,
        plain: &mut dyn Plain,
    ) -> Result<(Reference, Preparation), Error> {
        let reference = Reference::learn(self.method, program, arrays, plain)?;
        let unconfirmed = "the plain loop was not compared with the evaluator, for want of a small version of this problem";
        let caveat = (!self.confirmed).then(|| unconfirmed.to_owned());
        let preparation = Preparation {
            baseline_seconds: Some(reference.seconds).filter(|seconds| seconds.is_finite()),
            notes: reference.note.iter().cloned().chain(caveat).collect(),
        };
        Ok((reference, preparation))
    }
}

/// False if the small instance's data allows no comparison.
fn agrees_with_evaluator(
    method: Method,
    small: &SpaceFile,
    plain: &mut dyn Plain,
) -> Result<bool, Error> {
    let program = small.program().expect("only a program can be shrunk");
    let mut arrays = Arrays::new(&small.arguments)?;
    let reference = match Reference::learn(method, program, &mut arrays, plain) {
        Err(Error::Input(_)) => return Ok(false),
        learnt => learnt?,
    };
    let mut run = |buffers: &mut [Buffer], steps, _: &_| {
        evaluate(small, buffers, steps);
        Ok(0.0)
    };
    reference.check(&mut arrays, &mut run).map(|_| true).map_err(|failure| {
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
