//! Affine expressions, the sets of integer points that they bound, and a loop program's accesses in those terms.

mod accesses;
mod omega;
mod system;
mod update;

use std::ops::{Add, Mul, Neg, Sub};

pub use accesses::{Access, Context, Effect, Reader};
pub use system::System;
pub use update::{Operator, Update};

/// An unknown integer. A loop's index has its own number.
pub type Symbol = usize;

/// A sum of multiples of symbols, and a constant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Affine {
    /// In order of symbol, with no coefficient zero.
    terms: Vec<(Symbol, i64)>,
    /// Its value where every symbol is 0.
    pub constant: i64,
}

impl Affine {
    /// The symbol alone.
    pub fn of(symbol: Symbol) -> Self {
        Self {
            terms: vec![(symbol, 1)],
            constant: 0,
        }
    }

    /// A symbol may occur several times.
    pub fn new(terms: impl IntoIterator<Item = (Symbol, i64)>, constant: i64) -> Self {
        let mut terms = Vec::from_iter(terms);
        terms.sort_unstable();
        terms.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            earlier.1 += if is_same { later.1 } else { 0 };
            is_same
        });
        terms.retain(|term| term.1 != 0);
        Self { terms, constant }
    }

    /// Each symbol with its coefficient.
    pub fn terms(&self) -> &[(Symbol, i64)] {
        &self.terms
    }

    /// Those that it depends on.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.terms.iter().map(|term| term.0)
    }

    /// 0 for a symbol that it lacks.
    pub fn coefficient(&self, symbol: Symbol) -> i64 {
        let term = self.terms.iter().find(|term| term.0 == symbol);
        term.map_or(0, |term| term.1)
    }

    /// Whether it depends on a symbol.
    pub fn has(&self, symbol: Symbol) -> bool {
        self.coefficient(symbol) != 0
    }

    /// Its value, if it has no symbol.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The same with `value` in place of a symbol.
    pub fn substituted(&self, symbol: Symbol, value: &Self) -> Self {
        match self.coefficient(symbol) {
            0 => self.clone(),
            factor => self.clone() + (value.clone() - Self::of(symbol)) * factor,
        }
    }

    /// The same in other symbols.
    pub fn renamed(&self, rename: impl Fn(Symbol) -> Symbol) -> Self {
        let terms = self.terms.iter().map(|term| (rename(term.0), term.1));
        Self::new(terms, self.constant)
    }

    /// What a symbol of coefficient 1 or -1 is where this is 0.
    pub fn solved_for(&self, symbol: Symbol) -> Option<Self> {
        let sign = self.coefficient(symbol);
        (sign.abs() == 1).then(|| Self::of(symbol) - self.clone() * sign)
    }

    /// Of a constraint that this is at least 0: the one that holds wherever it does not.
    pub fn complement(&self) -> Self {
        -self.clone() - 1
    }

    fn magnitude(&self) -> u64 {
        let numbers = self.terms.iter().map(|term| term.1).chain([self.constant]);
        numbers.map(i64::unsigned_abs).max().unwrap_or(0)
    }
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self::new([], constant)
    }
}

impl<T: Into<Self>> Add<T> for Affine {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let constant = self.constant + other.constant;
        Self::new(self.terms.into_iter().chain(other.terms), constant)
    }
}

impl<T: Into<Self>> Sub<T> for Affine {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl Neg for Affine {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Mul<i64> for Affine {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        let terms = self.terms.into_iter().map(|term| (term.0, term.1 * factor));
        Self::new(terms, self.constant * factor)
    }
}
