//! Sizes that are left to run time: how the code names them, and the boxes and layouts that follow.

use spaces::program::{BinaryOp, DynamicSize, Source, Type};

use super::Emitter;
use super::block::Store;
use super::body::BodyPlan;
use super::layout::{AxisMap, cells_per_line};
use super::stage::plus;
use crate::abi::host::no_plan;
use crate::analysis::SymbolicBounds;
use crate::expr::{Corners, Id, Region};
use crate::graph::{Body, Nest};
use crate::print::{Block, Printer};
use crate::targets::cpu::schedule::Tiles;

pub const HEADER: (&str, &str) = ("tune-sizes.h", include_str!("../runtime/tune-sizes.h"));

impl<'a> Emitter<'a> {
    pub(super) fn sizes(&self) -> &'a [DynamicSize] {
        let dynamic = self.pipeline.program.dynamic.as_ref();
        dynamic.map_or(&[], |dynamic| &dynamic.sizes)
    }

    /// Names the sizes, and gives the whole buffers their lengths.
    pub(super) fn take_in_sizes(&mut self) {
        for (place, size) in self.sizes().iter().enumerate() {
            self.dag
                .rename_parameter(place, &self.names.claim(&size.name));
        }
        let mut sources: Vec<Source> = self.whole.memories.keys().copied().collect();
        sources.sort();
        for source in sources {
            let Some(cells) = self.symbolic_cells(source) else {
                continue;
            };
            let mut memory = self.whole.memories[&source].clone();
            for (axis, (mut first, last)) in cells.iter().copied().enumerate() {
                let mut length = self.dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
                if let Source::Temporary(number) = source {
                    let line = cells_per_line(memory.element);
                    let tuned = self.graph.buffers.temporary(number).symbolic.as_ref();
                    if axis + 1 == cells.len()
                        && tuned.is_some_and(|symbolic| symbolic.tuned[axis] >= 8 * line)
                    {
                        (first, length) = self.padded(first, last, line);
                    }
                    let one = self.dag.int(1);
                    length = Region::of_sizes().outermost(&mut self.dag, length, one, true);
                }
                memory.axes[axis].0 = AxisMap::FromSize(first);
                memory.axes[axis].1 = self.dag.as_int(length).unwrap_or(memory.axes[axis].1);
                memory.dynamic.push((length, self.measure(length, 0)));
            }
            self.whole.memories.insert(source, memory);
        }
    }

    /// The first cell and the length of a row, laid out as `padded_row` does.
    fn padded(&mut self, first: Id, last: Id, line: i64) -> (Id, Id) {
        let dag = &mut self.dag;
        let [first, last] =
            [first, last].map(|cell| dag.binary_with(BinaryOp::FloorDiv, cell, line));
        let lines = dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
        let pairs = dag.binary_with(BinaryOp::FloorDiv, lines, 2);
        (
            dag.linear(Type::I32, &[(first, line)], 0),
            dag.linear(Type::I32, &[(pairs, 2 * line)], line),
        )
    }

    /// The cells of an array or a stored temporary. `None` at fixed sizes.
    pub(super) fn symbolic_cells(&mut self, source: Source) -> Option<Corners> {
        match source {
            Source::Array { array, .. } => {
                let extents = self.pipeline.measures.as_ref()?.shapes[array].iter();
                Some(extents.map(|extent| self.dag.axis(*extent)).collect())
            }
            Source::Temporary(number) if self.whole.memories.contains_key(&source) => Some(
                self.graph
                    .buffers
                    .temporary(number)
                    .symbolic
                    .clone()?
                    .domain,
            ),
            _ => None,
        }
    }

    /// An expression of the sizes, plus a constant, in C.
    pub(super) fn measure(&self, id: Id, plus: i64) -> String {
        let mut dag = self.dag.clone();
        let id = dag.offset(id, plus);
        Printer::in_one_piece(&mut dag, id)
    }

    /// A `tune_box` of the cells that a body computes.
    pub(super) fn computed_box(&self, body: &Body) -> String {
        match &body.symbolic {
            Some(symbolic) => self.symbolic_box(&symbolic.computed),
            None => self.box_of(&body.computed),
        }
    }

    /// A `tune_box` of all an array's cells.
    pub(super) fn array_box(&self, array: usize) -> String {
        let memory = &self.whole.memories[&Source::Array { array, age: 0 }];
        let axes = memory.lengths().map(|length| ("0".to_owned(), length));
        self.box_between(&Vec::from_iter(axes))
    }

    pub(super) fn symbolic_box(&self, corners: &Corners) -> String {
        let limits = |(first, last): &(Id, Id)| (self.measure(*first, 0), self.measure(*last, 1));
        self.box_between(&corners.iter().map(limits).collect::<Vec<_>>())
    }

    /// The length of each of a nest's axes, in C.
    pub(super) fn nest_lengths(&self, nest: &Nest) -> Vec<String> {
        let Some(symbolic) = &nest.symbolic else {
            return Vec::from_iter(nest.bounds.iter().map(|span| span.len().to_string()));
        };
        let length = |(first, last): &(Id, Id)| match self.dag.as_int(*first) {
            Some(first) => self.measure(*last, 1 - first),
            None => format!("{} - ({})", self.measure(*last, 1), self.measure(*first, 0)),
        };
        symbolic.domain.iter().map(length).collect()
    }

    /// The macro that names the sizes, given their list.
    pub(super) fn sizes_macro(&self) -> Block {
        let named = |place: usize| {
            format!(
                "{} TUNE_UNUSED = (tune_list)[{place}]",
                self.dag.parameter_text(place)
            )
        };
        let named: Vec<String> = (0..self.sizes().len()).map(named).collect();
        let mut code = Block::default();
        if !named.is_empty() {
            code.line(format!(
                "#define TUNE_SIZES(tune_list) const long {}\n",
                named.join(", ")
            ));
        }
        code
    }

    /// Code that sees the sizes in `list` by their names.
    pub(super) fn seeing_sizes(&self, list: &str, code: Block) -> Block {
        let mut all = Block::default();
        if !self.sizes().is_empty() {
            all.line(format!("TUNE_SIZES({list});"));
        }
        all.append(code);
        all
    }

    /// The start of `NAME_create`: takes the sizes from the options, and refuses those that the code cannot serve.
    pub(super) fn read_sizes(&self) -> Block {
        let mut code = Block::default();
        let Some(measures) = &self.pipeline.measures else {
            return code;
        };
        let given = |DynamicSize { name, tuned, .. }: &DynamicSize| {
            format!("options && options->{name} ? options->{name} : {tuned}")
        };
        let given: Vec<String> = self.sizes().iter().map(given).collect();
        code.line(format!(
            "const long tune_sizes[] = {{{}}};",
            given.join(", ")
        ));
        code.append(self.seeing_sizes("tune_sizes", Block::default()));
        for (place, DynamicSize { least, most, .. }) in self.sizes().iter().enumerate() {
            let name = self.dag.parameter_text(place);
            let why = format!("{name} has to be from {least} to {most}");
            code.line(no_plan(
                &format!("{name} < {least} || {name} > {most}"),
                &why,
            ));
        }
        let mut lengths: Vec<Id> = [measures.shapes.concat(), measures.lengths.clone()].concat();
        lengths.sort();
        lengths.dedup();
        for length in lengths {
            if Region::of_sizes().range(&mut self.dag.clone(), length).lo < 1 {
                let is_empty = format!("{} < 1", self.measure(length, 0));
                code.line(no_plan(
                    &is_empty,
                    "at these sizes an array or a range is empty",
                ));
            }
        }
        code
    }

    /// A function that counts the tiles of `table` for the sizes at hand, and has `runner` run them.
    pub(super) fn fitting_runner(
        &mut self,
        nest: &Nest,
        symbolic: &SymbolicBounds,
        tiles: &Tiles,
        (table, runner): (&str, &str),
    ) -> String {
        let mut code = Block::of(format!("tune_nest tile = {table};"));
        for (axis, length) in self.nest_lengths(nest).iter().enumerate() {
            if !symbolic.is_fixed(&self.dag, axis) {
                let (start, cells) = (
                    self.measure(symbolic.domain[axis].0, 0),
                    plus(length, tiles.axes[axis].overrun),
                );
                code.line(format!("tune_fit(&tile, {axis}, {start}, {cells});"));
            }
        }
        code.line(format!("{runner}(self, &tile, first, steps);"));
        self.function(
            &format!("{table}_fitted"),
            "static void",
            "tune_thread *self, long first, long steps",
            code,
        )
    }

    /// Code that does `stores` over a `box` of computed cells: guarded cells at the ends of the rows,
    /// guarded rows around the interior, and the fastest loops inside it.
    pub(super) fn cover_symbolically(
        &mut self,
        body_plan: &BodyPlan,
        computed: &Corners,
        stores: &[Store],
    ) -> Block {
        let (body, steps) = (body_plan.body, self.pipeline.steps);
        let fastest = self.fastest_loops(body_plan, stores, None);
        let function = |this: &mut Self, suffix: &str, loops, corners: &Corners| {
            let region = Region::new(&body.computed, steps).within(Some(corners));
            this.specialised_function(body_plan, suffix, loops, region)
        };
        let cell_loops = self.cell_loops(body, &fastest);
        let cells = function(self, "cells", &cell_loops, computed);
        let Some(last) = body.rank().checked_sub(1) else {
            return Block::of(format!("{cells}(self, box);"));
        };
        let interior = body.interior(&mut self.dag, computed, steps);
        let mut whole_rows = computed.clone();
        whole_rows[last] = interior[last];
        let one_row = fastest.one_row();
        let rows = function(self, "rows", &one_row, &whole_rows);
        let blocks = function(self, "blocks", &fastest, &interior);

        let [rows_box, interior_box] =
            [&whole_rows, &interior].map(|corners| self.symbolic_box(corners));
        let mut code = Block::default();
        if whole_rows != *computed {
            code.line(format!(
                "tune_between(self, box, box, {rows_box}, {cells});"
            ));
        }
        if interior != whole_rows {
            let table = self.loops_table(body, [&rows, &rows, &cells], &one_row);
            let edge = Block::of(format!("tune_cover(self, box, box, &{table});"));
            let edge = self.box_function(&format!("{}_edge", body.name), edge);
            code.line(format!(
                "tune_between(self, box, {rows_box}, {interior_box}, {edge});"
            ));
        }
        let table = self.loops_table(body, [&blocks, &rows, &cells], &fastest);
        code.line(format!("tune_cover(self, box, {interior_box}, &{table});"));
        code
    }

    /// Whether a whole buffer has the cell `at` wherever `region` is.
    pub(super) fn holds_exactly(
        &mut self,
        cells: &Corners,
        at: &[Id],
        region: &mut Region,
    ) -> bool {
        at.iter().zip(cells).all(|(subscript, (first, last))| {
            let rooms = [(*subscript, *first), (*last, *subscript)];
            self.dag.ty(*subscript) == Type::I32
                && rooms.into_iter().all(|(a, b)| {
                    let room = self.dag.binary(BinaryOp::Sub, a, b);
                    region.range(&mut self.dag, room).lo >= 0
                })
        })
    }
}
