//! Turns knob values into coordinates, so that values that tend to behave alike lie close together.
//!
//! Only the values matter, never a knob's name. A difference along an axis counts up to 1, so an
//! axis of whole numbers says no more than whether two values differ.

use std::ops::Range;

use spaces::{Knob, SearchSpace, Value, Wide};

/// The weight that all knobs share, before any trial.
const TOTAL_WEIGHT: f64 = 2.0;
/// The longest listed order that is described item by item.
const LONGEST_PERMUTATION: usize = 16;
/// Of a wide range's axes: its place, its logarithm, being a power of two, and how often it halves.
const RANGE_WEIGHTS: [f64; 4] = [1.0, 1.0, 0.1, 0.1];
/// With more sizes than this, their products are too many to learn.
const MOST_FACTORS: usize = 10;

/// A knob, and a coordinate for each of its values.
type Term = (usize, Vec<f32>);

pub struct Encoding {
    /// Each is one way of comparing listed values, as a sum of terms.
    axes: Vec<Vec<Term>>,
    /// Their axes follow the others.
    wide: Vec<(Wide, Range<usize>)>,
    /// How much each axis is expected to matter, before any trial.
    weights: Vec<f64>,
    /// For each knob and value, its share of [`Self::roundness`].
    roundness: Vec<Vec<f64>>,
}

impl Encoding {
    pub fn new(space: &SearchSpace) -> Self {
        let knobs = space.knobs();
        let own = knobs
            .iter()
            .enumerate()
            .flat_map(|(knob, Knob { values, .. })| {
                let varying = aspects(values)
                    .into_iter()
                    .filter(|(coordinates, _)| coordinates.iter().any(|x| *x != coordinates[0]));
                varying.map(move |(coordinates, weight)| (vec![(knob, coordinates)], weight))
            });
        let (axes, mut weights): (Vec<_>, Vec<_>) = own.chain(products(knobs)).unzip();
        let with_slots =
            |(number, knob): (usize, &Knob)| Some((knob.wide.clone()?, space.slots(number)));
        let wide = Vec::from_iter(knobs.iter().enumerate().filter_map(with_slots));
        for (wide, slots) in &wide {
            match wide {
                Wide::Range { .. } => weights.extend(RANGE_WEIGHTS),
                Wide::Permutations(_) => {
                    weights.extend(vec![2.0 / slots.len() as f64; 2 * slots.len()])
                }
            }
        }
        let share = TOTAL_WEIGHT / knobs.iter().filter(|knob| knob.varies()).count().max(4) as f64;
        Self {
            axes,
            wide,
            weights: weights.iter().map(|weight| weight * share).collect(),
            roundness: knobs.iter().map(|knob| roundness(&knob.values)).collect(),
        }
    }

    pub fn weights(&self) -> impl Iterator<Item = f64> {
        self.weights.iter().copied()
    }

    pub fn coordinates(&self, point: &[u32]) -> impl Iterator<Item = f32> {
        let listed = self.axes.iter().map(|terms| {
            terms
                .iter()
                .map(|(knob, coordinates)| coordinates[point[*knob] as usize])
                .sum()
        });
        listed.chain(
            self.wide
                .iter()
                .flat_map(|(wide, slots)| wide_coordinates(wide, &point[slots.clone()])),
        )
    }

    /// About how many of a point's values are powers of two where most of their knob's are not.
    /// Hardware favours such sizes.
    pub fn roundness(&self, point: &[u32]) -> f64 {
        // A wide knob has one share, which is 0.
        let shares = self.roundness.iter().zip(point);
        shares
            .filter_map(|(shares, place)| shares.get(*place as usize))
            .sum()
    }
}

/// The logarithm of the product of each two sizes, with its weight. Products are what fills a cache, a block or a chip.
fn products(knobs: &[Knob]) -> Vec<(Vec<Term>, f64)> {
    let size = |(knob, Knob { values, .. }): (usize, &Knob)| {
        let log = |value: &Value| Some((value.as_int().filter(|n| *n > 0)? as f32).ln());
        let logs: Vec<f32> = values.iter().map(log).collect::<Option<_>>()?;
        let span =
            logs.iter().copied().reduce(f32::max)? - logs.iter().copied().reduce(f32::min)?;
        (logs.len() > 2 && span > 0.0).then_some((knob, logs, span))
    };
    let sizes = Vec::from_iter(knobs.iter().enumerate().filter_map(size));
    let mut products = Vec::new();
    for (n, a) in sizes
        .iter()
        .enumerate()
        .filter(|_| sizes.len() <= MOST_FACTORS)
    {
        for b in &sizes[..n] {
            let terms = [a, b]
                .map(|(knob, logs, _)| (*knob, logs.iter().map(|log| log / (a.2 + b.2)).collect()));
            products.push((terms.into(), 2.0 / (sizes.len() - 1) as f64));
        }
    }
    products
}

/// An order gives each item's position, and then its successor, which is all that counts in a tour.
fn wide_coordinates(wide: &Wide, slots: &[u32]) -> Vec<f32> {
    let Wide::Range { count, .. } = wide else {
        let mut coordinates = vec![-1.0; 2 * slots.len()];
        for (position, item) in slots.iter().map(|item| *item as usize).enumerate() {
            coordinates[item] = position as f32 / slots.len() as f32;
            coordinates[slots.len() + item] =
                slots.get(position + 1).map_or(-1.0, |next| *next as f32);
        }
        return coordinates;
    };
    let value = wide.value(slots);
    let [own, first, last] = [slots[0], 0, count - 1]
        .map(|place| wide.value(&[place]).as_number().unwrap_or(0.0).asinh());
    vec![
        slots[0] as f32 / *count as f32,
        ((own - first) / (last - first).abs().max(f64::MIN_POSITIVE)) as f32,
        is_round(&value).into(),
        halvings(&value) / (*count as f32).log2(),
    ]
}

fn halvings(value: &Value) -> f32 {
    value.as_int().map_or(0, |n| n.max(1).trailing_zeros()) as f32
}

/// Whether a knob is a switch, a word or an order, as opposed to a size.
pub fn is_choice(values: &[Value]) -> bool {
    values.len() > 1 && values.iter().filter_map(Value::as_number).count() < 3
}

/// Whether it is zero or a power of two.
fn is_round(value: &Value) -> bool {
    value.as_int().is_some_and(|n| n.count_ones() <= 1)
}

fn roundness(values: &[Value]) -> Vec<f64> {
    let others = values
        .iter()
        .filter(|value| value.as_int().is_some() && !is_round(value))
        .count();
    values
        .iter()
        .map(|value| f64::from(is_round(value)) * others as f64 / values.len() as f64)
        .collect()
}

/// The axes of one knob, each with its weight.
fn aspects(values: &[Value]) -> Vec<(Vec<f32>, f64)> {
    let each = |aspect: &dyn Fn(&Value) -> f32| values.iter().map(aspect).collect::<Vec<_>>();
    let identity = (0..values.len()).map(|place| place as f32).collect();
    if let Some(positions) = positions(values).filter(|_| values.len() > 2) {
        let weight = 1.0 / positions.len() as f64;
        return positions
            .into_iter()
            .map(|axis| (axis, weight))
            .chain([(identity, 0.25)])
            .collect();
    }
    if is_choice(values) {
        return vec![(identity, 0.8)];
    }
    // Zero, or a word among numbers, often switches something off.
    let special = each(&|value| value.as_number().is_none_or(|x| x == 0.0).into());
    let mut aspects = vec![(magnitudes(values), 1.0), (identity, 0.06), (special, 0.3)];
    if !values.iter().all(is_round) {
        aspects.extend([
            (each(&|value| is_round(value).into()), 0.3),
            (unit(each(&halvings)), 0.1),
        ]);
    }
    aspects
}

/// Halfway between each number's rank and its logarithm, from 0 to 1.
fn magnitudes(values: &[Value]) -> Vec<f32> {
    let numbers: Vec<f64> = values
        .iter()
        .map(|value| value.as_number().unwrap_or(0.0))
        .collect();
    let mut sorted = numbers.clone();
    sorted.sort_by(f64::total_cmp);
    let ranks = unit(
        numbers
            .iter()
            .map(|x| sorted.partition_point(|other| other < x) as f32)
            .collect(),
    );
    let logarithms = unit(numbers.iter().map(|x| x.asinh() as f32).collect());
    ranks
        .iter()
        .zip(logarithms)
        .map(|(rank, logarithm)| rank.midpoint(logarithm))
        .collect()
}

/// Scales coordinates to run from 0 to 1.
fn unit(mut coordinates: Vec<f32>) -> Vec<f32> {
    let (low, high) = coordinates
        .iter()
        .fold((f32::MAX, f32::MIN), |(low, high), x| {
            (low.min(*x), high.max(*x))
        });
    coordinates
        .iter_mut()
        .for_each(|x| *x = (*x - low) / (high - low).max(f32::MIN_POSITIVE));
    coordinates
}

/// If the values are orders of the same items, such as `[i, j, k]`, `i,j,k` or `ijk`: each item's position in each.
fn positions(values: &[Value]) -> Option<Vec<Vec<f32>>> {
    let items = |value: &Value| match value {
        Value::List(items) => Some(items.iter().map(Value::to_string).collect()),
        Value::Text(text) if text.chars().all(char::is_alphanumeric) => {
            Some(text.chars().map(String::from).collect())
        }
        Value::Text(text) => Some(
            text.split(|c: char| !c.is_alphanumeric())
                .filter(|item| !item.is_empty())
                .map(String::from)
                .collect(),
        ),
        _ => None,
    };
    let orders: Vec<Vec<String>> = values.iter().map(items).collect::<Option<_>>()?;
    let length = orders[0].len();
    if !(2..=LONGEST_PERMUTATION).contains(&length)
        || orders.iter().any(|order| order.len() != length)
    {
        return None;
    }
    let position =
        |item, order: &Vec<String>| Some(order.iter().position(|other| other == item)? as f32);
    orders[0]
        .iter()
        .map(|item| {
            orders
                .iter()
                .map(|order| position(item, order))
                .collect::<Option<_>>()
                .map(unit)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The distances from the first value to the second and to the third.
    fn distances(values: impl IntoIterator<Item: Into<Value>>) -> [f64; 2] {
        let space = SearchSpace::of_points(vec![Knob::new("any", values)], vec![vec![0]]);
        let encoding = Encoding::new(&space.unwrap());
        [1, 2].map(|other| {
            let gaps = encoding
                .coordinates(&[0])
                .zip(encoding.coordinates(&[other]))
                .map(|(a, b)| (a - b).abs().min(1.0))
                .collect::<Vec<_>>();
            gaps.iter()
                .zip(encoding.weights())
                .map(|(gap, weight)| f64::from(gap * gap) * weight)
                .sum()
        })
    }

    #[test]
    fn like_values_lie_closer() {
        for [near, far] in [
            distances([4, 8, 64, 16, 32]),
            distances([32, 64, 48, 16, 256]),
            distances(["ijk", "jik", "kji"]),
            distances(["x, yy, z", "x, z, yy", "z, yy, x"]),
        ] {
            assert!(0.0 < near && near < far, "{near} and {far}");
        }
        let [one, other] = distances(["inline", "tile", "store"]);
        assert_eq!(one, other);
    }
}
