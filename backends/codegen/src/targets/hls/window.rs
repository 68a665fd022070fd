//! Stages whose every read is a constant way from the cell, so that a window can slide over streams.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Boundary, Role, Source};

use super::stage::{Context, Stage, is_uniform, within};
use crate::analysis::Work;
use crate::analysis::access::Affine;
use crate::expr::{Dag, Id, Region, Regrouping, Span, Var, cells, regroup};
use crate::targets::hls::Target;
use crate::targets::hls::model::Datapath;
use crate::transform::{Joining, unroll_reductions};

/// Reductions are written out up to this many reads.
const MOST_READS: f64 = 1100.0;
const MOST_INPUTS: usize = 12;
/// The most cells along an axis at which a boundary rule moves a read.
const MOST_EDGE_CELLS: i64 = 16;
/// An array this small is kept in registers, where any number of lanes can read it.
pub const MOST_REGISTERS: f64 = 64.0;
/// One this small is kept in a memory, which serves two reads a cycle.
const MOST_RESIDENT_CELLS: f64 = 16384.0;
/// The share of a die's memory that one stage's lines may take.
const MEMORY_SHARE: f64 = 0.6;

/// How one subscript of an array follows the cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subscript {
    /// Along this axis of the stage.
    Axis(usize),
    /// Not at all, though it may depend on `t`.
    Fixed(Id),
}

#[derive(Clone, Debug)]
pub struct Input {
    pub source: Source,
    /// How it is streamed past the stage's cells. `None` if it is small, and is held whole.
    pub view: Option<Vec<Subscript>>,
    /// If streamed: the offsets at which it is read, along each axis of the stage.
    pub taps: Vec<Vec<i64>>,
    reads: usize,
}

impl Input {
    /// Whether it comes in the order in which a stage of this rank writes it.
    pub fn is_in_order(&self, rank: usize) -> bool {
        self.view
            .as_ref()
            .is_some_and(|view| view.iter().copied().eq((0..rank).map(Subscript::Axis)))
    }
}

/// One stream of results.
#[derive(Clone, Debug)]
pub struct Outlet {
    /// In a chain, a field's older levels are passed on too, with the age that they now have.
    pub target: Source,
    pub at: Vec<Subscript>,
    /// Reads input `n` as `Source::Temporary(n)`: a held one at its subscripts, a streamed one at a tap's number.
    pub value: Id,
}

#[derive(Clone, Debug)]
pub struct Window {
    pub inputs: Vec<Input>,
    pub outlets: Vec<Outlet>,
    pub datapath: Datapath,
    /// Whether its first rows read the last ones, which the loader then has to bring early.
    pub wraps_rows: bool,
}

/// How a stage is to be made a window.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub target: &'a Target,
    pub reassociate: bool,
    /// Whether it is one of several steps in a chain, and may have to pass its fields on unchanged.
    pub is_chained: bool,
}

/// The run-time flag of a step in a chain that has work to do.
pub const ACTIVE: &str = "active";

impl Window {
    pub fn of(context: &mut Context, stage: &Stage, rules: Rules) -> Option<Self> {
        if stage
            .sources
            .iter()
            .any(|source| context.is_recording(*source))
        {
            return None;
        }
        let has_loops = !context.graph.dag.reductions(&stage.values()).is_empty();
        let mut outlets = Vec::new();
        for (output, value) in stage
            .outputs
            .iter()
            .zip(written_out(context, stage, rules)?)
        {
            let at = follows(&context.graph.dag, &output.at, stage.rank())?.0;
            let outlet = Outlet {
                target: output.target,
                at,
                value,
            };
            match context.role(output.target) {
                Some(Role::Field { levels }) if rules.is_chained => {
                    outlets.extend(bypassed(context, outlet, levels))
                }
                _ => outlets.push(outlet),
            }
        }
        let mut reader = Reader {
            stage,
            inputs: Vec::new(),
            fails: false,
            wraps_rows: false,
        };
        let values: Vec<Id> = outlets.iter().map(|outlet| outlet.value).collect();
        let values = context.replace_reads(&values, |context, read, source, at| {
            Some(reader.read(context, read, source, at))
        });
        let Reader {
            inputs,
            fails,
            wraps_rows,
            ..
        } = reader;
        // A reduction across arrays reuses more from tiles.
        let slices = inputs
            .iter()
            .any(|input| input.view.is_some() && !input.is_in_order(stage.rank()));
        let line_bytes = |input: &Input| {
            input.reach(&stage.domain) * context.element(input.source).bytes() as f64
        };
        let too_large =
            inputs.iter().map(line_bytes).sum::<f64>() > MEMORY_SHARE * rules.target.die_bytes();
        if fails || too_large || inputs.len() > MOST_INPUTS || has_loops && slices {
            return None;
        }
        for (outlet, value) in outlets.iter_mut().zip(&values) {
            outlet.value = *value;
        }
        let datapath = Datapath::of(&context.graph.dag, &values, rules.target.megahertz);
        Some(Self {
            inputs,
            outlets,
            datapath,
            wraps_rows,
        })
    }

    pub fn values(&self) -> Vec<Id> {
        self.outlets.iter().map(|outlet| outlet.value).collect()
    }
}

impl Input {
    /// The offsets at which it is read along an axis.
    pub fn offsets(&self, axis: usize) -> Span {
        let offsets = self.taps.iter().map(|tap| Span::point(tap[axis]));
        offsets.reduce(Span::hull).unwrap_or(Span::point(0))
    }

    /// How many cells lie between its first tap and its last.
    fn reach(&self, grid: &[Span]) -> f64 {
        let flat = |tap: &Vec<i64>| {
            tap.iter().zip(grid).fold(0.0, |flat, (by, axis)| {
                flat * axis.len() as f64 + *by as f64
            })
        };
        let places = self.taps.iter().map(flat);
        places.clone().fold(0.0, f64::max) - places.fold(0.0, f64::min)
    }
}

/// The stage's values without reductions, if that is not too long.
fn written_out(context: &mut Context, stage: &Stage, rules: Rules) -> Option<Vec<Id>> {
    let (values, dag) = (stage.values(), &mut context.graph.dag);
    let work = Work::of(dag, &mut Region::new(&stage.domain, context.steps), &values);
    if !dag.reductions(&values).is_empty()
        && (work.reads > MOST_READS || work.total() > 8.0 * MOST_READS)
    {
        return None;
    }
    let values = unroll_reductions(dag, &values, Joining::Tree, |_, terms, _| {
        terms as f64 <= MOST_READS
    });
    let too_long = !dag.reductions(&values).is_empty();
    let values = context.specialise(&stage.domain, &values);
    let regrouping = Regrouping {
        rank: stage.rank(),
        reassociate: rules.reassociate,
        shuffle_reach: 0,
    };
    (!too_long).then(|| regroup(&mut context.graph.dag, &values, regrouping))
}

/// Every level of a field after a step that may be idle, the newest first.
fn bypassed(context: &mut Context, newest: Outlet, levels: usize) -> Vec<Outlet> {
    let Source::Array { array, .. } = newest.target else {
        unreachable!("a field is an array");
    };
    let dag = &mut context.graph.dag;
    let (active, ty, at) = (
        dag.named(ACTIVE),
        dag.ty(newest.value),
        dag.indices(newest.at.len()),
    );
    let level = |age| {
        let [younger, own] =
            [age, age + 1].map(|age| dag.read(ty, Source::Array { array, age }, at.clone()));
        Outlet {
            target: Source::Array { array, age },
            at: newest.at.clone(),
            value: dag.select(active, if age == 0 { newest.value } else { younger }, own),
        }
    };
    (0..levels).map(level).collect()
}

/// An offset along an axis, and the rule that may move it.
type Offset = (usize, i64, Option<Boundary>);

/// How subscripts follow the cell, if each axis moves at most one and the last moves the last.
fn follows(dag: &Dag, at: &[Id], rank: usize) -> Option<(Vec<Subscript>, Vec<Offset>)> {
    let (mut view, mut offsets) = (Vec::new(), Vec::new());
    for subscript in at {
        if is_uniform(dag, *subscript) {
            view.push(Subscript::Fixed(*subscript));
            continue;
        }
        let affine = Affine::of(dag, *subscript);
        let axis = affine
            .axis()
            .filter(|axis| !view.contains(&Subscript::Axis(*axis)))?;
        view.push(Subscript::Axis(axis));
        offsets.push((axis, affine.constant, affine.rule.map(|rule| rule.0)));
    }
    (view.last() == Some(&Subscript::Axis(rank - 1))).then_some((view, offsets))
}

/// Turns reads into taps.
struct Reader<'a> {
    stage: &'a Stage,
    inputs: Vec<Input>,
    fails: bool,
    wraps_rows: bool,
}

impl Reader<'_> {
    fn read(&mut self, context: &mut Context, read: Id, source: Source, at: &[Id]) -> Id {
        if let Source::Table(_) = source {
            return context.guarded_read(read, source, at);
        }
        let followed = self.along_flat_axes(&mut context.graph.dag, at);
        let replaced = match follows(&context.graph.dag, &followed, self.stage.rank()) {
            Some((view, offsets)) => self.streamed(context, read, source, view, &offsets),
            None => self.held(context, read, source, at),
        };
        self.fails |= replaced.is_none();
        replaced.unwrap_or(read)
    }

    /// Where the stage has a single row, as a recording of a slice does, a constant subscript is an offset from it.
    fn along_flat_axes(&self, dag: &mut Dag, at: &[Id]) -> Vec<Id> {
        let (mut at, rank) = (at.to_vec(), self.stage.rank());
        for axis in (0..rank - 1)
            .filter(|_| at.len() == rank)
            .collect::<Vec<_>>()
        {
            let is_free = !at.iter().any(|x| dag.depends(*x, Var::Index(axis)));
            if let Some((row, own)) = dag.as_int(at[axis]).zip(self.stage.domain[axis].single())
                && is_free
            {
                let index = dag.var(Var::Index(axis));
                at[axis] = dag.offset(index, row - own);
            }
        }
        at
    }

    fn input(&mut self, source: Source, view: Option<Vec<Subscript>>) -> usize {
        let known = self
            .inputs
            .iter()
            .position(|input| input.source == source && input.view == view);
        known.unwrap_or_else(|| {
            self.inputs.push(Input {
                source,
                view,
                taps: Vec::new(),
                reads: 0,
            });
            self.inputs.len() - 1
        })
    }

    fn held(&mut self, context: &mut Context, read: Id, source: Source, at: &[Id]) -> Option<Id> {
        let (number, spans) = (self.input(source, None), context.cells(source));
        self.inputs[number].reads += 1;
        let lanes_agree = !context
            .graph
            .dag
            .depends(read, Var::Index(self.stage.rank() - 1));
        let has_ports = lanes_agree && self.inputs[number].reads <= 2;
        let most = if has_ports {
            MOST_RESIDENT_CELLS
        } else {
            MOST_REGISTERS
        };
        let at = context.guard(source, at);
        let dag = &mut context.graph.dag;
        let at = at
            .iter()
            .zip(&spans)
            .map(|(x, span)| dag.offset(*x, -span.lo))
            .collect();
        (cells(&spans) <= most).then(|| dag.read(dag.ty(read), Source::Temporary(number), at))
    }

    /// Near an edge, a rule moves the read to another tap.
    fn streamed(
        &mut self,
        context: &mut Context,
        read: Id,
        source: Source,
        view: Vec<Subscript>,
        offsets: &[Offset],
    ) -> Option<Id> {
        let (rank, extents) = (self.stage.rank(), context.cells(source));
        let dag = &mut context.graph.dag;
        let mut choices = vec![vec![(None, 0)]; rank];
        for &(axis, by, rule) in offsets {
            let extent = extents[view
                .iter()
                .position(|follow| *follow == Subscript::Axis(axis))?]
            .len();
            choices[axis] = match rule {
                // The loader wraps these rows, which would otherwise have to wait for the whole array.
                Some(Boundary::Periodic) if axis == 0 && rank > 1 => {
                    self.wraps_rows = true;
                    vec![(None, by)]
                }
                Some(rule) => moves(dag, self.stage.domain[axis], by, rule, extent)?,
                None => vec![(None, by)],
            };
        }
        let number = self.input(source, Some(view));
        Some(self.choose(dag, read, number, &choices, Vec::new()))
    }

    fn choose(
        &mut self,
        dag: &mut Dag,
        read: Id,
        input: usize,
        choices: &[Moves],
        tap: Vec<i64>,
    ) -> Id {
        let Some(moves) = choices.get(tap.len()) else {
            let taps = &mut self.inputs[input].taps;
            let number = taps
                .iter()
                .position(|known| *known == tap)
                .unwrap_or_else(|| {
                    taps.push(tap);
                    taps.len() - 1
                });
            let at = vec![dag.int(number as i64)];
            return dag.read(dag.ty(read), Source::Temporary(input), at);
        };
        let index = dag.var(Var::Index(tap.len()));
        let mut chosen = None;
        for (cells, by) in moves {
            let value = self.choose(dag, read, input, choices, [&tap[..], &[*by]].concat());
            chosen = Some(match chosen.zip(*cells) {
                Some((otherwise, cells)) => {
                    let here = match cells.single() {
                        Some(only) => dag.binary_with(BinaryOp::Eq, index, only),
                        None => within(dag, index, cells),
                    };
                    dag.select(here, value, otherwise)
                }
                None => value,
            });
        }
        chosen.expect("there is always the usual offset")
    }
}

/// The usual offset of a read, then each run of cells at which it is another.
type Moves = Vec<(Option<Span>, i64)>;

fn moves(dag: &mut Dag, cells: Span, by: i64, rule: Boundary, extent: i64) -> Option<Moves> {
    let before = Span::new(cells.lo, cells.hi.min(-by - 1));
    let beyond = Span::new(cells.lo.max(extent - by), cells.hi);
    if before.len() + beyond.len() > MOST_EDGE_CELLS {
        return None;
    }
    let mut moved = BTreeMap::new();
    for cell in (before.lo..=before.hi).chain(beyond.lo..=beyond.hi) {
        let wanted = dag.int(cell + by);
        let found = dag.edge(rule, wanted, extent);
        moved.insert(cell, dag.as_int(found)? - cell);
    }
    let mut moves: Moves = vec![(None, by)];
    for (cell, by) in moved {
        match moves.last_mut() {
            Some((Some(run), same)) if *same == by && run.hi + 1 == cell => run.hi = cell,
            _ => moves.push((Some(Span::point(cell)), by)),
        }
    }
    Some(moves)
}
