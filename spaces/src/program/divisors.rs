//! Proving that no divisor which follows from dynamic sizes is zero.

use super::{BinaryOp, Expr, ExprKind, Program, UnaryOp, Var};

/// How many boxes of sizes one proof may look at.
const MOST_BOXES: usize = 4000;

/// The least and the greatest value.
type Bounds = (f64, f64);

/// Those that depend on dynamic sizes alone, unless a test of the sizes guards them.
pub(crate) fn dynamic_divisors(program: &Program) -> Vec<&Expr> {
    fn visit<'a>(expr: &'a Expr, found: &mut Vec<&'a Expr>) {
        use BinaryOp::{Div, FloorDiv, Mod, Pow};
        match &expr.kind {
            ExprKind::Select { condition, .. } if condition.follows_sizes() => {
                return visit(condition, found);
            }
            ExprKind::Binary(Div | FloorDiv | Mod, _, divisor) if divisor.follows_sizes() => {
                found.push(divisor)
            }
            ExprKind::Binary(Pow, base, exponent)
                if base.follows_sizes()
                    && bounds(exponent, &[]).is_some_and(|(_, most)| most < 0.0) =>
            {
                found.push(base)
            }
            _ => {}
        }
        expr.operands().for_each(|operand| visit(operand, found));
    }
    let mut found = Vec::new();
    let extents = program
        .dynamic
        .iter()
        .flat_map(|dynamic| dynamic.shapes.iter().flatten());
    let values = program.statements.iter().map(|statement| &statement.value);
    values
        .chain(extents)
        .for_each(|expr| visit(expr, &mut found));
    found
}

impl Expr {
    /// Whether it stays off zero for all sizes from `least` to `most`. A sine or the like is taken to.
    pub(crate) fn is_never_zero(&self, least: &[i64], most: &[i64]) -> bool {
        let mut boxes = vec![Vec::from_iter(
            least.iter().copied().zip(most.iter().copied()),
        )];
        let mentioned = self.variables();
        for _ in 0..MOST_BOXES {
            let Some(mut sizes) = boxes.pop() else {
                return true;
            };
            if bounds(self, &sizes).is_none_or(|(low, high)| low > 0.0 || high < 0.0) {
                continue;
            }
            let ratio = |place: &usize| sizes[*place].1 as f64 / sizes[*place].0 as f64;
            let open = (0..sizes.len())
                .filter(|place| mentioned.contains(&Var::Size(*place)) && ratio(place) > 1.0);
            let Some(widest) = open.max_by(|a, b| ratio(a).total_cmp(&ratio(b))) else {
                return false;
            };
            let (low, high) = sizes[widest];
            let middle = (low * high).isqrt();
            sizes[widest] = (middle + 1, high);
            boxes.push(sizes.clone());
            sizes[widest] = (low, middle);
            boxes.push(sizes);
        }
        false
    }
}

fn bounds(expr: &Expr, sizes: &[(i64, i64)]) -> Option<Bounds> {
    let rising =
        |a: &Expr, f: fn(f64) -> f64| bounds(a, sizes).map(|(low, high)| (f(low), f(high)));
    match &expr.kind {
        ExprKind::Int(n) => Some((*n as f64, *n as f64)),
        ExprKind::Float(x) => Some((*x, *x)),
        ExprKind::Var(Var::Size(place)) => sizes
            .get(*place)
            .map(|(low, high)| (*low as f64, *high as f64)),
        ExprKind::Cast(element, a) => rising(
            a,
            if element.is_float() {
                |x| x
            } else {
                f64::trunc
            },
        ),
        ExprKind::Unary(op, a) => match op {
            UnaryOp::Neg => bounds(a, sizes).map(|(low, high)| (-high, -low)),
            UnaryOp::Abs => {
                bounds(a, sizes).map(|(low, high)| (low.max(-high).max(0.0), high.max(-low)))
            }
            UnaryOp::Sqrt => rising(a, |x| x.max(0.0).sqrt()),
            UnaryOp::Log => rising(a, |x| x.max(0.0).ln()),
            UnaryOp::Exp => rising(a, f64::exp),
            UnaryOp::Floor => rising(a, f64::floor),
            UnaryOp::Ceil => rising(a, f64::ceil),
            UnaryOp::Trunc => rising(a, f64::trunc),
            UnaryOp::Round => rising(a, f64::round_ties_even),
            _ => None,
        },
        ExprKind::Binary(op, a, b) => of_two(*op, bounds(a, sizes)?, bounds(b, sizes)?),
        _ => None,
    }
}

fn of_two(op: BinaryOp, a: Bounds, b: Bounds) -> Option<Bounds> {
    let corners = |f: fn(f64, f64) -> f64| {
        let values = [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)];
        values
            .into_iter()
            .map(|x| (x, x))
            .reduce(|x, y| (x.0.min(y.0), x.1.max(y.1)))
    };
    let has_zero = |(low, high): Bounds| low <= 0.0 && high >= 0.0;
    const ANY: Bounds = (f64::NEG_INFINITY, f64::INFINITY);
    match op {
        BinaryOp::Add => corners(|x, y| x + y),
        BinaryOp::Sub => corners(|x, y| x - y),
        BinaryOp::Mul => corners(|x, y| x * y),
        BinaryOp::Min => corners(f64::min),
        BinaryOp::Max => corners(f64::max),
        BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod if has_zero(b) => Some(ANY),
        BinaryOp::Pow if has_zero(a) && b != (0.0, 0.0) => Some(ANY),
        BinaryOp::Div => corners(|x, y| x / y),
        BinaryOp::FloorDiv => corners(|x, y| (x / y).floor()),
        BinaryOp::Mod if b.0 == b.1 && (a.0 / b.0).floor() == (a.1 / b.0).floor() => {
            corners(|x, y| x - y * (x / y).floor())
        }
        BinaryOp::Mod => Some((b.0.min(0.0), b.1.max(0.0))),
        BinaryOp::Pow => corners(f64::powf),
        BinaryOp::Shl => corners(|x, y| x * y.exp2()),
        BinaryOp::Shr => corners(|x, y| (x / y.exp2()).floor()),
        _ => None,
    }
}
