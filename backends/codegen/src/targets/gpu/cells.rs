//! Kernels of one stage, whose tiles do not overlap. They serve any program.

use spaces::program::{Element, Type};

use super::geometry::{Axis, Geometry, Wish, product};
use super::memory::{WIDEST, covering, power_dividing, widest};
use super::profile::WARP;
use super::stage_analysis::{Operand, Reduction, StageAnalysis, Term};
use crate::Refusal;
use crate::expr::{Dag, Var, carries, longest_run};
use crate::graph::{Graph, Stage};
use crate::integers::{round_down, round_up};

/// The most operations in the text of a thread's cells.
const LONGEST_TEXT: i64 = 6000;
/// The most values that a thread brings to shared memory at once. They wait in registers.
const MOST_CARRIED: i64 = 64;

/// The vector registers of a processor that can hold the factors of a row's terms.
const HELD_FACTORS: i64 = 12;

/// What a configuration asks of a long reduction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    /// How many a block takes at once.
    pub tile: i64,
    /// How many threads share each cell's.
    pub threads: i64,
    /// Whether operands that a block reads many times go through shared memory,
    pub staged: bool,
    /// and the next ones are fetched while those are used.
    pub prefetched: bool,
    /// Whether more reads run along the terms than along the cells.
    pub are_contiguous: bool,
    /// Whether one thread should add them to whole rows of totals, where it can.
    pub by_rows: bool,
}

pub struct CellKernel<'a> {
    pub stage: &'a Stage,
    pub stage_analysis: &'a StageAnalysis,
    pub geometry: Geometry,
    pub terms: Terms,
    /// For each local, the lengths of its box in shared memory.
    pub locals: Vec<Vec<i64>>,
    pub staged: Vec<Staged<'a>>,
    /// Whether the cells that share a loop over terms have different limits.
    pub is_masked: bool,
    pub splits_edges: bool,
    pub shared_bytes: i64,
}

/// The box of an operand that a block copies to shared memory for each chunk of terms.
pub struct Staged<'a> {
    pub operand: &'a Operand,
    pub lengths: Vec<i64>,
    /// How far apart the copy has neighbours along each of the operand's axes. The terms are furthest apart.
    pub strides: Vec<i64>,
    /// How much further on each word of the operand's rows starts than the one before.
    pub skew: i64,
    /// Of the copy.
    pub cells: i64,
}

impl<'a> CellKernel<'a> {
    /// `admit` sees the shape of the launch first.
    pub fn new(
        (graph, stage, stage_analysis): (&Graph, &'a Stage, &'a StageAnalysis),
        wishes: &[Wish],
        terms: Terms,
        splits_edges: bool,
        admit: impl Fn(&Geometry) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let (body, reduction) = (&stage.body, stage_analysis.reduction.as_ref());
        let is_fixed = |reduction: &Reduction| {
            [reduction.start, reduction.end]
                .iter()
                .all(|limit| graph.dag.as_int(*limit).is_some())
        };
        let is_serial = terms.by_rows
            && !terms.are_contiguous
            && body.rank() > 0
            && stage.locals.is_empty()
            && reduction.is_some_and(is_fixed);
        let terms = match is_serial {
            true => Terms {
                threads: 1,
                staged: false,
                ..terms
            },
            false => terms,
        };
        let axis = |(number, wish): (usize, &Wish)| {
            let span = body.domain[number];
            let is_last = number + 1 == body.rank();
            let cells = if is_last && is_serial {
                1
            } else {
                wish.cells.min(span.len())
            };
            let run = if is_last {
                power_dividing(&[WIDEST, cells])
            } else {
                cells
            };
            let start = round_down(span.lo, if is_last { run } else { 1 });
            let threads = covering(wish.tile.min(span.hi + 1 - start), cells);
            let step = threads * cells;
            Axis {
                threads,
                cells,
                run,
                start,
                step,
                tiles: covering(span.hi + 1 - start, step),
                halo: (0, 0),
            }
        };
        let geometry = Geometry {
            axes: wishes.iter().enumerate().map(axis).collect(),
            lanes: reduction.map_or(1, |reduction| terms.threads.min(reduction.terms.len())),
            lanes_first: terms.are_contiguous,
            is_serial,
        };
        admit(&geometry)?;
        let size = graph.dag.reachable(&stage_analysis.results).len() as i64;
        if geometry.cells_per_thread() > 1 && size * geometry.cells_per_thread() > LONGEST_TEXT {
            return Err(refusal!(
                "the code for a thread's cells of `{}` would be too long",
                body.name
            ));
        }
        let tile: Vec<i64> = geometry.axes.iter().map(Axis::tile).collect();
        let locals = stage.locals.iter().map(|local| {
            local
                .reach
                .iter()
                .map(|reach| reach.length(&tile))
                .collect()
        });
        let terms = Terms {
            tile: reduction.map_or(1, |reduction| {
                terms
                    .tile
                    .min(reduction.terms.len())
                    .min(longest_run(Type::F32))
            }),
            ..terms
        };
        let mut kernel = Self {
            stage,
            stage_analysis,
            locals: locals.collect(),
            staged: Vec::new(),
            is_masked: false,
            geometry,
            terms,
            splits_edges,
            shared_bytes: 0,
        };
        if terms.staged && reduction.is_some() && kernel.geometry.lanes == 1 {
            kernel.staged = stage_analysis
                .own()
                .operands
                .iter()
                .filter_map(|operand| kernel.staging(operand))
                .collect();
        }
        if kernel.carried() > MOST_CARRIED {
            return Err(refusal!(
                "each thread would have {} values of `{}` to stage at once",
                kernel.carried(),
                body.name
            ));
        }
        kernel.is_masked = kernel.limits_differ(&graph.dag);
        if kernel.is_masked && !kernel.locals.is_empty() {
            return Err(refusal!(
                "`{}` cannot keep a temporary for a tile whose cells sum different terms",
                body.name
            ));
        }
        kernel.shared_bytes = super::shared_bytes(kernel.shared_arrays(graph));
        Ok(kernel)
    }

    /// How many terms each pass along a row of totals adds. What they read apart from the row stays in registers.
    pub fn terms_at_once(&self) -> i64 {
        let terms = self
            .stage_analysis
            .reduction
            .as_ref()
            .map_or(1, |reduction| reduction.terms.len());
        let factors = (self.stage_analysis.own().work.reads / terms as f64 / 2.0)
            .round()
            .max(1.0) as i64;
        (HELD_FACTORS / (factors * self.geometry.cells_per_thread()))
            .min(self.terms.tile)
            .clamp(1, 8)
    }

    /// How many totals each sum has above its running one, to take its terms in blocks.
    pub fn carries(&self, dag: &Dag) -> usize {
        let levels = self.stage_analysis.reduction.iter().flat_map(|reduction| {
            let additions = covering(reduction.terms.len(), self.geometry.lanes);
            let nodes = reduction.nodes.iter();
            nodes.map(move |id| carries(dag, *id, additions))
        });
        levels.max().unwrap_or(0)
    }

    /// How many copies of each staged box there are.
    pub fn buffers(&self) -> i64 {
        1 + i64::from(self.terms.prefetched)
    }

    /// The values that a thread brings to shared memory for each chunk.
    pub fn carried(&self) -> i64 {
        let cells = self
            .staged
            .iter()
            .map(|staged| product(staged.lengths.iter().copied()).min(1 << 40));
        cells
            .map(|cells| covering(cells, self.geometry.threads()))
            .sum()
    }

    fn shared_arrays(&self, graph: &Graph) -> Vec<(Element, i64)> {
        let mut arrays = Vec::new();
        for (local, lengths) in self.stage.locals.iter().zip(&self.locals) {
            arrays.extend(local.temporaries().map(|number| {
                (
                    graph.buffers.temporary(number).element,
                    product(lengths.iter().copied()),
                )
            }));
        }
        for staged in &self.staged {
            arrays.push((
                staged.operand.element,
                product([staged.cells, self.buffers()]),
            ));
        }
        let totals = self
            .stage_analysis
            .reduction
            .iter()
            .flat_map(|reduction| &reduction.nodes)
            .filter(|_| self.geometry.lanes > 1 || self.geometry.is_serial);
        let copies = 1 + usize::from(self.geometry.is_serial) * self.carries(&graph.dag);
        let totals = totals.flat_map(|id| std::iter::repeat_n(id, copies));
        arrays.extend(totals.map(|id| {
            (
                graph.dag.ty(*id).element(),
                self.geometry
                    .cells_per_thread()
                    .saturating_mul(self.geometry.threads()),
            )
        }));
        arrays
    }

    /// `None` unless the operand's cells form a box, and a block reads each several times.
    fn staging(&self, operand: &'a Operand) -> Option<Staged<'a>> {
        let subscripts = &operand.subscripts;
        let is_plain =
            |(term, factor): &(Term, i64)| !matches!(term, Term::Other(_)) && *factor > 0;
        let is_a_box = subscripts
            .iter()
            .flat_map(|subscript| &subscript.terms)
            .all(is_plain);
        if operand.global.is_none()
            || !is_a_box
            || !subscripts
                .iter()
                .any(|subscript| subscript.has(Term::Counter))
        {
            return None;
        }
        let count = |term| match term {
            Term::Index(axis) => self.geometry.axes[axis].tile(),
            _ => self.terms.tile,
        };
        let lengths: Vec<i64> = subscripts
            .iter()
            .map(|subscript| subscript.length(count))
            .collect();
        let reads = product(
            self.geometry
                .axes
                .iter()
                .map(Axis::tile)
                .chain([self.terms.tile, operand.reads.len() as i64]),
        );
        if product(lengths.iter().copied()) > reads / 2 {
            return None;
        }
        let mut order: Vec<usize> = (0..lengths.len()).collect();
        order.sort_by_key(|axis| {
            subscripts[*axis]
                .terms
                .iter()
                .any(|term| term.0 != Term::Counter)
        });
        // Threads fill a transposed copy down its columns, a word each. The skew gives each word of a row banks of its own.
        let (row, width) = (lengths.len() - 1, widest(operand.element));
        let is_transposed = order.last() != Some(&row);
        let skew = if is_transposed {
            round_up(covering(WARP, covering(lengths[row], width)), WIDEST)
        } else {
            0
        };
        let (mut strides, mut cells) = (vec![0; lengths.len()], 1);
        for (place, axis) in order.into_iter().rev().enumerate() {
            strides[axis] = cells;
            let skewed = if axis == row {
                skew * covering(lengths[row], width)
            } else {
                0
            };
            let unit = if is_transposed && place == 0 {
                WARP / width
            } else {
                WIDEST
            };
            cells = round_up(product([cells, lengths[axis]]).min(1 << 40) + skewed, unit);
        }
        Some(Staged {
            operand,
            lengths,
            strides,
            skew,
            cells,
        })
    }

    fn limits_differ(&self, dag: &Dag) -> bool {
        let limits = self
            .stage_analysis
            .reduction
            .iter()
            .flat_map(|reduction| [reduction.start, reduction.end]);
        limits
            .flat_map(|limit| dag.vars(limit))
            .any(|var| match var {
                Var::Index(axis) => !self.staged.is_empty() || self.geometry.axes[*axis].cells > 1,
                _ => false,
            })
    }
}
