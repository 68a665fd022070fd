//! Proves that subscripts stay inside constant lists, and that no `min` or `max` is empty.
//!
//! Statements are visited last to first, so that a temporary is judged only where it is read.

use std::rc::Rc;

use super::region::{Frame, Linear, Ranges, Region};
use crate::error::{Result, Span};
use crate::interval::Interval;
use crate::program::{Expr, Program, Var};
use crate::{Error, limits};

/// How many regions one pass may split before it gives up on a proof.
const SPLITS: usize = 200_000;

/// A place in a statement, and what must hold wherever it is reached.
#[derive(Debug)]
pub struct Site {
    pub span: Span,
    pub frames: Vec<Rc<Frame>>,
    pub claim: Claim,
}

#[derive(Debug)]
pub enum Claim {
    /// The temporary's own claims hold at these subscripts.
    Temporary {
        number: usize,
        subscripts: Vec<Expr>,
    },
    /// The subscript of a constant list is inside it.
    InList {
        name: String,
        subscript: Expr,
        extent: usize,
    },
    /// The subscript of an array, which depends on `t` alone, is not past its end.
    Timeline {
        name: String,
        axis: usize,
        subscript: Expr,
        extent: usize,
    },
    /// A range has a value.
    NotEmpty { start: Expr, end: Expr },
    /// A constant subscript is negative, so its read must be in a branch that is never taken.
    Unreached { value: i64 },
    /// Nothing has to hold: a statement reads the array that it assigns.
    OwnArray { subscripts: Vec<Expr> },
}

/// Proves every claim for the program's steps. Returns the most steps for which they hold, if there is a most.
pub fn audit(program: &Program, sites: &[Vec<Site>]) -> Result<Option<u64>> {
    if sites
        .iter()
        .flatten()
        .all(|site| matches!(site.claim, Claim::Temporary { .. } | Claim::OwnArray { .. }))
    {
        return Ok(None);
    }
    let mut audit = Audit {
        program,
        sites,
        ranges: Ranges::new(program),
        splits: 0,
        waived: Vec::new(),
    };
    audit.pass(program.steps.unwrap_or(1))?;
    let (Some(mut proved), mut refuted) = (program.steps, limits::EXTENT as u64) else {
        return Ok(None);
    };
    if audit.pass(refuted).is_ok() {
        return Ok(None);
    }
    // The limit is usually the step count itself, so the search starts there and gallops.
    let mut stride = 1;
    while refuted - proved > 1 {
        let steps = proved + stride.min((refuted - proved) / 2);
        *(if audit.pass(steps).is_ok() {
            &mut proved
        } else {
            &mut refuted
        }) = steps;
        stride = stride.saturating_mul(4);
    }
    Ok(Some(proved))
}

/// For each statement, a region around the cells at which it is computed during the first `steps`.
pub fn reached(ranges: &Ranges, sites: &[Vec<Site>], steps: u64) -> Vec<Option<Region>> {
    let statements = &ranges.program.statements;
    let mut reached: Vec<_> = statements
        .iter()
        .map(|statement| statement.array.map(|_| ranges.region(statement, steps)))
        .collect();
    for reader in (0..statements.len()).rev() {
        let Some(region) = reached[reader].clone() else {
            continue;
        };
        for site in &sites[reader] {
            if let Claim::Temporary { number, subscripts } = &site.claim {
                let frames: Vec<&Frame> = site.frames.iter().map(Rc::as_ref).collect();
                let read = image(ranges, *number, subscripts, &frames, &region);
                reached[*number] = Region::hull(reached[*number].take(), read);
            }
        }
    }
    reached
}

/// The part of a temporary that a read covers.
fn image(
    ranges: &Ranges,
    temporary: usize,
    subscripts: &[Expr],
    frames: &[&Frame],
    region: &Region,
) -> Option<Region> {
    let region = ranges.enter(frames, region.clone())?;
    let mut image = ranges.region(&ranges.program.statements[temporary], 1);
    image[Var::Step] = region[Var::Step];
    let clamped = |n: i128| n.clamp(i32::MIN.into(), i32::MAX.into());
    for (axis, subscript) in subscripts.iter().enumerate() {
        let [low, negated_high] = [1, -1]
            .map(|sign| ranges.least(&Linear::default().plus(sign, subscript), frames, &region));
        let read = Interval::new(clamped(low), clamped(negated_high.saturating_neg()));
        image[Var::Index(axis)] = image[Var::Index(axis)].meet(read)?;
    }
    Some(image)
}

struct Audit<'a> {
    program: &'a Program,
    sites: &'a [Vec<Site>],
    ranges: Ranges<'a>,
    /// What is left of [`SPLITS`].
    splits: usize,
    /// Reads such as `a[t + 1]` that leave their array within the program's own steps. The boundary rule covers them.
    waived: Vec<&'a Span>,
}

impl<'a> Audit<'a> {
    fn pass(&mut self, steps: u64) -> Result<()> {
        self.splits = SPLITS;
        let regions = reached(&self.ranges, self.sites, steps);
        for (sites, region) in self.sites.iter().zip(regions).rev() {
            for (site, region) in sites.iter().zip(region.iter().cycle()) {
                let frames: Vec<&Frame> = site.frames.iter().map(Rc::as_ref).collect();
                self.judge(site, &frames, region, steps)
                    .map_err(|error| error.or_at(&site.span))?;
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        site: &'a Site,
        frames: &[&Frame],
        region: &Region,
        steps: u64,
    ) -> Result<()> {
        let room_above = |subscript, extent: usize| {
            Linear::default()
                .plus(-1, subscript)
                .shifted(extent as i128 - 1)
        };
        match &site.claim {
            Claim::InList {
                name,
                subscript,
                extent,
            } => {
                let inside = [Linear::of(subscript), room_above(subscript, *extent)]
                    .iter()
                    .all(|room| self.never_negative(room, &[subscript], frames, region));
                if !inside {
                    return Err(Error::new(format!("this subscript can be outside the list `{name}`, which has {extent} entries here"))
                        .with_help(format!("keep it from 0 to {}: a list has no boundary rule, and a negative subscript does not count from the end", extent - 1)));
                }
            }
            Claim::Unreached { value } if !self.is_unreached(frames, region) => {
                return Err(Error::new(format!(
                    "the subscript {value} does not count from the end"
                ))
                .with_help("name the cell by its place, as in `a[N - 1]`"));
            }
            Claim::NotEmpty { start, end }
                if !self.never_negative(
                    &Linear::of(end).plus(-1, start).shifted(-1),
                    &[start, end],
                    frames,
                    region,
                ) =>
            {
                return Err(Error::new(
                    "this range can be empty, and an empty `min` or `max` has no value",
                )
                .with_help(
                    "widen it, as in `range(i + 1)`, or guard it with `... if i > 0 else 0`",
                ));
            }
            Claim::Timeline {
                name,
                subscript,
                extent,
                ..
            } if !self.waived.contains(&&site.span)
                && !self.never_negative(
                    &room_above(subscript, *extent),
                    &[subscript],
                    frames,
                    region,
                ) =>
            {
                if subscript.as_var().is_some() || Some(steps) != self.program.steps {
                    return Err(Error::new(format!("`t` runs past the end of `{name}`, which has {extent} entries for {steps} steps"))
                        .with_help(format!("lengthen it, take fewer steps, or read it only `if t < {extent}`")));
                }
                self.waived.push(&site.span);
            }
            _ => {}
        }
        Ok(())
    }

    fn is_unreached(&mut self, frames: &[&Frame], region: &Region) -> bool {
        let conditions = frames.iter().filter_map(|frame| match frame {
            Frame::Condition(condition, _) => Some(condition),
            Frame::Loop { .. } => None,
        });
        let negative = Linear::default().shifted(-1);
        self.never_negative(&negative, &Vec::from_iter(conditions), frames, region)
    }

    /// Proves `sum >= 0` wherever the frames lead, by halving the region until bounds decide.
    fn never_negative<'e>(
        &mut self,
        sum: &Linear<'e>,
        parts: &[&Expr],
        frames: &[&'e Frame],
        region: &Region,
    ) -> bool {
        let mut variables = None;
        let mut open = vec![region.clone()];
        while let Some(region) = open.pop() {
            let Some(region) = self
                .ranges
                .enter(frames, region)
                .filter(|region| self.ranges.least(sum, frames, region) < 0)
            else {
                continue;
            };
            let variables = variables.get_or_insert_with(|| related_variables(parts, frames));
            let widest = variables
                .iter()
                .copied()
                .max_by_key(|variable| region[*variable].high - region[*variable].low);
            let Some(widest) =
                widest.filter(|variable| region[*variable].as_point().is_none() && self.splits > 0)
            else {
                return false;
            };
            self.splits -= 1;
            let Interval { low, high } = region[widest];
            for half in [
                Interval::new(low, (low + high) >> 1),
                Interval::new(((low + high) >> 1) + 1, high),
            ] {
                let mut part = region.clone();
                part[widest] = half;
                open.push(part);
            }
        }
        true
    }
}

/// The variables in `parts`, and those that a frame ties to them.
fn related_variables(parts: &[&Expr], frames: &[&Frame]) -> Vec<Var> {
    let mut related: Vec<Var> = parts.iter().flat_map(|part| part.variables()).collect();
    for frame in frames.iter().rev() {
        let tied = match frame {
            Frame::Condition(condition, _) if condition.reads_data() => continue,
            Frame::Condition(condition, _) => condition.variables(),
            Frame::Loop {
                variable,
                start,
                end,
            } => [
                vec![Var::Reduction(*variable)],
                start.variables(),
                end.variables(),
            ]
            .concat(),
        };
        if tied.iter().any(|variable| related.contains(variable)) {
            related.extend(tied);
        }
    }
    related
}
