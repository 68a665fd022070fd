//! Finds a statement that computes no cell under the fixed boundary.

use super::region::{Linear, Ranges, Region};
use crate::interval::Interval;
use crate::program::{Array, Boundary, Expr, ExprKind, Program, Source, Var};

/// How many operations one statement's analysis may visit. Each nested reduction doubles them.
const VISITS: usize = 1_000_000;
/// One read's bounds can tighten another's, so narrowing is repeated.
const ROUNDS: usize = 4;

/// The number of the first statement of an array whose reads provably never all fall inside.
pub fn statement_without_cells(program: &Program) -> Option<usize> {
    if !program.arrays.iter().any(Array::has_fixed_axis) {
        return None;
    }
    let mut coverage = Coverage {
        program,
        ranges: Ranges::new(program),
        computed: Vec::new(),
        visits: 0,
    };
    for (number, statement) in program.statements.iter().enumerate() {
        coverage.visits = VISITS;
        let mut region = Some(
            coverage
                .ranges
                .region(statement, program.steps.unwrap_or(1)),
        );
        for _ in 0..ROUNDS {
            let narrowed = region
                .clone()
                .and_then(|region| coverage.narrow(&statement.value, region));
            if std::mem::replace(&mut region, narrowed) == region {
                break;
            }
        }
        if region.is_none() && statement.array.is_some() {
            return Some(number);
        }
        coverage.computed.push(region);
    }
    None
}

struct Coverage<'a> {
    program: &'a Program,
    ranges: Ranges<'a>,
    /// For each earlier statement, a region around the cells whose reads are all inside.
    computed: Vec<Option<Region>>,
    visits: usize,
}

impl Coverage<'_> {
    /// Shrinks a region towards where every read that counts is inside its array.
    fn narrow(&mut self, expr: &Expr, mut region: Region) -> Option<Region> {
        if self.visits == 0 {
            return Some(region);
        }
        self.visits -= 1;
        match &expr.kind {
            ExprKind::Read(Source::Array { array, .. }, subscripts) => {
                let Array {
                    shape, boundary, ..
                } = &self.program.arrays[*array];
                let axes = subscripts.iter().zip(shape).zip(boundary);
                let fixed = axes.filter(|(_, rule)| **rule == Boundary::Fixed);
                self.inside(
                    fixed.map(|((at, extent), _)| (at, Interval::below(*extent))),
                    region,
                )
            }
            ExprKind::Read(Source::Temporary(number), subscripts) => {
                let computed = self.computed[*number].as_ref()?;
                region[Var::Step] = region[Var::Step].meet(computed[Var::Step])?;
                self.inside(
                    subscripts
                        .iter()
                        .zip((0..).map(|axis| computed[Var::Index(axis)])),
                    region,
                )
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } if !condition.reads_data() => {
                let branches = [(true, then), (false, otherwise)].into_iter();
                branches
                    .map(|(truth, branch)| {
                        self.narrow(
                            branch,
                            self.ranges.assume(condition, truth, region.clone())?,
                        )
                    })
                    .fold(None, Region::hull)
            }
            ExprKind::Reduce {
                variable,
                start,
                end,
                term,
                ..
            } => {
                if self
                    .ranges
                    .least(&Linear::of(end).plus(-1, start), &[], &region)
                    < 1
                {
                    return Some(region);
                }
                // The first term and the last must both be inside.
                let (variable, any) =
                    (Var::Reduction(*variable), region[Var::Reduction(*variable)]);
                for (bound, offset) in [(start, 0), (end, -1)] {
                    region[variable] = self.ranges.of(bound, &region).plus(Interval::point(offset));
                    region = self.narrow(term, region)?;
                }
                region[variable] = any;
                Some(region)
            }
            _ => expr
                .operands()
                .try_fold(region, |region, operand| self.narrow(operand, region)),
        }
    }

    fn inside<'e>(
        &self,
        mut axes: impl Iterator<Item = (&'e Expr, Interval)>,
        region: Region,
    ) -> Option<Region> {
        axes.try_fold(region, |region, (subscript, axis)| {
            self.ranges.confine(&Linear::of(subscript), axis, region)
        })
    }
}
