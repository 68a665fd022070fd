//! Turning `break`, `continue` and `return` into conditions and flags.
//!
//! Until the construct that it leaves is complete, a jump is a store to a table, which no program has.

use crate::lowering::build::{self, and, binary, branch, int, not};
use crate::program::loops::{self, Block, Local, Place, Stmt};
use crate::program::{BinaryOp, Element, Expr, Source};

/// The number of a construct that can be left. An outer one's is lower.
pub type Label = usize;

pub fn jump(label: Label, place: Place) -> Stmt {
    build::store(
        Source::Table(label),
        Vec::new(),
        Element::I32,
        int(0),
        place,
    )
}

fn label_of(statement: &Stmt) -> Option<Label> {
    match statement {
        Stmt::Store(store) if let Source::Table(label) = store.target => Some(label),
        _ => None,
    }
}

pub fn has_jump(block: &[Stmt]) -> bool {
    loops::any(block, &|it| label_of(it).is_some())
}

fn leaves(block: &[Stmt], label: Label) -> bool {
    loops::any(block, &|it| label_of(it) == Some(label))
}

fn always_jumps(block: &[Stmt]) -> bool {
    match block.last() {
        Some(Stmt::If {
            then, otherwise, ..
        }) => always_jumps(then) && always_jumps(otherwise),
        last => last.and_then(label_of).is_some(),
    }
}

/// Removes jumps, and adds the flags that this takes to the locals.
pub struct Structurer<'a> {
    pub locals: &'a mut Vec<Local>,
    pub place: Place,
}

impl Structurer<'_> {
    fn flag(&mut self, name: &str) -> usize {
        self.locals.push(Local {
            name: name.into(),
            element: Element::I32,
            shape: Vec::new(),
        });
        self.locals.len() - 1
    }

    fn set(&self, flag: usize, value: i64) -> Stmt {
        build::store(
            Source::Temporary(flag),
            Vec::new(),
            Element::I32,
            int(value),
            self.place.clone(),
        )
    }

    /// The block, with each jump to its end replaced by `instead`.
    pub fn close(&mut self, mut block: Block, label: Label, instead: &[Stmt]) -> Block {
        let Some(first) = block
            .iter()
            .position(|it| leaves(std::slice::from_ref(it), label))
        else {
            return block;
        };
        let mut rest = block.split_off(first + 1);
        let Some(Stmt::If {
            condition,
            mut then,
            mut otherwise,
            place,
        }) = block.pop()
        else {
            block.extend_from_slice(instead);
            return block;
        };
        match (always_jumps(&then), always_jumps(&otherwise)) {
            (true, _) => otherwise.append(&mut rest),
            (_, true) => then.append(&mut rest),
            _ => {}
        }
        let mut instead_here = instead.to_vec();
        let flag = (!rest.is_empty()).then(|| self.flag("goes_on"));
        block.extend(flag.map(|flag| self.set(flag, 1)));
        instead_here.extend(flag.map(|flag| self.set(flag, 0)));
        let [then, otherwise] = [then, otherwise].map(|it| self.close(it, label, &instead_here));
        block.push(branch(condition, then, otherwise, place.clone()));
        if let Some(flag) = flag {
            block.push(branch(
                is_set(flag),
                self.close(rest, label, instead),
                Vec::new(),
                place,
            ));
        }
        block
    }

    /// Repeats `body` until it jumps to `label`, or further out.
    pub fn repeat(&mut self, mut body: Block, label: Label) -> Block {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for outer in 0..label {
            if leaves(&body, outer) {
                let flag = self.flag("has_returned");
                redirect(
                    &mut body,
                    outer,
                    &[self.set(flag, 1), jump(label, self.place.clone())],
                );
                before.push(self.set(flag, 0));
                after.push(branch(
                    is_set(flag),
                    vec![jump(outer, self.place.clone())],
                    Vec::new(),
                    self.place.clone(),
                ));
            }
        }
        let mut condition = int(1);
        if let Some(Stmt::If {
            condition: stops,
            then,
            otherwise,
            ..
        }) = body.first()
            && matches!(&then[..], [only] if label_of(only) == Some(label))
            && otherwise.is_empty()
        {
            condition = not(stops.clone());
            body.remove(0);
        }
        if leaves(&body, label) {
            let flag = self.flag("repeats");
            before.push(self.set(flag, 1));
            condition = and(is_set(flag), condition);
            body = self.close(body, label, &[self.set(flag, 0)]);
        }
        before.push(Stmt::While {
            condition,
            body,
            place: self.place.clone(),
        });
        before.append(&mut after);
        before
    }
}

fn is_set(flag: usize) -> Expr {
    binary(BinaryOp::Ne, build::scalar(flag, Element::I32), int(0))
}

fn redirect(block: &mut Block, label: Label, instead: &[Stmt]) {
    for mut statement in std::mem::take(block) {
        if label_of(&statement) == Some(label) {
            block.extend_from_slice(instead);
        } else {
            statement
                .blocks_mut()
                .into_iter()
                .for_each(|inner| redirect(inner, label, instead));
            block.push(statement);
        }
    }
}
