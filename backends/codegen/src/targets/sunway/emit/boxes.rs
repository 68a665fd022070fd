//! The box that a tile needs of each buffer, and the transfers that fill and empty it.

use spaces::program::{BinaryOp, Role, Source, Type};

use super::nest::NestWriter;
use crate::analysis::access::AffineMap;
use crate::expr::{Id, Node, Span, Var};
use crate::print::Block;
use crate::print::list;
use crate::targets::sunway::layout::Life;
use crate::targets::sunway::memory::Home;
use crate::targets::sunway::nest::{Link, Nest, Stage};

/// A store may add an axis.
pub fn most_axes(nest: &Nest) -> usize {
    let buffers = nest.buffers.iter().map(|buffer| buffer.maps.len());
    buffers.fold(nest.rank() + 1, usize::max)
}

pub fn tables_read(nest: &Nest) -> impl Iterator<Item = usize> {
    let cached = nest
        .stages
        .iter()
        .flat_map(|stage| &stage.links)
        .filter_map(|link| match link {
            Link::Cached(home) => Some(*home),
            _ => None,
        });
    let homes = cached.chain(nest.buffers.iter().filter_map(|buffer| buffer.loaded_from));
    homes.filter_map(|home| match home.holds {
        Source::Table(table) => Some(table),
        _ => None,
    })
}

/// A block of main memory, along the axes of its buffer.
struct Far {
    address: String,
    cells: Vec<Span>,
    pitches: Vec<i64>,
}

impl NestWriter<'_> {
    /// The subscript of a buffer's first cell along an axis. It does not depend on where a tile ends.
    pub(super) fn origin(&mut self, map: &AffineMap) -> Id {
        let sizes = map.factors.iter().zip(&self.layout.sizes);
        let backwards: i64 = sizes
            .map(|(factor, size)| factor.min(&0) * (size - 1))
            .sum();
        let constant = map.slack.lo + backwards + map.divisor - 1;
        self.scaled(map, |_| "lo", constant)
    }

    /// `(factors · corner + constant) // divisor`, where `end` picks a corner of the tile by each factor.
    fn scaled(&mut self, map: &AffineMap, end: impl Fn(i64) -> &'static str, constant: i64) -> Id {
        let moving = map
            .factors
            .iter()
            .enumerate()
            .filter(|(_, factor)| **factor != 0);
        let terms: Vec<(Id, i64)> = moving
            .map(|(axis, factor)| {
                (
                    self.dag
                        .parameter(&format!("tile.{}[{axis}]", end(*factor))),
                    *factor,
                )
            })
            .collect();
        let sum = self.dag.linear(Type::I32, &terms, constant);
        self.dag.binary_with(BinaryOp::FloorDiv, sum, map.divisor)
    }

    /// The first subscript that a tile needs, and one past the last.
    fn limits(&mut self, map: &AffineMap) -> [Id; 2] {
        let sum = |sign: i64| {
            map.factors
                .iter()
                .filter(|factor| factor.signum() == sign)
                .sum::<i64>()
        };
        let first = self.scaled(
            map,
            |factor| if factor > 0 { "lo" } else { "hi" },
            map.slack.lo - sum(-1) + map.divisor - 1,
        );
        let last = self.scaled(
            map,
            |factor| if factor > 0 { "hi" } else { "lo" },
            map.slack.hi - sum(1),
        );
        [first, self.dag.offset(last, 1)]
    }

    /// Declares `box`, the cells that a tile adds to a buffer, and returns if there are none.
    pub(super) fn fresh_box(&mut self, buffer: usize) -> Block {
        let own = &self.nest.buffers[buffer];
        let mut limits: Vec<[Id; 2]> = own.maps.iter().map(|map| self.limits(map)).collect();
        if let Life::Ring(axis) = self.layout.places[buffer].life {
            let slack = own.maps[axis].slack;
            let start = self.dag.parameter("tile.start");
            let [oldest, newest] = [(start, slack.lo), (limits[axis][0], slack.len() - 1)]
                .map(|(id, by)| self.dag.offset(id, by));
            limits[axis][0] = self.dag.binary(BinaryOp::Max, newest, oldest);
        }
        self.declare_box(&limits, &own.cells, &own.wraps)
    }

    /// Clipped to `cells`, but along the axes on which it `wraps`.
    fn declare_box(&mut self, limits: &[[Id; 2]], cells: &[Span], wraps: &[bool]) -> Block {
        let (mut code, ends) = self.scalars(&limits.concat());
        let side = |end: usize, padding: &str| {
            self.padded(ends.iter().skip(end).step_by(2).cloned(), padding)
        };
        code.line(format!(
            "tune_range box = {{{}, {}}};",
            side(0, "0"),
            side(1, "1")
        ));
        // Before a ring's first rows are wanted, even a box that wraps is empty.
        let side = |name: &str, end: fn(&Span) -> i64, padding: &str| {
            let own = |(axis, span)| match wraps.get(axis) {
                Some(true) => format!("box.{name}[{axis}]"),
                _ => end(span).to_string(),
            };
            self.padded(cells.iter().enumerate().map(own), padding)
        };
        let cells = format!(
            "(tune_range){{{}, {}}}",
            side("lo", |span| span.lo, "0"),
            side("hi", |span| span.hi + 1, "1")
        );
        code.line(format!("if (!tune_clip(&box, {cells})) return;"));
        code
    }

    pub(super) fn range(&self, cells: &[Span]) -> String {
        let lo = self.padded(cells.iter().map(|span| span.lo.to_string()), "0");
        let hi = self.padded(cells.iter().map(|span| (span.hi + 1).to_string()), "1");
        format!("(tune_range){{{lo}, {hi}}}")
    }

    fn padded(&self, values: impl Iterator<Item = String>, padding: &str) -> String {
        list(
            values
                .chain(std::iter::repeat(padding.to_owned()))
                .take(self.slave.rank),
        )
    }

    /// Where a buffer is for this tile.
    pub(super) fn near(&self, buffer: usize) -> String {
        match &self.layout.places[buffer] {
            place if place.twin > 0 => {
                format!("tune_ldm + {} + tile.twin * {}", place.offset, place.twin)
            }
            place => format!("tune_ldm + {}", place.offset),
        }
    }

    pub(super) fn address(&self, home: Home) -> String {
        match home.holds {
            Source::Table(table) => format!("(char *){}", self.table_names[table]),
            _ => format!(
                "tune_memory[{}]",
                self.schedule.fusion_plan.memories.pointer(home)
            ),
        }
    }

    fn far(&self, home: Home) -> Far {
        let memory = self.schedule.fusion_plan.memories.get(home);
        Far {
            address: self.address(home),
            cells: memory.cells.clone(),
            pitches: memory.pitches(),
        }
    }

    /// The body of a function that starts loading a buffer for `tile`.
    pub(super) fn load(&mut self, buffer: usize, home: Home) -> Block {
        let mut code = self.fresh_box(buffer);
        code.append(self.pair(
            buffer,
            self.far(home),
            self.nest.buffers[buffer].wraps_anywhere(),
        ));
        code.line("tune_move(&tune_self->gets, TUNE_GET, &pair, box);");
        code
    }

    /// The same for storing the tile's own cells.
    pub(super) fn store(&mut self, stage: &Stage, home: Home) -> Block {
        let axes = self.nest.bounds.len();
        let own: Vec<[Id; 2]> = (0..self.nest.rank())
            .map(|axis| self.limits(&AffineMap::index(axis, axes)))
            .collect();
        let mut code = self.declare_box(&own, &self.nest.buffers[stage.buffer].cells, &[]);
        let far = match self.schedule.analysis.pipeline.role(home.holds) {
            Some(Role::Recording { time_axis }) => {
                self.row_of_recording(stage, self.far(home), time_axis)
            }
            _ => self.far(home),
        };
        code.append(self.pair(stage.buffer, far, false));
        code.line("tune_move(&tune_self->puts[tile.twin], TUNE_PUT, &pair, box);");
        code
    }

    /// A step's row, along the axes of the statement, some of which the recording may lack.
    fn row_of_recording(&self, stage: &Stage, whole: Far, time_axis: usize) -> Far {
        let body = &self.schedule.fusion_plan.tasks.list[stage.task].body;
        let pitch = |axis: usize| {
            let place = body.outputs[0]
                .at
                .iter()
                .position(|x| *self.dag.node(*x) == Node::Var(Var::Index(axis)));
            place.map_or(0, |place| whole.pitches[place])
        };
        Far {
            address: format!(
                "{} + ({}) * {}L",
                whole.address,
                self.step(stage),
                whole.pitches[time_axis]
            ),
            cells: body.domain.clone(),
            pitches: (0..body.rank()).map(pitch).collect(),
        }
    }

    /// The value of `t` in a stage.
    pub(super) fn step(&self, stage: &Stage) -> String {
        match stage.level {
            0 => "tune_self->t".to_owned(),
            level => format!("tune_self->t + {level}"),
        }
    }

    fn pair(&mut self, buffer: usize, mut far: Far, wraps: bool) -> Block {
        let (own, place) = (&self.nest.buffers[buffer], &self.layout.places[buffer]);
        let (cell, mut lengths) = (own.element.bytes() as i64, place.lengths.clone());
        let ring = if let Life::Ring(axis) = place.life {
            axis as i64
        } else {
            -1
        };
        let origin = |(axis, map): (i64, &AffineMap)| {
            if axis == ring {
                self.dag.int(0)
            } else {
                self.origin(map)
            }
        };
        let origins: Vec<Id> = (0..).zip(&own.maps).map(origin).collect();
        let (mut code, origins) = self.scalars(&origins);
        if far.pitches.last() != Some(&cell) {
            // Its cells are not side by side in main memory, so each is a row of its own.
            far.cells.push(Span::point(0));
            far.pitches.push(cell);
            lengths.push(1);
        }
        code.line(format!(
            "const tune_pair pair = {{.rank = {}, .cell_bytes = {cell}, .wraps = {}, .ring = {ring},",
            lengths.len(),
            u8::from(wraps)
        ));
        code.line(format!(
            "    .far = {}, .first = {}, .extent = {}, .pitch = {},",
            far.address,
            list(far.cells.iter().map(|span| span.lo)),
            list(far.cells.iter().map(|span| span.len())),
            list(&far.pitches)
        ));
        code.line(format!(
            "    .near = {}, .origin = {}, .length = {}}};",
            self.near(buffer),
            list(origins),
            list(lengths)
        ));
        code
    }
}
