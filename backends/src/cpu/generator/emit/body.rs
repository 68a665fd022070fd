//! The functions for one loop body: fast loops for its interior, and guarded ones for its edges.

use spaces::program::{Role, Source};

use super::Emitter;
use super::block::{self, Store};
use super::layout::Layout;
use super::loops::{Loops, Vectors, is_contiguous};
use crate::cpu::generator::schedule::Tiling;
use crate::graph::{Body, Piece, PieceKind, pieces};
use crate::ir::{Block, Region, Span};

/// What a body's main loop does besides computing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub prefetch: bool,
    pub stream_stores: bool,
    /// The lanes that packed operands were laid out for.
    pub lanes: Option<i64>,
}

/// A body to write, and how.
pub struct Job<'a> {
    pub body: &'a Body,
    pub tiling: &'a Tiling,
    pub layout: &'a Layout,
    pub extras: Extras,
}

impl Emitter<'_> {
    /// Code that copies the cells of `box` that are never computed into a field's other slots.
    pub(super) fn keep_cells(&mut self, job: &Job) -> Block {
        let slots = |target: Source| match (target, self.pipeline.role(target)) {
            (Source::Array { array, .. }, Some(Role::Field { .. })) => {
                self.graph.storage.slots[array]
            }
            _ => 1,
        };
        let moving = job
            .body
            .outputs
            .iter()
            .filter(|output| slots(output.target) > 1);
        let stores: Vec<Store> = moving
            .map(|output| Store {
                target: output.target,
                at: output.at.clone(),
                value: output.kept,
            })
            .collect();
        let most_slots = stores.iter().map(|store| slots(store.target)).max();
        let mut code = Block::default();
        let Some(most_slots) = most_slots.filter(|_| job.body.computed != job.body.domain) else {
            return code;
        };
        let loops = self.simple_loops(job.body, stores);
        let function = self.loops_function(
            &format!("{}_kept", job.body.name),
            &loops,
            &job.body.domain,
            job.layout,
        );
        let mut copies = Block::default();
        for piece in pieces(&mut self.dag, job.body, self.pipeline.steps)
            .iter()
            .filter(|piece| piece.kind == PieceKind::Kept)
        {
            copies.line(format!(
                "tune_within(self, box, {}, {function});",
                self.box_of(&piece.bounds)
            ));
        }
        code.comment(
            "Cells that are never computed keep their values, which each slot needs only once.",
        );
        code.when(&format!("self->step < {}", most_slots - 1), copies);
        code
    }

    /// Code that computes the cells of `box`, piece by piece.
    pub(super) fn compute_cells(&mut self, job: &Job) -> Block {
        let pieces = pieces(&mut self.dag, job.body, self.pipeline.steps);
        let results = job.body.results(&mut self.dag);
        let outputs = job.body.outputs.iter().zip(results);
        let stores: Vec<Store> = outputs
            .map(|(output, value)| Store {
                target: output.target,
                at: output.at.clone(),
                value,
            })
            .collect();
        self.cover(job, &pieces, &stores, None)
    }

    /// Code that does `stores` over the pieces. With `end_stores`, main loops must start at the box's edge.
    pub(super) fn cover(
        &mut self,
        job: &Job,
        pieces: &[Piece],
        stores: &[Store],
        end_stores: Option<&[Store]>,
    ) -> Block {
        let (body, name) = (job.body, &job.body.name);
        let fastest = self.fastest_loops(job, stores, end_stores);
        let function = |this: &mut Self, suffix: &str, loops: &Loops, bounds: &[Span]| {
            let mut region = Region::new(bounds, this.pipeline.steps);
            let [stores, end_stores] = [&loops.stores, &loops.end_stores].map(|stores| {
                let specialised = region.specialise(&mut this.dag, &block::values(stores));
                block::with_values(stores, specialised)
            });
            this.loops_function(
                &format!("{name}_{suffix}"),
                &Loops {
                    stores,
                    end_stores,
                    ..loops.clone()
                },
                &body.computed,
                job.layout,
            )
        };
        let needs_cells = fastest.lanes() > 1
            || body.rank() == 0
            || pieces.iter().any(|piece| piece.kind == PieceKind::Cells);
        let mut cells = "NULL".to_owned();
        if let Some(bounds) =
            Piece::around(pieces, |kind| kind != PieceKind::Kept).filter(|_| needs_cells)
        {
            let mut loops = self.simple_loops(body, fastest.end_stores.clone());
            if let Vectors::AlongReductions(_) = fastest.vectors {
                loops.vectors = fastest.vectors;
            }
            cells = function(self, "cells", &loops, &bounds);
        }
        let Some(last) = body.rank().checked_sub(1) else {
            return Block::of(format!("{cells}(self, box);"));
        };

        let mut one_row = Loops {
            shuffle: false,
            stream_stores: false,
            prefetch: 0,
            ..fastest.clone()
        };
        one_row.block[..last].fill(1);
        let blocked = one_row.block != fastest.block;
        let needs_rows =
            |kind| kind == PieceKind::Rows || blocked && matches!(kind, PieceKind::Interior(_));
        let rows = Piece::around(pieces, needs_rows).map_or("NULL".to_owned(), |bounds| {
            function(self, "rows", &one_row, &bounds)
        });

        let mut code = Block::default();
        for piece in pieces {
            let limits = self.box_of(&piece.bounds);
            let (blocks, loops) = match piece.kind {
                PieceKind::Kept => continue,
                PieceKind::Cells => {
                    code.line(format!("tune_within(self, box, {limits}, {cells});"));
                    continue;
                }
                PieceKind::Rows => (rows.clone(), &one_row),
                PieceKind::Interior(_) => {
                    let typical = Piece::largest(pieces, piece.kind).unwrap_or(piece);
                    (
                        function(self, "blocks", &fastest, &typical.bounds),
                        &fastest,
                    )
                }
            };
            let fields = format!(
                "{blocks}, {rows}, {cells}, {last}, {}, {}",
                loops.lanes(),
                self.per_axis(&loops.block, 1)
            );
            let table = self.constant(&format!("{name}_loops"), "tune_loops", &fields);
            code.line(format!("tune_cover(self, box, {limits}, &{table});"));
        }
        code
    }

    fn simple_loops(&self, body: &Body, stores: Vec<Store>) -> Loops {
        Loops {
            indices: body.indices.clone(),
            end_stores: stores.clone(),
            stores,
            block: vec![1; body.rank()],
            vectors: Vectors::None,
            reassociate: self.schedule.reassociate,
            align: false,
            shuffle: false,
            stream_stores: false,
            prefetch: 0,
        }
    }

    fn fastest_loops(
        &mut self,
        job: &Job,
        stores: &[Store],
        end_stores: Option<&[Store]>,
    ) -> Loops {
        let vectors = job.extras.lanes.map_or_else(
            || self.vectors(job.body, job.tiling, stores),
            Vectors::AlongRows,
        );
        let reduces = !self.dag.reductions(&block::values(stores)).is_empty();
        let mut loops = Loops {
            end_stores: end_stores.unwrap_or(stores).to_vec(),
            block: job.tiling.block.clone(),
            vectors,
            ..self.simple_loops(job.body, stores.to_vec())
        };
        let Some(last) = job.body.rank().checked_sub(1) else {
            return loops;
        };
        match vectors {
            Vectors::AlongRows(lanes) => {
                loops.align =
                    !reduces && end_stores.is_none() && job.body.computed[last].len() >= 4 * lanes;
                loops.shuffle = self.schedule.shuffle && !reduces && end_stores.is_none();
                loops.prefetch = if job.extras.prefetch {
                    self.schedule.prefetch
                } else {
                    0
                };
                let memory = &job.layout.memories[&stores[0].target];
                let bytes = lanes * memory.element.bytes() as i64;
                let streamable = stores.len() == 1 && bytes == self.schedule.vector_bytes;
                loops.stream_stores = job.extras.stream_stores
                    && loops.align
                    && streamable
                    && memory.rows_are_aligned(bytes);
                if loops.shuffle {
                    loops.block[last] = 1;
                }
            }
            Vectors::Compiler => loops.block[last] = 1,
            Vectors::None | Vectors::AlongReductions(_) => {}
        }
        loops
    }

    pub(super) fn vectors(&mut self, body: &Body, tiling: &Tiling, stores: &[Store]) -> Vectors {
        let nodes = self.dag.reachable(&block::values(stores));
        let widest = nodes
            .iter()
            .map(|id| self.dag.ty(*id).element().bytes())
            .max()
            .unwrap_or(4);
        let lanes = self.schedule.vector_bytes / widest as i64;
        let reduces = !self.dag.reductions(&block::values(stores)).is_empty();
        let contiguous = stores
            .iter()
            .all(|store| is_contiguous(&mut self.dag, &store.at, body.rank()));
        let row = body.computed.last().map_or(0, |span| span.len());
        if tiling.scalar || lanes < 2 {
            if contiguous && !reduces {
                Vectors::Compiler
            } else {
                Vectors::None
            }
        } else if reduces && (tiling.along_reduction || !contiguous || row < lanes) {
            Vectors::AlongReductions(lanes)
        } else if contiguous && row >= lanes {
            Vectors::AlongRows(lanes)
        } else {
            Vectors::None
        }
    }
}
