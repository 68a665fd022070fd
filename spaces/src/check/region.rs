//! Reasoning about integer expressions over a box of variable values. Every answer errs on the wide side.

use crate::interval::{Interval, floor_div};
use crate::limits;
use crate::program::{
    BinaryOp, Expr, ExprKind, Program, Reducer, Role, Source, Statement, TableValues, Type,
    UnaryOp, Var,
};

/// How many `min` and `max` a bound looks into. Each doubles the work.
const CASE_SPLITS: usize = 6;

/// Something around an expression that decides where it is evaluated.
#[derive(Debug)]
pub enum Frame {
    /// It is in the branch taken when the condition has this truth.
    Condition(Expr, bool),
    Loop {
        variable: usize,
        start: Expr,
        end: Expr,
    },
}

/// A sum of multiples of expressions that are not themselves sums.
#[derive(Clone, Default)]
pub struct Linear<'a> {
    terms: Vec<(i128, &'a Expr)>,
    constant: i128,
}

impl<'a> Linear<'a> {
    pub fn of(expr: &'a Expr) -> Self {
        Self::default().plus(1, expr)
    }

    /// Adds `factor * expr`.
    pub fn plus(mut self, factor: i128, expr: &'a Expr) -> Self {
        match &expr.kind {
            ExprKind::Int(n) => self.shifted(factor.saturating_mul((*n).into())),
            ExprKind::Unary(UnaryOp::Neg, a) => self.plus(factor.saturating_neg(), a),
            ExprKind::Binary(BinaryOp::Add, a, b) => self.plus(factor, a).plus(factor, b),
            ExprKind::Binary(BinaryOp::Sub, a, b) => {
                self.plus(factor, a).plus(factor.saturating_neg(), b)
            }
            ExprKind::Binary(BinaryOp::Mul, a, b) if let Some(n) = a.as_int() => {
                self.plus(factor.saturating_mul(n.into()), b)
            }
            ExprKind::Binary(BinaryOp::Mul, a, b) if let Some(n) = b.as_int() => {
                self.plus(factor.saturating_mul(n.into()), a)
            }
            _ => {
                match self.terms.iter_mut().find(|term| term.1 == expr) {
                    Some(term) => term.0 = term.0.saturating_add(factor),
                    None => self.terms.push((factor, expr)),
                }
                self.terms.retain(|term| term.0 != 0);
                self
            }
        }
    }

    pub fn shifted(mut self, by: i128) -> Self {
        self.constant = self.constant.saturating_add(by);
        self
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `c`, if the sum is `variable + c`.
    pub fn offset_from(&self, variable: Var) -> Option<i128> {
        matches!(self.terms[..], [(1, term)] if term.as_var() == Some(variable))
            .then_some(self.constant)
    }

    fn without(&self, term: usize) -> Self {
        let mut rest = self.clone();
        rest.terms.remove(term);
        rest
    }
}

/// A range for each variable of one statement: `t`, its indices, then its reduction variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    ranges: Vec<Interval>,
    indices: usize,
}

impl std::ops::Index<Var> for Region {
    type Output = Interval;

    fn index(&self, variable: Var) -> &Interval {
        &self.ranges[self.place(variable)]
    }
}

impl std::ops::IndexMut<Var> for Region {
    fn index_mut(&mut self, variable: Var) -> &mut Interval {
        let place = self.place(variable);
        &mut self.ranges[place]
    }
}

impl Region {
    fn place(&self, variable: Var) -> usize {
        match variable {
            Var::Step => 0,
            Var::Given(_) | Var::Size(_) => unreachable!("it is the same throughout a run"),
            Var::Index(index) => 1 + index,
            Var::Reduction(number) => 1 + self.indices + number,
        }
    }

    /// The smallest region around both. `None` is empty.
    pub fn hull(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        match (a, b) {
            (Some(a), Some(b)) => Some(Self {
                ranges: a
                    .ranges
                    .iter()
                    .zip(b.ranges)
                    .map(|(a, b)| a.hull(b))
                    .collect(),
                ..a
            }),
            (a, b) => a.or(b),
        }
    }
}

/// What is known about the values that a program reads.
pub struct Ranges<'a> {
    pub program: &'a Program,
    /// Of those that are left to run time.
    sizes: Vec<Interval>,
    tables: Vec<Interval>,
    statements: Vec<Interval>,
}

impl<'a> Ranges<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self::at_sizes(program, Vec::new())
    }

    pub fn at_sizes(program: &'a Program, sizes: Vec<Interval>) -> Self {
        let tables = program.tables.iter().map(|table| match &table.values {
            TableValues::Int(values) => values
                .iter()
                .map(|n| Interval::point(*n))
                .reduce(Interval::hull),
            TableValues::Float(_) => None,
        });
        let tables = tables
            .map(|range| range.unwrap_or(Interval::of_type(Type::I64)))
            .collect();
        let ranges = Self {
            program,
            sizes,
            tables,
            statements: Vec::new(),
        };
        let everywhere = |statement| ranges.region(statement, limits::EXTENT as u64);
        let regions = Vec::from_iter(program.statements.iter().map(everywhere));
        ranges.within(&regions)
    }

    /// The same, where each statement is computed only in its region.
    pub fn within(mut self, regions: &[Region]) -> Self {
        self.statements.clear();
        for (statement, region) in self.program.statements.iter().zip(regions) {
            self.statements.push(self.of(&statement.value, region));
        }
        self
    }

    /// The cells of a statement's array, or every index of a temporary, during the first `steps`.
    pub fn region(&self, statement: &Statement, steps: u64) -> Region {
        let indices = statement.indices.len();
        let mut region = Region {
            ranges: vec![Interval::of_type(Type::I32); 1 + indices + statement.reductions.len()],
            indices,
        };
        region[Var::Step] = Interval::below(steps as usize);
        let Some(place) = statement.array else {
            return region;
        };
        let array = &self.program.arrays[place];
        let spatial = (0..array.shape.len())
            .filter(|axis| array.role != Role::Recording { time_axis: *axis });
        let longest = limits::DYNAMIC_SIZE.into();
        for (index, axis) in spatial.enumerate() {
            region[Var::Index(index)] = Interval::below(match &self.program.dynamic {
                Some(dynamic) => match &dynamic.shapes[place][axis] {
                    extent if extent.follows_sizes() => {
                        self.of(extent, &region).high.clamp(1, longest) as usize
                    }
                    _ => array.shape[axis],
                },
                None if self.sizes.is_empty() => array.shape[axis],
                // The extents have not been lowered yet.
                None => array.shape[axis].max(longest as usize),
            });
        }
        region
    }

    /// The region in which a reduction's term is computed.
    pub fn inside_loop(&self, reduction: &Expr, region: &Region) -> Region {
        let mut inside = region.clone();
        if let ExprKind::Reduce {
            variable,
            start,
            end,
            ..
        } = &reduction.kind
        {
            let low = self.of(start, region).low;
            inside[Var::Reduction(*variable)] =
                Interval::new(low, low.max(self.of(end, region).high - 1))
                    .wrapped_into(Interval::of_type(Type::I32));
        }
        inside
    }

    /// A range that holds every value of an expression.
    pub fn of(&self, expr: &Expr, region: &Region) -> Interval {
        let any = Interval::of_type(expr.ty);
        if expr.ty.is_float() {
            return any;
        }
        let range = match &expr.kind {
            ExprKind::Int(n) => Interval::point(*n),
            ExprKind::Var(Var::Size(size)) => self.sizes[*size],
            ExprKind::Var(variable) => region[*variable],
            ExprKind::Read(Source::Array { array, .. }, _) => {
                Interval::of_element(self.program.arrays[*array].element)
            }
            ExprKind::Read(Source::Temporary(number), _) => self.statements[*number],
            ExprKind::Read(Source::Table(table), subscripts) => self
                .entry(*table, subscripts, region)
                .unwrap_or(self.tables[*table]),
            ExprKind::Unary(UnaryOp::Not, a) => {
                self.of(a, region).negated().plus(Interval::point(1))
            }
            ExprKind::Unary(UnaryOp::Neg, a) => self.of(a, region).negated(),
            ExprKind::Unary(UnaryOp::Abs, a) => self.of(a, region).absolute(),
            ExprKind::Binary(_, a, _) if a.ty.is_float() => Interval::new(0, 1),
            ExprKind::Binary(op, a, b) => self
                .of(a, region)
                .binary(*op, self.of(b, region))
                .unwrap_or(any),
            ExprKind::Cast(element, a) => self
                .of(a, region)
                .wrapped_into(Interval::of_element(*element)),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => match self.of(condition, region).as_point() {
                Some(truth) => self.of(if truth == 0 { otherwise } else { then }, region),
                None => self.of(then, region).hull(self.of(otherwise, region)),
            },
            ExprKind::Reduce {
                reducer,
                start,
                end,
                term,
                ..
            } => {
                let terms = self.of(term, &self.inside_loop(expr, region));
                let most = self.of_sum(&Linear::of(end).plus(-1, start), region).high;
                match reducer {
                    Reducer::Sum => terms.times(Interval::new(0, most.max(0))),
                    Reducer::Min | Reducer::Max => terms,
                }
            }
            _ => any,
        };
        range.wrapped_into(any)
    }

    /// The entry of a table, where the region leaves only one.
    fn entry(&self, table: usize, subscripts: &[Expr], region: &Region) -> Option<Interval> {
        let table = &self.program.tables[table];
        let TableValues::Int(values) = &table.values else {
            return None;
        };
        let place =
            subscripts
                .iter()
                .zip(&table.shape)
                .try_fold(0, |place, (subscript, extent)| {
                    let at = usize::try_from(self.of(subscript, region).as_point()?).ok()?;
                    (at < *extent).then(|| place * extent + at)
                });
        Some(Interval::point(values[place?]))
    }

    fn of_sum(&self, sum: &Linear, region: &Region) -> Interval {
        let terms = sum
            .terms
            .iter()
            .map(|(factor, term)| self.of(term, region).times(Interval::point(*factor)));
        terms.fold(Interval::point(sum.constant), Interval::plus)
    }

    /// A lower bound that also uses how reduction variables depend on other variables.
    pub fn least<'e>(&self, sum: &Linear<'e>, frames: &[&'e Frame], region: &Region) -> i128 {
        self.least_within(sum, frames, region, CASE_SPLITS)
    }

    fn least_within<'e>(
        &self,
        sum: &Linear<'e>,
        frames: &[&'e Frame],
        region: &Region,
        splits: usize,
    ) -> i128 {
        let plain = self.of_sum(sum, region).low;
        for (place, (factor, term)) in sum.terms.iter().enumerate().filter(|_| splits > 0) {
            if let ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) = &term.kind {
                let [a, b] = [a, b].map(|case| {
                    self.least_within(
                        &sum.without(place).plus(*factor, case),
                        frames,
                        region,
                        splits - 1,
                    )
                });
                return plain.max(if (*op == BinaryOp::Min) == (*factor > 0) {
                    a.min(b)
                } else {
                    a.max(b)
                });
            }
        }
        for (depth, frame) in frames.iter().enumerate().rev() {
            if let Frame::Loop {
                variable,
                start,
                end,
            } = frame
                && let Some(place) = sum
                    .terms
                    .iter()
                    .position(|term| term.1.as_var() == Some(Var::Reduction(*variable)))
            {
                let (factor, rest) = (sum.terms[place].0, sum.without(place));
                let at_bound = if factor > 0 {
                    rest.plus(factor, start)
                } else {
                    rest.plus(factor, end).shifted(factor.saturating_neg())
                };
                return plain.max(self.least_within(&at_bound, &frames[..depth], region, splits));
            }
        }
        plain
    }

    /// Shrinks a region towards where a sum lies in `allowed`. `None` if it does nowhere.
    pub fn confine(&self, sum: &Linear, allowed: Interval, mut region: Region) -> Option<Region> {
        self.of_sum(sum, &region).meet(allowed)?;
        for (place, (factor, term)) in sum.terms.iter().enumerate() {
            let room = allowed.plus(self.of_sum(&sum.without(place), &region).negated());
            let (room, size) = (
                if *factor < 0 { room.negated() } else { room },
                factor.saturating_abs(),
            );
            let own = Interval::new(
                floor_div(room.low, -size).saturating_neg(),
                floor_div(room.high, size),
            );
            let own = self.of(term, &region).meet(own)?;
            match &term.kind {
                ExprKind::Var(Var::Size(_)) => {}
                ExprKind::Var(variable) => region[*variable] = own,
                ExprKind::Binary(BinaryOp::FloorDiv, a, b)
                    if let Some(divisor @ 1..) = b.as_int() =>
                {
                    let dividends = own
                        .times(Interval::point(divisor))
                        .plus(Interval::new(0, divisor - 1));
                    region = self.confine(&Linear::of(a), dividends, region)?;
                }
                _ => {}
            }
        }
        Some(region)
    }

    /// Shrinks a region towards where a condition has the given truth. `None` if it has nowhere.
    pub fn assume(&self, condition: &Expr, truth: bool, region: Region) -> Option<Region> {
        self.of(condition, &region).meet(Interval::point(truth))?;
        match &condition.kind {
            ExprKind::Unary(UnaryOp::Not, a) => self.assume(a, !truth, region),
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                match (*op == BinaryOp::And) == truth {
                    true => self.assume(b, truth, self.assume(a, truth, region)?),
                    false => Region::hull(
                        self.assume(a, truth, region.clone()),
                        self.assume(b, truth, region),
                    ),
                }
            }
            ExprKind::Binary(op, a, b) if op.compares() && !a.ty.is_float() => {
                let difference = Linear::of(a).plus(-1, b);
                let cases = [
                    Interval::new(-Interval::FAR, -1),
                    Interval::point(0),
                    Interval::new(1, Interval::FAR),
                ];
                let possible = cases
                    .into_iter()
                    .filter(|case| crate::arithmetic::holds(*op, Some(case.low.cmp(&0))) == truth);
                possible
                    .map(|case| self.confine(&difference, case, region.clone()))
                    .fold(None, Region::hull)
            }
            _ => Some(region),
        }
    }

    /// Shrinks a region towards where the frames reach their expression.
    pub fn enter(&self, frames: &[&Frame], region: Region) -> Option<Region> {
        frames
            .iter()
            .try_fold(region, |mut region, frame| match frame {
                Frame::Condition(condition, truth) => self.assume(condition, *truth, region),
                Frame::Loop {
                    variable,
                    start,
                    end,
                } => {
                    let variable = Var::Reduction(*variable);
                    let reach =
                        Interval::new(self.of(start, &region).low, self.of(end, &region).high - 1);
                    region[variable] = region[variable].meet(reach)?;
                    Some(region)
                }
            })
    }
}
