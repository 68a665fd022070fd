//! What is known of integers: sums of multiples, and the values that an expression can take.

use std::collections::BTreeMap;

use super::build::{self, int, typed};
use crate::interval::Interval;
use crate::program::{BinaryOp, Element, Expr, ExprKind, Source, Type, UnaryOp, Var};

/// The most facts that a proof tries, the newest first.
const FACTS_TRIED: usize = 8;

/// A constant plus multiples of expressions that are no sums.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linear {
    pub terms: Vec<(Expr, i64)>,
    pub constant: i64,
}

/// What holds wherever a name is seen.
#[derive(Default)]
pub struct Bounds {
    /// The values of each index.
    pub indices: Vec<Interval>,
    /// The least and the greatest value of each index, where these are steady.
    pub limits: Vec<[Option<Linear>; 2]>,
    /// The scalars that keep their value for as long as any known value mentions them.
    pub steady: BTreeMap<Source, Interval>,
    /// What the cells of the others can hold, where their type is narrower than a read of them.
    pub cells: BTreeMap<Source, Interval>,
}

/// What is known at one place.
#[derive(Clone, Copy)]
pub struct Ranges<'a> {
    pub bounds: &'a Bounds,
    /// Each is at least 0.
    pub facts: &'a [Linear],
}

impl Bounds {
    /// Takes what [`Ranges::of_index`] gives.
    pub fn add_index(&mut self, (range, limits): (Interval, [Option<Linear>; 2])) {
        self.indices.push(range);
        self.limits.push(limits);
    }
}

impl Interval {
    pub fn fits(self, element: Element) -> bool {
        let all = Self::of_element(element);
        all.low <= self.low && self.high <= all.high
    }

    fn or_all(self, element: Element) -> Self {
        if self.fits(element) {
            self
        } else {
            Self::of_element(element)
        }
    }

    fn around(values: [i128; 4]) -> Self {
        Self::new(
            values.into_iter().fold(i128::MAX, i128::min),
            values.into_iter().fold(i128::MIN, i128::max),
        )
    }

    pub fn magnitude(self) -> i128 {
        self.low.abs().max(self.high.abs())
    }

    /// The exact results of an operation, if they can be bounded. Unlike [`Self::binary`], it takes a divisor not to be 0.
    pub fn apply(self, op: BinaryOp, b: Self) -> Option<Self> {
        let a = self;
        let corners = |f: fn(i128, i128) -> i128| a.corners(b, f);
        let is_count = b.low >= 0 && b.high < 64;
        Some(match op {
            BinaryOp::Add => corners(|a, b| a + b),
            BinaryOp::Sub => corners(|a, b| a - b),
            BinaryOp::Mul => corners(i128::saturating_mul),
            BinaryOp::Min => corners(i128::min),
            BinaryOp::Max => corners(i128::max),
            BinaryOp::FloorDiv if b.low > 0 => corners(i128::div_euclid),
            BinaryOp::FloorDiv if b.low == 0 && a.low >= 0 => Self::new(0, a.high),
            BinaryOp::Mod if b.low >= 0 => Self::new(0, (b.high - 1).max(0)),
            BinaryOp::Shl if is_count => corners(|a, b| a << b),
            BinaryOp::Shr if is_count => corners(|a, b| a >> b),
            BinaryOp::Shr => Self::new(a.low.min(0), a.high.max(0)),
            BinaryOp::BitAnd => Self::new(
                0,
                [a, b]
                    .iter()
                    .filter(|it| it.low >= 0)
                    .map(|it| it.high)
                    .min()?,
            ),
            BinaryOp::BitOr | BinaryOp::BitXor if a.low >= 0 && b.low >= 0 => Self::new(
                0,
                (a.high.max(b.high).max(0) as u128 + 1).next_power_of_two() as i128 - 1,
            ),
            _ if op.is_test() => Self::new(0, 1),
            _ => return None,
        })
    }
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
        }
    }

    /// Equal to the expression, but for multiples of 2^64 where that wraps.
    pub fn of(expr: &Expr) -> Self {
        let sum = match &expr.kind {
            ExprKind::Int(n) => Some(Self::constant(*n)),
            ExprKind::Cast(Element::I64, inner) if !inner.ty.is_float() => Some(Self::of(inner)),
            ExprKind::Unary(UnaryOp::Neg, a) => Self::default().plus(&Self::of(a), -1),
            ExprKind::Binary(BinaryOp::Add, a, b) => Self::of(a).plus(&Self::of(b), 1),
            ExprKind::Binary(BinaryOp::Sub, a, b) => Self::of(a).plus(&Self::of(b), -1),
            ExprKind::Binary(BinaryOp::Mul, a, b) => match (a.as_int(), b.as_int()) {
                (Some(n), _) => Self::default().plus(&Self::of(b), n),
                (_, Some(n)) => Self::default().plus(&Self::of(a), n),
                _ => None,
            },
            _ => None,
        };
        sum.unwrap_or_else(|| Self {
            terms: vec![(expr.clone(), 1)],
            constant: 0,
        })
    }

    pub fn difference(a: &Expr, b: &Expr) -> Option<Self> {
        Self::of(a).plus(&Self::of(b), -1)
    }

    /// With a multiple of another added. `None` on overflow.
    pub fn plus(mut self, other: &Self, times: i64) -> Option<Self> {
        self.constant = self
            .constant
            .checked_add(other.constant.checked_mul(times)?)?;
        for (atom, factor) in &other.terms {
            let factor = factor.checked_mul(times)?;
            match self.terms.iter_mut().find(|term| term.0 == *atom) {
                Some(term) => term.1 = term.1.checked_add(factor)?,
                None => self.terms.push((atom.clone(), factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.terms.sort_by_key(|term| term.0.as_var());
        Some(self)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Rounded down, if the positive `divisor` divides every factor.
    pub fn divided(&self, divisor: i64) -> Option<Self> {
        let term = |(atom, factor): &(Expr, i64)| {
            (factor % divisor == 0).then(|| (atom.clone(), factor / divisor))
        };
        Some(Self {
            terms: self.terms.iter().map(term).collect::<Option<_>>()?,
            constant: self.constant.div_euclid(divisor),
        })
    }

    /// The same, if nothing is left over.
    pub fn exactly_divided(&self, divisor: i64) -> Option<Self> {
        self.divided(divisor)
            .filter(|_| self.constant % divisor == 0)
    }
}

impl Ranges<'_> {
    /// Whether no store can change its value.
    pub fn is_steady(self, expr: &Expr) -> bool {
        !build::reads(expr, &|source| {
            !matches!(source, Source::Table(_)) && !self.bounds.steady.contains_key(&source)
        })
    }

    /// The values of an integer.
    pub fn of(self, expr: &Expr) -> Interval {
        let plain = self.plain(expr);
        if expr.as_int().is_some() || !self.is_steady(expr) {
            return plain;
        }
        let sum = self.of_sum(&Linear::of(expr));
        let both = Interval::new(plain.low.max(sum.low), plain.high.min(sum.high));
        // They are apart only where no path leads.
        match sum.fits(Element::I64) && both.low <= both.high {
            true => both,
            false => plain,
        }
    }

    /// The values of a loop's index, and its limits.
    pub fn of_index(self, start: &Expr, end: &Expr) -> (Interval, [Option<Linear>; 2]) {
        let low = self.of(start).low;
        let range = Interval::new(low, (self.of(end).high - 1).max(low));
        let limit = |expr: &Expr, by: i64| {
            Linear::of(expr)
                .plus(&Linear::constant(by), 1)
                .filter(|_| self.is_steady(expr))
        };
        (range, [limit(start, 0), limit(end, -1)])
    }

    /// The exact values of a sum.
    pub fn of_sum(self, sum: &Linear) -> Interval {
        let negated = Linear::default().plus(sum, -1);
        Interval::new(
            self.least(sum),
            negated.map_or(i128::MAX / 4, |it| -self.least(&it)),
        )
    }

    fn least(self, sum: &Linear) -> i128 {
        let facts = self.facts.iter().rev().take(FACTS_TRIED);
        let lessened = facts.filter_map(|fact| {
            let (atom, factor) = fact.terms.last()?;
            let times = sum
                .terms
                .iter()
                .find(|term| term.0 == *atom)?
                .1
                .checked_div(*factor)?;
            sum.clone()
                .plus(fact, -Some(times).filter(|times| *times > 0)?)
        });
        lessened
            .chain([sum.clone()])
            .map(|it| self.least_in_loops(it))
            .fold(i128::MIN, i128::max)
    }

    /// Puts each index's limit in its place, from the innermost, which bounds `i - j` where `j < i`.
    fn least_in_loops(self, mut sum: Linear) -> i128 {
        let mut best = i128::MIN;
        loop {
            let ends = sum.terms.iter().map(|(atom, factor)| {
                let (range, factor) = (self.plain(atom), i128::from(*factor));
                (range.low * factor).min(range.high * factor)
            });
            best = best.max(
                ends.fold(sum.constant.into(), i128::saturating_add)
                    .clamp(i128::MIN / 4, i128::MAX / 4),
            );
            let Some((atom, factor)) = sum.terms.pop() else {
                return best;
            };
            let Some(Var::Index(index)) = atom.as_var() else {
                return best;
            };
            let limit = self.bounds.limits[index][usize::from(factor < 0)].as_ref();
            match limit.and_then(|limit| sum.plus(limit, factor)) {
                Some(next) => sum = next,
                None => return best,
            }
        }
    }

    fn plain(self, expr: &Expr) -> Interval {
        let element = expr.ty.element();
        let all = Interval::of_element(element);
        match &expr.kind {
            ExprKind::Int(n) => Interval::new(*n, *n),
            ExprKind::Var(Var::Index(index)) => self.bounds.indices[*index],
            ExprKind::Read(source, _) => {
                let known = self
                    .bounds
                    .steady
                    .get(source)
                    .or(self.bounds.cells.get(source));
                known.copied().unwrap_or(all)
            }
            ExprKind::Cast(to, inner) if inner.ty.is_float() => Interval::of_element(*to),
            ExprKind::Cast(to, inner) => self.plain(inner).or_all(*to),
            ExprKind::Unary(UnaryOp::Not, _) => Interval::new(0, 1),
            ExprKind::Unary(op, inner) => {
                let inner = self.plain(inner);
                match op {
                    UnaryOp::Neg => Interval::new(-inner.high, -inner.low).or_all(element),
                    _ => Interval::new(0, inner.magnitude()).or_all(element),
                }
            }
            ExprKind::Binary(op, ..) if op.is_test() => Interval::new(0, 1),
            ExprKind::Binary(op, a, b) => match self.plain(a).apply(*op, self.plain(b)) {
                // A sum in 32 bits is an `int`'s, whose overflow C leaves undefined.
                Some(sum)
                    if expr.ty == Type::I32 && matches!(op, BinaryOp::Add | BinaryOp::Sub) =>
                {
                    Interval::new(
                        sum.low.clamp(all.low, all.high),
                        sum.high.clamp(all.low, all.high),
                    )
                }
                exact => exact.map_or(all, |exact| exact.or_all(element)),
            },
            ExprKind::Select {
                then, otherwise, ..
            } => {
                let (a, b) = (self.plain(then), self.plain(otherwise));
                Interval::around([a.low, a.high, b.low, b.high])
            }
            _ => all,
        }
    }

    /// Computes it in 32 bits if no partial sum can leave them.
    pub fn spell(self, sum: &Linear) -> Expr {
        let sizes = sum.terms.iter().map(|(atom, factor)| match atom.ty {
            Type::I32 => self.plain(atom).magnitude().max(1) * i128::from(*factor).abs(),
            _ => i128::MAX,
        });
        let is_alone = matches!(sum.terms[..], [(_, 1)]) && sum.constant == 0;
        let is_small = is_alone
            || sizes.fold(i128::from(sum.constant).abs(), i128::saturating_add) <= i32::MAX.into();
        let mut total = None;
        let starts_with_constant =
            sum.terms.first().is_some_and(|term| term.1 < 0) && sum.constant > 0;
        if starts_with_constant {
            total = Some(int(sum.constant));
        }
        let constant = (sum.constant != 0 && !starts_with_constant).then_some((None, sum.constant));
        for (atom, factor) in sum
            .terms
            .iter()
            .map(|term| (Some(&term.0), term.1))
            .chain(constant)
        {
            let subtracts = total.is_some() && factor < 0 && factor != i64::MIN;
            let factor = if subtracts { -factor } else { factor };
            let term = match atom.cloned().map(|atom| {
                if is_small {
                    atom
                } else {
                    typed(atom, Type::I64)
                }
            }) {
                None => int(factor),
                Some(atom) if factor == 1 => atom,
                Some(atom) => build::binary(BinaryOp::Mul, atom, int(factor)),
            };
            total = Some(match total {
                None => term,
                Some(total) => build::binary(
                    if subtracts {
                        BinaryOp::Sub
                    } else {
                        BinaryOp::Add
                    },
                    total,
                    term,
                ),
            });
        }
        total.unwrap_or(int(0))
    }

    /// The exact values of `a - b`, with the sum itself where neither wraps.
    pub fn gap(self, a: &Expr, b: &Expr) -> (Interval, Option<Linear>) {
        let is_exact = |expr: &Expr| {
            self.is_steady(expr)
                && (expr.ty == Type::I32 || self.of_sum(&Linear::of(expr)).fits(Element::I64))
        };
        let sum = (is_exact(a) && is_exact(b))
            .then(|| Linear::difference(a, b))
            .flatten();
        let (a, b) = (self.of(a), self.of(b));
        let plain = Interval::new(a.low - b.high, a.high - b.low);
        let exact = sum.as_ref().map_or(plain, |sum| self.of_sum(sum));
        (
            Interval::new(plain.low.max(exact.low), plain.high.min(exact.high)),
            sum,
        )
    }

    /// The sums that are at least 0 where a condition is true, or false.
    pub fn facts_of(self, condition: &Expr, holds: bool) -> Vec<Linear> {
        use BinaryOp::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
        let (op, a, b) = match &condition.kind {
            ExprKind::Unary(UnaryOp::Not, inner) => return self.facts_of(inner, !holds),
            ExprKind::Binary(op, a, b) if !a.ty.is_float() => (*op, a, b),
            _ => return Vec::new(),
        };
        if op == if holds { And } else { Or } {
            return [self.facts_of(a, holds), self.facts_of(b, holds)].concat();
        }
        let (gap, Some(sum)) = self.gap(a, b) else {
            return Vec::new();
        };
        // Each pair says that this multiple of `a - b` is at least so much.
        let bounds: &[(i64, i64)] = match (op, holds) {
            (Ge, true) | (Lt, false) => &[(1, 0)],
            (Gt, true) | (Le, false) => &[(1, 1)],
            (Le, true) | (Gt, false) => &[(-1, 0)],
            (Lt, true) | (Ge, false) => &[(-1, 1)],
            (Eq, true) | (Ne, false) => &[(1, 0), (-1, 0)],
            (Ne, true) | (Eq, false) if gap.low == 0 => &[(1, 1)],
            (Ne, true) | (Eq, false) if gap.high == 0 => &[(-1, 1)],
            _ => &[],
        };
        bounds
            .iter()
            .filter_map(|(times, least)| Linear::constant(-least).plus(&sum, *times))
            .collect()
    }
}
