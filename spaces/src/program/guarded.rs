//! A loop program that tests each subscript before it uses it, to find data that leads it astray.

use std::sync::Arc;

use super::loops::{Block, Loops, Place, Stmt, Store};
use super::{Array, BinaryOp, Element, Expr, ExprKind, Program, Role, Source, Type};

/// A loop program that stays inside its arrays on any data.
pub struct Guarded {
    /// Its further last array starts as zeros, and gets the first escape: a test's number from 1, and the subscript.
    pub program: Program,
    tests: Vec<Test>,
}

struct Test {
    place: Place,
    /// Such as "subscript 2 of `a`".
    subject: String,
    extent: usize,
}

impl Guarded {
    /// The `i64` in the last array.
    pub const CELLS: usize = 2;

    /// `NAME_guarded`.
    pub fn of(program: &Program) -> Self {
        let mut rewriter = Rewriter {
            program,
            tests: Vec::new(),
        };
        let loops = Loops {
            body: rewriter.block(&program.function().body),
            ..program.function().clone()
        };
        let mut guarded = Program {
            name: format!("{}_guarded", program.name),
            loops: Some(Arc::new(loops)),
            ..program.clone()
        };
        let name = program.free_array_name("escape");
        guarded.arrays.push(Array {
            role: Role::Output,
            ..Array::input(name, Element::I64, vec![Self::CELLS])
        });
        Self {
            program: guarded,
            tests: rewriter.tests,
        }
    }

    /// What the last array says after a run, if a subscript has left its array.
    pub fn escape(&self, [number, value]: [i64; Self::CELLS]) -> Option<String> {
        let test = self.tests.get(usize::try_from(number - 1).ok()?)?;
        let (place, subject, last) = (&test.place, &test.subject, test.extent - 1);
        Some(format!(
            "{place}: {subject} is {value}, outside 0 to {last}"
        ))
    }
}

struct Rewriter<'a> {
    program: &'a Program,
    tests: Vec<Test>,
}

impl Rewriter<'_> {
    fn block(&mut self, block: &[Stmt]) -> Block {
        let mut rewritten = Block::new();
        for statement in block {
            let place = match statement {
                Stmt::For { index, .. } => &self.program.function().indices[*index].place,
                Stmt::While { place, .. } | Stmt::If { place, .. } => place,
                Stmt::Store(store) => &store.place,
            };
            let mut tests = Block::new();
            let guarded = match statement {
                Stmt::For {
                    index,
                    start,
                    end,
                    body,
                } => Stmt::For {
                    index: *index,
                    start: self.value(start, place, &mut tests),
                    end: self.value(end, place, &mut tests),
                    body: self.block(body),
                },
                Stmt::While {
                    condition, body, ..
                } => {
                    let holds = self.value(condition, place, &mut tests);
                    Stmt::While {
                        condition: test(BinaryOp::And, self.is_inside(), holds),
                        body: [self.block(body), tests.clone()].concat(),
                        place: place.clone(),
                    }
                }
                Stmt::If {
                    condition,
                    then,
                    otherwise,
                    ..
                } => Stmt::If {
                    condition: self.value(condition, place, &mut tests),
                    then: self.block(then),
                    otherwise: self.block(otherwise),
                    place: place.clone(),
                },
                Stmt::Store(store) => Stmt::Store(Store {
                    value: self.value(&store.value, place, &mut tests),
                    at: self.subscripts(store.target, &store.at, place, &mut tests),
                    ..store.clone()
                }),
            };
            rewritten.extend(tests);
            // After an escape, limits that come from data may be anything.
            rewritten.push(match &guarded {
                Stmt::For { start, end, .. } if start.reads_data() || end.reads_data() => {
                    branch(self.is_inside(), [vec![guarded], Block::new()], place)
                }
                _ => guarded,
            });
        }
        rewritten
    }

    /// The same with its subscripts clamped. `tests` gains those of the reads that it reaches.
    fn value(&mut self, expr: &Expr, place: &Place, tests: &mut Block) -> Expr {
        if let ExprKind::Read(source, at) = &expr.kind {
            let at = self.subscripts(*source, at, place, tests);
            return typed(expr.ty, ExprKind::Read(*source, at));
        }
        // Which branch of the first operand reaches each of the others.
        let sides: &[usize] = match expr.kind {
            ExprKind::Select { .. } => &[0, 1],
            ExprKind::Binary(BinaryOp::And, ..) => &[0],
            ExprKind::Binary(BinaryOp::Or, ..) => &[1],
            _ => &[],
        };
        let mut branches = [Block::new(), Block::new()];
        let clamped = expr.map(&mut |number, operand| {
            let side = number.checked_sub(1).and_then(|later| sides.get(later));
            let tests = side.map_or(&mut *tests, |side| &mut branches[*side]);
            self.value(operand, place, tests)
        });
        if let Some(first) = clamped.operands().next()
            && branches.iter().any(|branch| !branch.is_empty())
        {
            tests.push(branch(first.clone(), branches, place));
        }
        clamped
    }

    fn subscripts(
        &mut self,
        source: Source,
        at: &[Expr],
        place: &Place,
        tests: &mut Block,
    ) -> Vec<Expr> {
        let extents = self.program.extents(source, at.len());
        let mut clamped = Vec::new();
        for (axis, (subscript, &extent)) in at.iter().zip(&*extents).enumerate() {
            let subscript = self.value(subscript, place, tests);
            let ty = subscript.ty;
            let [first, last] = [0, extent as i64 - 1].map(|end| typed(ty, ExprKind::Int(end)));
            let bounded =
                |op, x: Expr, end: Expr| typed(ty, ExprKind::Binary(op, x.into(), end.into()));
            let inside = bounded(
                BinaryOp::Min,
                bounded(BinaryOp::Max, subscript.clone(), first),
                last,
            );
            self.tests.push(Test {
                place: place.clone(),
                subject: self.program.subscript_name(source, axis, at.len()),
                extent,
            });
            let escapes = test(BinaryOp::Ne, subscript.clone(), inside.clone());
            let noting = self.noting(subscript, place);
            tests.push(branch(escapes, [vec![noting], Block::new()], place));
            clamped.push(inside);
        }
        clamped
    }

    /// Keeps the latest test's number and its subscript, unless an earlier one has failed.
    fn noting(&self, subscript: Expr, place: &Place) -> Stmt {
        let store = |cell, kind| {
            Stmt::Store(Store {
                target: self.record(),
                at: vec![typed(Type::I32, ExprKind::Int(cell))],
                value: typed(Type::I64, kind),
                place: place.clone(),
            })
        };
        let stores = vec![
            store(1, ExprKind::Cast(Element::I64, subscript.into())),
            store(0, ExprKind::Int(self.tests.len() as i64)),
        ];
        branch(self.is_inside(), [stores, Block::new()], place)
    }

    fn record(&self) -> Source {
        let array = self.program.arrays.len();
        Source::Array { array, age: 0 }
    }

    /// Whether no test has failed so far.
    fn is_inside(&self) -> Expr {
        let first = vec![typed(Type::I32, ExprKind::Int(0))];
        let number = typed(Type::I64, ExprKind::Read(self.record(), first));
        test(BinaryOp::Eq, number, typed(Type::I64, ExprKind::Int(0)))
    }
}

fn typed(ty: Type, kind: ExprKind) -> Expr {
    Expr { ty, kind }
}

fn test(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    typed(Type::I32, ExprKind::Binary(op, a.into(), b.into()))
}

fn branch(condition: Expr, [then, otherwise]: [Block; 2], place: &Place) -> Stmt {
    Stmt::If {
        condition,
        then,
        otherwise,
        place: place.clone(),
    }
}
