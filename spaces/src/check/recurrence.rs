//! Finds statements that look like recurrences, and are none.

use super::audit::{Claim, Site};
use super::region::{Linear, Ranges};
use super::typing::variable;
use crate::Error;
use crate::program::{Expr, Program, Role, Var};

/// A note for each statement that reads its own array at a cell that a loop would have assigned already.
pub fn notes(program: &Program, sites: &[Vec<Site>]) -> Vec<Error> {
    let ranges = Ranges::new(program);
    let note = |(statement, sites): (&crate::program::Statement, &Vec<Site>)| {
        let array = &program.arrays[statement.array?];
        let region = ranges.region(statement, program.steps.unwrap_or(1));
        let mut own: Vec<Expr> = (0..statement.indices.len())
            .map(|axis| variable(Var::Index(axis)))
            .collect();
        if let Role::Recording { time_axis } = array.role {
            own.insert(time_axis, variable(Var::Step));
        }
        let looks_back = |site: &&Site| {
            let Claim::OwnArray { subscripts } = &site.claim else {
                return false;
            };
            let mut moved = subscripts.iter().zip(&own).filter(|(at, own)| at != own);
            // An earlier row of a recording does hold what an earlier step assigned.
            let is_other_step = moved
                .clone()
                .any(|(_, own)| own.as_var() == Some(Var::Step));
            let frames = Vec::from_iter(site.frames.iter().map(AsRef::as_ref));
            moved.next().is_some_and(|(at, own)| {
                !is_other_step && ranges.least(&Linear::of(at).plus(-1, own), &frames, &region) < 0
            })
        };
        let message = format!(
            "this is no recurrence: it reads `{}` as it was before the statement",
            array.name
        );
        Some(Error::at(&sites.iter().find(looks_back)?.span, message))
    };
    program
        .statements
        .iter()
        .zip(sites)
        .filter_map(note)
        .collect()
}
