//! Unrolling steps: where each step of a pass finds what it reads, and which levels outlive the pass.

use spaces::program::{Role, Source};

/// Where a read's cells come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// What the statement that makes them assigns, and its step, unless that is before the pass.
    pub made_by: Option<(Source, usize)>,
    /// The read as the pass's first step would make it.
    pub at_start: Source,
}

impl Version {
    /// Of a read in the step with this number. Only a field's cells come from another step.
    pub fn of(source: Source, role: Option<Role>, step: usize) -> Self {
        match (source, role) {
            (Source::Array { array, age }, Some(Role::Field { .. })) => Self {
                made_by: step
                    .checked_sub(age)
                    .map(|step| (Source::Array { array, age: 0 }, step)),
                at_start: Source::Array {
                    array,
                    age: age.saturating_sub(step),
                },
            },
            (_, Some(Role::Recording { .. })) => Self {
                made_by: None,
                at_start: source,
            },
            _ => Self {
                made_by: Some((source, step)),
                at_start: source,
            },
        }
    }

    /// The same where each step hands all of a field's levels to the next, so that an idle one can pass them by.
    pub fn handed_on(source: Source, role: Option<Role>, step: usize) -> Option<(Source, usize)> {
        let (seen, step) = match source {
            Source::Array { age: 1.., .. } if let Some(Role::Field { .. }) = role => {
                (Self::of(source, role, 1).at_start, step.checked_sub(1)?)
            }
            _ => (source, step),
        };
        Some((seen, step))
    }
}

/// The steps of a pass whose results outlive it. Those of a field are its new levels, oldest first.
pub fn stored_steps(role: Option<Role>, depth: usize) -> std::ops::Range<usize> {
    match role {
        Some(Role::Field { levels }) => depth.saturating_sub(levels)..depth,
        _ => 0..depth,
    }
}
