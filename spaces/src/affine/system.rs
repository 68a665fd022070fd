//! The integer points of a polyhedron.

use std::collections::BTreeSet;

use super::omega::Matrix;
use super::{Affine, Symbol};

/// Affine constraints that all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct System {
    /// Each is at least 0. An equality is two of them.
    pub constraints: Vec<Affine>,
}

impl System {
    /// Adds that something is at least 0.
    pub fn require(&mut self, constraint: Affine) {
        let always_holds = constraint.as_constant() >= Some(0);
        if !always_holds && !self.constraints.contains(&constraint) {
            self.constraints.push(constraint);
        }
    }

    /// Adds that something is 0.
    pub fn require_zero(&mut self, difference: Affine) {
        self.require(-difference.clone());
        self.require(difference);
    }

    /// The part of it where each of some more is at least 0.
    pub fn and(&self, more: impl IntoIterator<Item = Affine>) -> Self {
        let mut system = self.clone();
        more.into_iter().for_each(|one| system.require(one));
        system
    }

    /// The part of it where something is 0.
    pub fn and_zero(&self, difference: Affine) -> Self {
        self.and([-difference.clone(), difference])
    }

    /// The points of both.
    pub fn intersection(&self, other: &Self) -> Self {
        self.and(other.constraints.iter().cloned())
    }

    /// The same with each constraint rewritten.
    pub fn map(&self, change: impl Fn(&Affine) -> Affine) -> Self {
        Self::default().and(self.constraints.iter().map(change))
    }

    /// Those that it constrains.
    pub fn symbols(&self) -> BTreeSet<Symbol> {
        self.constraints.iter().flat_map(Affine::symbols).collect()
    }

    /// Whether it has a point. `None` where that would take too long to find out.
    pub fn has_point(&self) -> Option<bool> {
        Matrix::of(self).has_point()
    }

    /// Whether it surely has no point.
    pub fn is_empty(&self) -> bool {
        self.has_point() == Some(false)
    }

    /// Whether something is surely at least 0 at all its points.
    pub fn implies(&self, constraint: &Affine) -> bool {
        self.constraints.contains(constraint) || self.and([constraint.complement()]).is_empty()
    }

    /// Its shadow along the symbols that are not kept, which may have more points than the exact one.
    pub fn projected(&self, is_kept: impl Fn(Symbol) -> bool) -> Self {
        Matrix::of(self).projected(is_kept)
    }

    /// Bounds on the least and the greatest that something is at its points. Any will do if it has none.
    pub fn range(&self, value: &Affine) -> [Option<i64>; 2] {
        const VALUE: Symbol = Symbol::MAX;
        if let Some(constant) = value.as_constant() {
            return [Some(constant); 2];
        }
        let shadow = self
            .and_zero(value.clone() - Affine::of(VALUE))
            .projected(|symbol| symbol == VALUE);
        if shadow.constraints.iter().any(|one| !one.has(VALUE)) {
            return [Some(0); 2];
        }
        [1, -1].map(|sign| {
            let mut all = shadow.constraints.iter();
            Some(-sign * all.find(|one| one.coefficient(VALUE) == sign)?.constant)
        })
    }

    /// Without the constraints that follow from the others and from what is `known`.
    pub fn beyond(&self, known: &Self) -> Self {
        let mut kept = self.constraints.clone();
        for place in (0..kept.len()).rev() {
            let one = kept.remove(place);
            if !known.and(kept.iter().cloned()).implies(&one) {
                kept.insert(place, one);
            }
        }
        Self { constraints: kept }
    }

    /// Disjoint parts that hold its points outside another.
    pub fn without(&self, other: &Self) -> Vec<Self> {
        let (mut rest, mut parts) = (self.clone(), Vec::new());
        for constraint in &other.constraints {
            parts.push(rest.and([constraint.complement()]));
            rest.require(constraint.clone());
        }
        parts.retain(|part| !part.is_empty());
        parts
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn points_and_ranges_agree_with_brute_force(
            rows in prop::collection::vec((prop::array::uniform3(-7_i64..8), -20_i64..20, 0..4), 1..5),
        ) {
            let mut system = System::default().and((0..3).flat_map(|x| [Affine::of(x) + 4, -Affine::of(x) + 4]));
            for (factors, constant, kind) in rows {
                let row = Affine::new((0..).zip(factors), constant);
                if kind == 0 { system.require_zero(row) } else { system.require(row) }
            }
            let value = |row: &Affine, at: &[i64]| row.constant + row.terms().iter().map(|(x, by)| at[*x] * by).sum::<i64>();
            let points = (0..3).map(|_| -4..=4).multi_cartesian_product();
            let points = points.filter(|at| system.constraints.iter().all(|row| value(row, at) >= 0)).collect_vec();
            prop_assert_eq!(system.has_point(), Some(!points.is_empty()));
            let sum = Affine::new([(0, 2), (1, -1)], 3);
            let [least, most] = system.range(&sum).map(Option::unwrap);
            prop_assert!(points.iter().all(|at| (least..=most).contains(&value(&sum, at))));
        }
    }
}
