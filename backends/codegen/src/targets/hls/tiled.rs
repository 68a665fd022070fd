//! Stages that work on tiles: their main reduction, and the box of each array that a tile needs.

use spaces::program::{BinaryOp, Boundary, Reducer, Source, Type};

use super::stage::{Context, Stage, clamped, counter_span, is_uniform, unwrapped};
use crate::analysis::Work;
use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::targets::hls::Target;
use crate::targets::hls::model::Datapath;

const MOST_OPERANDS: usize = 12;
const MOST_VARIABLES: usize = 12;
/// Vitis slows to a halt on arrays with more partitions.
pub const MOST_BANKS: i64 = 1024;
/// The share of a die's memory that a stage's smallest tiles may take.
const MEMORY_SHARE: f64 = 0.2;
/// The totals are read as temporaries from this number on.
pub const FIRST_TOTAL: usize = 1 << 30;

/// How one subscript of an operand moves.
#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    /// `(terms + constant) // divisor`, with the terms as variables and their coefficients.
    Linear {
        terms: Vec<(usize, i64)>,
        divisor: i64,
    },
    /// The same for a whole step.
    Fixed(Id),
    /// In no regular way, so the whole axis is wanted.
    Whole,
}

/// What is needed of one axis, beyond what its [`Subscript`] says.
#[derive(Clone, Copy, Debug)]
pub struct Slack {
    /// Of the constants, and of the variables of reductions that stay loops.
    pub reach: Span,
    /// Of the constants alone, which are all read at once.
    pub offsets: Span,
}

/// The reads of one array that move alike, and so share a buffer.
#[derive(Clone, Debug)]
pub struct Operand {
    pub source: Source,
    /// Whether the reduction's terms read it, and not what follows them.
    pub in_terms: bool,
    pub subscripts: Vec<Subscript>,
    pub slack: Vec<Slack>,
    /// For each axis, the boundary rule that moves some of its rows.
    pub rules: Vec<Option<Boundary>>,
    /// For each read that has an irregular subscript, the variables that those depend on.
    pub irregular: Vec<Vec<usize>>,
}

/// One result of the main reduction.
#[derive(Clone, Debug)]
pub struct Total {
    pub reducer: Reducer,
    pub ty: Type,
    pub term: Id,
}

/// Expressions here read operand `n` as `Source::Temporary(n)`, with undivided subscripts, and
/// have the reduction's variables as further indices.
#[derive(Clone, Debug)]
pub struct Tiled {
    /// The stage's indices, then those of the reduction, outermost first.
    pub variables: Vec<(String, Span)>,
    pub operands: Vec<Operand>,
    pub totals: Vec<Total>,
    /// For each output.
    pub results: Vec<Id>,
    pub terms_path: Datapath,
    pub results_path: Datapath,
}

impl Tiled {
    pub fn of(context: &mut Context, stage: &Stage, target: &Target) -> Option<Self> {
        let targets = stage.outputs.iter().map(|output| &output.target);
        if targets
            .chain(&stage.sources)
            .any(|source| context.is_recording(*source))
        {
            return None;
        }
        let mut variables: Vec<_> = stage
            .indices
            .iter()
            .cloned()
            .zip(stage.domain.iter().copied())
            .collect();
        let (mut totals, mut placeholders) = (Vec::new(), Vec::new());
        let split = crate::transform::Totals::at(&stage.values(), heaviest_nests(context, stage));
        for (number, &reduction) in split.reductions.iter().enumerate() {
            let dag = &mut context.graph.dag;
            let (reducer, counters, term) = nest(dag, reduction);
            let indices = dag.indices(stage.rank() + counters.len());
            let pairs: Vec<_> = counters
                .iter()
                .copied()
                .zip(indices[stage.rank()..].iter().copied())
                .collect();
            for counter in counters.iter().filter(|_| number == 0) {
                let mut name = context.graph.counters[dag.counter_parts(*counter).0].clone();
                while variables.iter().any(|variable| variable.0 == name) {
                    name.push('_');
                }
                variables.push((name, counter_span(dag, *counter)));
            }
            let ty = dag.ty(term);
            totals.push(Total {
                reducer,
                ty,
                term: dag.replace_all(&[term], &pairs)[0],
            });
            placeholders.push(dag.read(ty, Source::Temporary(FIRST_TOTAL + number), Vec::new()));
        }
        let results = split.finish(&mut context.graph.dag, placeholders);
        let mut operands = Vec::new();
        let mut buffered = |roots: &[Id], in_terms| {
            context.replace_reads(roots, |context, read, source, at| match source {
                Source::Temporary(FIRST_TOTAL..) => None,
                Source::Table(_) => Some(context.guarded_read(read, source, at)),
                _ => Some(buffer(context, &mut operands, in_terms, read, source, at)),
            })
        };
        let terms = buffered(
            &totals.iter().map(|total| total.term).collect::<Vec<_>>(),
            true,
        );
        let results = buffered(&results, false);
        for (total, term) in totals.iter_mut().zip(&terms) {
            total.term = *term;
        }
        let least_bytes: f64 = operands
            .iter()
            .map(|operand| operand.least_bytes(context))
            .sum();
        let fits = operands.len() <= MOST_OPERANDS
            && variables.len() <= MOST_VARIABLES
            && least_bytes <= MEMORY_SHARE * target.die_bytes()
            && operands
                .iter()
                .all(|operand| operand.least_banks() <= MOST_BANKS as f64);
        let [terms_path, results_path] = [&terms, &results]
            .map(|roots| Datapath::of(&context.graph.dag, roots, target.megahertz));
        fits.then_some(Self {
            variables,
            operands,
            totals,
            results,
            terms_path,
            results_path,
        })
    }
}

impl Operand {
    fn least_bytes(&self, context: &Context) -> f64 {
        let axes = self
            .subscripts
            .iter()
            .zip(&self.slack)
            .zip(context.cells(self.source));
        let lengths = axes.map(|((subscript, slack), whole)| match subscript {
            Subscript::Whole => whole.len() as f64,
            _ => slack.reach.len() as f64,
        });
        lengths.product::<f64>() * context.element(self.source).bytes() as f64
    }

    fn least_banks(&self) -> f64 {
        self.slack
            .iter()
            .map(|slack| slack.offsets.len() as f64)
            .product()
    }

    pub fn follows(&self, variable: usize) -> bool {
        self.subscripts.iter().any(|subscript| {
            matches!(subscript, Subscript::Linear { terms, .. } if terms.iter().any(|term| term.0 == variable))
        })
    }
}

/// A reduction with those directly inside it that are of the same kind: their counters, and the term.
fn nest(dag: &Dag, reduction: Id) -> (Reducer, Vec<Id>, Id) {
    let Node::Reduce { reducer: outer, .. } = *dag.node(reduction) else {
        unreachable!("the caller found a reduction");
    };
    let (mut counters, mut inner) = (Vec::new(), reduction);
    while let Node::Reduce {
        reducer,
        counter,
        term,
    } = *dag.node(inner)
        && reducer == outer
    {
        counters.push(counter);
        inner = term;
    }
    (outer, counters, inner)
}

/// The outermost reduction that does the most work, with all that have its limits.
fn heaviest_nests(context: &mut Context, stage: &Stage) -> Vec<Id> {
    let (dag, mut region) = (
        &mut context.graph.dag,
        Region::new(&stage.domain, context.steps),
    );
    let limits = |dag: &Dag, id| -> Vec<Span> {
        nest(dag, id)
            .1
            .iter()
            .map(|counter| counter_span(dag, *counter))
            .collect()
    };
    let mut outermost = dag.outermost_reductions(&stage.values());
    let weighed = outermost
        .iter()
        .map(|id| (Work::of(dag, &mut region, &[*id]).total(), *id));
    let heaviest = weighed
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, id)| limits(dag, id));
    outermost.retain(|id| Some(limits(dag, *id)) == heaviest);
    outermost
}

/// Notes a read among the operands, and gives the read of that operand's buffer.
fn buffer(
    context: &mut Context,
    operands: &mut Vec<Operand>,
    in_terms: bool,
    read: Id,
    source: Source,
    at: &[Id],
) -> Id {
    let (whole, dag) = (context.cells(source), &mut context.graph.dag);
    let (mut subscripts, mut slack, mut inside) = (Vec::new(), Vec::new(), Vec::new());
    let (mut rules, mut irregular) = (vec![None; at.len()], None::<Vec<usize>>);
    let none = Slack {
        reach: Span::point(0),
        offsets: Span::point(0),
    };
    for (axis, subscript) in at.iter().enumerate() {
        let is_row = axis + 1 < at.len();
        let (index, rule) = unwrapped(dag, *subscript);
        // Words hold neighbouring cells, so only whole rows can be fetched from elsewhere.
        let (moves, needs, place) = match linear(dag, index).filter(|_| is_row || rule.is_none()) {
            Some(linear) => {
                rules[axis] = rule;
                linear
            }
            None if is_row && is_uniform(dag, *subscript) => (
                Subscript::Fixed(clamped(dag, *subscript, whole[axis])),
                none,
                dag.int(0),
            ),
            None => {
                let indices = dag.vars(*subscript).iter().filter_map(|var| match var {
                    Var::Index(variable) => Some(*variable),
                    _ => None,
                });
                irregular.get_or_insert_default().extend(indices);
                (
                    Subscript::Whole,
                    none,
                    clamped(dag, *subscript, whole[axis]),
                )
            }
        };
        subscripts.push(moves);
        slack.push(needs);
        inside.push(place);
    }
    let is_same = |known: &Operand| {
        (known.source, known.in_terms, &known.subscripts) == (source, in_terms, &subscripts)
    };
    let number = operands.iter().position(is_same).unwrap_or_else(|| {
        operands.push(Operand {
            source,
            in_terms,
            subscripts,
            slack: slack.clone(),
            rules: rules.clone(),
            irregular: Vec::new(),
        });
        operands.len() - 1
    });
    let operand = &mut operands[number];
    for (known, new) in operand.slack.iter_mut().zip(slack) {
        *known = Slack {
            reach: known.reach.hull(new.reach),
            offsets: known.offsets.hull(new.offsets),
        };
    }
    for (known, new) in operand.rules.iter_mut().zip(rules) {
        *known = known.or(new);
    }
    operand.irregular.extend(irregular);
    dag.read(dag.ty(read), Source::Temporary(number), inside)
}

/// A subscript as a sum over a divisor, with the sum itself.
fn linear(dag: &mut Dag, index: Id) -> Option<(Subscript, Slack, Id)> {
    let (mut sum, mut divisor) = (index, 1);
    let (terms, constant) = dag.linear_parts(index);
    if let [(only, 1)] = terms[..]
        && let Node::Binary(BinaryOp::FloorDiv, dividend, by) = *dag.node(only)
    {
        divisor = dag.as_int(by).filter(|by| *by > 0)?;
        sum = dag.offset(dividend, constant.checked_mul(divisor)?);
    }
    let (parts, constant) = dag.linear_parts(sum);
    let (mut terms, mut reach) = (Vec::new(), Span::point(constant));
    for (part, factor) in parts {
        match *dag.node(part) {
            Node::Var(Var::Index(variable)) => terms.push((variable, factor)),
            Node::Counter { .. } => reach = reach.plus(counter_span(dag, part).times(factor)),
            _ => return None,
        }
    }
    let is_modest = reach.magnitude() < 1 << 30 && terms.iter().all(|term| term.1.abs() < 1 << 16);
    let slack = Slack {
        reach,
        offsets: Span::point(constant),
    };
    is_modest.then_some((Subscript::Linear { terms, divisor }, slack, sum))
}
