//! Gives each operation the narrowest type in which it has Python's answer.
//!
//! An integer has 32 bits if its range fits them, or if only its low 32 bits reach a result. A float
//! has its statement's precision, except in arithmetic on integers that `f32` cannot hold.

use super::audit::{Site, reached};
use super::region::{Ranges, Region};
use super::typing::convert;
use crate::interval::Interval;
use crate::limits;
use crate::program::{
    BinaryOp, DynamicSize, Element, Expr, ExprKind, Program, Reducer, Source, TableValues, Type,
    UnaryOp, Var,
};

/// Up to here, `f32` holds every integer.
const EXACT_IN_F32: i128 = 1 << f32::MANTISSA_DIGITS;

/// A lowered program, with what the lowering learnt of each statement.
pub struct Lowered {
    pub program: Program,
    pub sites: Vec<Vec<Site>>,
    /// The precision of its floats.
    pub precisions: Vec<Type>,
}

/// What a float is computed from, in the order in which they prevail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Constants,
    LargeIntegers,
    FloatData,
}

/// The ranges of a program's integers, and the cells at which each statement is computed.
struct Bounds<'a> {
    ranges: Ranges<'a>,
    regions: Vec<Region>,
}

impl<'a> Bounds<'a> {
    fn new(lowered: &'a Lowered, steps: u64, size: fn(&DynamicSize) -> Interval) -> Self {
        let program = &lowered.program;
        let sizes = program.dynamic.iter().flat_map(|dynamic| &dynamic.sizes);
        let ranges = Ranges::at_sizes(program, sizes.map(size).collect());
        let regions: Vec<Region> = reached(&ranges, &lowered.sites, steps)
            .into_iter()
            .zip(&program.statements)
            .map(|(region, statement)| region.unwrap_or_else(|| ranges.region(statement, steps)))
            .collect();
        Self {
            ranges: ranges.within(&regions),
            regions,
        }
    }
}

impl Lowered {
    /// The program with its final types.
    pub fn narrowed(&self) -> Program {
        let program = &self.program;
        let most_steps = program.most_steps();
        let mut narrowing = Narrowing {
            program,
            any: Bounds::new(self, most_steps, |size| {
                Interval::new(size.least, size.most)
            }),
            tuned: Bounds::new(self, program.steps.unwrap_or(1), |size| {
                Interval::point(size.tuned)
            }),
            temporaries: Vec::new(),
            precision: Type::F64,
            loops: Vec::new(),
        };
        let mut narrowed = program.clone();
        for (number, wraps) in wrapping_statements(program).into_iter().enumerate() {
            narrowed.statements[number].value =
                narrowing.statement(number, self.precisions[number], wraps);
        }
        if let Some(dynamic) = &mut narrowed.dynamic {
            let lists = dynamic.shapes.iter_mut();
            for expr in lists
                .chain([&mut dynamic.step_limits, &mut dynamic.lengths])
                .flatten()
            {
                *expr = convert(narrowing.integer(expr, false), Type::I32);
            }
        }
        narrowed
    }
}

/// For each statement, whether only the low 32 bits of its value matter.
fn wrapping_statements(program: &Program) -> Vec<bool> {
    fn visit(expr: &Expr, wraps: bool, statements: &mut [bool]) {
        if let ExprKind::Read(Source::Temporary(number), _) = expr.kind {
            statements[number] &= wraps;
        }
        for (place, operand) in expr.operands().enumerate() {
            visit(operand, operand_wraps(expr, place, wraps), statements);
        }
    }
    let mut statements = vec![true; program.statements.len()];
    for (number, statement) in program.statements.iter().enumerate().rev() {
        let wraps = statement.array.is_none() && statements[number];
        visit(&statement.value, wraps, &mut statements);
    }
    statements
}

/// Whether only the low 32 bits of an operand matter, given whether that is so of the result.
fn operand_wraps(expr: &Expr, place: usize, wraps: bool) -> bool {
    use BinaryOp::{Add, BitAnd, BitOr, BitXor, Mod, Mul, Shl, Sub};
    let is_low = |n: i64| (0..=i32::MAX.into()).contains(&n);
    let masks = |x: &Expr| x.as_int().is_some_and(is_low);
    match &expr.kind {
        _ if expr.ty.is_float() => false,
        ExprKind::Cast(element, _) => element.bytes() <= 4,
        ExprKind::Binary(BitAnd, a, b) if masks(a) || masks(b) => true,
        ExprKind::Binary(Mod, _, b) => b.as_int().is_some_and(|n| is_low(n) && n.count_ones() == 1),
        ExprKind::Unary(UnaryOp::Neg, _)
        | ExprKind::Binary(Add | Sub | Mul | BitAnd | BitOr | BitXor, ..) => wraps,
        ExprKind::Binary(Shl, ..) => wraps && place == 0,
        ExprKind::Select { .. } => wraps && place > 0,
        ExprKind::Reduce { reducer, .. } => wraps && place == 2 && *reducer == Reducer::Sum,
        _ => false,
    }
}

fn keeps_whole(op: BinaryOp) -> bool {
    use BinaryOp::{Add, Max, Min, Mul, Sub};
    matches!(op, Add | Sub | Mul | Min | Max)
}

struct Narrowing<'a> {
    program: &'a Program,
    /// For every run that an export may make, which decides the integers.
    any: Bounds<'a>,
    /// For the run that is tuned, which decides the floats.
    tuned: Bounds<'a>,
    /// The type and origin of each earlier statement's value.
    temporaries: Vec<(Type, Origin)>,
    precision: Type,
    /// The regions, in `any` and in `tuned`, of the current statement and of its open reductions.
    loops: Vec<[Region; 2]>,
}

impl Narrowing<'_> {
    fn statement(&mut self, number: usize, precision: Type, wraps: bool) -> Expr {
        let statement = &self.program.statements[number];
        let (value, stored) = (&statement.value, statement.array);
        self.precision = precision;
        self.loops = vec![[&self.any, &self.tuned].map(|bounds| bounds.regions[number].clone())];
        let origin = self.origin(value);
        let narrowed = match (value.ty.is_float(), stored) {
            (true, None) => self.float(value, self.precision_of(&[value])),
            (true, Some(array)) => {
                let ty = self.program.arrays[array].element.promoted();
                convert(self.float(value, precision), ty)
            }
            (false, None) if fits(self.range(value)) => {
                convert(self.integer(value, wraps), Type::I32)
            }
            (false, None) => self.integer(value, wraps),
            (false, Some(array)) => {
                let element = self.program.arrays[array].element;
                store(self.integer(value, false), element)
            }
        };
        self.temporaries.push((narrowed.ty, origin));
        narrowed
    }

    fn regions(&self) -> &[Region; 2] {
        self.loops.last().expect("a statement is open")
    }

    fn range(&self, expr: &Expr) -> Interval {
        self.any.ranges.of(expr, &self.regions()[0])
    }

    fn integer(&mut self, expr: &Expr, wraps: bool) -> Expr {
        let needed = match wraps && expr.reads_data() || fits(self.range(expr)) {
            true => Type::I32,
            false => Type::I64,
        };
        let mut operand = |place, operand| self.integer(operand, operand_wraps(expr, place, wraps));
        let (ty, kind) = match &expr.kind {
            ExprKind::Int(_) => (needed, expr.kind.clone()),
            ExprKind::Var(_) => (Type::I32, expr.kind.clone()),
            ExprKind::Read(source, at) => return self.read(*source, at, Type::F64),
            ExprKind::Unary(op, a) => {
                let a = operand(0, a);
                let ty = a.ty.max(needed);
                (ty, ExprKind::Unary(*op, convert(a, ty).into()))
            }
            ExprKind::Binary(op, a, b) if a.ty.is_float() => {
                let ty = self.precision_of(&[a, b]);
                let [a, b] = [a, b].map(|operand| self.float(operand, ty).into());
                (Type::I32, ExprKind::Binary(*op, a, b))
            }
            ExprKind::Binary(op, a, b) => {
                let operands = [operand(0, a), operand(1, b)];
                let mut shared = operands.iter().fold(needed, |ty, one| ty.max(one.ty));
                // Generators compare indices by their difference.
                if op.compares()
                    && !expr.reads_data()
                    && !fits(self.range(a).plus(self.range(b).negated()))
                {
                    shared = Type::I64;
                }
                let [a, b] = operands.map(|operand| convert(operand, shared).into());
                let ty = if op.compares() { Type::I32 } else { shared };
                (ty, ExprKind::Binary(*op, a, b))
            }
            ExprKind::Cast(element, a) if a.ty.is_float() => {
                let value = match element.bytes() >= 4 && self.multiplies_whole_numbers(a) {
                    true => self.whole(a),
                    false => self.float(a, self.precision_of(&[a])),
                };
                return store(value, *element);
            }
            ExprKind::Cast(element, a) => {
                return store(operand(0, a), *element);
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => {
                let branches = [operand(1, then), operand(2, otherwise)];
                return self.select(condition, branches);
            }
            ExprKind::Reduce { .. } => {
                return self.reduce(expr, |this, term| {
                    let term = this.integer(term, operand_wraps(expr, 2, wraps));
                    let ty = term.ty.max(needed);
                    convert(term, ty)
                });
            }
            ExprKind::Float(_) => unreachable!("the expression is an integer"),
        };
        Expr { ty, kind }
    }

    /// Whether it is what Python works out in integers, such as `floor(y) * W + floor(x)`, and may well pass 2^24.
    fn multiplies_whole_numbers(&self, expr: &Expr) -> bool {
        fn is_whole(program: &Program, expr: &Expr, multiplies: &mut bool) -> bool {
            match &expr.kind {
                ExprKind::Float(x) => x.fract() == 0.0,
                ExprKind::Cast(_, a) => !a.ty.is_float(),
                ExprKind::Unary(op, _) if op.rounds() => true,
                ExprKind::Read(Source::Temporary(number), _) => {
                    matches!(program.statements[*number].value.kind, ExprKind::Unary(op, _) if op.rounds())
                }
                ExprKind::Binary(op, a, b) if keeps_whole(*op) => {
                    *multiplies |= *op == BinaryOp::Mul;
                    is_whole(program, a, multiplies) && is_whole(program, b, multiplies)
                }
                _ => false,
            }
        }
        let mut multiplies = false;
        is_whole(self.program, expr, &mut multiplies) && multiplies
    }

    /// Such an expression in `f64`. What it rounds keeps its own precision.
    fn whole(&mut self, expr: &Expr) -> Expr {
        match &expr.kind {
            ExprKind::Binary(op, a, b) => Expr {
                ty: Type::F64,
                kind: ExprKind::Binary(*op, self.whole(a).into(), self.whole(b).into()),
            },
            ExprKind::Unary(..) => convert(self.float(expr, self.precision_of(&[expr])), Type::F64),
            _ => self.float(expr, Type::F64),
        }
    }

    /// A float as `ty`, computed in no less.
    fn float(&mut self, expr: &Expr, ty: Type) -> Expr {
        let kind = match &expr.kind {
            ExprKind::Float(_) => expr.kind.clone(),
            ExprKind::Read(source, at) => return convert(self.read(*source, at, ty), ty),
            ExprKind::Cast(element, a) => {
                let a = match a.ty.is_float() {
                    true => self.float(a, ty),
                    false => self.integer(a, false),
                };
                match *element == Element::F32 && ty == Type::F64 {
                    true => ExprKind::Cast(*element, a.into()),
                    false => return convert(a, ty),
                }
            }
            _ if self.precision_of(&[expr]) > ty => {
                return convert(self.float(expr, Type::F64), ty);
            }
            ExprKind::Unary(op, a) => ExprKind::Unary(*op, self.float(a, ty).into()),
            ExprKind::Binary(op, a, b) => {
                ExprKind::Binary(*op, self.float(a, ty).into(), self.float(b, ty).into())
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => {
                let branches = [then, otherwise].map(|branch| self.float(branch, ty));
                return self.select(condition, branches);
            }
            ExprKind::Reduce { .. } => return self.reduce(expr, |this, term| this.float(term, ty)),
            ExprKind::Int(_) | ExprKind::Var(_) => unreachable!("the expression is a float"),
        };
        Expr { ty, kind }
    }

    /// The type in which to combine some floats. Arithmetic on sizes is as exact when they are left
    /// to run time as when it is folded.
    fn precision_of(&self, operands: &[&Expr]) -> Type {
        let of_sizes = || {
            operands.iter().all(|operand| operand.is_fixed_in_a_run())
                && operands.iter().any(|operand| operand.follows_sizes())
        };
        let origin = || operands.iter().map(|operand| self.origin(operand)).max();
        match self.precision == Type::F64 || of_sizes() || origin() == Some(Origin::LargeIntegers) {
            true => Type::F64,
            false => Type::F32,
        }
    }

    fn origin(&self, expr: &Expr) -> Origin {
        self.origin_within(expr, &self.regions()[1])
    }

    fn origin_within(&self, expr: &Expr, region: &Region) -> Origin {
        let ranges = &self.tuned.ranges;
        match &expr.kind {
            _ if !expr.ty.is_float() => match ranges.of(expr, region).absolute().high {
                most if most > EXACT_IN_F32 && !expr.is_fixed_in_a_run() => Origin::LargeIntegers,
                _ => Origin::Constants,
            },
            ExprKind::Read(Source::Array { .. }, _) | ExprKind::Cast(Element::F32, _) => {
                Origin::FloatData
            }
            ExprKind::Read(Source::Temporary(number), _) => self.temporaries[*number].1,
            ExprKind::Read(Source::Table(_), _) => Origin::Constants,
            ExprKind::Reduce { term, .. } => {
                self.origin_within(term, &ranges.inside_loop(expr, region))
            }
            _ => {
                let mut origin = Origin::Constants;
                // A chain is deep on its left, and its last operand mostly settles the matter.
                for operand in Vec::from_iter(expr.operands()).into_iter().rev() {
                    if origin != Origin::FloatData {
                        origin = origin.max(self.origin_within(operand, region));
                    }
                }
                origin
            }
        }
    }

    /// A read in the type of what it reads. Floats in a table have the type `constants`.
    fn read(&mut self, source: Source, at: &[Expr], constants: Type) -> Expr {
        let ty = match source {
            Source::Array { array, .. } => self.program.arrays[array].element.promoted(),
            Source::Temporary(number) => self.temporaries[number].0,
            Source::Table(table) => match &self.program.tables[table].values {
                TableValues::Int(values) if values.iter().all(|n| fits(Interval::point(*n))) => {
                    Type::I32
                }
                TableValues::Int(_) => Type::I64,
                TableValues::Float(_) => constants,
            },
        };
        let at = at.iter().map(|subscript| self.integer(subscript, false));
        Expr {
            ty,
            kind: ExprKind::Read(source, at.collect()),
        }
    }

    fn select(&mut self, condition: &Expr, branches: [Expr; 2]) -> Expr {
        let ty = branches[0].ty.max(branches[1].ty);
        let [then, otherwise] = branches.map(|branch| convert(branch, ty).into());
        let condition = self.integer(condition, false).into();
        Expr {
            ty,
            kind: ExprKind::Select {
                condition,
                then,
                otherwise,
            },
        }
    }

    fn reduce(&mut self, expr: &Expr, narrow: impl FnOnce(&mut Self, &Expr) -> Expr) -> Expr {
        let ExprKind::Reduce {
            reducer,
            variable,
            start,
            end,
            term,
        } = &expr.kind
        else {
            unreachable!("the caller matched a reduction");
        };
        let [start, end] = [start, end].map(|bound| convert(self.integer(bound, false), Type::I32));
        let [any, tuned] = self.regions();
        self.loops.push([
            self.any.ranges.inside_loop(expr, any),
            self.tuned.ranges.inside_loop(expr, tuned),
        ]);
        let term = narrow(self, term);
        self.loops.pop();
        Expr {
            ty: term.ty,
            kind: ExprKind::Reduce {
                reducer: *reducer,
                variable: *variable,
                start: start.into(),
                end: end.into(),
                term: term.into(),
            },
        }
    }
}

/// The number of the first temporary that is read at a subscript of more than 32 bits.
pub fn temporary_out_of_reach(program: &Program, sites: &[Vec<Site>]) -> Option<usize> {
    let regions = reached(&Ranges::new(program), sites, program.steps.unwrap_or(1));
    let mut statements = program.statements.iter().zip(regions);
    statements.position(|(statement, region)| {
        let mut axes = (0..statement.indices.len()).map(Var::Index);
        region.is_some_and(|region| {
            axes.any(|axis| region[axis].absolute().high >= limits::EXTENT.into())
        })
    })
}

fn fits(range: Interval) -> bool {
    range.wrapped_into(Interval::of_type(Type::I32)) == range
}

/// Converts a value to an integer that an array stores, unless it has been.
fn store(expr: Expr, element: Element) -> Expr {
    let ty = element.promoted();
    match expr.kind {
        ExprKind::Cast(done, _) if done == element => expr,
        _ if ty.element() == element => convert(expr, ty),
        _ => Expr {
            ty,
            kind: ExprKind::Cast(element, expr.into()),
        },
    }
}
