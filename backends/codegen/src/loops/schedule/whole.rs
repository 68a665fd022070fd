//! Tiles that lie wholly inside one statement's domain. Away from the diagonal, a triangular update is a plain product.

use spaces::affine::{Affine, Symbol, System};

use super::group::Group;
use super::{Node, Row, Scheduler};

/// A statement with a smaller share of a band's work gets no loops of its own.
const LEAST_SHARE: f64 = 0.1;

/// The loops for such tiles, which no other statement reaches.
#[derive(Clone, Debug, PartialEq)]
pub struct Whole {
    /// Each is at least 0 for such a tile.
    pub tests: Vec<Affine>,
    /// For each row, the symbols for the tile's first and last value.
    pub corners: Vec<[Symbol; 2]>,
    pub body: Vec<Node>,
}

impl Scheduler<'_> {
    pub(super) fn wholes(&mut self, group: &Group, rows: &[Row]) -> Vec<Whole> {
        let least = LEAST_SHARE * group.work(self.nest);
        let heavy = Vec::from_iter(
            group
                .atoms()
                .filter(|atom| self.nest.atoms[*atom].work >= least),
        );
        heavy
            .into_iter()
            .filter_map(|atom| self.whole(group, rows, atom))
            .collect()
    }

    fn whole(&mut self, group: &Group, rows: &[Row], atom: usize) -> Option<Whole> {
        let symbols = |place: usize| [0, 1].map(|side| self.nest.next_symbol + 2 * place + side);
        let corners = Vec::from_iter((0..rows.len()).map(symbols));
        let index = |row: &Row| match row.values[&atom].terms() {
            [(index, 1)] if group.free[&atom].contains(index) => {
                Some((*index, row.values[&atom].constant))
            }
            _ => None,
        };
        let indices: Vec<(Symbol, i64)> = rows.iter().map(index).collect::<Option<_>>()?;
        // Such a constraint holds throughout a tile if it does at the worst corner.
        let is_slanted = |one: &&Affine| {
            let own = indices.iter().filter(|index| one.has(index.0)).count();
            own > 1
                && one.symbols().all(|symbol| {
                    indices.iter().any(|index| index.0 == symbol)
                        || !self.nest.atoms[atom].indices.contains(&symbol)
                })
        };
        let at_worst = |one: &Affine| {
            indices
                .iter()
                .zip(&corners)
                .fold(one.clone(), |one, ((index, shift), corners)| {
                    let corner = corners[usize::from(one.coefficient(*index) < 0)];
                    one.substituted(*index, &(Affine::of(corner) - *shift))
                })
        };
        let tests = Vec::from_iter(
            self.nest.atoms[atom]
                .domain
                .constraints
                .iter()
                .filter(is_slanted)
                .map(at_worst),
        );
        let in_tile = |value: &dyn Fn(&Row) -> Affine| {
            let sides = rows.iter().zip(&corners).flat_map(|(row, [first, last])| {
                [
                    value(row) - Affine::of(*first),
                    Affine::of(*last) - value(row),
                ]
            });
            System::default().and(sides.chain(tests.iter().cloned()))
        };
        let is_absent = |other: usize| {
            in_tile(&|row| row.values[&other].clone())
                .intersection(&self.nest.atoms[other].domain)
                .is_empty()
        };
        if tests.is_empty() || !group.atoms().filter(|other| *other != atom).all(is_absent) {
            return None;
        }
        let both = in_tile(&|row| row.values[&atom].clone())
            .intersection(&in_tile(&|row| self.nest.later(&row.values[&atom])));
        let mut alone = group.only(&[atom]);
        alone.dependences = alone
            .dependences
            .iter()
            .filter_map(|one| one.narrowed(both.constraints.clone()))
            .collect();
        Some(Whole {
            tests,
            corners,
            body: self.tile(&alone)?.nodes,
        })
    }
}
