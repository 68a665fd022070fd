//! The functions for one loop body: fast loops for its interior, and guarded ones for its edges.

use spaces::program::{Role, Source};

use super::Emitter;
use super::block::{self, Store};
use super::layout::Layout;
use super::loops::{Loops, Vectors, is_contiguous};
use crate::expr::{Region, Span};
use crate::graph::{Body, Piece, PieceKind, pieces};
use crate::print::Block;
use crate::targets::cpu::schedule::Tiling;

/// What a body's main loop does besides computing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub prefetch: bool,
    pub stream_stores: bool,
    /// The lanes that packed operands were laid out for.
    pub lanes: Option<i64>,
}

/// A body to write, and how.
pub struct BodyPlan<'a> {
    pub body: &'a Body,
    pub tiling: &'a Tiling,
    pub layout: &'a Layout,
    pub extras: Extras,
}

impl Emitter<'_> {
    /// Code that copies the cells of `box` that are never computed into a field's other slots.
    pub(super) fn keep_cells(&mut self, body_plan: &BodyPlan) -> Block {
        let slots = |target: Source| match (target, self.pipeline.role(target)) {
            (Source::Array { array, .. }, Some(Role::Field { .. })) => {
                self.graph.storage.slots[array]
            }
            _ => 1,
        };
        let moving = body_plan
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
        let keeps_some = body_plan.body.symbolic.as_ref().map_or(
            body_plan.body.computed != body_plan.body.domain,
            |symbolic| symbolic.computed != symbolic.domain,
        );
        let Some(most_slots) = most_slots.filter(|_| keeps_some) else {
            return code;
        };
        let loops = self.simple_loops(body_plan.body, stores);
        let function = self.loops_function(
            &format!("{}_kept", body_plan.body.name),
            &loops,
            &body_plan.body.domain,
            body_plan.layout,
        );
        let copies = self.on_kept_cells(body_plan.body, &function);
        code.comment(
            "Cells that are never computed keep their values, which each slot needs only once.",
        );
        code.when(&format!("self->step < {}", most_slots - 1), copies);
        code
    }

    fn on_kept_cells(&mut self, body: &Body, function: &str) -> Block {
        if let Some(symbolic) = &body.symbolic {
            let [domain, computed] =
                [&symbolic.domain, &symbolic.computed].map(|corners| self.symbolic_box(corners));
            return Block::of(format!(
                "tune_between(self, box, {domain}, {computed}, {function});"
            ));
        }
        let mut calls = Block::default();
        for piece in Piece::kept(body) {
            calls.line(format!(
                "tune_within(self, box, {}, {function});",
                self.box_of(&piece.bounds)
            ));
        }
        calls
    }

    /// Code that computes the cells of `box`, piece by piece.
    pub(super) fn compute_cells(&mut self, body_plan: &BodyPlan) -> Block {
        let results = body_plan.body.results(&mut self.dag);
        let outputs = body_plan.body.outputs.iter().zip(results);
        let stores: Vec<Store> = outputs
            .map(|(output, value)| Store {
                target: output.target,
                at: output.at.clone(),
                value,
            })
            .collect();
        if let Some(symbolic) = &body_plan.body.symbolic {
            return self.cover_symbolically(body_plan, &symbolic.computed, &stores);
        }
        let pieces = pieces(&mut self.dag, body_plan.body, self.pipeline.steps);
        self.cover(body_plan, &pieces, &stores, None)
    }

    /// Code that does `stores` over the pieces. With `end_stores`, main loops must start at the box's edge.
    pub(super) fn cover(
        &mut self,
        body_plan: &BodyPlan,
        pieces: &[Piece],
        stores: &[Store],
        end_stores: Option<&[Store]>,
    ) -> Block {
        let body = body_plan.body;
        let fastest = self.fastest_loops(body_plan, stores, end_stores);
        let function = |this: &mut Self, suffix: &str, loops: &Loops, bounds: &[Span]| {
            this.specialised_function(body_plan, suffix, loops, this.pipeline.region(bounds))
        };
        let needs_cells = fastest.lanes() > 1
            || body.rank() == 0
            || pieces.iter().any(|piece| piece.kind == PieceKind::Cells);
        let mut cells = "NULL".to_owned();
        if let Some(bounds) =
            Piece::around(pieces, |kind| kind != PieceKind::Kept).filter(|_| needs_cells)
        {
            let loops = self.cell_loops(body, &fastest);
            cells = function(self, "cells", &loops, &bounds);
        }
        if body.rank() == 0 {
            return Block::of(format!("{cells}(self, box);"));
        }

        let one_row = fastest.one_row();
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
            let table = self.loops_table(body, [&blocks, &rows, &cells], loops);
            code.line(format!("tune_cover(self, box, {limits}, &{table});"));
        }
        code
    }

    /// Defines the function for `loops`, without the tests that are settled in `region`.
    pub(super) fn specialised_function(
        &mut self,
        body_plan: &BodyPlan,
        suffix: &str,
        loops: &Loops,
        mut region: Region,
    ) -> String {
        let [stores, end_stores] = [&loops.stores, &loops.end_stores].map(|stores| {
            let specialised = region.specialise(&mut self.dag, &block::values(stores));
            block::with_values(stores, specialised)
        });
        self.loops_function(
            &format!("{}_{suffix}", body_plan.body.name),
            &Loops {
                stores,
                end_stores,
                ..loops.clone()
            },
            &body_plan.body.computed,
            body_plan.layout,
        )
    }

    /// Defines a `tune_loops` of three functions, the first of which runs `loops`.
    pub(super) fn loops_table(
        &mut self,
        body: &Body,
        functions: [&str; 3],
        loops: &Loops,
    ) -> String {
        let fields = format!(
            "{}, {}, {}, {}",
            functions.join(", "),
            body.rank() - 1,
            loops.lanes(),
            self.per_axis(&loops.block, 1)
        );
        self.constant(&format!("{}_loops", body.name), "tune_loops", &fields)
    }

    /// The loops that take any box.
    pub(super) fn cell_loops(&self, body: &Body, fastest: &Loops) -> Loops {
        let mut loops = self.simple_loops(body, fastest.end_stores.clone());
        if let Vectors::AlongReductions(_) = fastest.vectors {
            loops.vectors = fastest.vectors;
        }
        loops
    }

    fn simple_loops(&self, body: &Body, stores: Vec<Store>) -> Loops {
        Loops {
            indices: body.indices.clone(),
            end_stores: stores.clone(),
            stores,
            block: vec![1; body.rank()],
            vectors: Vectors::None,
            reassociate: self.schedule.reassociate,
            narrow_integers: !self.schedule.is_plain,
            align: false,
            shuffle: false,
            stream_stores: false,
            prefetch: 0,
        }
    }

    pub(super) fn fastest_loops(
        &mut self,
        body_plan: &BodyPlan,
        stores: &[Store],
        end_stores: Option<&[Store]>,
    ) -> Loops {
        let vectors = body_plan.extras.lanes.map_or_else(
            || self.vectors(body_plan.body, body_plan.tiling, stores),
            Vectors::AlongRows,
        );
        let reduces = !self.dag.reductions(&block::values(stores)).is_empty();
        let mut loops = Loops {
            end_stores: end_stores.unwrap_or(stores).to_vec(),
            block: body_plan.tiling.block.clone(),
            vectors,
            ..self.simple_loops(body_plan.body, stores.to_vec())
        };
        let Some(last) = body_plan.body.rank().checked_sub(1) else {
            return loops;
        };
        match vectors {
            Vectors::AlongRows(lanes) => {
                loops.align = !reduces
                    && end_stores.is_none()
                    && body_plan.body.computed[last].len() >= 4 * lanes;
                loops.shuffle = self.schedule.shuffle && !reduces && end_stores.is_none();
                loops.prefetch = if body_plan.extras.prefetch {
                    self.schedule.prefetch
                } else {
                    0
                };
                let memory = &body_plan.layout.memories[&stores[0].target];
                let bytes = lanes * memory.element.bytes() as i64;
                let streamable = stores.len() == 1 && bytes == self.schedule.vector_bytes;
                loops.stream_stores = body_plan.extras.stream_stores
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
