//! The box that a tile needs of each buffer, and the transfers that fill and empty it.

use spaces::program::{BinaryOp, Source, Type};

use super::nest::NestBuilder;
use crate::analysis::access::AffineMap;
use crate::expr::{Area, Id, Node, Span, Var};
use crate::ir::{Along, Block, Cells, Mode, Queue, Stmt, Transfer, View};
use crate::targets::sunway::layout::Life;
use crate::targets::sunway::memory::Home;
use crate::targets::sunway::nest::Stage;

pub const BOX: Cells = Cells::Area(Area::Box);

impl NestBuilder<'_> {
    /// The subscript of a buffer's first cell along an axis. It does not depend on where a tile ends.
    pub(super) fn origin(&mut self, map: &AffineMap) -> Id {
        let sizes = map.factors.iter().zip(&self.layout.sizes);
        let backwards: i64 = sizes
            .map(|(factor, size)| factor.min(&0) * (size - 1))
            .sum();
        let constant = map.slack.lo + backwards + map.divisor - 1;
        self.scaled(map, |_| false, constant)
    }

    /// `(factors · corner + constant) // divisor`, where `is_end` picks a corner of the tile by each factor.
    fn scaled(&mut self, map: &AffineMap, is_end: impl Fn(i64) -> bool, constant: i64) -> Id {
        let moving = map
            .factors
            .iter()
            .enumerate()
            .filter(|(_, factor)| **factor != 0);
        let terms: Vec<(Id, i64)> = moving
            .map(|(axis, factor)| {
                (
                    Area::Tile.limits(&mut self.dag, axis)[usize::from(is_end(*factor))],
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
            |factor| factor < 0,
            map.slack.lo - sum(-1) + map.divisor - 1,
        );
        let last = self.scaled(map, |factor| factor > 0, map.slack.hi - sum(1));
        [first, self.dag.offset(last, 1)]
    }

    /// Declares `box`, the cells that a tile adds to a buffer, and returns if there are none.
    pub(super) fn fresh_box(&mut self, buffer: usize) -> Block {
        let own = &self.nest.buffers[buffer];
        let mut limits: Vec<[Id; 2]> = own.maps.iter().map(|map| self.limits(map)).collect();
        if let Life::Ring(axis) = self.layout.places[buffer].life {
            let slack = own.maps[axis].slack;
            let start = self.dag.named("start");
            let [oldest, newest] = [(start, slack.lo), (limits[axis][0], slack.len() - 1)]
                .map(|(id, by)| self.dag.offset(id, by));
            limits[axis][0] = self.dag.binary(BinaryOp::Max, newest, oldest);
        }
        self.declare_box(limits, &own.cells, &own.wraps)
    }

    /// Clipped to `cells`, but along the axes on which it `wraps`.
    fn declare_box(&mut self, limits: Vec<[Id; 2]>, cells: &[Span], wraps: &[bool]) -> Block {
        // Before a ring's first rows are wanted, even a box that wraps is empty.
        let kept = |(axis, span): (usize, &Span)| match wraps.get(axis) {
            Some(true) => Area::Box.limits(&mut self.dag, axis),
            _ => span.limits(&mut self.dag),
        };
        vec![
            Stmt::LetArea(Area::Box, Cells::Between(limits)),
            Stmt::Clip(Cells::Between(cells.iter().enumerate().map(kept).collect())),
        ]
    }

    /// The body of a function that starts loading a buffer for the tile.
    pub(super) fn load(&mut self, buffer: usize, home: Home) -> Block {
        let (mut code, from) = (
            self.fresh_box(buffer),
            self.whole(home, &self.nest.buffers[buffer].wraps),
        );
        code.push(Stmt::Copy(Transfer {
            cells: BOX,
            to: self.near(buffer),
            from,
            mode: Mode::Queued(Queue::Loads),
        }));
        code
    }

    /// The same for storing the tile's own cells.
    pub(super) fn store(&mut self, stage: &Stage, home: Home) -> Block {
        let own = (0..self.nest.rank())
            .map(|axis| self.limits(&AffineMap::index(axis, self.nest.bounds.len())))
            .collect();
        let (mut code, mut to) = (
            self.declare_box(own, &self.nest.buffers[stage.buffer].cells, &[]),
            self.whole(home, &[]),
        );
        if let Some(spaces::program::Role::Recording { .. }) =
            self.schedule.analysis.pipeline.role(home.holds)
        {
            // A step's row, along the axes of the statement, some of which the recording may lack.
            let (origin, at) = (
                self.dag.int(0),
                &self.schedule.fusion_plan.tasks.list[stage.task]
                    .body
                    .outputs[0]
                    .at,
            );
            let along = |subscript: &Id| match *self.dag.node(*subscript) {
                Node::Var(Var::Index(axis)) => Along::Axis {
                    axis,
                    origin,
                    wraps: false,
                },
                _ => Along::Fixed(*subscript),
            };
            to.1 = at.iter().map(along).collect();
        }
        let mode = Mode::Queued(Queue::Stores(self.dag.named("twin")));
        code.push(Stmt::Copy(Transfer {
            cells: BOX,
            to,
            from: self.near(stage.buffer),
            mode,
        }));
        code
    }

    fn whole(&mut self, home: Home, wraps: &[bool]) -> View {
        let (far, cells) = (
            self.far(home),
            &self.schedule.fusion_plan.memories.get(home).cells,
        );
        let along = |(axis, span): (usize, &Span)| Along::Axis {
            axis,
            origin: self.dag.int(span.lo),
            wraps: wraps.get(axis) == Some(&true),
        };
        View(far, cells.iter().enumerate().map(along).collect())
    }

    fn near(&mut self, buffer: usize) -> View {
        let (maps, life) = (
            &self.nest.buffers[buffer].maps,
            self.layout.places[buffer].life,
        );
        let along = |(axis, map): (usize, &AffineMap)| {
            let wraps = life == Life::Ring(axis);
            Along::Axis {
                axis,
                origin: if wraps {
                    self.dag.int(0)
                } else {
                    self.origin(map)
                },
                wraps,
            }
        };
        View(
            Source::Temporary(buffer),
            maps.iter().enumerate().map(along).collect(),
        )
    }
}
