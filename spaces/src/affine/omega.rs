//! Fourier-Motzkin elimination, and Pugh's Omega test, which makes it exact for integers.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Affine, Symbol, System};

/// A constraint with a larger number is dropped, so that no product overflows.
const LARGEST: i128 = 1 << 52;
/// Of the constraints that one elimination makes.
const MOST_ROWS: usize = 600;
/// Of the eliminations in one test.
const MOST_STEPS: usize = 4000;

type Factors = SmallVec<[i128; 12]>;

/// Constraints that are each at least 0, with a column for every symbol.
#[derive(Clone)]
pub struct Matrix {
    symbols: Vec<Symbol>,
    /// The least constant for each row of coefficients.
    rows: BTreeMap<Factors, i128>,
    is_contradictory: bool,
    /// Whether a constraint was dropped.
    is_loose: bool,
}

impl Matrix {
    pub fn of(system: &System) -> Self {
        let mut matrix = Self {
            symbols: Vec::from_iter(system.symbols()),
            rows: BTreeMap::new(),
            is_contradictory: false,
            is_loose: false,
        };
        for constraint in &system.constraints {
            let factors = matrix.symbols.iter();
            let factors = factors.map(|symbol| constraint.coefficient(*symbol).into());
            matrix.add(factors.collect(), constraint.constant.into());
        }
        matrix
    }

    pub fn has_point(self) -> Option<bool> {
        self.solve(&mut { MOST_STEPS })
    }

    pub fn projected(mut self, is_kept: impl Fn(Symbol) -> bool) -> System {
        let dropped = Vec::from_iter(self.symbols.iter().map(|symbol| !is_kept(*symbol)));
        while !self.is_contradictory {
            let substitution = self.equalities().find_map(|(factors, constant)| {
                let is_unit = |column: &usize| dropped[*column] && factors[*column].abs() == 1;
                Some(((0..dropped.len()).find(is_unit)?, factors.clone(), constant))
            });
            self = match (substitution, self.best_column(|column| dropped[column])) {
                (Some((column, factors, constant)), _) => {
                    self.substituted(column, &factors, constant)
                }
                (None, Some((column, _))) => self.shadow(column, false),
                (None, None) => break,
            };
        }
        let row = |(factors, constant): (&Factors, &i128)| {
            let factors = factors.iter().map(|factor| *factor as i64);
            Affine::new(self.symbols.iter().copied().zip(factors), *constant as i64)
        };
        System {
            constraints: match self.is_contradictory {
                true => vec![Affine::from(-1)],
                false => self.rows.iter().map(row).collect(),
            },
        }
    }

    fn add(&mut self, mut factors: Factors, constant: i128) {
        let divisor = factors.iter().fold(0, |divisor, x| gcd(divisor, x.abs()));
        if divisor == 0 {
            self.is_contradictory |= constant < 0;
            return;
        }
        let mut constant = constant;
        if divisor > 1 {
            factors.iter_mut().for_each(|factor| *factor /= divisor);
            constant = constant.div_euclid(divisor);
        }
        if factors.iter().chain([&constant]).any(|x| x.abs() > LARGEST) {
            self.is_loose = true;
            return;
        }
        let opposite = self.rows.get(&negated(&factors));
        self.is_contradictory |= opposite.is_some_and(|other| other + constant < 0);
        let known = self.rows.entry(factors).or_insert(constant);
        *known = constant.min(*known);
    }

    fn emptied(&self) -> Self {
        Self {
            symbols: self.symbols.clone(),
            rows: BTreeMap::new(),
            ..*self
        }
    }

    fn equalities(&self) -> impl Iterator<Item = (&Factors, i128)> {
        let rows = self
            .rows
            .iter()
            .map(|(factors, constant)| (factors, *constant));
        rows.filter(|(factors, constant)| self.rows.get(&negated(factors)) == Some(&-constant))
    }

    /// Adds to each row the multiple of an equality that clears a column, in which that has 1 or -1.
    fn substituted(&self, column: usize, equality: &Factors, constant: i128) -> Self {
        let mut new = self.emptied();
        for (factors, own) in &self.rows {
            let times = -factors[column] * equality[column];
            new.add(
                combined(factors, 1, equality, times),
                own + times * constant,
            );
        }
        new
    }

    /// A step of Euclid's algorithm on an equality's coefficients, by a change of variable that keeps all integer points.
    fn sheared(&self, column: usize, equality: &Factors) -> Self {
        let mut quotients: Factors = equality.iter().map(|x| x / equality[column]).collect();
        quotients[column] = 0;
        let mut new = self.emptied();
        for (factors, constant) in &self.rows {
            new.add(
                combined(factors, 1, &quotients, -factors[column]),
                *constant,
            );
        }
        new
    }

    /// The cheapest column to eliminate, and whether its shadow is exact.
    fn best_column(&self, is_wanted: impl Fn(usize) -> bool) -> Option<(usize, bool)> {
        let rated = |column: usize| {
            let side = |sign: i128| {
                let factors = self.rows.keys().map(|factors| sign * factors[column]);
                let bounds = factors.filter(|factor| *factor > 0);
                bounds.fold((0, true), |(count, are_units), x| {
                    (count + 1, are_units && x == 1)
                })
            };
            let (below, above) = (side(1), side(-1));
            (below.0 + above.0 > 0).then_some((!below.1 && !above.1, below.0 * above.0, column))
        };
        let columns = (0..self.symbols.len()).filter(|column| is_wanted(*column));
        let (is_inexact, _, column): (_, usize, _) = columns.filter_map(rated).min()?;
        Some((column, !is_inexact))
    }

    /// Without a column. Above each point of the dark shadow lies an integer point.
    fn shadow(&self, column: usize, is_dark: bool) -> Self {
        let mut new = self.emptied();
        let side = |sign| {
            let rows = self.rows.iter();
            rows.filter(move |(factors, _)| factors[column].signum() == sign)
        };
        side(0).for_each(|(factors, constant)| new.add(factors.clone(), *constant));
        for (below, low) in side(1) {
            for (above, high) in side(-1) {
                if new.rows.len() > MOST_ROWS {
                    new.is_loose = true;
                    return new;
                }
                let (a, b) = (below[column], -above[column]);
                let margin = if is_dark { (a - 1) * (b - 1) } else { 0 };
                new.add(combined(below, b, above, a), low * b + high * a - margin);
            }
        }
        new
    }

    fn solve(mut self, steps: &mut usize) -> Option<bool> {
        loop {
            if self.is_contradictory {
                return Some(false);
            }
            *steps = steps.checked_sub(1)?;
            let pivots = self.equalities().flat_map(|(factors, constant)| {
                let columns = (0..factors.len()).filter(|column| factors[*column] != 0);
                columns.map(move |column| (factors[column].abs(), column, factors, constant))
            });
            self = match pivots.min_by_key(|pivot| pivot.0) {
                Some((1, column, factors, constant)) => self.substituted(column, factors, constant),
                Some((_, column, factors, _)) => self.sheared(column, factors),
                None => match self.best_column(|_| true) {
                    None => return (!self.is_loose).then_some(true),
                    Some((column, true)) => self.shadow(column, false),
                    Some((column, false)) => return self.solve_inexactly(column, steps),
                },
            };
        }
    }

    /// A point outside the dark shadow lies close to one of the lower bounds.
    fn solve_inexactly(&self, column: usize, steps: &mut usize) -> Option<bool> {
        if self.shadow(column, false).solve(steps) == Some(false) {
            return Some(false);
        }
        if self.shadow(column, true).solve(steps)? {
            return Some(true);
        }
        let steepest = self.rows.keys().map(|factors| -factors[column]).max()?;
        for (factors, constant) in self.rows.iter().filter(|row| row.0[column] > 0) {
            let own = factors[column];
            for distance in 0..=(steepest * own - steepest - own).div_euclid(steepest) {
                let mut splinter = self.clone();
                splinter.add(factors.clone(), constant - distance);
                splinter.add(negated(factors), distance - constant);
                *steps = steps.checked_sub(1)?;
                if splinter.solve(steps)? {
                    return Some(true);
                }
            }
        }
        Some(false)
    }
}

fn negated(factors: &Factors) -> Factors {
    factors.iter().map(|factor| -factor).collect()
}

fn combined(a: &Factors, times_a: i128, b: &Factors, times_b: i128) -> Factors {
    let pairs = a.iter().zip(b);
    pairs.map(|(a, b)| a * times_a + b * times_b).collect()
}

fn gcd(a: i128, b: i128) -> i128 {
    match (a, b) {
        (1, _) | (_, 1) => 1,
        (only, 0) | (0, only) => only,
        _ => gcd(b, a % b),
    }
}
