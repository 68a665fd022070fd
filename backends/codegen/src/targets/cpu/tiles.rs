//! How a nest is cut into tiles, and how far they are skewed.

use spaces::program::{Role, Source};

use super::schedule::Schedule;
use crate::analysis::Skew;
use crate::expr::cells;
use crate::graph::{Nest, Stage};
use crate::integers::round_up;

/// A nest's tiles.
pub struct Tiles {
    pub depth: i64,
    /// How many steps ahead of a pass's first the oldest level of a padded field is copied in.
    pub head_start: i64,
    pub axes: Vec<TileAxis>,
    pub order: Vec<usize>,
}

/// A nest's tiles along one axis.
pub struct TileAxis {
    pub size: i64,
    pub count: i64,
    /// The size of the last tile, which takes in what would be a sliver after it.
    pub last_size: i64,
    pub skew: Skew,
    /// How far the last stage of the last step trails the tile.
    pub trail: i64,
    /// How far past the last cell the tiles go.
    pub overrun: i64,
    /// How many tiles further on the pass before must be.
    pub lead: i64,
}

impl Tiles {
    /// The tiles of a nest, which follow the knobs of its busiest stage.
    pub fn of(schedule: &Schedule, nest: &Nest, depth: i64) -> Tiles {
        let weight = |stage: &&Stage| {
            let group = schedule.variant.analysis.membership[stage.body.statement]
                .map(|group| &schedule.variant.analysis.groups[group]);
            let terms = group.map_or(0, |group| {
                group
                    .reduction
                    .as_ref()
                    .map_or(1, |reduction| reduction.terms)
            });
            (
                terms,
                matches!(stage.body.outputs[0].target, Source::Array { .. }),
                cells(&stage.body.domain) as i64,
            )
        };
        let busiest = &nest
            .stages
            .iter()
            .max_by_key(weight)
            .expect("a nest has a stage")
            .body;
        let tiling = schedule.tiling(busiest);
        let head_start = if depth > 1 { head_start(schedule) } else { 0 };
        let axis = |axis: usize| {
            let periodic = schedule.pipeline().wraps(nest.bounds.len(), axis);
            let (extent, size) = (nest.bounds[axis].len(), tiling.tile[axis]);
            let dynamic = nest
                .symbolic
                .as_ref()
                .filter(|symbolic| !symbolic.is_fixed(&schedule.graph().dag, axis));
            let Some(mut skew) = nest.skews[axis]
                .clone()
                .filter(|_| dynamic.is_some() || size < busiest.domain[axis].len())
            else {
                let skew = Skew {
                    per_step: 0,
                    lags: vec![0; nest.stages.len()],
                    carries: false,
                };
                return TileAxis {
                    size: extent,
                    count: 1,
                    last_size: extent,
                    skew,
                    trail: 0,
                    overrun: 0,
                    lead: 0,
                };
            };
            if tiling.is_folded && axis == 0 {
                skew.per_step = round_up(skew.per_step, 2);
            }
            let trail =
                (head_start + depth - 1) * skew.per_step + skew.lags.iter().max().unwrap_or(&0);
            let overrun = trail * (1 + i64::from(periodic));
            let span = extent + overrun;
            // A thread with a sliver of a column would spend its time waiting for the column before.
            let sliver = Some(span % size)
                .filter(|rest| *rest <= size / 4 && span > 2 * size)
                .unwrap_or(0);
            let most = (span - sliver + size - 1) / size;
            let (count, last_size) = match dynamic {
                // The kernel counts its own tiles. The tuned size only decides the order of their loops.
                Some(symbolic) => (
                    1 + i64::from(symbolic.tuned[axis] > size),
                    size + size / 4 + overrun,
                ),
                None => (most, size + sliver),
            };
            // On a torus the first tile needs what the last one of the pass before wrote.
            let lead = if periodic && skew.carries {
                most
            } else {
                (depth * skew.per_step + size - 1) / size
            };
            TileAxis {
                size,
                count,
                last_size,
                skew,
                trail,
                overrun,
                lead,
            }
        };
        let axes: Vec<TileAxis> = (0..nest.bounds.len()).map(axis).collect();
        let mut order = tiling.order.clone();
        order.sort_by_key(|axis| {
            if axes[*axis].count > 1 {
                usize::MAX
            } else {
                *axis
            }
        });
        Self {
            depth,
            head_start,
            axes,
            order,
        }
    }

    pub fn count(&self) -> f64 {
        self.axes.iter().map(|axis| axis.count as f64).product()
    }

    pub fn is_pipelined(&self) -> bool {
        self.axes.iter().any(|axis| axis.skew.carries)
    }
}

fn head_start(schedule: &Schedule) -> i64 {
    let levels = |array: usize| match schedule.pipeline().program.arrays[array].role {
        Role::Field { levels } => levels as i64,
        _ => 0,
    };
    schedule
        .padded_fields()
        .into_iter()
        .map(levels)
        .max()
        .unwrap_or(0)
}
