//! Subscripts of any kind, and above all those that are arrays: gathers, scatters and masks.

use super::elementwise::{self, broadcast, copy, fitted, formula, scattered, stored_as, tabulate};
use super::known::Selection;
use super::reduce::Reduction;
use super::subscript::{self, Item, cell_of, confined, require_inside, spelt_out};
use super::ufunc::Ufunc;
use super::view::{Layout, holes};
use super::{Array, Code, DType, Operand, Scalar};
use crate::Error;
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::program::{BinaryOp, Element, Expr, Type};

/// The cells that some subscripts pick, of which one at least is an array.
struct Gather {
    /// With the slices applied.
    view: Array,
    /// Axes of the view, each with its subscripts.
    picks: Vec<(usize, Operand)>,
    /// The result's, in which the subscripts' own shape starts at `first` and has `rank` axes.
    shape: Vec<Expr>,
    first: usize,
    rank: usize,
}

fn has_arrays(items: &[Item]) -> bool {
    items
        .iter()
        .any(|it| matches!(it, Item::Picks(picks) if !picks.shape().is_empty()))
}

/// The mask, if it is the only subscript that is not `:`, and the first axis that it takes.
fn lone_mask(items: &[Item]) -> Option<(usize, &Array)> {
    let mut others = items
        .iter()
        .enumerate()
        .filter(|it| !matches!(it.1, Item::Slice([None, None, None])));
    match (others.next()?, others.next()) {
        ((axis, Item::Picks(Operand::Array(mask))), None) if mask.dtype == DType::Bool => {
            Some((axis, mask))
        }
        _ => None,
    }
}

/// The part of some axes that a mask covers, which is all unless that raises.
fn covered(code: &mut Code, mask: &Array, axes: &[Expr]) -> Result<Vec<Expr>> {
    let message = "boolean index did not match indexed array";
    // NumPy lets a mask of no cells pass.
    let is_empty = code.compare(BinaryOp::Eq, &mask.size(code), &int(0));
    let shared = axes.iter().zip(&mask.shape).map(|(a, b)| {
        code.require(
            build::or(code.compare(BinaryOp::Eq, a, b), is_empty.clone()),
            "IndexError",
            message,
        )?;
        Ok(code.parameter(code.ranges().extreme(BinaryOp::Min, a.clone(), b.clone())))
    });
    shared.collect()
}

/// Finds the cells of a mask, unless an equal one's have been found. Gives its key among the known selections.
pub fn select(code: &mut Code, mask: &Array) -> Result<usize> {
    let own = mask.cell(code, &holes(mask.rank()))?.value();
    let own = Some(formula(code, &own));
    let mut known = code.known.selections.iter();
    if let Some((key, _)) = known.find(|it| it.1.formula == own && it.1.mask.shape == mask.shape) {
        return Ok(*key);
    }
    let mask = copy(code, mask, DType::Bool)?;
    let room = code.ranges().of(&mask.size(code)).high;
    if room > crate::limits::PYTHON_COUNT.into() {
        return Err(Error::new("a mask that selects has at most 2^30 cells"));
    }
    let axes = vec![true; mask.rank()];
    let sum = Reduction {
        ufunc: Ufunc::Binary(BinaryOp::Add),
        axes: &axes,
        dtype: Some(DType::I32),
        keeps_axes: false,
    };
    let count = sum.of(code, &mask)?.cell(code, &[])?.value();
    let count = code.stored(count);
    if let crate::program::ExprKind::Read(local, _) = count.kind {
        code.bounds.steady.insert(local, Interval::new(0, room));
    }
    let mut positions = Vec::new();
    for extent in &mask.shape {
        let own = Array::empty(code, DType::I32, std::slice::from_ref(&count))?;
        let last = (code.ranges().of(extent).high - 1).max(0);
        code.bounds
            .cells
            .insert(code.buffers[own.buffer].parts[0], Interval::new(0, last));
        positions.push(own);
    }
    let found = code.local("found", Element::I32, Vec::new());
    code.bounds.cells.insert(found, Interval::new(0, room));
    code.store(found, Vec::new(), int(0));
    code.nest(&mask.shape, |code, at| {
        // Each cell is stored, and only one that is picked stays, since a branch would be mispredicted.
        let next = code.read(found, Vec::new());
        for (own, at) in positions.iter().zip(at) {
            own.put(
                code,
                std::slice::from_ref(&next),
                Scalar::new(own.dtype.strong(), at.clone()),
            );
        }
        code.store(
            found,
            Vec::new(),
            build::binary(BinaryOp::Add, next, mask.peek(code, at).value()),
        );
        Ok(())
    })?;
    let key = mask.buffer;
    code.known.selections.insert(
        key,
        Selection {
            mask,
            formula: own,
            positions,
        },
    );
    Ok(key)
}

impl Gather {
    /// Also tests the subscripts. `given` are as the user wrote them.
    fn new(code: &mut Code, array: &Array, given: &[Item]) -> Result<Self> {
        let (mut slices, mut picks, mut axis) = (Vec::new(), Vec::new(), 0);
        for item in spelt_out(array, given)? {
            let (taken, first) = (item.axes(), slices.len());
            match item {
                Item::Picks(Operand::Array(mask)) if mask.dtype == DType::Bool => {
                    covered(code, &mask, &array.shape[axis..axis + taken])?;
                    let key = select(code, &mask)?;
                    let positions = code.known.selections[&key].positions.iter().cloned();
                    picks.extend((first..).zip(positions.map(|it| (None, Operand::Array(it)))));
                    slices.extend(vec![Item::ALL; taken]);
                }
                Item::Picks(own) => {
                    picks.push((first, (Some(axis), own.apart_from(code, array)?)));
                    slices.push(Item::ALL);
                }
                slice => slices.push(slice),
            }
            axis += taken;
        }
        let mut view = subscript::view(code, array, &slices)?;
        let common = broadcast(code, &Vec::from_iter(picks.iter().map(|it| it.1.1.shape())));
        let common = common.map_err(|error| error.raised_as("IndexError"))?;
        for (own, (axis, subscripts)) in &picks {
            if let Some(axis) = axis {
                let extent = view.shape[*own].clone();
                code.nest(subscripts.shape(), |code, at| {
                    let subscript = subscripts.cell(code, at)?;
                    require_inside(code, &subscript, *axis, &extent)
                })?;
            }
            view = confined(code, &view, *own);
        }
        let is_pick = |it: &Item| matches!(it, Item::Picks(_));
        let are_apart = given
            .chunk_by(|a, b| is_pick(a) == is_pick(b))
            .filter(|run| is_pick(&run[0]))
            .count()
            > 1;
        let (first, rank) = (if are_apart { 0 } else { picks[0].0 }, common.len());
        let kept = view
            .shape
            .iter()
            .enumerate()
            .filter(|it| picks.iter().all(|pick| pick.0 != it.0));
        let mut shape = Vec::from_iter(kept.map(|it| it.1.clone()));
        shape.splice(first..first, common);
        let picks = picks
            .into_iter()
            .map(|(own, (_, subscripts))| (own, subscripts))
            .collect();
        Ok(Self {
            view,
            picks,
            shape,
            first,
            rank,
        })
    }

    /// Where a cell of the result is in the view.
    fn place(&self, code: &mut Code, at: &[Expr]) -> Result<Vec<Expr>> {
        let mut place = at.to_vec();
        let common = Vec::from_iter(place.drain(self.first..self.first + self.rank));
        for (axis, subscripts) in &self.picks {
            let subscript = subscripts.cell(code, &common)?;
            place.insert(
                *axis,
                build::typed(
                    cell_of(code, &subscript, &self.view.shape[*axis]),
                    Type::I32,
                ),
            );
        }
        Ok(place)
    }
}

/// `array[items]`.
pub fn get(code: &mut Code, array: &Array, items: &[Item]) -> Result<Operand> {
    let all = spelt_out(array, items)?;
    if !has_arrays(items) {
        let view = subscript::view(code, array, &all)?;
        return match items.iter().any(|it| matches!(it, Item::Ellipsis)) {
            true => Ok(Operand::Array(view)),
            false => view.into_result(code),
        };
    }
    let gather = Gather::new(code, array, items)?;
    let result = tabulate(code, &gather.shape, &mut |code, at| {
        let place = gather.place(code, at)?;
        gather.view.cell(code, &place)
    })?;
    code.buffers[result.buffer].layout = Layout::Permuted;
    if let Some((_, mask)) = lone_mask(&all).filter(|it| it.1.shape == array.shape) {
        let (key, whole) = (select(code, mask)?, copy(code, array, array.dtype)?);
        code.known.scattered.insert(result.buffer, (key, whole));
    }
    Ok(Operand::Array(result))
}

/// `array[items] = value`.
pub fn set(code: &mut Code, array: &Array, items: &[Item], value: &Operand) -> Result<()> {
    let all = spelt_out(array, items)?;
    if !has_arrays(items) {
        let view = subscript::view(code, array, &all)?;
        return elementwise::assign(code, &view, value);
    }
    let value = match value {
        Operand::Scalar(scalar) => Operand::Scalar(stored_as(code, scalar, array.dtype)?),
        Operand::Array(_) => value.clone(),
    };
    if let Some((first, mask)) = lone_mask(&all) {
        let end = first + mask.rank();
        if value.shape().len() <= array.rank() - end {
            return set_where(code, array, first, mask, &value);
        }
        if let Some((key, whole)) = scattered(code, std::slice::from_ref(&value))
            && mask.shape == array.shape
            && select(code, mask)? == key
        {
            let mask = code.known.selections[&key].mask.clone();
            return set_where(code, array, first, &mask, &whole[0]);
        }
    }
    scatter(code, array, items, &value, None)
}

/// Stores where a mask holds, whose axes start at the array's `first`. The value is broadcast to the whole array.
fn set_where(
    code: &mut Code,
    array: &Array,
    first: usize,
    mask: &Array,
    value: &Operand,
) -> Result<()> {
    let axes = first..first + mask.rank();
    let (value, mut shape) = fitted(code, value, &array.shape)?;
    let shared = covered(code, mask, &shape[axes.clone()])?;
    shape.splice(axes.clone(), shared);
    let (value, mask) = (
        value.apart_from(code, array)?,
        copy(code, mask, DType::Bool)?,
    );
    array.change(code)?;
    code.nest(&shape, |code, at| {
        let (new, old) = (
            value.cell(code, at)?.cast(code, array.dtype.strong()),
            array.cell(code, at)?,
        );
        let cell = Scalar::choose(code, &mask.peek(code, &at[axes]).value(), new, old);
        array.put(code, at, cell);
        Ok(())
    })
}

/// Stores cell by cell, in order. With a ufunc it is that one's `at`, which combines each value with the cell's.
pub fn scatter(
    code: &mut Code,
    array: &Array,
    items: &[Item],
    value: &Operand,
    ufunc: Option<Ufunc>,
) -> Result<()> {
    let gather = match has_arrays(items) {
        true => Gather::new(code, array, items)?,
        false => {
            let view = subscript::view(code, array, &spelt_out(array, items)?)?;
            Gather {
                shape: view.shape.clone(),
                view,
                picks: Vec::new(),
                first: 0,
                rank: 0,
            }
        }
    };
    let (value, shape) = fitted(code, value, &gather.shape)?;
    let value = value.apart_from(code, array)?;
    array.change(code)?;
    code.nest(&shape, |code, at| {
        let (place, mut cell) = (gather.place(code, at)?, value.cell(code, at)?);
        if let Some(ufunc) = ufunc {
            let old = gather.view.cell(code, &place)?;
            cell = ufunc.apply(code, &[old, cell.strong()])?;
        }
        gather
            .view
            .put(code, &place, cell.cast(code, array.dtype.strong()));
        Ok(())
    })
}
