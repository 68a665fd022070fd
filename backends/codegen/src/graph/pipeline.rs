//! A program as a list of formulas, with the cells at which each is wanted.

use std::collections::{HashMap, HashSet};

use spaces::program::{BinaryOp, Boundary, Program, Role, Source, UnaryOp};

use super::Buffers;
use super::lower::Lowering;
use super::pieces::valid_hull;
use crate::analysis::SymbolicBounds;
use crate::analysis::bounds::{find_symbolic_domains, narrow_symbolically};
use crate::analysis::main_reductions;
use crate::expr::{Dag, Id, Node, Region, Span, Var, hull};
use crate::transform::{count_terms, perturb, remainders_to_boundaries};

/// One assignment, the user's or one that a transformation added.
#[derive(Clone, Debug)]
pub struct Formula {
    pub name: String,
    pub indices: Vec<String>,
    /// The statement that it is, or came from.
    pub statement: usize,
    /// See [`super::Body::is_partial`].
    pub is_partial: bool,
    pub target: Source,
    pub at: Vec<Id>,
    pub value: Id,
    /// Whether every read behind the value, through temporaries, is inside its array.
    pub valid: Id,
    /// An array's cells, or those of a temporary that anything reads.
    pub domain: Vec<Span>,
    /// Around the cells that are computed. `None` if there are none, or nothing reads them.
    pub computed: Option<Vec<Span>>,
    /// See [`super::Body::symbolic`].
    pub symbolic: Option<SymbolicBounds>,
}

/// The expressions of a [`spaces::program::Dynamic`].
#[derive(Clone, Debug)]
pub struct Measures {
    pub shapes: Vec<Vec<Id>>,
    pub step_limits: Vec<Id>,
    pub lengths: Vec<Id>,
}

/// A program, ready to be arranged.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub program: Program,
    pub dag: Dag,
    /// The arrays and the constant lists.
    pub buffers: Buffers,
    /// In the order they run. As first made, one for each statement.
    pub formulas: Vec<Formula>,
    /// The user's name for each counter.
    pub counters: Vec<String>,
    /// The values that `t` may take.
    pub steps: Span,
    /// Whether a change in rounding could flip a test or a truncation, and so change a result by much.
    pub is_strict: bool,
    /// `None` at fixed sizes.
    pub measures: Option<Measures>,
}

impl Pipeline {
    pub fn new(program: &Program) -> Self {
        let program = &remainders_to_boundaries(program);
        let sizes = program.dynamic.as_ref().map(|dynamic| &dynamic.sizes[..]);
        let mut dag = Dag::new(&program.tables).with_sizes(sizes.unwrap_or_default());
        let mut lowering = Lowering::new(program, &mut dag);
        lowering.measure();
        for (number, statement) in program.statements.iter().enumerate() {
            lowering.statement(number, statement);
        }
        let Lowering {
            formulas,
            counters,
            measures,
            ..
        } = lowering;
        let limit = program.most_steps();
        let mut pipeline = Self {
            program: program.clone(),
            buffers: Buffers::default(),
            dag,
            formulas,
            counters,
            steps: Span::axis(limit as usize),
            is_strict: false,
            measures,
        };
        pipeline.is_strict = pipeline.needs_strict_rounding();
        for number in 0..pipeline.formulas.len() {
            pipeline.place_recording(number);
            let formula = &mut pipeline.formulas[number];
            if let Source::Array { .. } = formula.target {
                formula.computed = valid_hull(
                    &mut pipeline.dag,
                    formula.valid,
                    &formula.domain,
                    pipeline.steps,
                );
                narrow_symbolically(&mut pipeline, number);
            }
        }
        pipeline.find_domains();
        count_terms(&mut pipeline);
        if let Some(control) = program.noise {
            perturb(&mut pipeline, control);
        }
        pipeline.buffers = Buffers::of(program, &pipeline.dag, &pipeline.formulas);
        pipeline
    }

    /// Whether an assigned array with so many axes goes round along this one, so that the first cells
    /// of a step may need the last ones of the step before.
    pub fn wraps(&self, rank: usize, axis: usize) -> bool {
        let mut assigned = self
            .program
            .arrays
            .iter()
            .filter(|array| array.role != Role::Input);
        assigned
            .any(|array| array.boundary.len() == rank && array.boundary[axis] == Boundary::Periodic)
    }

    pub fn region(&self, cells: &[Span]) -> Region {
        Region::new(cells, self.steps)
    }

    pub fn role(&self, source: Source) -> Option<Role> {
        match source {
            Source::Array { array, .. } => Some(self.program.arrays[array].role),
            _ => None,
        }
    }

    /// The main reductions of a formula.
    pub fn reductions_of(&mut self, formula: usize) -> Vec<Id> {
        let Formula {
            value, computed, ..
        } = self.formulas[formula].clone();
        let Some(mut region) = computed.map(|cells| self.region(&cells)) else {
            return Vec::new();
        };
        main_reductions(&mut self.dag, &mut region, &[value])
    }

    /// What may differ from step to step.
    pub fn varying(&self) -> HashSet<Source> {
        let mut varying = HashSet::new();
        for formula in &self.formulas {
            if matches!(formula.target, Source::Temporary(_))
                && self.varies(formula.value, &varying)
            {
                varying.insert(formula.target);
            }
        }
        varying
    }

    pub fn varies(&self, id: Id, temporaries: &HashSet<Source>) -> bool {
        let changes = |source: Source| {
            temporaries.contains(&source)
                || self.role(source).is_some_and(|role| role != Role::Input)
        };
        self.dag.depends(id, Var::Step)
            || self
                .dag
                .reads(&[id])
                .into_iter()
                .any(|read| changes(read.0))
    }

    /// Puts a new temporary before the formula at `place`, which it serves.
    pub fn insert(
        &mut self,
        place: usize,
        purpose: &str,
        indices: Vec<String>,
        value: Id,
    ) -> Source {
        let served = &self.formulas[place];
        let target = Source::Temporary(self.formulas.len());
        let formula = Formula {
            name: format!("{}_{purpose}", served.name),
            statement: served.statement,
            is_partial: served.is_partial,
            target,
            at: self.dag.indices(indices.len()),
            value,
            valid: self.dag.int(1),
            domain: Vec::<Span>::new(),
            computed: None,
            symbolic: None,
            indices,
        };
        self.formulas.insert(place, formula);
        target
    }

    /// Works back from the arrays to the cells of each temporary that they read.
    pub(crate) fn find_domains(&mut self) {
        let mut wanted: HashMap<Source, Vec<Span>> = HashMap::new();
        for formula in self.formulas.iter_mut().rev() {
            if let Source::Temporary(_) = formula.target {
                formula.computed = wanted.remove(&formula.target);
                formula.domain = formula.computed.clone().unwrap_or_default();
            }
            let Some(computed) = &formula.computed else {
                continue;
            };
            let mut region = Region::new(computed, self.steps);
            let value = region.specialise(&mut self.dag, &[formula.value]);
            for (source, at) in self.dag.reads(&value) {
                if let Source::Temporary(_) = source {
                    let cells: Vec<Span> =
                        at.iter().map(|x| region.range(&mut self.dag, *x)).collect();
                    let known = wanted.entry(source).or_insert_with(|| cells.clone());
                    *known = hull(known, &cells);
                }
            }
        }
        if self.measures.is_some() {
            find_symbolic_domains(self);
        }
    }

    /// Gives a recording of a slice, such as `trace[t, x] = u[t, 4, x]`, the field's axes, so that it
    /// can share the field's tiles.
    fn place_recording(&mut self, number: usize) {
        let formula = self.formulas[number].clone();
        if !matches!(self.role(formula.target), Some(Role::Recording { .. })) {
            return;
        }
        let indices = self.dag.indices(formula.indices.len());
        let unshifted = |dag: &Dag, x: Id| dag.linear_parts(dag.before_edge(x)).0;
        let is_slice = |(source, at): &(Source, Vec<Id>)| {
            let moving = at.iter().flat_map(|x| unshifted(&self.dag, *x));
            let one_each = at.iter().all(|x| {
                unshifted(&self.dag, *x).len() == usize::from(self.dag.as_int(*x).is_none())
            });
            matches!(self.role(*source), Some(Role::Field { .. }))
                && one_each
                && moving.eq(indices.iter().map(|x| (*x, 1)))
        };
        let Some((_, slice)) = self.dag.reads(&[formula.value]).into_iter().find(is_slice) else {
            return;
        };
        let mut own = formula
            .indices
            .iter()
            .cloned()
            .zip(formula.domain.iter().copied());
        let (mut names, mut domain, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let mut corners = formula.symbolic.clone().map(|symbolic| symbolic.domain);
        for (axis, subscript) in slice.into_iter().enumerate() {
            let fixed = self
                .dag
                .as_int(subscript)
                .map(|at| (format!("axis{axis}"), Span::point(at)));
            if fixed.is_none() {
                moved.push(self.dag.var(Var::Index(axis)));
            } else if let Some(corners) = &mut corners {
                corners.insert(axis, (subscript, subscript));
            }
            let (name, span) = fixed
                .or_else(|| own.next())
                .expect("a slice has each index once");
            names.push(name);
            domain.push(span);
        }
        self.formulas[number] = Formula {
            indices: names,
            at: formula.at.iter().map(|x| self.dag.at(*x, &moved)).collect(),
            value: self.dag.at(formula.value, &moved),
            valid: self.dag.at(formula.valid, &moved),
            domain,
            symbolic: corners.map(|corners| SymbolicBounds::new(&mut self.dag, corners)),
            ..formula
        };
    }

    fn needs_strict_rounding(&self) -> bool {
        let dag = &self.dag;
        let is_given = |x: Id| match dag.node(x) {
            Node::Read { source, .. } => {
                matches!(source, Source::Table(_)) || self.role(*source) == Some(Role::Input)
            }
            node => {
                matches!(node, Node::Float(_) | Node::Cast(..))
                    && !node.operands().iter().any(|x| dag.ty(*x).is_float())
            }
        };
        let is_rounded = |x: &Id| dag.ty(*x).is_float() && !is_given(*x);
        let jumps = |id: Id| match dag.node(id) {
            Node::Unary(op, _) => matches!(
                op,
                UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round
            ),
            // Even the sign of a zero turns `atan2` by a whole circle.
            Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Atan2, ..) => true,
            _ => !dag.ty(id).is_float(),
        };
        let values: Vec<Id> = self.formulas.iter().map(|formula| formula.value).collect();
        dag.reachable(&values)
            .into_iter()
            .any(|id| jumps(id) && dag.node(id).operands().iter().any(is_rounded))
    }
}
