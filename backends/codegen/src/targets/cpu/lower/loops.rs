//! One function: loops over a box of cells, in register blocks and vectors.

use std::cmp::Reverse;

use itertools::Itertools;
use spaces::program::Source;

use super::layout::Layout;
use super::{Builder, folding, of_a_box};
use crate::expr::{Dag, Id, Region, Regrouping, Span, Traversal, Var, regroup_in_chains, weights};
use crate::ir::{self, Block, Function, Kind, Loop, LoopKind, Peeling, Space, Stmt, Store};
use crate::lower::{self, blocks};
use crate::targets::cpu::shape::{Shape, Vectors};

/// What one function does.
#[derive(Clone, Debug)]
pub struct Loops {
    pub indices: Vec<String>,
    /// For one cell.
    pub stores: Vec<Store>,
    /// The same for the cells that the main loop leaves at the ends of a row.
    pub end_stores: Vec<Store>,
    pub shape: Shape,
    /// Whether it has no inner loop and no packed operand.
    pub is_elementwise: bool,
    pub reassociate: bool,
    pub narrow_integers: bool,
    /// Whether the main loop starts where its stores are aligned.
    pub align: bool,
    pub stream_stores: bool,
    /// How many queued rows each inner loop fetches.
    pub prefetch: usize,
    /// How many bytes ahead it fetches the rows that it is the first to reach.
    pub fetch_ahead: i64,
    /// The cells at one end of a row, if one register block does those and no others.
    pub row_end: Option<Span>,
}

impl Loops {
    /// Defines the function that runs them over boxes within `bounds`.
    pub(super) fn define(
        &self,
        cx: &mut Builder,
        wish: &str,
        bounds: &[Span],
        layout: &Layout,
    ) -> String {
        let (dag, registers, mut region) = (
            &mut cx.dag,
            cx.schedule.machine().vector_registers,
            cx.pipeline.region(bounds),
        );
        let by_weights = self.by_weights(dag, registers);
        let traversal = by_weights
            .as_ref()
            .unwrap_or(const { &Traversal::IN_MEMORY });
        let [main, ends] = [true, false]
            .map(|is_main| self.register_block(dag, &mut region, layout, traversal, is_main));
        let followed = self.followed(dag, &mut region, layout);
        let mut names = cx.names.clone();
        let indices = Vec::from_iter(self.indices.iter().map(|index| names.claim(index)));
        let vectors = ir::Vectors {
            along_reductions: if let Vectors::AlongReductions(lanes) = self.shape.vectors {
                Some(lanes)
            } else {
                None
            },
            narrows_integers: self.narrow_integers && self.shape.vectors == Vectors::Compiler,
            calls_library: self.reassociate,
            start_evenly: self.shape.is_folded,
            registers,
            by_weights,
        };
        let function = Function {
            kind: Kind::Separate,
            vectors,
            ..of_a_box(self.nest(dag, &indices, main, ends, followed))
        };
        cx.define(wish, function, Some(layout), &indices)
    }

    fn nest(
        &self,
        dag: &mut Dag,
        indices: &[String],
        main: Vec<Store>,
        ends: Vec<Store>,
        followed: Vec<Id>,
    ) -> Block {
        let (mut limits, lanes) = (lower::given_box(dag, indices.len()), self.shape.lanes());
        if lanes == 1
            && self.shape.vectors != Vectors::Compiler
            && self.shape.block.iter().all(|copies| *copies == 1)
        {
            return lower::plain(indices, &limits, main);
        }
        let last = indices.len() - 1;
        if let Some(cells) = self.row_end {
            limits[last] = cells.limits(dag);
        }
        let mut steps = self.shape.block.clone();
        if self.shape.is_folded {
            (limits, steps[0]) = (folding::limits(dag, limits), steps[0] / 2);
        }
        let (header, main) = (
            Loop::new(&indices[last], limits[last]).whole_steps(self.shape.block[last] * lanes),
            vec![Stmt::Store(main)],
        );
        let main = if self.shape.is_compact && lanes > 1 {
            Block::new()
        } else {
            main
        };
        let row = match (lanes, self.shape.block[last]) {
            (2.., _) => {
                let peeling = Peeling {
                    ends,
                    aligns: self.align && !main.is_empty(),
                    streams: self.stream_stores,
                    prefetches: self.prefetch,
                    ahead: self.fetch_ahead,
                    followed,
                };
                vec![
                    header
                        .of_kind(LoopKind::Vector(
                            lanes,
                            self.row_end.is_none().then_some(peeling),
                        ))
                        .around(main),
                ]
            }
            (_, 1) if self.shape.vectors == Vectors::Compiler => {
                vec![header.of_kind(LoopKind::Independent).around(main)]
            }
            (_, 1) => vec![header.around(main)],
            (_, copies) => [
                vec![header.around(main)],
                lower::plain(
                    &indices[last..],
                    &[lower::left_over(dag, limits[last], copies)],
                    ends,
                ),
            ]
            .concat(),
        };
        lower::nest(
            (0..last).map(|axis| Loop::new(&indices[axis], limits[axis]).by(steps[axis])),
            row,
        )
    }

    /// The same for a single row, without what pays only in the interior.
    pub fn one_row(&self) -> Self {
        let mut loops = Self {
            stream_stores: false,
            prefetch: 0,
            fetch_ahead: 0,
            align: self.align && !self.shape.is_folded,
            ..self.clone()
        };
        let shape = &mut loops.shape;
        shape.is_compact = self.is_elementwise;
        (shape.shuffle, shape.is_folded) = (false, false);
        let kept = usize::from(!shape.is_compact);
        shape
            .block
            .iter_mut()
            .rev()
            .skip(kept)
            .for_each(|copies| *copies = 1);
        loops
    }

    /// The same for these cells of each row, which make whole vectors.
    pub fn at_row_end(&self, cells: Span) -> Self {
        let mut loops = Self {
            row_end: Some(cells),
            ..self.one_row()
        };
        let (shape, planes) = (&mut loops.shape, 1 + i64::from(self.shape.is_folded));
        (shape.is_compact, shape.is_folded, shape.block[0]) = (false, self.shape.is_folded, planes);
        *shape.block.last_mut().expect("a row has an axis") = planes * cells.len() / shape.lanes();
        loops
    }

    /// The order of the work, if there are too many weights to keep them all in registers.
    fn by_weights(&self, dag: &Dag, registers: usize) -> Option<Traversal> {
        let (values, along_row) = (
            blocks::values(&self.stores),
            Var::Index(self.indices.len().checked_sub(1)?),
        );
        let is_crowded = self.shape.lanes() > 1
            && self.reassociate
            && dag.reductions(&values).is_empty()
            && 2 * weights(dag, &values, along_row) > registers;
        is_crowded.then(|| Traversal::by_weights(&self.shape.block, self.shape.lanes()))
    }

    /// The stores of one round of the main loop, or of the loop over the ends, as they address memory.
    fn register_block(
        &self,
        dag: &mut Dag,
        region: &mut Region,
        layout: &Layout,
        traversal: &Traversal,
        is_main: bool,
    ) -> Vec<Store> {
        let (rank, lanes) = (self.indices.len(), self.shape.lanes());
        let mut copies = self.shape.block.clone();
        if let Some(last) = copies.last_mut().filter(|_| !is_main) {
            *last = 1;
        }
        let stores = self.unrolled(
            dag,
            region,
            if is_main {
                &self.stores
            } else {
                &self.end_stores
            },
            &copies,
        );
        let shuffle_reach = if is_main && self.shape.shuffle {
            lanes
        } else {
            0
        };
        let values = regroup_in_chains(
            dag,
            &blocks::values(&stores),
            Regrouping {
                rank,
                reassociate: self.reassociate,
                shuffle_reach,
            },
            traversal,
        );
        self.in_memory(dag, layout, &blocks::with_values(&stores, values))
    }

    fn unrolled(
        &self,
        dag: &mut Dag,
        region: &mut Region,
        stores: &[Store],
        copies: &[i64],
    ) -> Vec<Store> {
        let lanes = self.shape.lanes();
        if !self.shape.is_folded {
            return blocks::unrolled(dag, region, stores, copies, lanes);
        }
        let pair = blocks::unrolled(
            dag,
            region,
            stores,
            &[&[1], &copies[1..]].concat(),
            lanes / 2,
        );
        blocks::copied(dag, &pair, 0, copies[0] / 2, 2)
    }

    /// The same stores, as the loops' variables address memory.
    fn in_memory(&self, dag: &mut Dag, layout: &Layout, stores: &[Store]) -> Vec<Store> {
        let (rank, lanes) = (self.indices.len(), self.shape.lanes());
        let stores = match self.shape.is_folded {
            true => folding::in_memory(dag, layout, stores, rank),
            false => layout.apply_to_stores(dag, stores),
        };
        let mut pairs = Vec::new();
        for axis in 0..rank {
            let (corner, index) = (dag.var(Var::Corner(axis)), dag.var(Var::Index(axis)));
            if axis + 1 == rank && lanes > 1 {
                pairs.extend([
                    (corner, dag.var(Var::FirstLane)),
                    (index, dag.var(Var::Lanes)),
                ]);
            } else {
                pairs.push((corner, index));
            }
        }
        blocks::replace(dag, &stores, &pairs)
    }

    /// In each array, the rows that a register block reaches before any other does.
    fn followed(&self, dag: &mut Dag, region: &mut Region, layout: &Layout) -> Vec<Id> {
        if self.fetch_ahead == 0 || self.shape.is_compact {
            return Vec::new();
        }
        let mut cells = dag.reads(&blocks::values(&self.stores));
        cells.extend(
            self.stores
                .iter()
                .filter(|_| !self.stream_stores)
                .map(|store| (store.target, store.at.clone())),
        );
        let along_row = Var::Index(self.indices.len() - 1);
        cells.retain(|(source, at)| {
            matches!(layout.memories[source].space, Space::Main { .. })
                && at.len() >= self.indices.len()
                && at.iter().any(|x| dag.depends(*x, along_row))
                && !at.iter().any(|x| dag.depends(*x, Var::Data))
        });
        cells.sort_by_cached_key(|(_, at)| {
            Reverse(Vec::from_iter(at.iter().map(|x| dag.linear_parts(*x).1)))
        });
        let stream = |(source, _): &(Source, Vec<Id>)| {
            let memory = &layout.memories[source];
            (
                &memory.name,
                memory
                    .plane
                    .filter(|_| memory.has_dense_rows())
                    .map(|plane| plane.index),
            )
        };
        let as_store = |(source, at): (Source, Vec<Id>)| {
            let read = dag.read(
                layout.memories[&source].element.promoted(),
                source,
                at.clone(),
            );
            Store::new(source, at, read)
        };
        let leading = Vec::from_iter(cells.into_iter().unique_by(stream).map(as_store));
        let rows = [&self.shape.block[..self.indices.len() - 1], &[1]].concat();
        let leading = self.unrolled(dag, region, &leading, &rows);
        blocks::values(&self.in_memory(dag, layout, &leading))
    }
}
