//! How well a nest's tiles keep the threads busy.

use crate::expr::Span;
use crate::targets::cpu::tiles::{TileAxis, Tiles};

/// How many threads have work, on average.
pub fn busy_threads(tiles: &Tiles, bounds: &[Span], passes: f64, threads: f64) -> f64 {
    let count = tiles.count();
    let filled = |axis: usize| bounds[axis].len() as f64 / tiles.axes[axis].size as f64;
    let full_tiles: f64 = (0..bounds.len()).map(filled).product();
    let Some(inner) = tiles.order.last().filter(|_| tiles.is_pipelined()) else {
        // With few tiles each, one slow thread holds up the rest.
        let longest = ((count / threads).ceil() + 0.1 * f64::from(threads > 1.0)).min(full_tiles);
        return (full_tiles / longest).max(0.9 * threads * f64::from(count > 8.0 * threads));
    };
    let per_column = tiles.axes[*inner].count as f64;
    let columns = count / per_column;
    let overlapping = tiles
        .axes
        .iter()
        .all(|axis| axis.lead < axis.count || axis.count == 1);
    let (columns, restarts) = if overlapping {
        (columns * passes, 1.0)
    } else {
        (columns, passes)
    };
    let waits = (threads.min(columns) - 1.0)
        * (1 + tiles.axes[*inner].lead.min(i64::from(overlapping))) as f64;
    // A thread with a narrow column soon waits for one with a full column.
    let fill = |(number, axis): (usize, &TileAxis)| {
        ((filled(number) + axis.overrun as f64 / axis.size as f64) / axis.count as f64).min(1.0)
    };
    let fill: f64 = tiles
        .axes
        .iter()
        .enumerate()
        .filter(|(number, _)| number != inner)
        .map(fill)
        .product();
    fill * count * passes / (restarts * ((columns / threads).ceil() * per_column + waits))
}
