//! One nest: the walk through a core's tiles, with its loads, stages and stores.

use std::collections::BTreeSet;

use spaces::program::{BinaryOp, Source};

use crate::expr::{Area, Dag, Id, Span, Symbol};
use crate::ir::{
    Argument, Block, Buffer, Call, Cells, Function, Hint, Kind, Loop, Parameter, Queue, Space, Stmt,
};
use crate::print::Names;
use crate::targets::sunway::layout::{Layout, Life};
use crate::targets::sunway::memory::Home;
use crate::targets::sunway::nest::{Link, Nest};
use crate::targets::sunway::{CORES, Schedule, tasks};

pub const TILE: Cells = Cells::Area(Area::Tile);

pub struct NestBuilder<'a> {
    pub schedule: &'a Schedule<'a>,
    pub nest: &'a Nest,
    pub layout: &'a Layout,
    pub table_names: &'a [String],
    pub names: &'a mut Names,
    pub functions: &'a mut Vec<Function>,
    pub dag: Dag,
}

/// The functions that each part of the walk calls on a tile.
#[derive(Default)]
struct Parts {
    column_loads: Vec<String>,
    tile_loads: Vec<String>,
    first_stages: Vec<String>,
    stages: Vec<String>,
    last_stages: Vec<String>,
    stores: Vec<String>,
}

impl NestBuilder<'_> {
    /// Defines the nest's functions, and gives the name of the one that each core runs.
    pub fn kernel(mut self) -> String {
        let (name, parts) = (
            &self.schedule.fusion_plan.tasks.list[self.nest.main]
                .body
                .name,
            self.parts(),
        );
        let steps = if self.nest.depth > 1 {
            format!(", {} steps at a time", self.nest.depth)
        } else {
            String::new()
        };
        let kind = Kind::Kernel {
            threads: [1; 3],
            resident: 1,
        };
        let kernel = Function {
            about: format!("The tiles of {name}{steps}."),
            kind,
            body: self.share(&parts),
            ..Function::default()
        };
        self.define(&format!("{name}_tiles"), kernel, 0, &[])
    }

    fn parts(&mut self) -> Parts {
        let (mut parts, tasks) = (Parts::default(), &self.schedule.fusion_plan.tasks);
        for (place, buffer) in self.nest.buffers.iter().enumerate() {
            let Some(home) = buffer.loaded_from else {
                continue;
            };
            let (code, is_column) = (
                self.load(place, home),
                self.layout.places[place].life == Life::Column,
            );
            if is_column {
                &mut parts.column_loads
            } else {
                &mut parts.tile_loads
            }
            .push(self.tile_function(&format!("load_{}", buffer.name), code, 0));
        }
        for stage in &self.nest.stages {
            let (buffer, code) = (&self.nest.buffers[stage.buffer], self.stage(stage));
            let function =
                self.tile_function(&format!("compute_{}", buffer.name), code, stage.level);
            match (
                &tasks.list[stage.task].kind,
                self.layout.places[stage.buffer].life,
            ) {
                (tasks::Kind::Terms { .. }, _) => {
                    let code = self.clear(stage);
                    parts.first_stages.push(self.tile_function(
                        &format!("clear_{}", buffer.name),
                        code,
                        stage.level,
                    ));
                    parts.stages.push(function);
                }
                (tasks::Kind::Finish { .. }, _) => parts.last_stages.push(function),
                (_, Life::Column) => parts.first_stages.push(function),
                _ => parts.stages.push(function),
            }
            if let Some(home) = buffer.stored_to {
                let code = self.store(stage, home);
                parts.stores.push(self.tile_function(
                    &format!("store_{}", buffer.name),
                    code,
                    stage.level,
                ));
            }
        }
        parts
    }

    /// Each core takes an equal share of the tiles in a row, and so keeps to one column for as long as it can.
    /// The chunks of a reduction cannot be shared out.
    fn share(&mut self, parts: &Parts) -> Block {
        let (layout, body) = (self.layout, self.column(parts));
        let (dag, length) = (&mut self.dag, layout.counts[layout.stream()]);
        let per_column = if self.nest.is_chunked { 1 } else { length };
        let units = layout.columns() * per_column;
        let [from, to] =
            ["from", "to"].map(|name| dag.bounded(Symbol::named(name), Span::new(0, units)));
        let (core, column, mut code) = (
            dag.named("core"),
            dag.named("column"),
            vec![Stmt::Let("core".into(), dag.symbol(Symbol::Worker))],
        );
        for (name, further) in [("from", 0), ("to", units)] {
            let share = dag.sum(&[(core, units)], further);
            code.push(Stmt::Let(
                name.into(),
                dag.binary_with(BinaryOp::FloorDiv, share, CORES),
            ));
        }
        let [first, last] = [from, to].map(|unit| dag.sum(&[(unit, 1), (column, -per_column)], 0));
        let stretch = match self.nest.is_chunked {
            true => [dag.int(0), dag.int(length)],
            false => [
                dag.binary_with(BinaryOp::Max, first, 0),
                dag.binary_with(BinaryOp::Min, last, length),
            ],
        };
        let columns = [from, dag.offset(to, per_column - 1)]
            .map(|unit| dag.binary_with(BinaryOp::FloorDiv, unit, per_column));
        let columns = Loop::new("column", columns).around(
            [
                vec![
                    Stmt::Let("first".into(), stretch[0]),
                    Stmt::Let("last".into(), stretch[1]),
                ],
                body,
            ]
            .concat(),
        );
        code.extend(
            self.nest
                .uses_cache()
                .then_some(Stmt::Hint(None, Hint::Cache(layout.cache))),
        );
        code.push(Stmt::If(
            dag.binary(BinaryOp::Lt, from, to),
            vec![columns],
            Block::new(),
        ));
        code
    }

    /// The tiles of `column` from `first` up to `last`, after those that fill the rings.
    fn column(&mut self, parts: &Parts) -> Block {
        let (layout, bounds, dag) = (self.layout, &self.nest.bounds, &mut self.dag);
        let (outer, along) = (&layout.order[..layout.order.len() - 1], layout.stream());
        let ([first, last, place, start], zero) = (
            ["first", "last", "place", "start"].map(|name| dag.named(name)),
            dag.int(0),
        );
        let column = dag.bounded(
            Symbol::named("column"),
            Span::axis(layout.columns() as usize),
        );
        let (mut code, mut corner) = (Block::new(), vec![zero; bounds.len()]);
        let numbers = dag.unflatten(
            column,
            &Vec::from_iter(outer.iter().map(|axis| layout.counts[*axis])),
        );
        for (&axis, number) in outer.iter().zip(numbers).chain([(&along, first)]) {
            let name = if axis == along {
                "start".to_owned()
            } else {
                format!("corner{axis}")
            };
            corner[axis] = dag.named(&name);
            code.push(Stmt::Let(
                name,
                dag.sum(&[(number, layout.sizes[axis])], bounds[axis].lo),
            ));
        }
        let (earliest, next) = (dag.offset(first, -layout.warm_up), dag.offset(place, 1));
        let [first_tile, tile, next_tile] = [earliest, place, next].map(|place| {
            corner[along] = dag.sum(&[(place, layout.sizes[along])], bounds[along].lo);
            let ends = Vec::from_iter(
                corner
                    .iter()
                    .zip(&layout.sizes)
                    .map(|(first, size)| dag.offset(*first, *size)),
            );
            Cells::Between(
                (0..bounds.len())
                    .map(|axis| {
                        [
                            corner[axis],
                            dag.binary_with(BinaryOp::Min, ends[axis], bounds[axis].hi + 1),
                        ]
                    })
                    .collect(),
            )
        });
        let turn = dag.binary(BinaryOp::Sub, place, earliest);
        let twin = if layout.is_double {
            dag.named("twin")
        } else {
            zero
        };
        let other_twin = dag.sum(&[(twin, -1)], layout.is_double.into());
        let calls_on = |functions: &[String], tile: &Cells, twin: Id| {
            let arguments = [
                Argument::Cells(tile.clone()),
                Argument::Integer(twin),
                Argument::Integer(start),
            ];
            Block::from_iter(
                functions
                    .iter()
                    .map(|function| Call::new(function, arguments.clone()).whole()),
            )
        };
        let calls = |functions: &[String]| calls_on(functions, &TILE, twin);
        let mut when = |op: BinaryOp, a: Id, b: Id, body: Block| {
            Stmt::If(dag.binary(op, a, b), body, Block::new())
        };
        // One box for all the loads, so that the stack does not grow with their number.
        let mut next_loads = calls_on(&parts.tile_loads, &Cells::Area(Area::Box), other_twin);
        if !next_loads.is_empty() {
            next_loads.insert(0, Stmt::LetArea(Area::Box, next_tile));
        }
        let fetch_next = when(BinaryOp::Lt, next, last, next_loads);
        let (early, late) = if layout.is_double {
            (Some(fetch_next), None)
        } else {
            (None, Some(fetch_next))
        };

        let mut each = vec![Stmt::LetArea(Area::Tile, tile), Stmt::Await(Queue::Loads)];
        each.extend(early.into_iter().chain([
            Stmt::Await(Queue::Stores(twin)),
            when(BinaryOp::Eq, place, earliest, calls(&parts.first_stages)),
        ]));
        each.extend(calls(&parts.stages));
        each.push(match (self.nest.is_chunked, layout.warm_up) {
            (true, _) => when(
                BinaryOp::Eq,
                next,
                last,
                [calls(&parts.last_stages), calls(&parts.stores)].concat(),
            ),
            (false, 0) => Stmt::Scope(calls(&parts.stores)),
            (false, _) => when(BinaryOp::Ge, place, first, calls(&parts.stores)),
        });
        each.extend(late);
        each.insert(
            0,
            Stmt::Let("twin".into(), dag.binary_with(BinaryOp::Mod, turn, 2)),
        );
        let loads = [
            calls_on(&parts.column_loads, &TILE, zero),
            calls_on(&parts.tile_loads, &TILE, zero),
        ]
        .concat();
        code.extend(
            (!loads.is_empty()).then(|| {
                Stmt::Scope([vec![Stmt::LetArea(Area::Tile, first_tile)], loads].concat())
            }),
        );
        code.push(Loop::new("place", [earliest, last]).around(each));
        code.extend(
            (0..=layout.is_double.into()).map(|twin| Stmt::Await(Queue::Stores(dag.int(twin)))),
        );
        code
    }

    /// It is also told which copy of a double buffer is the tile's, and where the column's first wanted tile starts.
    fn tile_function(&mut self, wish: &str, body: Block, level: usize) -> String {
        let parameters = vec![
            Parameter::Cells(Area::Tile),
            Parameter::Integer("twin".into()),
            Parameter::Integer("start".into()),
        ];
        self.define(
            wish,
            Function {
                parameters,
                body,
                ..Function::default()
            },
            level,
            &[],
        )
    }

    /// Defines a function for the step at `level` of a pass. Each of the nest's buffers is the temporary of its number.
    pub(super) fn define(
        &mut self,
        wish: &str,
        mut function: Function,
        level: usize,
        indices: &[String],
    ) -> String {
        let (mut names, twin, time) = (
            self.names.clone(),
            self.dag.named("twin"),
            self.dag.symbol(Symbol::Time),
        );
        names.reserve(indices.to_vec());
        for (number, (buffer, place)) in self
            .nest
            .buffers
            .iter()
            .zip(&self.layout.places)
            .enumerate()
        {
            let space = Space::Scratch(self.dag.sum(&[(twin, place.twin)], place.offset));
            function.buffers.insert(
                Source::Temporary(number),
                Buffer::new(
                    &mut self.dag,
                    buffer.name.clone(),
                    buffer.element,
                    place.lengths.clone(),
                    space,
                ),
            );
        }
        for home in self.homes() {
            let memories = &self.schedule.fusion_plan.memories;
            let (name, space) = match home.holds {
                Source::Table(table) => (self.table_names[table].clone(), Space::Constant(table)),
                _ => (
                    format!("{}.{}", memories.get(home).name, home.slot),
                    Space::slot(memories.block(home), self.dag.int(home.slot as i64)),
                ),
            };
            let lengths = memories.get(home).cells.iter().map(|span| span.len());
            function.buffers.insert(
                self.far(home),
                Buffer::new(
                    &mut self.dag,
                    name,
                    memories.get(home).element,
                    lengths,
                    space,
                ),
            );
        }
        function.body.insert(
            0,
            Stmt::Let("t".into(), self.dag.offset(time, level as i64)),
        );
        let mut function = Function {
            name: self.names.claim(wish),
            ..function
        }
        .closed(&self.dag, indices);
        for buffer in function
            .buffers
            .values_mut()
            .filter(|buffer| matches!(buffer.space, Space::Scratch(_)))
        {
            buffer.name = names.claim(&buffer.name);
        }
        self.functions.push(function);
        self.functions[self.functions.len() - 1].name.clone()
    }

    /// The blocks of main memory that the nest touches.
    fn homes(&self) -> BTreeSet<Home> {
        let links = self.nest.stages.iter().flat_map(|stage| &stage.links);
        let cached = links.filter_map(|link| {
            if let Link::Cached(home) = link {
                Some(*home)
            } else {
                None
            }
        });
        cached
            .chain(
                self.nest
                    .buffers
                    .iter()
                    .flat_map(|buffer| buffer.loaded_from.into_iter().chain(buffer.stored_to)),
            )
            .collect()
    }

    /// What stands for one of those.
    pub(super) fn far(&self, home: Home) -> Source {
        Source::Temporary(self.nest.buffers.len() + self.homes().range(..home).count())
    }
}
