//! Long reductions, taken a chunk of terms at a time so that their operands stay in cache.
//!
//! For each chunk, operands that many cells share are packed side by side, and every cell of the box adds
//! the chunk's terms to a running total in scratch, of `f64` if the chunks are many. The body's own formula then
//! reads the totals.

use spaces::program::{BinaryOp, Type, UnaryOp};

use super::Emitter;
use super::block::{self, Store};
use super::body::{BodyPlan, Extras};
use super::layout::{AxisMap, Layout, origin_text, padded_row};
use super::loops::Vectors;
use crate::analysis::main_reductions;
use crate::expr::{Id, Node, Region, Span, Sweep, Var, carries};
use crate::graph::{Body, Output, Piece, PieceKind};
use crate::print::Block;
use crate::targets::cpu::dynamic::LARGEST_SCRATCH;
use crate::targets::cpu::schedule::{Pack, Tiling};

/// One body's chunked reductions, while they are being written.
pub(super) struct Contraction<'a> {
    pub body: &'a Body,
    pub tiling: &'a Tiling,
    pub layout: &'a mut Layout,
    /// The longest box along each axis, and the origins that hold its first cell.
    pub lengths: &'a [i64],
    pub origins: Vec<usize>,
    /// The origin that holds the chunk's first term. The next two hold its end, and whether it is the first.
    pub chunk: usize,
    /// A counter over the terms of every cell.
    pub all_terms: Id,
    pub terms: Span,
    /// Calls that fill the packed operands.
    pub packing: Block,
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
        let reductions = main_reductions(&mut self.dag, &mut region, &values);
        let counter = reductions
            .first()
            .map(|reduction| self.dag.node(*reduction).operands()[0]);
        let terms = counter.map(|counter| region.range(&mut self.dag, counter));
        let longest_box: f64 = lengths.iter().map(|length| *length as f64).product();
        let has_room = body.symbolic.is_none() || longest_box <= LARGEST_SCRATCH;
        let chunked =
            |terms: &Span| has_room && (tiling.chunk < terms.len() || tiling.pack != Pack::None);
        let (Some(counter), Some(terms)) = (counter, terms.filter(chunked)) else {
            let body = self.with_one_counter(body, &reductions);
            return self.compute_cells(&BodyPlan {
                body: &body,
                tiling,
                layout,
                extras,
            });
        };
        let (number, start, end) = self.dag.counter_parts(counter);
        let (mut first, mut last) = (self.dag.int(terms.lo), self.dag.int(terms.hi + 1));
        if let Some(symbolic) = &body.symbolic {
            let [least, most] = [(start, false), (end, true)].map(|(id, upper)| {
                region.extreme(&mut self.dag, id, upper, Sweep::of_run(&symbolic.computed))
            });
            first = region.outermost(&mut self.dag, least, first, true);
            last = region.outermost(&mut self.dag, most, last, false);
        }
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
        let wanted = self.wanted_where(&values, &reductions);
        code.append(self.chunk_loop(
            &mut contraction,
            &mut region,
            [start, end, wanted],
            accumulation,
        ));
        let pairs: Vec<(Id, Id)> = reductions.into_iter().zip(totals).collect();
        let mut finish = body.clone();
        for output in &mut finish.outputs {
            output.value = self.dag.replace_all(&[output.value], &pairs)[0];
        }
        let tiling = Tiling {
            block: vec![1; body.rank()],
            ..tiling.clone()
        };
        code.append(self.compute_cells(&BodyPlan {
            body: &finish,
            tiling: &tiling,
            layout,
            extras,
        }));
        code
    }

    /// A test of the indices that holds wherever a value uses the reductions, as in the lower triangle of a product.
    fn wanted_where(&mut self, values: &[Id], reductions: &[Id]) -> Id {
        let uses = |this: &Self, id: Id| {
            this.dag
                .reductions(&[id])
                .iter()
                .any(|inner| reductions.contains(inner))
        };
        let [value] = *values else {
            return self.dag.int(1);
        };
        match *self.dag.node(value) {
            Node::Select { condition, .. } if self.dag.depends(condition, Var::Data) => {
                self.dag.int(1)
            }
            Node::Select {
                condition,
                otherwise,
                ..
            } if !uses(self, otherwise) => condition,
            Node::Select {
                condition, then, ..
            } if !uses(self, then) => self.dag.unary(UnaryOp::Not, condition),
            _ => self.dag.int(1),
        }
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
        let chunks = contraction.terms.len() / tiling.chunk;
        let mut totals = Vec::new();
        for reduction in reductions {
            let source = contraction.layout.new_source();
            let ty = match carries(&self.dag, *reduction, chunks) {
                0 => self.dag.ty(*reduction),
                _ => Type::F64,
            };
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
            let ty = self.dag.ty(total.value);
            let identity = self.dag.identity(reducer, ty);
            let so_far = self.dag.select(is_first, identity, total.value);
            for (stores, with_panels) in [(&mut main, true), (&mut ends, false)] {
                let pairs: Vec<(Id, Id)> = packed
                    .iter()
                    .filter(|packed| with_panels || !packed.in_panels)
                    .map(|packed| (packed.operand, packed.read))
                    .collect();
                let term = self.dag.replace_all(&[term], &pairs)[0];
                let chunk = if tiling.chunk == 1 && constant {
                    self.dag.replace(term, counter, from)
                } else {
                    let whole = self.dag.with_operands(general, &[counter, term]);
                    self.dag.reduce_between(whole, start, end)
                };
                let chunk = self.dag.cast(ty.element(), ty, chunk);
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
        let body_plan = BodyPlan {
            body: &adding,
            tiling,
            layout: contraction.layout,
            extras: Extras {
                lanes,
                ..Extras::default()
            },
        };
        let most_terms = self.dag.most_terms(contraction.all_terms);
        self.dag
            .set_most_terms(contraction.all_terms, most_terms.min(tiling.chunk));
        let code = if main == ends {
            self.compute_cells(&body_plan)
        } else {
            self.cover(&body_plan, &whole(&adding), &main, Some(&ends))
        };
        self.dag.set_most_terms(contraction.all_terms, most_terms);
        let as_wanted = |(total, reduction): (&Store, &Id)| {
            let ty = self.dag.ty(*reduction);
            self.dag.cast(ty.element(), ty, total.value)
        };
        (totals.iter().zip(reductions).map(as_wanted).collect(), code)
    }

    fn chunk_loop(
        &mut self,
        contraction: &mut Contraction,
        region: &mut Region,
        [start, end, wanted]: [Id; 3],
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
        let [first, last, anywhere] = [(start, false), (end, true), (wanted, true)]
            .map(|(id, upper)| region.extreme(&mut self.dag, id, upper, Sweep::of_cells(&corners)));
        let limits = [first, self.dag.select(anywhere, last, first)];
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
}

/// A body as one piece, whatever tests it holds.
pub(super) fn whole(body: &Body) -> [Piece; 1] {
    [Piece {
        bounds: body.computed.clone(),
        kind: PieceKind::Interior(0),
    }]
}
