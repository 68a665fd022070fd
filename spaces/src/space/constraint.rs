//! Compiles constraints, and splits the knobs into groups that they tie together.

use super::Offer;
use super::diagram::{Diagram, Obstacle};
use crate::error::Result;
use crate::formula::{Constants, Formula, Scope};
use crate::syntax::{Snippet, parse_expression};
use crate::{Config, Error, Knob, Value, Wide, limits};

/// How many values the diagram of one group may try: a few tenths of a second.
const STEPS: usize = 3_000_000;
/// The longest range whose values are tested one by one, which takes about a second.
const LONGEST_SIFTED: u32 = 1 << 25;

#[derive(Clone, Debug)]
pub struct Constraint {
    pub text: String,
    pub formula: Formula,
    /// The knobs that it reads.
    pub knobs: Vec<usize>,
}

/// Compiles one constraint. One that names a short form is repeated for each statement.
pub fn compile(snippet: &Snippet, offer: &Offer, constants: &Constants) -> Result<Vec<Constraint>> {
    let node = parse_expression(snippet)?;
    let slots: Vec<(&str, usize)> = offer
        .knobs
        .iter()
        .map(|knob| knob.name.as_str())
        .chain(offer.aliases.iter().map(|alias| alias.0.as_str()))
        .zip(0..)
        .collect();
    let constraint = |slots: &[(&str, usize)]| {
        let formula = Scope { constants, slots }.compile(&node)?;
        Ok(Constraint {
            text: snippet.text.trim().into(),
            knobs: formula.slots(),
            formula,
        })
    };
    let plain = constraint(&slots)?;
    let aliases: Vec<_> = plain
        .knobs
        .iter()
        .filter_map(|slot| offer.aliases.get(slot.checked_sub(offer.knobs.len())?))
        .collect();
    let Some((first, targets)) = aliases.first() else {
        return Ok(vec![plain]);
    };
    let for_statement = |statement: &str| {
        let resolve = |(alias, targets): &&'_ (String, Vec<String>)| {
            let target = targets
                .iter()
                .find(|target| targets.len() == 1 || difference(alias, target) == statement)?;
            Some((
                slots.iter().find(|slot| slot.0 == alias)?.0,
                offer.knobs.iter().position(|knob| knob.name == *target)?,
            ))
        };
        let resolved: Vec<_> = aliases.iter().map(resolve).collect::<Option<_>>()?;
        Some(constraint(
            &[&slots[..offer.knobs.len()], &resolved].concat(),
        ))
    };
    let (first, targets) = aliases
        .iter()
        .find(|alias| alias.1.len() > 1)
        .map_or((first, targets), |alias| (&alias.0, &alias.1));
    let repeated = targets
        .iter()
        .filter_map(|target| for_statement(difference(first, target)))
        .collect::<Result<Vec<_>>>()?;
    if repeated.is_empty() {
        return Err(Error::at(
            &node.span,
            "no statement has all the knobs that this constraint names",
        )
        .with_help(format!(
            "use full names, such as `{}`",
            targets.join("`, `")
        )));
    }
    Ok(repeated)
}

/// What a full name adds to its short form: `E` for `tile_E_i` and `tile_i`.
fn difference<'a>(short: &str, full: &'a str) -> &'a str {
    let splits = short
        .match_indices('_')
        .map(|(at, _)| at)
        .chain([short.len()]);
    splits
        .filter_map(|at| full.strip_prefix(&short[..at])?.strip_suffix(&short[at..]))
        .next()
        .unwrap_or(full)
}

/// Says at which values a constraint failed to evaluate.
pub fn undefined(error: Error, formula: &Formula, knobs: &[Knob], values: &[&Value]) -> Error {
    let setting: Config = formula
        .slots()
        .into_iter()
        .map(|slot| (knobs[slot].name.clone(), values[slot].clone()))
        .collect();
    if setting.0.is_empty() {
        return error;
    }
    error
        .reworded(|cause| format!("{cause}, at {setting}"))
        .with_help("guard it with `and` or `or`, or rule those values out in another constraint")
}

/// The valid points of a space, but for the backend's test.
#[derive(Clone, Debug, Default)]
pub struct Solution {
    /// Between them they bind every listed knob that has a choice.
    pub diagrams: Vec<Diagram>,
    /// The constraints that name a wide knob or are too entangled for a diagram. They are checked point by point.
    pub deferred: Vec<Constraint>,
}

/// Lists each wide range that its own constraints leave few values of, as a test for divisors does. Draws would miss them.
pub fn narrowed(mut knobs: Vec<Knob>, constraints: &[Constraint]) -> Vec<Knob> {
    for own in 0..knobs.len() {
        let is_own = |it: &&Constraint| {
            it.knobs.contains(&own)
                && it
                    .knobs
                    .iter()
                    .all(|knob| *knob == own || !knobs[*knob].varies())
        };
        let tests = Vec::from_iter(constraints.iter().filter(is_own));
        let Some(
            wide @ Wide::Range {
                count: count @ ..=LONGEST_SIFTED,
                ..
            },
        ) = knobs[own].wide.as_ref().filter(|_| !tests.is_empty())
        else {
            continue;
        };
        let may_pass = |value: &Value| {
            let values = Vec::from_iter((0..knobs.len()).map(|knob| {
                if knob == own {
                    value
                } else {
                    &knobs[knob].values[0]
                }
            }));
            tests
                .iter()
                .all(|test| test.formula.holds(&values).unwrap_or(true))
        };
        let left = Vec::from_iter(
            (0..*count)
                .map(|place| wide.value(&[place]))
                .filter(may_pass)
                .take(limits::LIST + 1),
        );
        match left.len() {
            // The constraint is then named as leaving nothing.
            0 => knobs[own].wide = None,
            1..=limits::LIST => knobs[own] = Knob::new(&knobs[own].name, left),
            _ => {}
        }
    }
    knobs
}

pub fn solve(knobs: &[Knob], constraints: &[Constraint]) -> Result<Solution> {
    let is_wide = |constraint: &&Constraint| {
        constraint
            .knobs
            .iter()
            .any(|knob| knobs[*knob].wide.is_some())
    };
    let (deferred, listed): (Vec<_>, Vec<_>) = constraints.iter().partition(is_wide);
    let mut solution = Solution {
        diagrams: Vec::new(),
        deferred: deferred.into_iter().cloned().collect(),
    };
    let (fixed, open): (Vec<_>, Vec<_>) = listed.into_iter().partition(|constraint| {
        constraint
            .knobs
            .iter()
            .all(|knob| knobs[*knob].values.len() == 1)
    });
    solve_group(knobs, &[], fixed, STEPS, &mut solution)?;
    let choices = (0..knobs.len()).filter(|knob| knobs[*knob].values.len() > 1);
    solve_groups(
        knobs,
        &choices.collect::<Vec<_>>(),
        open,
        STEPS,
        &mut solution,
    )?;
    Ok(solution)
}

fn solve_groups(
    knobs: &[Knob],
    members: &[usize],
    mut constraints: Vec<&Constraint>,
    steps: usize,
    solution: &mut Solution,
) -> Result<()> {
    let mut free = members.to_vec();
    while !free.is_empty() {
        let mut group = vec![free.remove(0)];
        let touches = |constraint: &Constraint, group: &[usize]| {
            constraint.knobs.iter().any(|knob| group.contains(knob))
        };
        while let Some(tied) = free.iter().position(|knob| {
            constraints
                .iter()
                .any(|c| c.knobs.contains(knob) && touches(c, &group))
        }) {
            group.push(free.remove(tied));
        }
        let own = constraints
            .extract_if(.., |constraint| touches(constraint, &group))
            .collect();
        solve_group(knobs, &group, own, steps, solution)?;
    }
    Ok(())
}

fn solve_group(
    knobs: &[Knob],
    group: &[usize],
    mut constraints: Vec<&Constraint>,
    steps: usize,
    solution: &mut Solution,
) -> Result<()> {
    match diagram(knobs, group, &constraints, steps) {
        Ok(diagram) => solution.diagrams.push(diagram),
        Err(Obstacle::Undefined(error)) => return Err(error),
        Err(Obstacle::Empty) => return Err(culprit(knobs, group, &constraints, steps)),
        Err(Obstacle::TooLarge) => {
            constraints.sort_by_key(|constraint| constraint.knobs.len());
            solution
                .deferred
                .extend(constraints.drain(constraints.len() / 2..).cloned());
            solve_groups(
                knobs,
                group,
                constraints,
                (steps / 2).max(2 * limits::LIST),
                solution,
            )?;
        }
    }
    Ok(())
}

/// Binds first the knobs of the constraint that is cheapest to complete, so that each prunes early.
fn diagram(
    knobs: &[Knob],
    group: &[usize],
    constraints: &[&Constraint],
    steps: usize,
) -> Result<Diagram, Obstacle> {
    let (mut order, mut unbound) = (Vec::new(), group.to_vec());
    loop {
        let missing = constraints.iter().map(|constraint| {
            constraint
                .knobs
                .iter()
                .copied()
                .filter(|knob| unbound.contains(knob))
                .collect::<Vec<_>>()
        });
        let settings = |missing: &Vec<usize>| {
            missing.iter().fold(1_usize, |settings, knob| {
                settings.saturating_mul(knobs[*knob].values.len())
            })
        };
        let Some(next) = missing
            .filter(|missing| !missing.is_empty())
            .min_by_key(settings)
        else {
            break;
        };
        unbound.retain(|knob| !next.contains(knob));
        order.extend(next);
    }
    order.extend(unbound);
    let steps = if constraints.is_empty() {
        usize::MAX
    } else {
        steps
    };
    Diagram::solve(
        knobs,
        order,
        &constraints
            .iter()
            .map(|constraint| &constraint.formula)
            .collect::<Vec<_>>(),
        steps,
    )
}

/// Names a set of constraints that leaves no point, and from which none can be dropped.
fn culprit(knobs: &[Knob], group: &[usize], constraints: &[&Constraint], steps: usize) -> Error {
    let mut needed = constraints.to_vec();
    for place in (0..needed.len()).rev() {
        let dropped = needed.remove(place);
        if !matches!(
            diagram(knobs, group, &needed, steps / constraints.len()),
            Err(Obstacle::Empty)
        ) {
            needed.insert(place, dropped);
        }
    }
    let texts: Vec<String> = needed
        .iter()
        .rev()
        .map(|constraint| format!("`{}`", constraint.text))
        .collect();
    Error::at(
        needed[needed.len() - 1].formula.span(),
        format!(
            "no valid configuration: none satisfies the constraint {}",
            texts.join(" together with ")
        ),
    )
    .with_help("loosen it, or give its knobs other values in [params]")
}
