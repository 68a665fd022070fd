//! Recognises periodic axes that are spelt with a remainder, as in `h[(x + 1) % N]`.
//!
//! A remainder hides how near a read is, so it is gathered and no tile can be cut along it.

use std::collections::HashMap;

use spaces::program::{
    BinaryOp, Boundary, Expr, ExprKind, Program, Role, Source, Statement, Type, Var,
};

/// An axis of an array, whatever the age, or of a temporary.
type Axis = (Source, usize);

/// What all the subscripts of an axis have in common.
#[derive(Clone, Default)]
struct Subscripts {
    /// They lie between zero and this.
    limit: Option<ExprKind>,
    /// Whether any is a remainder that goes round from one end to the other.
    wraps: bool,
}

/// The same mathematics, with a periodic boundary in place of each remainder that one can stand for.
pub fn remainders_to_boundaries(program: &Program) -> Program {
    let mut program = program.clone();
    let subscripts = subscripts(&program);
    let mut periods: HashMap<Axis, ExprKind> = HashMap::new();
    for array in 0..program.arrays.len() {
        for axis in 0..program.arrays[array].shape.len() {
            let (key, extent) = (
                (Source::Array { array, age: 0 }, axis),
                extent(&program, array, axis),
            );
            let rule = &mut program.arrays[array].boundary[axis];
            // No read leaves the axis, so its own rule never applies.
            if subscripts
                .get(&key)
                .is_some_and(|all| all.wraps && all.limit.as_ref() == Some(&extent))
            {
                *rule = Boundary::Periodic;
            }
            if *rule == Boundary::Periodic {
                periods.insert(key, extent);
            }
        }
    }
    for (number, statement) in program.statements.iter_mut().enumerate() {
        statement.value = without_remainders(&statement.value, &periods);
        for index in (0..statement.indices.len()).filter(|_| statement.array.is_none()) {
            if let Some(period) = period_of(&statement.value, index, &periods) {
                periods.insert((Source::Temporary(number), index), period);
            }
        }
    }
    program
}

/// Works back from the arrays, since a temporary's indices lie where its readers' subscripts do.
fn subscripts(program: &Program) -> HashMap<Axis, Subscripts> {
    let mut found: HashMap<Axis, Subscripts> = HashMap::new();
    for (number, statement) in program.statements.iter().enumerate().rev() {
        let index = |index| match statement.array {
            Some(_) => Subscripts {
                limit: index_limit(program, statement, index),
                wraps: false,
            },
            None => found
                .get(&(Source::Temporary(number), index))
                .cloned()
                .unwrap_or_default(),
        };
        let indices = Vec::from_iter((0..statement.indices.len()).map(index));
        for (axis, subscript) in reads(&statement.value) {
            let own = match &subscript.kind {
                ExprKind::Var(Var::Index(index)) => indices[*index].clone(),
                ExprKind::Binary(BinaryOp::Mod, sum, period) => Subscripts {
                    limit: Some(period.kind.clone()),
                    wraps: Shift::of(sum, &period.kind).is_some(),
                },
                ExprKind::Int(at) if is_inside(program, axis, *at) => continue,
                _ => Subscripts::default(),
            };
            let all = found.entry(axis).or_insert_with(|| own.clone());
            all.wraps |= own.wraps;
            all.limit
                .take_if(|limit| Some(&*limit) != own.limit.as_ref());
        }
    }
    found
}

fn without_remainders(expr: &Expr, periods: &HashMap<Axis, ExprKind>) -> Expr {
    expr.map(&mut |axis, operand| {
        if let (ExprKind::Read(source, _), ExprKind::Binary(BinaryOp::Mod, sum, period)) =
            (&expr.kind, &operand.kind)
            && periods.get(&axis_of(*source, axis)) == Some(&period.kind)
            && let Some(shift) = Shift::of(sum, &period.kind)
        {
            return shift.expr();
        }
        without_remainders(operand, periods)
    })
}

/// A value repeats along an index that it uses only to read periodic axes of one length.
fn period_of(value: &Expr, index: usize, periods: &HashMap<Axis, ExprKind>) -> Option<ExprKind> {
    let along = Vec::from_iter(reads(value).into_iter().filter_map(|(axis, subscript)| {
        let period = periods.get(&axis)?;
        (Shift::of(subscript, period)?.index == index).then_some(period)
    }));
    let mentions = value
        .variables()
        .into_iter()
        .filter(|var| *var == Var::Index(index))
        .count();
    let period = *along.first()?;
    (mentions == along.len() && along.iter().all(|other| *other == period)).then(|| period.clone())
}

/// An index moved a little way, give or take whole periods.
struct Shift {
    index: usize,
    constant: i64,
    /// Variables of reductions and entries of constant lists, each added or subtracted.
    offsets: Vec<(BinaryOp, Expr)>,
}

impl Shift {
    fn of(sum: &Expr, period: &ExprKind) -> Option<Self> {
        let (mut index, mut constant, mut offsets) = (None, 0_i64, Vec::new());
        let mut terms = vec![(1, sum)];
        while let Some((sign, term)) = terms.pop() {
            match &term.kind {
                _ if term.ty != Type::I32 || term.reads_data() => return None,
                kind if kind == period => {}
                ExprKind::Int(value) => constant += sign * value,
                ExprKind::Var(Var::Index(own)) if sign == 1 && index.is_none() => {
                    index = Some(*own)
                }
                ExprKind::Binary(BinaryOp::Add, a, b) => terms.extend([(sign, &**a), (sign, &**b)]),
                ExprKind::Binary(BinaryOp::Sub, a, b) => {
                    terms.extend([(sign, &**a), (-sign, &**b)])
                }
                ExprKind::Var(Var::Reduction(_)) | ExprKind::Read(Source::Table(_), _) => {
                    offsets.push((
                        if sign == 1 {
                            BinaryOp::Add
                        } else {
                            BinaryOp::Sub
                        },
                        term.clone(),
                    ));
                }
                _ => return None,
            }
        }
        if let ExprKind::Int(period @ 1..) = *period {
            constant = (constant + period / 2).rem_euclid(period) - period / 2;
        }
        Some(Self {
            index: index?,
            constant,
            offsets,
        })
    }

    fn expr(self) -> Expr {
        let integer = |kind| Expr {
            ty: Type::I32,
            kind,
        };
        let constant = (BinaryOp::Add, integer(ExprKind::Int(self.constant)));
        let join = |sum, (op, term)| integer(ExprKind::Binary(op, Box::new(sum), Box::new(term)));
        let index = integer(ExprKind::Var(Var::Index(self.index)));
        self.offsets.into_iter().chain([constant]).fold(index, join)
    }
}

/// Every subscript in `value`, with the axis that it selects along.
fn reads(value: &Expr) -> Vec<(Axis, &Expr)> {
    let mut found = Vec::new();
    value.walk(&mut |expr| {
        if let ExprKind::Read(source, at) = &expr.kind {
            found.extend(
                at.iter()
                    .enumerate()
                    .map(|(axis, x)| (axis_of(*source, axis), x)),
            );
        }
    });
    found
}

fn axis_of(source: Source, axis: usize) -> Axis {
    match source {
        Source::Array { array, .. } => (Source::Array { array, age: 0 }, axis),
        other => (other, axis),
    }
}

fn extent(program: &Program, array: usize, axis: usize) -> ExprKind {
    super::short_axes::extent(program, array, axis).kind
}

fn index_limit(program: &Program, statement: &Statement, index: usize) -> Option<ExprKind> {
    let array = statement.array?;
    let is_after_time =
        matches!(program.arrays[array].role, Role::Recording { time_axis } if time_axis <= index);
    Some(extent(program, array, index + usize::from(is_after_time)))
}

fn is_inside(program: &Program, axis: Axis, at: i64) -> bool {
    let (Source::Array { array, .. }, axis) = axis else {
        return at == 0;
    };
    at == 0
        || matches!(extent(program, array, axis), ExprKind::Int(extent) if (0..extent).contains(&at))
}
