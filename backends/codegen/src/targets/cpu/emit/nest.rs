//! One loop nest: what a tile does, and how the threads share the tiles.

use std::collections::BTreeMap;

use spaces::program::Source;

use super::Emitter;
use super::body::Extras;
use super::stage::plus;
use crate::expr::Span;
use crate::graph::{Nest, Stage};
use crate::print::{Block, Loop};
use crate::targets::cpu::schedule::{TileAxis, Tiles};

impl Emitter<'_> {
    /// The call that runs a nest for the steps from `first` up to `end`, carrying `depth` in each tile.
    pub(super) fn nest(&mut self, nest: &Nest, depth: i64, (first, end): (&str, &str)) -> String {
        let tiles = self.schedule.tiles(nest, depth);
        let name = &nest.stages.last().expect("a nest has a stage").body.name;
        let function = self.tile_function(nest, &tiles, name);
        let per_axis = |value: &dyn Fn(usize) -> i64, padding: i64| {
            self.per_axis(
                &(0..nest.bounds.len()).map(value).collect::<Vec<_>>(),
                padding,
            )
        };
        let order: Vec<i64> = (nest.bounds.len()..self.rank)
            .chain(tiles.order.iter().copied())
            .map(|axis| axis as i64)
            .collect();
        let fields = [
            format!(".run = {function}"),
            format!(".depth = {depth}"),
            format!(".start = {}", per_axis(&|axis| nest.bounds[axis].lo, 0)),
            format!(".size = {}", per_axis(&|axis| tiles.axes[axis].size, 1)),
            format!(
                ".last_size = {}",
                per_axis(&|axis| tiles.axes[axis].last_size, 1)
            ),
            format!(".count = {}", per_axis(&|axis| tiles.axes[axis].count, 1)),
            format!(".order = {}", self.per_axis(&order, 0)),
            format!(
                ".carries = {}",
                per_axis(&|axis| tiles.axes[axis].skew.carries.into(), 0)
            ),
            format!(".lead = {}", per_axis(&|axis| tiles.axes[axis].lead, 0)),
        ];
        let table = self.constant(
            &format!("{name}_nest"),
            "tune_nest",
            &format!("\n    {},\n", fields.join(",\n    ")),
        );
        let runner = if tiles.is_pipelined() {
            "tune_pipeline_tiles"
        } else if self.pipeline.program.steps.is_some() || self.schedule.is_plain {
            "tune_share_tiles"
        } else {
            "tune_claim_tiles"
        };
        match &nest.symbolic {
            Some(symbolic) => format!(
                "{}(self, {first}, {end});",
                self.fitting_runner(nest, symbolic, &tiles, (&table, runner))
            ),
            None => format!("{runner}(self, &{table}, {first}, {end});"),
        }
    }

    fn tile_function(&mut self, nest: &Nest, tiles: &Tiles, name: &str) -> String {
        let lengths: Vec<i64> = tiles.axes.iter().map(|axis| axis.last_size).collect();
        let prefetch = self.schedule.prefetch > 0 && tiles.is_pipelined();
        let mut code = if prefetch {
            self.queue_next_tile(nest, tiles)
        } else {
            Block::default()
        };
        let mut step = Block::of("self->step = first + level;");
        let mut streams = false;
        for (place, stage) in nest.stages.iter().enumerate() {
            let slides = self.schedule.prefetch > 0
                && !prefetch
                && self.schedule.strip(stage, &lengths).is_some();
            let before_strip = if slides {
                self.queue_next_strip(nest, place, &lengths)
            } else {
                Block::default()
            };
            let stream_stores = self.schedule.stream_stores
                && tiles.depth == 1
                && is_only_written(nest, stage, self);
            streams |= stream_stores;
            let function = self.stage(
                stage,
                &lengths,
                Extras {
                    prefetch: prefetch || slides,
                    stream_stores,
                    lanes: None,
                },
                before_strip,
            );
            let call = self.call_on_share(nest, tiles, place, &function);
            if stage.last_step_only {
                step.comment("Nothing reads this, so only the last step's result matters.");
                step.when("self->step == self->steps - 1", Block::of(call));
            } else {
                step.line(call);
            }
        }
        let [inward, outward] = self.padding_copies(nest, tiles);
        code.append(inward);
        code.repeat(Loop::new("level", "0", "levels"), step);
        code.append(outward);
        if streams {
            code.line("tune_drain_stores();");
        }
        self.function(
            &format!("{name}_tile"),
            "static void",
            "tune_thread *self, tune_box tile, long first, long levels",
            code,
        )
    }

    /// How far a stage trails its tile at a level of the pass, as a C array.
    pub(super) fn shifts(&self, tiles: &Tiles, stage: usize, level: &str) -> String {
        let shift = |axis: &TileAxis| match (axis.skew.per_step, axis.skew.lags[stage]) {
            (0, lag) => lag.to_string(),
            (1, lag) => plus(level, lag),
            (per_step, lag) => plus(&format!("{per_step} * {level}"), lag),
        };
        let shifts: Vec<String> = tiles.axes.iter().map(shift).collect();
        format!("(const long[]){}", self.per_axis(&shifts, "0".into()))
    }

    fn call_on_share(&self, nest: &Nest, tiles: &Tiles, stage: usize, function: &str) -> String {
        let stays = |axis: &TileAxis| axis.skew.per_step == 0 && axis.skew.lags[stage] == 0;
        if tiles.axes.iter().all(stays) {
            return format!("{function}(self, tile);");
        }
        let shifts = self.shifts(tiles, stage, "level");
        let wraps = |axis: usize| self.pipeline.wraps(tiles.axes.len(), axis);
        if !(0..tiles.axes.len()).any(wraps) {
            return format!("{function}(self, tune_trailing(tile, {shifts}));");
        }
        let lengths = self.nest_lengths(nest).into_iter().enumerate();
        let periods = Vec::from_iter(
            lengths.map(|(axis, length)| if wraps(axis) { length } else { "0".to_owned() }),
        );
        format!(
            "tune_around(self, tile, {shifts}, (const long[]){}, 0, {function});",
            self.per_axis(&periods, "1".to_owned())
        )
    }

    /// Queues the rows that the next tile of the column will be the first to touch.
    fn queue_next_tile(&mut self, nest: &Nest, tiles: &Tiles) -> Block {
        let inner = *tiles.order.last().expect("a pipelined nest has an axis");
        let mut code = Block::of("self->step = first;");
        let written = nest.stages.iter().flat_map(|stage| &stage.body.outputs);
        let cell = vec![Span::point(0); nest.bounds.len()];
        let mut touched = footprints(nest, |_| true);
        for output in written.filter(|output| output.at.len() == cell.len()) {
            touched.entry(output.target).or_insert_with(|| cell.clone());
        }
        code.append(self.queue_rows(touched, |axis, offsets| {
            let size = tiles.axes[axis].size;
            match axis == inner {
                true => (
                    plus(&format!("tile.hi[{axis}]"), offsets.hi),
                    plus(&format!("tile.hi[{axis}]"), size + offsets.hi),
                ),
                false => (
                    plus(
                        &format!("tile.lo[{axis}]"),
                        offsets.lo - tiles.axes[axis].trail,
                    ),
                    plus(&format!("tile.hi[{axis}]"), offsets.hi),
                ),
            }
        }));
        code
    }

    /// Queues the rows that a sliding stage's next strip will be the first to read.
    fn queue_next_strip(&mut self, nest: &Nest, stage: usize, lengths: &[i64]) -> Block {
        let rows = self
            .schedule
            .strip(&nest.stages[stage], lengths)
            .unwrap_or(1);
        self.queue_rows(
            footprints(nest, |place| place == stage),
            |axis, offsets| match axis {
                0 => (
                    plus("strip.hi[0]", offsets.hi),
                    plus("strip.hi[0]", rows + offsets.hi),
                ),
                _ => (
                    plus(&format!("box.lo[{axis}]"), offsets.lo),
                    plus(&format!("box.hi[{axis}]"), offsets.hi),
                ),
            },
        )
    }

    fn queue_rows(
        &self,
        touched: BTreeMap<Source, Vec<Span>>,
        limits: impl Fn(usize, Span) -> (String, String),
    ) -> Block {
        let mut code = Block::of("tune_forget_rows(self);");
        let mut by_address: BTreeMap<&String, (usize, Vec<Span>)> = BTreeMap::new();
        for (source, offsets) in touched {
            if let (Source::Array { array, .. }, Some(address)) =
                (source, &self.whole.memories[&source].address)
            {
                let known = by_address
                    .entry(address)
                    .or_insert_with(|| (array, offsets.clone()));
                known.1 = crate::expr::hull(&known.1, &offsets);
            }
        }
        for (address, (array, offsets)) in by_address {
            let (whole, array) = (self.array_box(array), &self.pipeline.program.arrays[array]);
            let limits: Vec<_> = offsets
                .iter()
                .enumerate()
                .map(|(axis, span)| limits(axis, *span))
                .collect();
            let (bytes, rank) = (array.element.bytes(), array.shape.len());
            code.line(format!(
                "tune_queue_rows(self, {address}, {bytes}, {rank}, {whole},"
            ));
            code.line(format!("                {});", self.box_between(&limits)));
        }
        code
    }
}

/// The offsets at which the chosen stages read each buffer that has the nest's axes.
fn footprints(nest: &Nest, chosen: impl Fn(usize) -> bool) -> BTreeMap<Source, Vec<Span>> {
    let mut found: BTreeMap<Source, Vec<Span>> = BTreeMap::new();
    for access in nest
        .accesses
        .iter()
        .filter(|access| chosen(access.stage) && !access.offsets.is_empty())
    {
        if let Some(offsets) = access
            .offsets
            .iter()
            .copied()
            .collect::<Option<Vec<Span>>>()
        {
            let known = found
                .entry(access.source)
                .or_insert_with(|| offsets.clone());
            *known = crate::expr::hull(known, &offsets);
        }
    }
    found
}

/// Whether nothing in the nest reads the memory that a stage writes, so that caching it would be wasted.
fn is_only_written(nest: &Nest, stage: &Stage, emitter: &Emitter) -> bool {
    let name = |source: &Source| &emitter.whole.memories[source].name;
    let written = |source: &Source| {
        stage
            .body
            .outputs
            .iter()
            .any(|output| name(&output.target) == name(source))
    };
    !nest.accesses.iter().any(|access| written(&access.source))
}
