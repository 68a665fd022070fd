//! Long reductions, taken a chunk of terms at a time so that their operands stay in cache.
//!
//! For each chunk, operands that many cells share are packed side by side, and every cell of the box adds
//! the chunk's terms to a running total in scratch. The body's own formula then reads the totals.

use std::collections::HashSet;

use spaces::program::{BinaryOp, Source, Type};

use super::Emitter;
use super::block::{self, Store, extreme};
use super::body::{Extras, Job};
use super::layout::{AxisMap, Layout, origin_text, padded_row};
use super::loops::Vectors;
use crate::cpu::generator::schedule::{Pack, Tiling};
use crate::graph::{Body, Output, Piece, PieceKind, Pipeline};
use crate::ir::{Block, Id, Node, Region, Span, Var};

/// One body's chunked reductions, while they are being written.
struct Contraction<'a> {
    body: &'a Body,
    tiling: &'a Tiling,
    layout: &'a mut Layout,
    /// The longest box along each axis, and the origins that hold its first cell.
    lengths: &'a [i64],
    origins: Vec<usize>,
    /// The origin that holds the chunk's first term. The next two hold its end, and whether it is the first.
    chunk: usize,
    /// A counter over the terms of every cell.
    all_terms: Id,
    terms: Span,
    /// Calls that fill the packed operands.
    packing: Block,
}

impl Emitter<'_> {
    /// Code that computes the cells of a `box` no longer than `lengths`, chunk by chunk if the tiling asks.
    pub(super) fn compute_in_chunks(
        &mut self,
        body: &Body,
        tiling: &Tiling,
        layout: &mut Layout,
        lengths: &[i64],
        extras: Extras,
    ) -> Block {
        let mut region = self.pipeline.region(&body.computed);
        let values: Vec<Id> = body.outputs.iter().map(|output| output.value).collect();
        let reductions = Pipeline::main_reductions(&mut self.dag, &mut region, &values);
        let counter = reductions
            .first()
            .map(|reduction| self.dag.node(*reduction).operands()[0]);
        let terms = counter.map(|counter| region.range(&mut self.dag, counter));
        let chunked = |terms: &Span| tiling.chunk < terms.len() || tiling.pack != Pack::None;
        let (Some(counter), Some(terms)) = (counter, terms.filter(chunked)) else {
            let body = self.with_one_counter(body, &reductions);
            return self.compute_cells(&Job {
                body: &body,
                tiling,
                layout,
                extras,
            });
        };
        let (number, start, end) = self.dag.counter_parts(counter);
        let (first, last) = (self.dag.int(terms.lo), self.dag.int(terms.hi + 1));
        let mut contraction = Contraction {
            origins: lengths.iter().map(|_| layout.origin()).collect(),
            chunk: [layout.origin(), layout.origin(), layout.origin()][0],
            all_terms: self.dag.counter(number, first, last),
            packing: Block::default(),
            body,
            tiling,
            layout,
            lengths,
            terms,
        };
        let (totals, accumulation) = self.accumulate(&mut contraction, &reductions);
        let mut code = Block::default();
        for (axis, origin) in contraction.origins.iter().enumerate() {
            code.line(format!("{} = box.lo[{axis}];", origin_text(*origin)));
        }
        code.append(self.chunk_loop(&mut contraction, &mut region, (start, end), accumulation));
        let pairs: Vec<(Id, Id)> = reductions.into_iter().zip(totals).collect();
        let mut finish = body.clone();
        for output in &mut finish.outputs {
            output.value = self.dag.replace_all(&[output.value], &pairs)[0];
        }
        let tiling = Tiling {
            block: vec![1; body.rank()],
            ..tiling.clone()
        };
        code.append(self.compute_cells(&Job {
            body: &finish,
            tiling: &tiling,
            layout,
            extras,
        }));
        code
    }

    /// Gives reductions with the same limits the same counter, and so the same loop.
    fn with_one_counter(&mut self, body: &Body, reductions: &[Id]) -> Body {
        let mut body = body.clone();
        let Some(shared) = reductions
            .first()
            .map(|first| self.dag.node(*first).operands()[0])
        else {
            return body;
        };
        let pairs: Vec<(Id, Id)> = reductions
            .iter()
            .map(|reduction| (*reduction, self.over(*reduction, shared)))
            .collect();
        for output in &mut body.outputs {
            output.value = self.dag.replace_all(&[output.value], &pairs)[0];
        }
        body
    }

    /// The same reduction over another counter, unless one of its own inner loops has that counter's number.
    fn over(&mut self, reduction: Id, counter: Id) -> Id {
        let [own, term] = self.dag.node(reduction).operands()[..] else {
            return reduction;
        };
        let number = |counter: Id| self.dag.counter_parts(counter).0;
        let mut inner = self
            .dag
            .reductions(&[term])
            .into_iter()
            .map(|inner| number(self.dag.node(inner).operands()[0]));
        if inner.any(|inner| inner == number(counter)) {
            return reduction;
        }
        let term = self.dag.replace(term, own, counter);
        self.dag.with_operands(reduction, &[counter, term])
    }

    /// The reads of the finished totals, and the code that adds one chunk to them.
    fn accumulate(&mut self, contraction: &mut Contraction, reductions: &[Id]) -> (Vec<Id>, Block) {
        let Contraction { body, tiling, .. } = *contraction;
        let at = self.dag.indices(body.rank());
        let [from, to, is_first] =
            [0, 1, 2].map(|place| self.dag.parameter(&origin_text(contraction.chunk + place)));
        let mut totals = Vec::new();
        for reduction in reductions {
            let (source, ty) = (contraction.layout.new_source(), self.dag.ty(*reduction));
            let mut axes: Vec<_> = contraction
                .origins
                .iter()
                .zip(contraction.lengths)
                .map(|(origin, length)| (AxisMap::FromOrigin(*origin), *length))
                .collect();
            if let Some(row) = axes.last_mut() {
                row.1 = padded_row(row.1, ty.element());
            }
            contraction.layout.add_scratch(
                source,
                self.names.claim(&format!("{}_total", body.name)),
                ty.element(),
                axes,
            );
            totals.push(Store {
                target: source,
                at: at.clone(),
                value: self.dag.read(ty, source, at.clone()),
            });
        }
        let plain = block::with_values(&totals, reductions.to_vec());
        let lanes = match self.vectors(body, tiling, &plain) {
            Vectors::AlongRows(lanes) => Some(lanes),
            _ => None,
        };
        let panel = lanes.map(|lanes| lanes * tiling.block[body.rank() - 1]);

        let (mut main, mut ends, mut packed) = (Vec::new(), Vec::new(), Vec::new());
        for (reduction, total) in reductions.iter().zip(&totals) {
            let Node::Reduce {
                reducer, counter, ..
            } = *self.dag.node(*reduction)
            else {
                continue;
            };
            let (_, start, end) = self.dag.counter_parts(counter);
            let constant = self.dag.as_int(start).and(self.dag.as_int(end)).is_some();
            let (start, end) = (
                self.dag.binary(BinaryOp::Max, start, from),
                self.dag.binary(BinaryOp::Min, end, to),
            );
            let general = self.over(*reduction, contraction.all_terms);
            let [counter, term] = self.dag.node(general).operands()[..] else {
                continue;
            };
            if counter == contraction.all_terms {
                self.pack_operands(contraction, term, panel, &mut packed);
            }
            let identity = self.dag.identity(reducer, self.dag.ty(term));
            let so_far = self.dag.select(is_first, identity, total.value);
            for (stores, with_panels) in [(&mut main, true), (&mut ends, false)] {
                let pairs: Vec<(Id, Id)> = packed
                    .iter()
                    .filter(|operand| with_panels || !operand.2)
                    .map(|operand| (operand.0, operand.1))
                    .collect();
                let term = self.dag.replace_all(&[term], &pairs)[0];
                let chunk = if tiling.chunk == 1 && constant {
                    self.dag.replace(term, counter, from)
                } else {
                    let whole = self.dag.with_operands(general, &[counter, term]);
                    self.dag.reduce_between(whole, start, end)
                };
                stores.push(Store {
                    value: self.dag.combine(reducer, so_far, chunk),
                    ..total.clone()
                });
            }
        }
        let always = self.dag.int(1);
        let output = |store: &Store| Output {
            target: store.target,
            at: store.at.clone(),
            value: store.value,
            valid: always,
            kept: store.value,
        };
        let adding = Body {
            name: format!("{}_add", body.name),
            domain: body.computed.clone(),
            outputs: ends.iter().map(output).collect(),
            ..body.clone()
        };
        let job = Job {
            body: &adding,
            tiling,
            layout: contraction.layout,
            extras: Extras {
                lanes,
                ..Extras::default()
            },
        };
        let code = if main == ends {
            self.compute_cells(&job)
        } else {
            self.cover(&job, &whole(&adding), &main, Some(&ends))
        };
        (block::values(&totals), code)
    }

    fn chunk_loop(
        &mut self,
        contraction: &mut Contraction,
        region: &mut Region,
        (start, end): (Id, Id),
        accumulation: Block,
    ) -> Block {
        let corners: Vec<(Id, Id)> = (0..contraction.body.rank())
            .map(|axis| {
                (
                    self.dag.parameter(&format!("box.lo[{axis}]")),
                    self.dag.parameter(&format!("(box.hi[{axis}] - 1)")),
                )
            })
            .collect();
        let limits = [
            extreme(&mut self.dag, region, start, false, &corners),
            extreme(&mut self.dag, region, end, true, &corners),
        ];
        let (mut code, limits) = self.scalars(&limits, contraction.layout);
        let [from, to, is_first] = [0, 1, 2].map(|place| origin_text(contraction.chunk + place));
        let Span { lo, hi } = contraction.terms;
        code.line(format!(
            "const long first_term = tune_max_i64({}, {lo}), last_term = tune_min_i64({}, {});",
            limits[0],
            limits[1],
            hi + 1
        ));
        let chunk = contraction.tiling.chunk.min(contraction.terms.len());
        let mut round = Block::default();
        round.line(format!("{from} = term;"));
        round.line(format!("{to} = tune_min_i64(term + {chunk}, last_term);"));
        round.line(format!("{is_first} = term == first_term;"));
        round.append(std::mem::take(&mut contraction.packing));
        round.append(accumulation);
        code.braced(format!("for (long term = first_term; term == first_term || term < last_term; term += {chunk})"), round);
        code
    }

    /// Adds to `packed` the largest parts of `term` that cells along some axis share: each with the
    /// read that replaces it, and whether that is from panels of `panel` cells along the last axis.
    fn pack_operands(
        &mut self,
        contraction: &mut Contraction,
        term: Id,
        panel: Option<i64>,
        packed: &mut Vec<(Id, Id, bool)>,
    ) {
        let rank = contraction.body.rank();
        let own = Var::Counter(self.dag.counter_parts(contraction.all_terms).0);
        let (mut pending, mut seen) = (vec![term], HashSet::new());
        while let Some(id) = pending
            .pop()
            .filter(|_| contraction.tiling.pack != Pack::None)
        {
            let vars = self.dag.vars(id);
            if !seen.insert(id)
                || !vars.contains(&own)
                || !vars.contains(&Var::Data)
                || packed.iter().any(|operand| operand.0 == id)
            {
                continue;
            }
            let axes: Vec<usize> = (0..rank)
                .filter(|axis| vars.contains(&Var::Index(*axis)))
                .collect();
            let inner_loops = vars
                .iter()
                .any(|var| matches!(var, Var::Counter(_)) && *var != own);
            if axes.len() == rank || inner_loops {
                pending.extend(self.dag.node(id).operands());
                continue;
            }
            let panel = panel.filter(|_| axes.contains(&(rank - 1)));
            let wanted =
                panel.is_some() || contraction.tiling.pack == Pack::All && !axes.is_empty();
            if wanted && self.can_read_every_term(contraction, id) {
                packed.push((
                    id,
                    self.pack(contraction, id, &axes, panel),
                    panel.is_some(),
                ));
            }
        }
    }

    /// Packing reads terms that a triangular reduction would not, so they must be there.
    fn can_read_every_term(&mut self, contraction: &Contraction, operand: Id) -> bool {
        let mut region = self.pipeline.region(&contraction.body.computed);
        self.dag.reads(&[operand]).into_iter().all(|(source, at)| {
            let axes = contraction.layout.memories[&source].axes.iter();
            at.iter().zip(axes).all(|(subscript, axis)| match *axis {
                (AxisMap::From(first), length) => Span::new(first, first + length - 1)
                    .covers(region.range(&mut self.dag, *subscript)),
                _ => false,
            })
        })
    }

    /// Copies `operand` into scratch for each chunk, and gives the read of the copy. The copy's axes are
    /// the operand's own and then the term, or, in panels: all but the last, the panel, the term, the lane.
    fn pack(
        &mut self,
        contraction: &mut Contraction,
        operand: Id,
        axes: &[usize],
        panel: Option<i64>,
    ) -> Id {
        let (body, ty) = (contraction.body, self.dag.ty(operand));
        let outer = &axes[..axes.len() - usize::from(panel.is_some())];
        let new = self
            .dag
            .indices(outer.len() + if panel.is_some() { 3 } else { 1 });
        let old = self.dag.indices(body.rank());
        let chunk = contraction.tiling.chunk.min(contraction.terms.len());

        let mut pairs: Vec<(Id, Id)> = outer
            .iter()
            .zip(&new)
            .map(|(axis, new)| (old[*axis], *new))
            .collect();
        pairs.push((contraction.all_terms, new[outer.len()]));
        let mut indices: Vec<String> = outer
            .iter()
            .map(|axis| body.indices[*axis].clone())
            .chain(["k".to_owned()])
            .collect();
        let mut domain: Vec<Span> = outer
            .iter()
            .map(|axis| body.computed[*axis])
            .chain([contraction.terms])
            .collect();
        let mut limits: Vec<(String, String)> = outer
            .iter()
            .map(|axis| (format!("box.lo[{axis}]"), format!("box.hi[{axis}]")))
            .collect();
        limits.push((
            origin_text(contraction.chunk),
            origin_text(contraction.chunk + 1),
        ));
        let mut maps: Vec<_> = outer
            .iter()
            .map(|axis| {
                (
                    AxisMap::FromOrigin(contraction.origins[*axis]),
                    contraction.lengths[*axis],
                )
            })
            .collect();
        let mut read_at: Vec<Id> = outer.iter().map(|axis| old[*axis]).collect();
        let mut write_at = new.clone();
        let terms = AxisMap::FromOrigin(contraction.chunk);
        if let Some(width) = panel {
            let last = body.rank() - 1;
            let (origin, corner) = (
                self.dag.parameter(&origin_text(contraction.origins[last])),
                self.dag.var(Var::Corner(last)),
            );
            let panels = (contraction.lengths[last] / width).max(1);
            pairs.push((
                old[last],
                self.dag.linear(
                    Type::I32,
                    &[
                        (origin, 1),
                        (new[outer.len() + 1], width),
                        (new[outer.len() + 2], 1),
                    ],
                    0,
                ),
            ));
            indices.extend(["panel".to_owned(), body.indices[last].clone()]);
            domain.extend([Span::axis(panels as usize), Span::axis(width as usize)]);
            limits.extend([
                (
                    "0".to_owned(),
                    format!("(box.hi[{last}] - box.lo[{last}]) / {width}"),
                ),
                ("0".to_owned(), width.to_string()),
            ]);
            maps.extend([
                (AxisMap::From(0), panels),
                (terms, chunk),
                (AxisMap::From(0), width),
            ]);
            write_at.swap(outer.len(), outer.len() + 1);
            let along = self.dag.binary(BinaryOp::Sub, corner, origin);
            let (which, lane) = (
                self.dag.binary_with(BinaryOp::FloorDiv, along, width),
                self.dag.binary(BinaryOp::Sub, old[last], corner),
            );
            read_at.extend([which, contraction.all_terms, lane]);
        } else {
            maps.push((terms, padded_row(chunk, ty.element())));
            read_at.push(contraction.all_terms);
        }

        let source = contraction.layout.new_source();
        let name = self.names.claim(&format!(
            "{}_packed",
            self.operand_name(contraction, operand)
        ));
        contraction
            .layout
            .add_scratch(source, name.clone(), ty.element(), maps);
        let store = Store {
            target: source,
            at: write_at,
            value: self.dag.replace_all(&[operand], &pairs)[0],
        };
        let copying = Body {
            name: name.clone(),
            indices,
            computed: domain.clone(),
            domain,
            outputs: Vec::new(),
            ..body.clone()
        };
        let tiling = Tiling {
            block: vec![1; new.len()],
            along_reduction: false,
            ..contraction.tiling.clone()
        };
        let job = Job {
            body: &copying,
            tiling: &tiling,
            layout: contraction.layout,
            extras: Extras::default(),
        };
        let code = self.cover(
            &job,
            &whole(&copying),
            std::slice::from_ref(&store),
            Some(std::slice::from_ref(&store)),
        );
        let function = self.box_function(&format!("{name}_fill"), code);
        contraction
            .packing
            .line(format!("{function}(self, {});", self.box_between(&limits)));
        self.dag.read(ty, source, read_at)
    }

    fn operand_name(&self, contraction: &Contraction, operand: Id) -> String {
        let first: Option<Source> = self.dag.reads(&[operand]).first().map(|read| read.0);
        first.map_or("operand".to_owned(), |source| {
            contraction.layout.memories[&source].name.clone()
        })
    }
}

fn whole(body: &Body) -> [Piece; 1] {
    [Piece {
        bounds: body.computed.clone(),
        kind: PieceKind::Interior(0),
    }]
}
