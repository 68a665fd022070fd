//! Delinearisation: from `a[i * m + j]` to `a[i][j]`.

use std::collections::{BTreeMap, BTreeSet};

use spaces::affine::{Context, Reader};
use spaces::program::loops::{Block, Stmt};
use spaces::program::{BinaryOp, Expr, ExprKind, Program, Source};

use super::{contexts, function};
use crate::loops::syntax::{self, Sum};

type Shapes = BTreeMap<Source, Vec<usize>>;

/// Gives each array that has flat subscripts the first shape along whose axes all its subscripts can be taken apart.
pub fn recover(program: &mut Program, body: &mut Block) {
    let mut strides: BTreeMap<Source, BTreeSet<usize>> = BTreeMap::new();
    syntax::rewrite(body, &mut |expr| {
        if let ExprKind::Read(source, at) = &expr.kind
            && let [flat] = &at[..]
        {
            let factors = Sum::of(flat)
                .terms
                .into_iter()
                .map(|term| term.1.unsigned_abs() as usize);
            strides.entry(*source).or_default().extend(factors);
        }
        expr
    });
    let mut choices = BTreeMap::from_iter(strides.into_iter().map(|(source, strides)| {
        let declared = program.declaration(source).2;
        let cells = declared.iter().product();
        let mut shapes = vec![vec![cells], guessed(cells, &strides)];
        shapes.extend((declared.len() > 1).then(|| declared.to_vec()));
        (source, shapes)
    }));
    loop {
        let last =
            |(source, shapes): (&Source, &Vec<Vec<usize>>)| Some((*source, shapes.last()?.clone()));
        let shapes: Shapes = choices.iter().filter_map(last).collect();
        let mut reshaping = Reshaping {
            reader: Reader::new(program, &|_| false),
            program,
            shapes: &shapes,
            failed: BTreeSet::new(),
        };
        let mut reshaped = body.clone();
        reshaping.block(&mut reshaped, &Context::default());
        if reshaping.failed.is_empty() {
            *body = reshaped;
            return declare(program, shapes);
        }
        // A single axis never fails.
        for source in reshaping.failed {
            choices.get_mut(&source).and_then(Vec::pop);
        }
    }
}

/// The shape that has those of the strides that divide each other.
fn guessed(cells: usize, strides: &BTreeSet<usize>) -> Vec<usize> {
    let (mut shape, mut rest) = (Vec::new(), cells);
    for stride in strides.iter().rev() {
        if (2..rest).contains(stride) && rest.is_multiple_of(*stride) {
            shape.push(rest / stride);
            rest = *stride;
        }
    }
    shape.push(rest);
    shape
}

fn declare(program: &mut Program, shapes: Shapes) {
    for (source, shape) in shapes {
        match source {
            Source::Array { array, .. } => {
                program.arrays[array].boundary = vec![Default::default(); shape.len()];
                program.arrays[array].shape = shape;
            }
            Source::Temporary(local) => function(program).locals[local].shape = shape,
            Source::Table(table) => program.tables[table].shape = shape,
        }
    }
}

struct Reshaping<'a> {
    program: &'a Program,
    reader: Reader<'a>,
    shapes: &'a Shapes,
    failed: BTreeSet<Source>,
}

impl Reshaping<'_> {
    fn block(&mut self, block: &mut Block, context: &Context) {
        for statement in block {
            let inner = contexts(&mut self.reader, statement, context);
            match statement {
                Stmt::For { start, end, .. } => {
                    (*start, *end) = (
                        self.expression(start, context),
                        self.expression(end, context),
                    )
                }
                Stmt::While { condition, .. } | Stmt::If { condition, .. } => {
                    *condition = self.expression(condition, context)
                }
                Stmt::Store(store) => {
                    store.value = self.expression(&store.value, context);
                    let at = Vec::from_iter(store.at.iter().map(|x| self.expression(x, context)));
                    store.at = self.subscripts(store.target, at, context);
                }
            }
            for (block, context) in statement.blocks_mut().into_iter().zip(inner) {
                self.block(block, &context);
            }
        }
    }

    fn expression(&mut self, expr: &Expr, context: &Context) -> Expr {
        let mut new = expr.map(&mut |place, operand| {
            let (condition, holds) = match &expr.kind {
                ExprKind::Select { condition, .. } if place > 0 => (condition, place == 1),
                ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), first, _) if place > 0 => {
                    (first, *op == BinaryOp::And)
                }
                _ => return self.expression(operand, context),
            };
            let inner = self.reader.assuming(context.clone(), condition, holds);
            self.expression(operand, &inner)
        });
        if let ExprKind::Read(source, at) = &mut new.kind {
            *at = self.subscripts(*source, std::mem::take(at), context);
        }
        new
    }

    fn subscripts(&mut self, source: Source, at: Vec<Expr>, context: &Context) -> Vec<Expr> {
        let declared = self.program.declaration(source).2;
        let is_done =
            |shape: &&Vec<usize>| shape.len() == at.len() && (at.len() == 1 || *shape == declared);
        let Some(shape) = self.shapes.get(&source).filter(|shape| !is_done(shape)) else {
            return at;
        };
        let mut rest = Sum::default();
        for (axis, subscript) in at.iter().enumerate() {
            let later = declared.iter().skip(axis + 1).take(at.len() - 1);
            rest.add(subscript, later.product::<usize>() as i64);
        }
        let mut subscripts = Vec::new();
        for extent in shape[1..].iter().rev() {
            let Some(subscript) = self.take_axis(&mut rest, *extent as i64, context) else {
                self.failed.insert(source);
                return at;
            };
            subscripts.insert(0, subscript);
        }
        subscripts.insert(0, rest.to_expr(shape[0] >= 1 << 30));
        subscripts
    }

    /// Divides a sum by the last axis's extent, and gives the remainder if that is provably a sum too.
    fn take_axis(&mut self, rest: &mut Sum, extent: i64, context: &Context) -> Option<Expr> {
        let mut own = Sum::default();
        for (term, factor) in &mut rest.terms {
            let quotient = factor.checked_add(factor.signum() * ((extent - 1) / 2))? / extent;
            own.terms.push((term.clone(), *factor - quotient * extent));
            *factor = quotient;
        }
        let mut context = context.clone();
        let moving = self.reader.affine(&own.to_expr(false), &mut context)?;
        let mut ends = Vec::new();
        for part in &context.parts {
            let [least, most] = part.range(&moving);
            ends.extend([least?, most?]);
        }
        let (least, most) = (
            ends.iter().min().unwrap_or(&0),
            ends.iter().max().unwrap_or(&0),
        );
        let carry = rest.constant.checked_add(*least)?.div_euclid(extent);
        own.constant = rest.constant - carry * extent;
        rest.constant = carry;
        (own.constant + most < extent).then(|| own.to_expr(false))
    }
}
