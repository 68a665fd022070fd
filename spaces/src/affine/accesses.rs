//! Where a loop program reads and writes, in affine terms wherever it has them.

use super::{Affine, Operator, Symbol, System, Update};
use crate::program::loops::{Place, Stmt};
use crate::program::{BinaryOp, Expr, ExprKind, Program, Source, UnaryOp, Var};

/// Of the convex parts that tests cut a context into. Past this, a test is taken to go either way.
const MOST_PARTS: usize = 8;
/// An expression with a larger number does not count as affine.
const LARGEST: u64 = 1 << 48;

/// The values of the indices with which a statement is reached.
#[derive(Clone, Debug)]
pub struct Context {
    /// It is their union.
    pub parts: Vec<System>,
    /// Whether it is reached with every one of them.
    pub is_exact: bool,
    /// Of the loops around it that were read, outermost first.
    pub indices: Vec<Symbol>,
}

impl Default for Context {
    fn default() -> Self {
        System::default().into()
    }
}

impl From<System> for Context {
    fn from(system: System) -> Self {
        Self {
            parts: vec![system],
            is_exact: true,
            indices: Vec::new(),
        }
    }
}

impl Context {
    fn require(&mut self, constraint: Affine) {
        for part in &mut self.parts {
            part.require(constraint.clone());
        }
    }

    fn loosened(self) -> Self {
        Self {
            is_exact: false,
            ..self
        }
    }
}

/// What an access does to its cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Effect {
    Read,
    Write,
    /// Reads and writes it, as an [`Update`].
    Update(Operator),
}

/// One read or store in the text.
#[derive(Clone, Debug)]
pub struct Access {
    /// What it is in.
    pub source: Source,
    /// `None` for a subscript that is not affine.
    pub at: Vec<Option<Affine>>,
    /// What it does there.
    pub effect: Effect,
    /// When it is made. This also defines the quotients in its subscripts.
    pub context: Context,
    /// Of its statement.
    pub place: Place,
}

/// Turns expressions into affine ones. A quotient by a constant gets a symbol of its own.
pub struct Reader<'a> {
    program: &'a Program,
    /// Whether an expression has one value throughout what is being read.
    is_invariant: &'a dyn Fn(&Expr) -> bool,
    /// The invariant expressions that are not affine, each with the symbol that stands for it.
    pub parameters: Vec<(Expr, Symbol)>,
    /// The first that is still unused.
    pub next_symbol: Symbol,
}

impl<'a> Reader<'a> {
    /// One whose symbols follow the indices'.
    pub fn new(program: &'a Program, is_invariant: &'a dyn Fn(&Expr) -> bool) -> Self {
        Self {
            program,
            is_invariant,
            parameters: Vec::new(),
            next_symbol: program.function().indices.len(),
        }
    }

    fn fresh(&mut self) -> Symbol {
        self.next_symbol += 1;
        self.next_symbol - 1
    }

    /// Whether a symbol is a loop's index.
    pub fn is_index(&self, symbol: Symbol) -> bool {
        symbol < self.program.function().indices.len()
    }

    /// A parameter for the value that an expression has at first. It is not taken for later values of the same text.
    pub fn opaque(&mut self, expr: &Expr) -> Affine {
        let symbol = self.fresh();
        self.parameters.push((expr.clone(), symbol));
        Affine::of(symbol)
    }

    fn parameter(&mut self, invariant: &Expr) -> Affine {
        match self.parameters.iter().find(|known| known.0 == *invariant) {
            Some(known) => Affine::of(known.1),
            None => self.opaque(invariant),
        }
    }

    /// An integer, if it is affine. The context gains the definitions of its quotients.
    pub fn affine(&mut self, expr: &Expr, context: &mut Context) -> Option<Affine> {
        use BinaryOp::*;
        if expr.ty.is_float() {
            return None;
        }
        let sum = match &expr.kind {
            ExprKind::Int(value) => Some(Affine::from(*value)),
            ExprKind::Var(Var::Index(index)) => Some(Affine::of(*index)),
            ExprKind::Unary(UnaryOp::Neg, x) => self.affine(x, context).map(|x| -x),
            ExprKind::Binary(op @ (Add | Sub | Mul), a, b) => {
                let operands = self.affine(a, context).zip(self.affine(b, context));
                operands.and_then(|(a, b)| match op {
                    Add => Some(a + b),
                    Sub => Some(a - b),
                    _ => product(a, b),
                })
            }
            ExprKind::Cast(element, x) => self.affine(x, context).filter(|value| {
                let kept = element.integer_range();
                let fits = |part: &System| {
                    let mut ends = part.range(value).into_iter();
                    ends.all(|end| end.is_some_and(|end| kept.contains(&end)))
                };
                *element == expr.ty.element() && x.ty <= expr.ty || context.parts.iter().all(fits)
            }),
            ExprKind::Binary(op, a, b) => self.divided(*op, a, b, context),
            _ => None,
        };
        sum.filter(|sum| sum.magnitude() < LARGEST)
            .or_else(|| (self.is_invariant)(expr).then(|| self.parameter(expr)))
    }

    fn divided(
        &mut self,
        op: BinaryOp,
        a: &Expr,
        b: &Expr,
        context: &mut Context,
    ) -> Option<Affine> {
        let (divisor, is_remainder) = match (op, b.as_int().filter(|b| *b < 1 << 31)?) {
            (BinaryOp::FloorDiv, divisor @ 1..) => (divisor, false),
            (BinaryOp::Mod, divisor @ 1..) => (divisor, true),
            (BinaryOp::Shr, count @ 0..31) => (1 << count, false),
            (BinaryOp::BitAnd, mask @ 0..) if mask & (mask + 1) == 0 => (mask + 1, true),
            _ => return None,
        };
        // A hash wraps on purpose.
        let fits = |dividend: &Affine| dividend.magnitude() < 1 << 16;
        let dividend = self.affine(a, context).filter(|dividend| {
            let is_small = |end: Option<i64>| end.is_some_and(|end| end.abs() < 1 << 31);
            let mut parts = context.parts.iter();
            fits(dividend) || parts.all(|part| part.range(dividend).into_iter().all(is_small))
        })?;
        let quotient = match (self.is_invariant)(a) {
            true => {
                let divisor = Expr {
                    ty: a.ty,
                    kind: ExprKind::Int(divisor),
                };
                self.parameter(&Expr {
                    ty: a.ty,
                    kind: ExprKind::Binary(BinaryOp::FloorDiv, a.clone().into(), divisor.into()),
                })
            }
            false => Affine::of(self.fresh()),
        };
        let remainder = dividend - quotient.clone() * divisor;
        context.require(remainder.clone());
        context.require(-remainder.clone() + (divisor - 1));
        Some(if is_remainder { remainder } else { quotient })
    }

    /// The part of a context in which a condition holds, or fails.
    pub fn assuming(&mut self, mut context: Context, condition: &Expr, holds: bool) -> Context {
        use BinaryOp::*;
        let halves = match &condition.kind {
            ExprKind::Int(value) if (*value != 0) == holds => return context,
            ExprKind::Int(_) => Vec::new(),
            ExprKind::Unary(UnaryOp::Not, x) => return self.assuming(context, x, !holds),
            ExprKind::Binary(op @ (And | Or), a, b) => {
                let undecided = self.assuming(context.clone(), a, *op == And);
                let second = self.assuming(undecided, b, holds);
                if (*op == And) == holds {
                    return second;
                }
                vec![self.assuming(context.clone(), a, holds), second]
            }
            ExprKind::Binary(op, a, b) if op.compares() => {
                let operands = self.affine(a, &mut context);
                let Some((a, b)) = operands.zip(self.affine(b, &mut context)) else {
                    return context.loosened();
                };
                let (more, less) = (a.clone() - b.clone(), b - a);
                let cases = match (op, holds) {
                    (Eq, true) | (Ne, false) => vec![vec![more, less]],
                    (Eq | Ne, _) => vec![vec![more - 1], vec![less - 1]],
                    (Ge, true) | (Lt, false) => vec![vec![more]],
                    (Gt, true) | (Le, false) => vec![vec![more - 1]],
                    (Le, true) | (Gt, false) => vec![vec![less]],
                    _ => vec![vec![less - 1]],
                };
                let narrowed = |case: Vec<Affine>| {
                    let mut half = context.clone();
                    case.into_iter().for_each(|one| half.require(one));
                    half
                };
                cases.into_iter().map(narrowed).collect()
            }
            _ => return context.loosened(),
        };
        let is_exact = context.is_exact && halves.iter().all(|half| half.is_exact);
        let mut parts = Vec::from_iter(halves.into_iter().flat_map(|half| half.parts));
        parts.retain(|part| !part.is_empty());
        match parts.len() <= MOST_PARTS {
            true => Context {
                parts,
                is_exact,
                ..context
            },
            false => context.loosened(),
        }
    }

    /// The context of a loop's body.
    pub fn inside(&mut self, mut context: Context, index: Symbol, limits: [&Expr; 2]) -> Context {
        context.indices.push(index);
        for (limit, joins) in limits.into_iter().zip([BinaryOp::Max, BinaryOp::Min]) {
            for bound in bounds(limit, joins) {
                // A strided loop's count of rounds needs no symbol.
                if let ExprKind::Binary(BinaryOp::FloorDiv, dividend, divisor) = &bound.kind
                    && let Some(divisor @ 1..1024) =
                        divisor.as_int().filter(|_| joins == BinaryOp::Min)
                    && let Some(dividend) = self.affine(dividend, &mut context)
                {
                    context.require(dividend - (Affine::of(index) + 1) * divisor);
                    continue;
                }
                match (self.affine(bound, &mut context), joins) {
                    (Some(start), BinaryOp::Max) => context.require(Affine::of(index) - start),
                    (Some(end), _) => context.require(end - Affine::of(index) - 1),
                    (None, _) => context.is_exact = false,
                }
            }
        }
        context
    }

    /// Those of some statements, in the order of the text. A store follows its reads.
    pub fn accesses(&mut self, block: &[Stmt], context: &Context) -> Vec<Access> {
        let mut found = Vec::new();
        for statement in block {
            match statement {
                Stmt::For {
                    index,
                    start,
                    end,
                    body,
                } => {
                    for limit in [start, end] {
                        self.reads(
                            limit,
                            context,
                            &self.program.function().indices[*index].place,
                            &mut found,
                        );
                    }
                    let inner = self.inside(context.clone(), *index, [start, end]);
                    found.extend(self.accesses(body, &inner));
                }
                Stmt::While {
                    condition,
                    body,
                    place,
                } => {
                    self.reads(condition, context, place, &mut found);
                    found.extend(self.accesses(body, &context.clone().loosened()));
                }
                Stmt::If {
                    condition,
                    then,
                    otherwise,
                    place,
                } => {
                    self.reads(condition, context, place, &mut found);
                    for (branch, holds) in [(then, true), (otherwise, false)] {
                        let inner = self.assuming(context.clone(), condition, holds);
                        found.extend(self.accesses(branch, &inner));
                    }
                }
                Stmt::Store(store) => {
                    let update = Update::of(self.program, store);
                    let value = update.as_ref().map_or(&store.value, |update| &update.term);
                    for expr in store.at.iter().chain([value]) {
                        self.reads(expr, context, &store.place, &mut found);
                    }
                    let effect = update.map_or(Effect::Write, |it| Effect::Update(it.operator));
                    found.push(self.access(store.target, &store.at, effect, context, &store.place));
                }
            }
        }
        found
    }

    fn reads(&mut self, expr: &Expr, context: &Context, place: &Place, found: &mut Vec<Access>) {
        let (condition, branches) = match &expr.kind {
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => (condition, vec![(then, true), (otherwise, false)]),
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                (a, vec![(b, *op == BinaryOp::And)])
            }
            kind => {
                for operand in expr.operands() {
                    self.reads(operand, context, place, found);
                }
                if let ExprKind::Read(source, at) = kind {
                    found.push(self.access(*source, at, Effect::Read, context, place));
                }
                return;
            }
        };
        self.reads(condition, context, place, found);
        for (branch, holds) in branches {
            let inner = self.assuming(context.clone(), condition, holds);
            self.reads(branch, &inner, place, found);
        }
    }

    fn access(
        &mut self,
        source: Source,
        at: &[Expr],
        effect: Effect,
        context: &Context,
        place: &Place,
    ) -> Access {
        let mut context = context.clone();
        Access {
            at: at.iter().map(|x| self.affine(x, &mut context)).collect(),
            place: place.clone(),
            source,
            effect,
            context,
        }
    }
}

fn product(a: Affine, b: Affine) -> Option<Affine> {
    a.magnitude()
        .checked_mul(b.magnitude())
        .filter(|size| *size < LARGEST)?;
    match (a.as_constant(), b.as_constant()) {
        (Some(factor), _) => Some(b * factor),
        (_, factor) => Some(a * factor?),
    }
}

/// The limits of which a limit is the greatest, or the least, however C spells that.
fn bounds(limit: &Expr, joins: BinaryOp) -> Vec<&Expr> {
    use BinaryOp::*;
    let (a, b) = match &limit.kind {
        ExprKind::Binary(op, a, b) if *op == joins => (a, b),
        ExprKind::Select {
            condition,
            then,
            otherwise,
        } => match &condition.kind {
            ExprKind::Binary(op @ (Lt | Le | Gt | Ge), a, b) => {
                let first_wins = matches!(op, Gt | Ge) == (joins == Max);
                match (then, otherwise) == if first_wins { (a, b) } else { (b, a) } {
                    true => (a, b),
                    false => return vec![limit],
                }
            }
            _ => return vec![limit],
        },
        _ => return vec![limit],
    };
    [bounds(a, joins), bounds(b, joins)].concat()
}
