//! One function: loops over a box of cells, in register blocks and vectors.

use super::layout::Layout;
use super::{Builder, of_a_box};
use crate::expr::{Dag, Id, Region, Regrouping, Span, Traversal, Var, regroup_in_chains, weights};
use crate::ir::{self, Block, Function, Kind, Loop, LoopKind, Peeling, Stmt, Store};
use crate::lower::{self, blocks};

/// How the last axis, or the innermost reduction, uses vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    None,
    /// Scalar code, marked for the compiler to vectorise.
    Compiler,
    AlongRows(i64),
    AlongReductions(i64),
}

/// What one function does.
#[derive(Clone, Debug)]
pub struct Loops {
    pub indices: Vec<String>,
    /// For one cell.
    pub stores: Vec<Store>,
    /// The same for the cells that the main loop leaves at the ends of a row.
    pub end_stores: Vec<Store>,
    /// Copies along each axis. The box must be a whole number of them, but for the last axis.
    pub block: Vec<i64>,
    pub vectors: Vectors,
    pub reassociate: bool,
    pub narrow_integers: bool,
    /// Whether the main loop starts where its stores are aligned.
    pub align: bool,
    pub shuffle: bool,
    pub stream_stores: bool,
    /// How many queued rows each inner loop fetches.
    pub prefetch: usize,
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
        let mut names = cx.names.clone();
        let indices = Vec::from_iter(self.indices.iter().map(|index| names.claim(index)));
        let vectors = ir::Vectors {
            along_reductions: if let Vectors::AlongReductions(lanes) = self.vectors {
                Some(lanes)
            } else {
                None
            },
            narrows_integers: self.narrow_integers && self.vectors == Vectors::Compiler,
            calls_library: self.reassociate,
            registers,
            by_weights,
        };
        let function = Function {
            kind: Kind::Separate,
            vectors,
            ..of_a_box(self.nest(dag, &indices, main, ends))
        };
        cx.define(wish, function, Some(layout), &indices)
    }

    fn nest(&self, dag: &mut Dag, indices: &[String], main: Vec<Store>, ends: Vec<Store>) -> Block {
        let (limits, lanes) = (lower::given_box(dag, indices.len()), self.lanes());
        if lanes == 1
            && self.vectors != Vectors::Compiler
            && self.block.iter().all(|copies| *copies == 1)
        {
            return lower::plain(indices, &limits, main);
        }
        let last = indices.len() - 1;
        let (header, main) = (
            Loop::new(&indices[last], limits[last]).whole_steps(self.block[last] * lanes),
            vec![Stmt::Store(main)],
        );
        let row = match (lanes, self.block[last]) {
            (2.., _) => {
                let peeling = Peeling {
                    ends,
                    aligns: self.align,
                    streams: self.stream_stores,
                    prefetches: self.prefetch,
                };
                vec![
                    header
                        .of_kind(LoopKind::Vector(lanes, Some(peeling)))
                        .around(main),
                ]
            }
            (_, 1) if self.vectors == Vectors::Compiler => {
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
            (0..last).map(|axis| Loop::new(&indices[axis], limits[axis]).by(self.block[axis])),
            row,
        )
    }

    /// The same for a single row, without what pays only in the interior.
    pub fn one_row(&self) -> Self {
        let mut loops = Self {
            shuffle: false,
            stream_stores: false,
            prefetch: 0,
            ..self.clone()
        };
        loops
            .block
            .iter_mut()
            .rev()
            .skip(1)
            .for_each(|copies| *copies = 1);
        loops
    }

    pub fn lanes(&self) -> i64 {
        if let Vectors::AlongRows(lanes) = self.vectors {
            lanes
        } else {
            1
        }
    }

    /// The order of the work, if there are too many weights to keep them all in registers.
    fn by_weights(&self, dag: &Dag, registers: usize) -> Option<Traversal> {
        let (values, along_row) = (
            blocks::values(&self.stores),
            Var::Index(self.indices.len().checked_sub(1)?),
        );
        let is_crowded = self.lanes() > 1
            && self.reassociate
            && dag.reductions(&values).is_empty()
            && 2 * weights(dag, &values, along_row) > registers;
        is_crowded.then(|| Traversal::by_weights(&self.block, self.lanes()))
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
        let (rank, lanes) = (self.indices.len(), self.lanes());
        let mut copies = self.block.clone();
        if let Some(last) = copies.last_mut().filter(|_| !is_main) {
            *last = 1;
        }
        let stores = blocks::unrolled(
            dag,
            region,
            if is_main {
                &self.stores
            } else {
                &self.end_stores
            },
            &copies,
            lanes,
        );
        let shuffle_reach = if is_main && self.shuffle { lanes } else { 0 };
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
        let mut stores = blocks::with_values(&stores, layout.apply(dag, &values));
        for store in &mut stores {
            store.at = layout.subscripts(dag, store.target, &store.at);
        }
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
}

/// Whether a store's cells lie side by side along the last of `rank` axes.
pub fn is_contiguous(dag: &mut Dag, at: &[Id], rank: usize) -> bool {
    let (Some(last), Some((inner, outer))) = (rank.checked_sub(1), at.split_last()) else {
        return false;
    };
    let index = dag.var(Var::Index(last));
    dag.linear_parts(*inner).0.contains(&(index, 1))
        && !outer.iter().any(|x| dag.depends(*x, Var::Index(last)))
}
