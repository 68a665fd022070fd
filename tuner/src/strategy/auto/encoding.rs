//! Turns knob values into coordinates, so that values that tend to behave alike lie close together.
//!
//! Only the values matter, never a knob's name. A difference along an axis counts up to 1, so an
//! axis of whole numbers says no more than whether two values differ.

use spaces::{Knob, Value};

/// The weight that all knobs share, before any trial.
const TOTAL_WEIGHT: f64 = 2.0;
/// The longest list whose order is described.
const LONGEST_PERMUTATION: usize = 16;

/// One way of comparing a knob's values.
struct Axis {
    knob: usize,
    /// For each of the knob's values.
    coordinates: Vec<f32>,
    /// How much it is expected to matter, before any trial.
    weight: f64,
}

pub struct Encoding {
    axes: Vec<Axis>,
    /// For each knob and value, its share of [`Self::roundness`].
    roundness: Vec<Vec<f64>>,
}

impl Encoding {
    pub fn new(knobs: &[Knob]) -> Self {
        let choices = knobs.iter().filter(|knob| knob.values.len() > 1).count();
        let share = TOTAL_WEIGHT / choices.max(4) as f64;
        let mut axes = Vec::new();
        for (knob, Knob { values, .. }) in knobs.iter().enumerate() {
            let varying = aspects(values)
                .into_iter()
                .filter(|(coordinates, _)| coordinates.iter().any(|x| *x != coordinates[0]));
            axes.extend(varying.map(|(coordinates, weight)| Axis {
                knob,
                coordinates,
                weight: weight * share,
            }));
        }
        Self {
            axes,
            roundness: knobs.iter().map(|knob| roundness(&knob.values)).collect(),
        }
    }

    pub fn weights(&self) -> impl Iterator<Item = f64> {
        self.axes.iter().map(|axis| axis.weight)
    }

    pub fn coordinates(&self, point: &[u32]) -> impl Iterator<Item = f32> {
        self.axes
            .iter()
            .map(|axis| axis.coordinates[point[axis.knob] as usize])
    }

    /// About how many of a point's values are powers of two where most of their knob's are not.
    /// Hardware favours such sizes.
    pub fn roundness(&self, point: &[u32]) -> f64 {
        self.roundness
            .iter()
            .zip(point)
            .map(|(shares, place)| shares[*place as usize])
            .sum()
    }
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
    if values.iter().filter_map(Value::as_number).count() < 3 {
        return vec![(identity, 0.5)];
    }
    // Zero, or a word among numbers, often switches something off.
    let special = each(&|value| value.as_number().is_none_or(|x| x == 0.0).into());
    let mut aspects = vec![(magnitudes(values), 1.0), (identity, 0.1), (special, 0.3)];
    if !values.iter().all(is_round) {
        let halvings =
            each(&|value| value.as_int().map_or(0, |n| n.max(1).trailing_zeros()) as f32);
        aspects.extend([
            (each(&|value| is_round(value).into()), 0.3),
            (unit(halvings), 0.1),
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
        let encoding = Encoding::new(&[Knob::new("any", values)]);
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
