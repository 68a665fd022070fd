//! How boxes are cut up and handed out. The targets' runtimes do the same in C.

use std::collections::HashSet;

use itertools::Itertools;

use crate::ir::{Sharing, Tiling};

/// Along each axis, the first cell and one past the last.
pub type Limits = Vec<[i64; 2]>;

pub fn length([start, end]: [i64; 2]) -> i64 {
    end - start
}

/// The last axis moves fastest.
pub fn cells(limits: &Limits) -> Vec<Vec<i64>> {
    limits
        .iter()
        .map(|[start, end]| *start..*end)
        .multi_cartesian_product()
        .collect()
}

/// `None` if it is empty.
pub fn common(a: &Limits, b: &Limits) -> Option<Limits> {
    let both = Limits::from_iter(
        a.iter()
            .zip(b)
            .map(|(a, b)| [a[0].max(b[0]), a[1].min(b[1])]),
    );
    both.iter().all(|axis| length(*axis) > 0).then_some(both)
}

/// Boxes for the cells of `whole` that lie within `outer` and not within `inner`.
pub fn between(whole: &Limits, outer: &Limits, inner: &Limits) -> Vec<Limits> {
    let Some(mut rest) = common(whole, outer) else {
        return Vec::new();
    };
    let Some(inner) = common(&rest, inner) else {
        return vec![rest];
    };
    let mut parts = Vec::new();
    for (axis, own) in inner.into_iter().enumerate() {
        let [start, end] = rest[axis];
        for side in [[start, own[0]], [own[1], end]] {
            rest[axis] = side;
            parts.extend((length(side) > 0).then(|| rest.clone()));
        }
        rest[axis] = own;
    }
    parts
}

/// The most of a box that is a whole number of blocks along its first axes.
pub fn whole_blocks(whole: &Limits, block: &[i64]) -> Limits {
    let mut part = whole.clone();
    part.iter_mut()
        .zip(block)
        .for_each(|(axis, block)| axis[1] -= length(*axis) % block);
    part
}

/// See [`crate::ir::Cover::Around`].
pub fn around(whole: &Limits, shifts: &[i64], periods: &[i64]) -> Vec<Limits> {
    let stretches = |(axis, &[start, end]): (usize, &[i64; 2])| {
        let [shift, period] =
            [shifts, periods].map(|values| values.get(axis).copied().unwrap_or(0));
        if shift == 0 || period == 0 {
            return vec![[start - shift, end - shift]];
        }
        let (start, end) = (
            (start - shift).max(shift),
            (end - shift).min(period + shift),
        );
        let turns = (start / period..=end / period).map(|turn| {
            [
                (start - turn * period).max(0),
                (end - turn * period).min(period),
            ]
        });
        turns.filter(|stretch| length(*stretch) > 0).collect()
    };
    whole
        .iter()
        .enumerate()
        .map(stretches)
        .multi_cartesian_product()
        .collect()
}

pub fn tile(tiling: &Tiling, starts: &[i64], counts: &[i64], place: &[i64]) -> Limits {
    let limits = |(number, axis): (usize, &crate::ir::TileAxis)| {
        let start = starts[number] + place[number] * axis.size;
        [
            start,
            start
                + if place[number] + 1 < counts[number] {
                    axis.size
                } else {
                    axis.last_size
                },
        ]
    };
    tiling.axes.iter().enumerate().map(limits).collect()
}

/// Each pass and place. In a pipeline, a tile comes as soon as those that it waits for have.
pub fn tiles_in_some_order(
    tiling: &Tiling,
    counts: &[i64],
    passes: i64,
    random: &mut fastrand::Rng,
) -> Vec<(i64, Vec<i64>)> {
    let places = cells(&counts.iter().map(|count| [0, *count]).collect());
    let mut pending = Vec::from_iter((0..passes).cartesian_product(places));
    random.shuffle(&mut pending);
    if tiling.sharing != Sharing::Pipeline {
        pending.sort_by_key(|tile| tile.0);
        return pending;
    }
    let awaited = |(pass, place): &(i64, Vec<i64>)| {
        let waits = |axis: &usize| {
            place[*axis] > 0 && (tiling.axes[*axis].carries || tiling.order.last() == Some(axis))
        };
        let before = |axis: usize| {
            (
                *pass,
                Vec::from_iter(
                    (0..place.len()).map(|other| place[other] - i64::from(other == axis)),
                ),
            )
        };
        let ahead = (0..place.len())
            .map(|axis| (place[axis] + tiling.axes[axis].lead).min(counts[axis] - 1));
        Vec::from_iter(
            (0..place.len())
                .filter(waits)
                .map(before)
                .chain((*pass > 0).then(|| (pass - 1, ahead.collect()))),
        )
    };
    let (mut order, mut done) = (Vec::new(), HashSet::new());
    while let Some(tile) = pending.pop() {
        match awaited(&tile)
            .into_iter()
            .find(|needed| !done.contains(needed))
        {
            Some(needed) => pending.extend([tile, needed]),
            None if done.insert(tile.clone()) => order.push(tile),
            None => {}
        }
    }
    order
}
