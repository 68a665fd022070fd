//! Why a target's plain kernel may serve as the reference: at small sizes it agrees with the evaluator.

use spaces::program::Program;
use spaces::{HostArray, SpaceFile};

use super::reference::{LeaningRun, Method};
use super::{Arrays, Reference};
use crate::memory::Buffer;
use crate::{Error, Preparation};

/// What is known of a plain kernel, and how the errors to allow are found.
#[derive(Clone, Copy)]
pub struct Trust {
    method: Method,
    /// Whether the nudged runs also round one way, which shows more errors but overstates them.
    leans: bool,
    confirmed: bool,
}

impl Trust {
    pub fn new(tolerance: Option<f64>) -> Self {
        Self {
            method: Method {
                tolerance,
                ..Method::default()
            },
            leans: false,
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
        self.method.may_be_strict = true;
        self
    }

    /// Holds the plain kernel of a problem's small twin to the evaluator, with a wider allowance
    /// only if the usual one fails.
    pub fn confirm(&mut self, twin: &SpaceFile, plain: LeaningRun) -> Result<(), Error> {
        let mut attempt = |tolerance, leans| {
            let trial = Self {
                leans,
                ..Self::new(tolerance)
            };
            trial
                .agrees_with_evaluator(twin, plain)
                .map(|compared| (compared, leans))
        };
        (self.confirmed, self.leans) = attempt(None, false)
            .or_else(|_| attempt(None, true))
            .or_else(|error| match self.method.tolerance {
                Some(_) => attempt(self.method.tolerance, false),
                None => Err(error),
            })?;
        Ok(())
    }

    /// Takes the answers of the plain kernel at full size.
    pub fn learn(
        self,
        program: &Program,
        arrays: &mut Arrays,
        plain: LeaningRun,
    ) -> Result<(Reference, Preparation), Error> {
        let method = Method {
            may_be_strict: self.method.may_be_strict && !self.leans,
            ..self.method
        };
        let reference = Reference::learn(method, program, arrays, &mut |arrays, steps, lean| {
            plain(arrays, steps, if self.leans { lean } else { 0 })
        })?;
        let unconfirmed = "the plain loop was not compared with the evaluator, for want of a small version of this problem";
        let caveat = (!self.confirmed).then(|| unconfirmed.to_owned());
        let preparation = Preparation {
            baseline_seconds: Some(reference.seconds),
            notes: reference.note.iter().cloned().chain(caveat).collect(),
        };
        Ok((reference, preparation))
    }

    /// False if the twin's data allows no comparison.
    fn agrees_with_evaluator(self, twin: &SpaceFile, plain: LeaningRun) -> Result<bool, Error> {
        let program = twin.program().expect("only a program has a twin");
        let mut arrays = Arrays::new(&twin.arguments)?;
        let (reference, _) = match self.learn(program, &mut arrays, plain) {
            Err(Error::Input(_)) => return Ok(false),
            learnt => learnt?,
        };
        let mut evaluate = |buffers: &mut [Buffer], steps| {
            let pairs = twin.arguments.iter().zip(&*buffers);
            let mut values: Vec<_> = pairs
                .map(|(argument, bytes)| {
                    HostArray::from_bytes(argument.element, argument.shape.clone(), bytes)
                })
                .collect();
            spaces::evaluate(program, &mut values, 0, steps);
            buffers
                .iter_mut()
                .zip(&values)
                .for_each(|(buffer, values)| buffer.copy_from_slice(values.bytes()));
            Ok(0.0)
        };
        reference.check(&mut arrays, &mut evaluate).map(|_| true).map_err(|failure| {
            Error::Failed(format!(
                "the evaluator and the compiled plain loop disagree, so there is no reference to trust; \
                 suspect the compiler or its flags, or else allow more with --tolerance. Taking the plain loop as right, at small sizes: {failure}"
            ))
        })
    }
}
