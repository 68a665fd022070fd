//! Arrays as views of buffers.

use itertools::Itertools;

use super::code::UNNAMED;
use super::simplify::simplified;
use super::{Code, DType, Kind, Scalar};
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::ranges::Linear;
use crate::program::walk::rewritten;
use crate::program::{BinaryOp, Expr, ExprKind, Source, Type, Var};
use crate::{Error, limits};

/// Memory, as one of NumPy's arrays owns it.
#[derive(Clone)]
pub struct Buffer {
    /// The real cells, and any imaginary ones. If those are the same, a last axis tells them apart.
    pub parts: Vec<Source>,
    /// Where an extent varies, its greatest value.
    pub shape: Vec<usize>,
    pub layout: Layout,
}

/// How NumPy would have laid a buffer out, which decides whether a `reshape` of it is a view. Ours is always C's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layout {
    C,
    /// Contiguous, with its axes in any order, as is what is computed from a transpose.
    Permuted,
    /// It stands for a view with any strides.
    Unknown,
}

impl Buffer {
    fn is_in_order(&self) -> bool {
        self.layout == Layout::C || self.layout == Layout::Permuted && self.shape.len() < 2
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub buffer: usize,
    pub dtype: DType,
    /// Steady `I32`, none of which is negative.
    pub shape: Vec<Expr>,
    /// The buffer's subscripts, in which a [`hole`] stands for each of the view's own.
    pub at: Vec<Expr>,
    /// Which of the buffer's parts comes first: 1 for the view `.imag`.
    pub part: usize,
    pub is_read_only: bool,
}

/// A loop program has no reduction variables, so they are free for this.
pub fn hole(axis: usize) -> Expr {
    Expr {
        ty: Type::I32,
        kind: ExprKind::Var(Var::Reduction(axis)),
    }
}

pub fn holes(rank: usize) -> Vec<Expr> {
    (0..rank).map(hole).collect()
}

pub fn filled(expr: &Expr, at: &[Expr]) -> Expr {
    rewritten(expr, &mut |part| match part.as_var() {
        Some(Var::Reduction(axis)) => at[axis].clone(),
        _ => part,
    })
}

pub fn is_one(extent: &Expr) -> bool {
    extent.as_int() == Some(1)
}

pub fn fixed(shape: &[Expr]) -> Option<Vec<i64>> {
    shape.iter().map(Expr::as_int).collect()
}

/// As Python prints a shape.
pub fn spelt(shape: &[Expr]) -> String {
    let mut extents = shape
        .iter()
        .map(|it| it.as_int().map_or("?".into(), |n| n.to_string()));
    format!(
        "({}{})",
        extents.join(", "),
        if shape.len() == 1 { "," } else { "" }
    )
}

/// A cell's place in C's order.
fn position(at: &[Expr], shape: &[i64]) -> Expr {
    let step = |sum, (at, extent): (&Expr, &i64)| {
        build::wide(
            BinaryOp::Add,
            build::wide(BinaryOp::Mul, sum, int(*extent)),
            at.clone(),
        )
    };
    at.iter().zip(shape).fold(int(0), step)
}

impl Array {
    /// New memory, with nothing in it yet. Axes of one cell take none.
    pub fn empty(code: &mut Code, dtype: DType, shape: &[Expr]) -> Result<Self> {
        if shape.len() > limits::RANK {
            return Err(Error::new(format!(
                "an array has at most {} axes",
                limits::RANK
            )));
        }
        let axes = Vec::from_iter((0..shape.len()).filter(|axis| !is_one(&shape[*axis])));
        let room = |axis: &usize| code.ranges().of(&shape[*axis]).high.max(1) as usize;
        let room = Vec::from_iter(axes.iter().map(room));
        let parts = (0..=usize::from(dtype.kind() == Kind::Complex))
            .map(|_| code.local(UNNAMED, dtype.element(), room.clone()));
        let parts = parts.collect();
        let at = axes.into_iter().map(hole).collect();
        Ok(Self::over(
            code,
            Buffer {
                parts,
                shape: room,
                layout: Layout::C,
            },
            dtype,
            shape.into(),
            at,
        ))
    }

    /// The caller's, with the parts of a complex number side by side. An axis of no cells gets one.
    pub fn external(code: &mut Code, name: &str, dtype: DType, extents: &[usize]) -> Self {
        let shape = Vec::from_iter(extents.iter().map(|extent| (*extent).max(1)));
        let count = 1 + usize::from(dtype.kind() == Kind::Complex);
        let source = code.array(
            name,
            dtype.element(),
            [&shape[..], &[2][..count - 1]].concat(),
        );
        let buffer = Buffer {
            parts: vec![source; count],
            shape,
            layout: Layout::C,
        };
        let shape = extents.iter().map(|extent| int(*extent as i64)).collect();
        Self::over(code, buffer, dtype, shape, holes(extents.len()))
    }

    fn over(
        code: &mut Code,
        buffer: Buffer,
        dtype: DType,
        shape: Vec<Expr>,
        at: Vec<Expr>,
    ) -> Self {
        if dtype == DType::Bool {
            code.bounds
                .cells
                .insert(buffer.parts[0], Interval::new(0, 1));
        }
        code.buffers.push(buffer);
        Self {
            buffer: code.buffers.len() - 1,
            dtype,
            shape,
            at,
            part: 0,
            is_read_only: false,
        }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn size(&self, code: &Code) -> Expr {
        self.shape
            .iter()
            .fold(int(1), |size, extent| code.multiply(&size, extent))
    }

    /// Another view, whose cell has these subscripts in this one.
    pub fn through(&self, shape: Vec<Expr>, at: &[Expr]) -> Self {
        let at = self.at.iter().map(|it| filled(it, at)).collect();
        Self {
            shape,
            at,
            ..self.clone()
        }
    }

    /// Where each part of a cell is.
    fn places(&self, code: &Code, at: &[Expr]) -> Vec<(Source, Vec<Expr>)> {
        let at = self.at.iter().map(|it| simplified(code, &filled(it, at)));
        let (at, parts) = (Vec::from_iter(at), &code.buffers[self.buffer].parts);
        let is_interleaved = matches!(parts[..], [a, b] if a == b);
        let count = 1 + usize::from(self.dtype.kind() == Kind::Complex);
        let place = |part: usize| {
            let last = is_interleaved.then(|| int(part as i64));
            (parts[part], at.iter().cloned().chain(last).collect())
        };
        (self.part..self.part + count).map(place).collect()
    }

    /// What a cell holds when the expression is computed.
    pub fn cell(&self, code: &mut Code, at: &[Expr]) -> Result<Scalar> {
        code.aliases.read(self.buffer)?;
        Ok(self.peek(code, at))
    }

    /// The same, without counting as a use.
    pub fn peek(&self, code: &Code, at: &[Expr]) -> Scalar {
        let table = code.known.constants.get(&self.buffer);
        let parts = self
            .places(code, at)
            .into_iter()
            .map(|(source, at)| match table {
                Some(table) => {
                    let (entry, element) = (code.read(*table, at), self.dtype.element());
                    simplified(code, &build::cast(element, entry))
                }
                None => code.read(source, at),
            });
        let mut parts = Vec::from_iter(parts);
        if self.dtype == DType::Bool {
            parts[0] = code.compare(BinaryOp::Ne, &parts[0], &int(0));
        }
        Scalar {
            typing: self.dtype.strong(),
            parts,
        }
    }

    /// `value` has the array's type. [`Self::change`] comes first, unless the array is new.
    pub fn put(&self, code: &mut Code, at: &[Expr], value: Scalar) {
        // The second part may be computed from the first's old value.
        let own = &code.buffers[self.buffer].parts;
        let reads_itself =
            |it: &Expr| build::reads(it, &|source| source == own[0]) && self.is_mixed(code, it);
        let value = match value.parts.get(1).is_some_and(reads_itself) {
            true => value.steady(code),
            false => value,
        };
        for ((source, at), part) in self.places(code, at).into_iter().zip(value.parts) {
            code.store(source, at, part);
        }
    }

    /// Whether an expression may read the buffer's real parts.
    fn is_mixed(&self, code: &Code, expr: &Expr) -> bool {
        let (parts, mut found) = (&code.buffers[self.buffer].parts, false);
        expr.walk(&mut |part| {
            found |= matches!(&part.kind, ExprKind::Read(source, at)
                if *source == parts[0] && (parts[0] != parts[1] || at.last() != Some(&int(1))));
        });
        found
    }

    /// Announces stores to it.
    pub fn change(&self, code: &mut Code) -> Result<()> {
        if self.is_read_only || self.buffer < code.frozen && !code.aliases.is_argument(self.buffer)
        {
            return Err(Error::new(
                "this array is read-only here: it is broadcast, or belongs to the module",
            )
            .with_help("change a `.copy()`, or pass the array as an argument"));
        }
        let sources = code.buffers[self.buffer].parts.iter().copied().collect();
        code.known.changed(self.buffer, &sources);
        code.aliases.store(self.buffer)
    }

    /// `axes` is a permutation.
    pub fn transposed(&self, axes: &[usize]) -> Self {
        let mut at = holes(self.rank());
        axes.iter()
            .enumerate()
            .for_each(|(new, old)| at[*old] = hole(new));
        self.through(
            axes.iter().map(|axis| self.shape[*axis].clone()).collect(),
            &at,
        )
    }

    /// Its subscripts for a cell of a shape that it is broadcast to.
    pub fn broadcast_at(&self, at: &[Expr]) -> Vec<Expr> {
        let own = self.shape.iter().zip(&at[at.len() - self.rank()..]);
        own.map(|(extent, at)| if is_one(extent) { int(0) } else { at.clone() })
            .collect()
    }

    /// That of an array that NumPy computes from it.
    pub fn passed_layout(&self, code: &Code) -> Layout {
        let axes = self
            .at
            .iter()
            .flat_map(Expr::variables)
            .filter(|it| matches!(it, Var::Reduction(_)));
        match code.buffers[self.buffer].is_in_order() && axes.dedup().is_sorted() {
            true => Layout::C,
            false => Layout::Permuted,
        }
    }

    /// In cells. `None` unless each axis has one.
    fn strides(&self, code: &Code) -> Option<Vec<i64>> {
        let room = Vec::from_iter(code.buffers[self.buffer].shape.iter().map(|it| *it as i64));
        let mut strides = vec![0; self.rank()];
        for (atom, factor) in Linear::of(&position(&self.at, &room)).terms {
            match atom.as_var() {
                Some(Var::Reduction(axis)) => strides[axis] = factor,
                _ if atom
                    .variables()
                    .iter()
                    .any(|it| matches!(it, Var::Reduction(_))) =>
                {
                    return None;
                }
                _ => {}
            }
        }
        Some(strides)
    }

    /// Whether its cells follow one another in C's order. `None` if that is not known.
    pub fn is_contiguous(&self, code: &Code) -> Option<bool> {
        let buffer = &code.buffers[self.buffer];
        let (strides, mut next) = (self.strides(code)?, Some(1));
        let is_part = buffer.parts.len() > 1 && self.dtype.kind() != Kind::Complex;
        let long = self
            .shape
            .iter()
            .zip(strides)
            .rev()
            .filter(|it| !is_one(it.0));
        if !buffer.is_in_order() {
            return None;
        }
        for (extent, stride) in long {
            if stride != next? || is_part {
                // An extent that varies may be 1, and its stride then does not count.
                return extent.as_int().map(|_| false);
            }
            next = extent.as_int().and_then(|it| it.checked_mul(stride));
        }
        Some(true)
    }

    /// The same cells in C's order, in a shape of the same size, and whether NumPy too would make that a view.
    pub fn reshaped(&self, code: &Code, shape: &[Expr]) -> Result<(Self, Option<bool>)> {
        let long =
            |shape: &[Expr]| Vec::from_iter((0..shape.len()).filter(|axis| !is_one(&shape[*axis])));
        let (old, new) = (long(&self.shape), long(shape));
        let mut at = vec![int(0); self.rank()];
        if old
            .iter()
            .map(|it| &self.shape[*it])
            .eq(new.iter().map(|it| &shape[*it]))
        {
            old.iter()
                .zip(new)
                .for_each(|(old, new)| at[*old] = hole(new));
            return Ok((self.through(shape.into(), &at), Some(true)));
        }
        let (from, to) = fixed(&self.shape).zip(fixed(shape)).ok_or_else(|| {
            Error::new("axes whose extents vary at run time cannot be split or merged")
        })?;
        if from.contains(&0) {
            return Ok((self.through(shape.into(), &at), Some(true)));
        }
        let (strides, mut is_view, mut is_split) = (self.strides(code), true, true);
        // Each group of old axes has as many cells as its group of new ones.
        let (mut old, mut new) = (&old[..], &new[..]);
        while !old.is_empty() {
            let cells =
                |axes: &[usize], shape: &[i64]| axes.iter().map(|it| shape[*it]).product::<i64>();
            let mut counts = (1..=old.len()).cartesian_product(1..=new.len());
            let (a, b) = counts
                .find(|(a, b)| cells(&old[..*a], &from) == cells(&new[..*b], &to))
                .expect("the sizes are equal");
            let (own, extents): (Vec<_>, Vec<_>) =
                new[..b].iter().map(|it| (hole(*it), to[*it])).unzip();
            let mut rest = position(&own, &extents);
            for (place, axis) in old[..a].iter().enumerate() {
                let inner = int(cells(&old[place + 1..a], &from));
                let subscript = match place + 1 == a {
                    true => rest.clone(),
                    false => build::wide(BinaryOp::FloorDiv, rest.clone(), inner.clone()),
                };
                rest = build::wide(
                    BinaryOp::Sub,
                    rest,
                    build::wide(BinaryOp::Mul, subscript.clone(), inner),
                );
                at[*axis] = subscript;
            }
            let follows = |pair: &[usize]| {
                strides
                    .as_ref()
                    .is_some_and(|it| Some(it[pair[0]]) == it[pair[1]].checked_mul(from[pair[1]]))
            };
            // Splitting one axis is a view however the cells lie.
            is_split &= a == 1;
            is_view &= old[..a].windows(2).all(follows);
            (old, new) = (&old[a..], &new[b..]);
        }
        let view = self.through(shape.into(), &at);
        if view.at.iter().map(build::size).sum::<usize>() > limits::HEIGHT * 16 {
            return Err(Error::new("this view has been reshaped too often")
                .with_help("take a `.copy()` in between"));
        }
        let is_known = strides.is_some() && code.buffers[self.buffer].is_in_order();
        Ok((view, (is_known || is_split).then_some(is_view)))
    }
}
