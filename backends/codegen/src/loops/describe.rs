//! What the dependence test says of each of the user's loops.

use std::fmt::Write;

use itertools::Itertools;
use spaces::affine::{Affine, Effect, Symbol};
use spaces::program::loops::Stmt;
use spaces::program::{Program, Source};

use super::dependences::{Dependence, second};
use super::nest::Nest;
use super::{LoopAnalysis, normalise};

/// What the rounds of a loop need of each other.
pub enum Verdict<'a> {
    Parallel,
    /// They only combine terms into these.
    Reduction(Vec<Source>),
    Ordered(&'a Nest, &'a Dependence),
    /// It has too many accesses to test.
    Unknown,
}

impl LoopAnalysis {
    /// With the loops as the user wrote them, but for the shortest, which are written out.
    pub fn as_written(given: &Program) -> Self {
        let mut program = normalise::simplified(given);
        let private = normalise::privatise(&mut program);
        Self::of(program, private)
    }

    pub fn verdict(&self, index: Symbol) -> Verdict<'_> {
        let Some(nest) = self.nest(index) else {
            return Verdict::Unknown;
        };
        let carried = nest
            .dependences
            .iter()
            .filter(|one| one.has_distance(&distance(index)));
        let (updates, orders): (Vec<_>, Vec<_>) = carried.partition(|one| one.commutes.is_some());
        let is_output =
            |one: &Dependence| nest.atoms[one.to].accesses[one.accesses[1]].effect == Effect::Write;
        match orders
            .into_iter()
            .min_by_key(|one| (is_output(one), one.is_anti))
        {
            Some(dependence) => Verdict::Ordered(nest, dependence),
            None if updates.is_empty() => Verdict::Parallel,
            None => Verdict::Reduction(updates.iter().map(|one| one.source).unique().collect()),
        }
    }
}

fn distance(index: Symbol) -> Affine {
    Affine::of(second(index)) - Affine::of(index)
}

/// A line for each loop, indented as they nest.
pub fn loops(given: &Program) -> String {
    let (analysis, mut lines) = (LoopAnalysis::as_written(given), Vec::new());
    within(&analysis, &analysis.program.function().body, 1, &mut lines);
    // A loop that has been unrolled or peeled stands here several times.
    lines
        .into_iter()
        .unique_by(|line| line.trim_start().split(": ").next().map(String::from))
        .fold("Loops as written:\n".to_owned(), |text, line| {
            text + &line + "\n"
        })
}

fn within(analysis: &LoopAnalysis, block: &[Stmt], depth: usize, lines: &mut Vec<String>) {
    for statement in block {
        let line = match statement {
            Stmt::For { index, .. } => {
                let own = &analysis.program.function().indices[*index];
                Some(format!(
                    "for {} at {}: {}",
                    own.name,
                    own.place,
                    verdict(analysis, *index)
                ))
            }
            Stmt::While { place, .. } => Some(format!(
                "while at {place}: ordered, since each round decides whether there is another"
            )),
            _ => None,
        };
        let inner = depth + usize::from(line.is_some());
        lines.extend(line.map(|line| "  ".repeat(depth) + &line));
        statement
            .blocks()
            .into_iter()
            .for_each(|body| within(analysis, body, inner, lines));
    }
}

fn verdict(analysis: &LoopAnalysis, index: Symbol) -> String {
    let name = |source: Source| format!("`{}`", analysis.program.declaration(source).0);
    let (nest, dependence) = match analysis.verdict(index) {
        Verdict::Parallel => {
            let is_work = |(local, scope): &(&Source, &Symbol)| {
                **scope == index && !analysis.program.declaration(**local).2.is_empty()
            };
            let copies = analysis
                .private
                .iter()
                .filter(is_work)
                .map(|(local, _)| format!(", with its own {} in each round", name(*local)));
            return copies.fold("parallel".into(), |text, copy| text + &copy);
        }
        Verdict::Reduction(sources) => {
            return format!(
                "a reduction into {}",
                sources.into_iter().map(name).join(" and ")
            );
        }
        Verdict::Unknown => return "kept in order, since it has too many accesses to test".into(),
        Verdict::Ordered(nest, dependence) => (nest, dependence),
    };
    let ends = [dependence.from, dependence.to]
        .into_iter()
        .zip(dependence.accesses);
    let [first, later] = [0, 1].map(|end| {
        ends.clone()
            .map(|(atom, access)| &nest.atoms[atom].accesses[access])
            .collect_vec()[end]
    });
    let kind = match (first.effect, later.effect) {
        (Effect::Read, _) => "an anti-dependence",
        (_, Effect::Write) => "an output dependence",
        _ => "a flow dependence",
    };
    let verb = |effect: Effect| match effect {
        Effect::Read => "reads",
        Effect::Write => "stores",
        Effect::Update(_) => "updates",
    };
    let is_sure = [first, later]
        .iter()
        .all(|access| access.context.is_exact && access.at.iter().all(Option::is_some));
    let mut text = format!(
        "ordered by {kind} on {}: line {} {} a cell that line {} {}{} in a later round",
        name(dependence.source),
        first.place.line,
        verb(first.effect),
        later.place.line,
        if is_sure { "" } else { "perhaps " },
        verb(later.effect),
    );
    if let [Some(least), Some(most)] = dependence.pairs.range(&distance(index))
        && least == most
    {
        _ = write!(text, ", at distance {least}");
    }
    text
}
