//! The boxes of a program whose sizes are left to run time.
//!
//! Its spans cover every size, so whatever is proved with them holds for all. The symbolic boxes are
//! expressions of the sizes, and never reach beyond those spans.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Source, Type};

use crate::expr::{Corners, Dag, Id, Node, Region, Span, Sweep, Var};
use crate::graph::{Body, Pipeline};

/// The interior gives up this share of an axis at most, to be rid of one test.
const LARGEST_MARGIN: i64 = 8;

/// A body's boxes, as expressions of the sizes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolicBounds {
    pub domain: Corners,
    /// At some sizes it may be empty.
    pub computed: Corners,
    /// The domain's lengths at the tuned sizes.
    pub tuned: Vec<i64>,
}

/// The cells on one side of a place along an axis.
#[derive(Clone, Copy)]
struct HalfSpace {
    axis: usize,
    /// Whether `limit` is their last cell, or their first.
    upper: bool,
    limit: Id,
}

impl SymbolicBounds {
    pub fn new(dag: &mut Dag, domain: Corners) -> Self {
        let tuned = dag.sizes(|size| size.tuned);
        Self {
            tuned: domain
                .iter()
                .map(|axis| length_at(dag, *axis, &tuned))
                .collect(),
            computed: domain.clone(),
            domain,
        }
    }

    /// Around both, or `None` at fixed sizes.
    pub(crate) fn hull(dag: &mut Dag, a: Option<&Self>, b: Option<&Self>) -> Option<Self> {
        let (a, b) = a.zip(b)?;
        let domain = hull(dag, &a.domain, &b.domain);
        Some(Self {
            computed: hull(dag, &a.computed, &b.computed),
            ..Self::new(dag, domain)
        })
    }

    /// Whether an axis has the same cells at every size.
    pub fn is_fixed(&self, dag: &Dag, axis: usize) -> bool {
        let (first, last) = self.domain[axis];
        dag.as_int(first).and(dag.as_int(last)).is_some()
    }
}

impl Body {
    /// What is known of the cells that it computes.
    pub fn region(&self, steps: Span) -> Region {
        let corners = self.symbolic.as_ref().map(|symbolic| &symbolic.computed);
        Region::new(&self.computed, steps).within(corners)
    }

    /// The computed cells without the margins in which its tests change. Any box would be safe here,
    /// since code is only ever simplified by what a region proves.
    pub fn interior(&self, dag: &mut Dag, computed: &Corners, steps: Span) -> Corners {
        let (mut region, results) = (self.region(steps), self.results(dag));
        let results = region.specialise(dag, &results);
        let samples = [dag.sizes(|size| size.tuned), dag.sizes(|size| size.most)];
        let mut interior = computed.clone();
        for id in dag.reachable(&results) {
            for form in settling_forms(dag, id) {
                let Some(half) = HalfSpace::of(dag, &mut region, form, self.rank()) else {
                    continue;
                };
                let whole = computed[half.axis];
                let left = half.applied(dag, &mut region, whole);
                let keeps_most = |sizes: &Vec<i64>| {
                    let [whole, left] = [whole, left].map(|axis| length_at(dag, axis, sizes));
                    left > 0 && (whole - left) * LARGEST_MARGIN <= whole
                };
                if samples.iter().any(keeps_most) {
                    interior[half.axis] = half.applied(dag, &mut region, interior[half.axis]);
                }
            }
        }
        interior
    }
}

/// Narrows an array's computed cells by the tests that they all have to pass.
pub fn narrow_symbolically(pipeline: &mut Pipeline, number: usize) {
    let (dag, formula) = (&mut pipeline.dag, &mut pipeline.formulas[number]);
    let (Some(symbolic), Some(spans)) = (&mut formula.symbolic, &formula.computed) else {
        return;
    };
    let mut region = Region::new(&formula.domain, pipeline.steps).within(Some(&symbolic.domain));
    let valid = region.specialise(dag, &[formula.valid])[0];
    for test in dag.conjuncts(valid) {
        let form = match *dag.node(test) {
            Node::Binary(BinaryOp::Ge, a, b) | Node::Binary(BinaryOp::Le, b, a)
                if dag.ty(a) == Type::I32 =>
            {
                dag.binary(BinaryOp::Sub, a, b)
            }
            _ => continue,
        };
        if let Some(half) = HalfSpace::of(dag, &mut region, form, spans.len()) {
            let axis = &mut symbolic.computed[half.axis];
            *axis = half.applied(dag, &mut region, *axis);
        }
    }
    symbolic.computed = confined(dag, &symbolic.computed, spans);
}

/// Works back from the arrays to the cells of each temporary that they read, as `find_domains` has.
pub fn find_symbolic_domains(pipeline: &mut Pipeline) {
    let dag = &mut pipeline.dag;
    let mut wanted: HashMap<Source, Corners> = HashMap::new();
    for formula in pipeline.formulas.iter_mut().rev() {
        if let Source::Temporary(_) = formula.target {
            formula.symbolic = wanted.remove(&formula.target).map(|read| {
                let domain = confined(dag, &read, &formula.domain);
                SymbolicBounds::new(dag, domain)
            });
        }
        let (Some(symbolic), Some(spans)) = (&formula.symbolic, &formula.computed) else {
            continue;
        };
        let mut region = Region::new(spans, pipeline.steps);
        let value = region.specialise(dag, &[formula.value]);
        let sweep = Sweep::of_run(&symbolic.computed);
        for (source, at) in dag.reads(&value) {
            if let Source::Temporary(_) = source {
                let ends = |x: &Id| {
                    [false, true]
                        .map(|upper| region.extreme(dag, *x, upper, sweep))
                        .into()
                };
                let read: Corners = at.iter().map(ends).collect();
                let known = wanted.entry(source).or_insert_with(|| read.clone());
                *known = hull(dag, known, &read);
            }
        }
    }
}

impl HalfSpace {
    /// Where `form` is not negative for any term of a reduction, if one index and the sizes decide that.
    fn of(dag: &mut Dag, region: &mut Region, form: Id, rank: usize) -> Option<Self> {
        let cell: Corners = dag.indices(rank).into_iter().map(|x| (x, x)).collect();
        let terms = Sweep {
            corners: &cell,
            moves: |var| matches!(var, Var::Counter(_)),
        };
        let form = region.extreme(dag, form, false, terms);
        let (mut moving, _) = dag.linear_parts(form);
        moving.retain(|term| {
            dag.vars(term.0)
                .iter()
                .copied()
                .any(Sweep::of_run(&[]).moves)
        });
        let [(index, factor)] = moving[..] else {
            return None;
        };
        let Node::Var(Var::Index(axis)) = *dag.node(index) else {
            return None;
        };
        let rest = dag.linear(Type::I32, &[(form, 1), (index, -factor)], 0);
        let dividend = match factor {
            1.. => dag.linear(Type::I32, &[(rest, -1)], factor - 1),
            _ => rest,
        };
        Some(Self {
            axis,
            upper: factor < 0,
            limit: dag.binary_with(BinaryOp::FloorDiv, dividend, factor.abs()),
        })
    }

    /// What it leaves of an axis.
    fn applied(self, dag: &mut Dag, region: &mut Region, (first, last): (Id, Id)) -> (Id, Id) {
        match self.upper {
            true => (first, region.outermost(dag, last, self.limit, false)),
            false => (region.outermost(dag, first, self.limit, true), last),
        }
    }
}

/// Expressions that, where they are not negative, help to settle a test of the indices.
fn settling_forms(dag: &mut Dag, id: Id) -> Vec<Id> {
    use BinaryOp::{Eq, Ge, Le, Ne};
    let (a, b, offsets) = match *dag.node(id) {
        _ if dag.depends(id, Var::Data) => return Vec::new(),
        Node::Edge {
            index,
            extent,
            actual,
            ..
        } if dag.ty(index) == Type::I32 => {
            let extent = actual.unwrap_or_else(|| dag.int(extent));
            return vec![
                index,
                dag.linear(Type::I32, &[(extent, 1), (index, -1)], -1),
            ];
        }
        Node::Binary(_, a, _) if dag.ty(a) != Type::I32 => return Vec::new(),
        Node::Binary(Ge, a, b) | Node::Binary(Le, b, a) => (a, b, [0, -1]),
        Node::Binary(Eq | Ne, a, b) => (a, b, [-1, -1]),
        _ => return Vec::new(),
    };
    vec![
        dag.linear(Type::I32, &[(a, 1), (b, -1)], offsets[0]),
        dag.linear(Type::I32, &[(b, 1), (a, -1)], offsets[1]),
    ]
}

fn length_at(dag: &mut Dag, (first, last): (Id, Id), sizes: &[i64]) -> i64 {
    let length = dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
    let value = |(place, size): (usize, &i64)| (dag.var(Var::Symbol(place)), dag.int(*size));
    let values: Vec<_> = sizes.iter().enumerate().map(value).collect();
    let length = dag.replace_all(&[length], &values)[0];
    Region::of_sizes().range(dag, length).hi.max(0)
}

fn hull(dag: &mut Dag, a: &Corners, b: &Corners) -> Corners {
    let mut region = Region::of_sizes();
    let around = |(a, b): (&(Id, Id), &(Id, Id))| {
        (
            region.outermost(dag, a.0, b.0, false),
            region.outermost(dag, a.1, b.1, true),
        )
    };
    a.iter().zip(b).map(around).collect()
}

fn confined(dag: &mut Dag, corners: &Corners, spans: &[Span]) -> Corners {
    let mut region = Region::of_sizes();
    let within = |((first, last), span): (&(Id, Id), &Span)| {
        let (lo, hi) = (dag.int(span.lo), dag.int(span.hi));
        (
            region.outermost(dag, *first, lo, true),
            region.outermost(dag, *last, hi, false),
        )
    };
    corners.iter().zip(spans).map(within).collect()
}
