//! A model of the SW26010: DMA by the published bandwidth of each block size, and computing by cycles.
//!
//! The bandwidths were measured by others. The cycles are our own guesses, and no figure from here
//! has been compared with the hardware.

use super::layout::{Layout, Life};
use super::nest::{Link, Nest, Stage, WORD_BYTES};
use super::tasks::Kind;
use super::{CORES, Schedule};

/// Block bytes, and the GB/s that one group's strided copies reach with them, both ways together.
/// From the `PE_STEP` results of the swCandle benchmarks.
const BANDWIDTH: [(f64, f64); 8] = [
    (8.0, 0.55),
    (64.0, 2.8),
    (128.0, 4.8),
    (256.0, 8.2),
    (512.0, 11.4),
    (1024.0, 14.6),
    (2048.0, 17.4),
    (8192.0, 19.4),
];
pub const CYCLES_PER_SECOND: f64 = 1.45e9;
const LAUNCH_SECONDS: f64 = 1e-5;
/// For working out a buffer's box, for asking for one transfer, and for starting a row of cells.
const BOX_CYCLES: f64 = 120.0;
const REQUEST_CYCLES: f64 = 30.0;
const ROW_CYCLES: f64 = 15.0;
/// For a read through the cache, which fetches a line for every so many.
const CACHED_CYCLES: f64 = 25.0;
const READS_PER_LINE: f64 = 8.0;
const LINE_BYTES: f64 = 128.0;
/// What four lanes gain, given that their loads are not aligned.
const VECTOR_GAIN: f64 = 3.0;
/// How much of the shorter of moving and computing the second buffers hide.
const HIDDEN: f64 = 0.9;

/// What a run, or one launch, is expected to take.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    pub dma_seconds: f64,
    pub compute_seconds: f64,
    pub bytes: f64,
}

impl Cost {
    pub fn of(schedule: &Schedule, steps: u64) -> Self {
        let (fusion_plan, mut total) = (&schedule.fusion_plan, Self::default());
        for ((turn, nest), layout) in fusion_plan.nests.iter().zip(&schedule.layouts) {
            total.add(
                fusion_plan.launches(*turn, steps) as f64,
                Self::of_launch(schedule, nest, layout),
            );
        }
        for field in fusion_plan
            .memories
            .blocks()
            .filter(|memory| memory.slots > 1)
        {
            // Levels that end in spare slots are copied back.
            let depth = fusion_plan.depth as u64;
            if steps / depth % 2 == 1 || !(steps % depth).is_multiple_of(2) || field.levels > 1 {
                let mut copy = Self::default();
                copy.transfer(2.0 * (field.bytes() * field.levels as u64) as f64, 2048.0);
                copy.seconds = copy.dma_seconds;
                total.add(1.0, copy);
            }
        }
        total
    }

    pub fn of_launch(schedule: &Schedule, nest: &Nest, layout: &Layout) -> Self {
        let (walk, mut cost) = (Walk::new(nest, layout), Self::default());
        let mut cycles = 0.0;
        for (place, buffer) in nest.buffers.iter().enumerate() {
            let loaded = buffer.loaded_from.map(|_| walk.boxes(place));
            for boxes in loaded
                .into_iter()
                .chain(buffer.stored_to.map(|_| walk.stored(place)))
            {
                let cell = buffer.element.bytes() as f64;
                let rows = boxes.cells / boxes.row;
                cost.transfer(boxes.cells * cell, boxes.row * cell);
                cycles += boxes.count * BOX_CYCLES + rows * REQUEST_CYCLES / 2.0;
                // Rows that do not start on a word pass through a buffer of their own.
                if (buffer.cells[buffer.cells.len() - 1].len() * cell as i64) % WORD_BYTES != 0 {
                    cycles += 2.0 * boxes.cells * cell + 500.0 * rows;
                }
            }
        }
        for stage in &nest.stages {
            cycles += cost.compute(schedule, &walk, stage);
        }
        cost.compute_seconds = cycles / walk.busy_cores / CYCLES_PER_SECOND;
        let hidden = if layout.is_double {
            HIDDEN * (1.0 - 1.0 / walk.tiles_per_run)
        } else {
            0.0
        };
        let (dma, compute) = (
            cost.dma_seconds * (CORES as f64 / walk.busy_cores).sqrt(),
            cost.compute_seconds,
        );
        cost.seconds = LAUNCH_SECONDS + dma + compute - hidden * dma.min(compute);
        cost
    }

    /// The cycles of a stage on all the cores together. What it fetches through the cache is noted.
    fn compute(&mut self, schedule: &Schedule, walk: &Walk, stage: &Stage) -> f64 {
        let task = &schedule.fusion_plan.tasks.list[stage.task];
        let (work, boxes) = (task.work, walk.boxes(stage.buffer));
        let terms = match task.kind {
            Kind::Terms { .. } => walk.nest.bounds[walk.nest.rank()].len() as f64,
            _ => 1.0,
        };
        let links = stage
            .links
            .iter()
            .zip(&task.reads)
            .filter(|(link, _)| matches!(link, Link::Cached(_)));
        let moves = |reads: &super::reads::Reads| {
            reads.members.iter().any(|member| {
                schedule
                    .fusion_plan
                    .tasks
                    .dag
                    .vars(member.0)
                    .iter()
                    .any(|var| {
                        matches!(
                            var,
                            crate::expr::Var::Index(_) | crate::expr::Var::Counter(_)
                        )
                    })
            })
        };
        let cached: usize = links
            .filter(|(_, reads)| !reads.is_kept && moves(reads))
            .map(|(_, reads)| reads.members.len())
            .sum();
        let members: usize = task.reads.iter().map(|reads| reads.members.len()).sum();
        let cached = work.reads * cached as f64 / members.max(1) as f64;
        self.transfer(
            boxes.cells * terms * cached / READS_PER_LINE * LINE_BYTES,
            LINE_BYTES,
        );

        let has_vectors = schedule.simd && task.has_vectors && cached == 0.0 && boxes.row >= 4.0;
        let arithmetic =
            2.0 + work.reads + work.simple + 30.0 * work.divisions + 100.0 * work.calls;
        let per_cell =
            arithmetic / if has_vectors { VECTOR_GAIN } else { 1.0 } + cached * CACHED_CYCLES;
        let visits = if terms > 1.0 {
            walk.layout.counts[walk.layout.stream()] as f64
        } else {
            1.0
        };
        let overhead =
            boxes.count * BOX_CYCLES + boxes.cells / boxes.row * ROW_CYCLES + boxes.cells;
        boxes.cells * terms * per_cell + visits * overhead
    }

    fn transfer(&mut self, bytes: f64, block_bytes: f64) {
        self.bytes += bytes;
        self.dma_seconds += bytes / bandwidth(block_bytes);
    }

    fn add(&mut self, times: f64, other: Self) {
        self.seconds += times * other.seconds;
        self.dma_seconds += times * other.dma_seconds;
        self.compute_seconds += times * other.compute_seconds;
        self.bytes += times * other.bytes;
    }
}

/// Bytes a second, along straight lines between the published points on a logarithmic scale.
fn bandwidth(block_bytes: f64) -> f64 {
    let above = BANDWIDTH.iter().position(|point| point.0 >= block_bytes);
    1e9 * match above {
        Some(0) => BANDWIDTH[0].1 * block_bytes / BANDWIDTH[0].0,
        Some(above) => {
            let ((short, slow), (long, fast)) = (BANDWIDTH[above - 1], BANDWIDTH[above]);
            slow * (fast / slow).powf((block_bytes / short).ln() / (long / short).ln())
        }
        None => BANDWIDTH[BANDWIDTH.len() - 1].1,
    }
}

/// How the cores go through a nest's tiles.
struct Walk<'a> {
    nest: &'a Nest,
    layout: &'a Layout,
    tiles: f64,
    /// The stretches of columns, each of which starts with empty buffers.
    runs: f64,
    tiles_per_run: f64,
    /// As many as would do all the work if each did what the busiest does.
    busy_cores: f64,
    /// Of the average tile.
    sizes: Vec<f64>,
}

/// All the boxes of one buffer in a launch.
struct Boxes {
    count: f64,
    cells: f64,
    /// The cells in a row.
    row: f64,
}

impl<'a> Walk<'a> {
    fn new(nest: &'a Nest, layout: &'a Layout) -> Self {
        let tiles: f64 = layout.counts.iter().map(|count| *count as f64).product();
        let (columns, cores) = (tiles / layout.counts[layout.stream()] as f64, CORES as f64);
        let shared = if nest.is_chunked { columns } else { tiles };
        let runs = match nest.is_chunked || columns % cores == 0.0 {
            true => columns,
            false if cores % columns == 0.0 => cores.min(tiles),
            false => (columns + cores - 1.0).min(tiles),
        };
        let sizes = nest
            .bounds
            .iter()
            .zip(&layout.counts)
            .map(|(span, count)| span.len() as f64 / *count as f64);
        // The busiest core may have only whole tiles.
        let sizes: Vec<f64> = sizes.collect();
        let outer = layout.order[0];
        let fullness = sizes[outer] / layout.sizes[outer] as f64;
        Self {
            tiles_per_run: tiles / runs,
            busy_cores: fullness * shared / (shared / cores).ceil(),
            nest,
            layout,
            tiles,
            runs,
            sizes,
        }
    }

    fn boxes(&self, place: usize) -> Boxes {
        let buffer = &self.nest.buffers[place];
        let length = |axis: usize| {
            let map = &buffer.maps[axis];
            let spread = map
                .factors
                .iter()
                .zip(&self.sizes)
                .map(|(factor, size)| factor.abs() as f64 * (size - 1.0));
            let length =
                (spread.sum::<f64>() + map.slack.len() as f64 - 1.0) / map.divisor as f64 + 1.0;
            if buffer.wraps[axis] {
                length
            } else {
                length.min(buffer.cells[axis].len() as f64)
            }
        };
        let lengths: Vec<f64> = (0..buffer.maps.len()).map(length).collect();
        let (cells, row) = (lengths.iter().product::<f64>(), lengths[lengths.len() - 1]);
        let visited = self.tiles + self.runs * self.layout.warm_up as f64;
        let (count, cells) = match self.layout.places[place].life {
            Life::Tile => (visited, visited * cells),
            Life::Column => (self.runs, self.runs * cells),
            Life::Ring(axis) => {
                let halo = (buffer.maps[axis].slack.len() - 1) as f64;
                let rows = self.tiles * self.sizes[self.layout.stream()] + self.runs * halo;
                (visited, rows * cells / lengths[axis])
            }
        };
        Boxes {
            count,
            cells: cells * self.presence(place),
            row,
        }
    }

    /// The share of the tiles that meet a buffer at all. A recording's slice meets few.
    fn presence(&self, place: usize) -> f64 {
        let buffer = &self.nest.buffers[place];
        let along = |axis: usize| match axis < self.nest.rank() && buffer.maps[axis].is_along(axis)
        {
            true => ((buffer.cells[axis].len() as f64).max(self.sizes[axis])
                / self.nest.bounds[axis].len() as f64)
                .min(1.0),
            false => 1.0,
        };
        (0..buffer.maps.len()).map(along).product()
    }

    fn stored(&self, place: usize) -> Boxes {
        let cells = &self.nest.buffers[place].cells;
        Boxes {
            count: if self.nest.is_chunked {
                self.runs
            } else {
                self.tiles
            },
            cells: crate::expr::cells(cells),
            row: self.sizes[cells.len() - 1].min(cells[cells.len() - 1].len() as f64),
        }
    }
}
