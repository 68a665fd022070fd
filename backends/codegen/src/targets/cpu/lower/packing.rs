//! Copies the operands that many cells of a reduction share, so that they lie in the order they are read.

use std::collections::HashSet;

use spaces::program::{BinaryOp, Source, Type};

use super::body::{BodyPlan, Extras, cover};
use super::contraction::{Contraction, whole};
use super::memory::{AxisMap, padded_row};
use super::sizes::{holds_exactly, symbolic_cells};
use super::{Builder, call_on};
use crate::expr::{Area, Id, Span, Symbol, Var};
use crate::graph::Body;
use crate::ir::{Cells, Store};
use crate::targets::cpu::schedule::{Pack, Tiling};

/// Part of a reduction's term, and the read of its copy.
pub(super) struct Packed {
    pub operand: Id,
    pub read: Id,
    /// Whether only whole register blocks can use the copy.
    pub in_panels: bool,
}

/// Adds to `packed` the largest parts of `term` that cells along some axis share. Those that vectors
/// load go in panels of `panel` cells along the last axis.
pub fn pack_operands(
    cx: &mut Builder,
    contraction: &mut Contraction,
    term: Id,
    panel: Option<i64>,
    packed: &mut Vec<Packed>,
) {
    let rank = contraction.body.rank();
    let own = Var::Counter(cx.dag.counter_parts(contraction.all_terms).0);
    let (mut pending, mut seen) = (vec![term], HashSet::new());
    while let Some(id) = pending
        .pop()
        .filter(|_| contraction.tiling.pack != Pack::None)
    {
        let vars = cx.dag.vars(id);
        if !seen.insert(id)
            || !vars.contains(&own)
            || !vars.contains(&Var::Data)
            || packed.iter().any(|packed| packed.operand == id)
        {
            continue;
        }
        let axes: Vec<usize> = (0..rank)
            .filter(|axis| vars.contains(&Var::Index(*axis)))
            .collect();
        let inner_loops = vars
            .iter()
            .any(|var| matches!(var, Var::Counter(_)) && *var != own);
        if axes.len() == rank || inner_loops {
            pending.extend(cx.dag.node(id).operands());
            continue;
        }
        let panel = panel.filter(|_| axes.contains(&(rank - 1)));
        let wanted = panel.is_some() || contraction.tiling.pack == Pack::All && !axes.is_empty();
        if wanted && can_read_every_term(cx, contraction, id) {
            packed.push(Packed {
                operand: id,
                read: pack(cx, contraction, id, &axes, panel),
                in_panels: panel.is_some(),
            });
        }
    }
}

/// Packing reads terms that a triangular reduction would not, so they must be there.
fn can_read_every_term(cx: &mut Builder, contraction: &Contraction, operand: Id) -> bool {
    let mut region = contraction.body.region(cx.pipeline.steps);
    cx.dag.reads(&[operand]).into_iter().all(|(source, at)| {
        if let Some(cells) = symbolic_cells(cx, source) {
            return holds_exactly(cx, &cells, &at, &mut region);
        }
        let axes = contraction.layout.memories[&source].axes.iter();
        at.iter().zip(axes).all(|(subscript, axis)| match *axis {
            (AxisMap::From(first), length) => {
                Span::new(first, first + length - 1).covers(region.range(&mut cx.dag, *subscript))
            }
            _ => false,
        })
    })
}

/// Copies `operand` into scratch for each chunk, and gives the read of the copy. The copy's axes are
/// the operand's own and then the term, or, in panels: all but the last, the panel, the term, the lane.
fn pack(
    cx: &mut Builder,
    contraction: &mut Contraction,
    operand: Id,
    axes: &[usize],
    panel: Option<i64>,
) -> Id {
    let (body, ty) = (contraction.body, cx.dag.ty(operand));
    let outer = &axes[..axes.len() - usize::from(panel.is_some())];
    let new = cx
        .dag
        .indices(outer.len() + if panel.is_some() { 3 } else { 1 });
    let old = cx.dag.indices(body.rank());
    let chunk = contraction.tiling.chunk.min(contraction.terms.len());

    let mut pairs: Vec<(Id, Id)> = outer
        .iter()
        .zip(&new)
        .map(|(axis, new)| (old[*axis], *new))
        .collect();
    pairs.push((contraction.all_terms, new[outer.len()]));
    let mut indices: Vec<String> = outer
        .iter()
        .map(|axis| body.indices[*axis].clone())
        .chain(["k".to_owned()])
        .collect();
    let mut domain: Vec<Span> = outer
        .iter()
        .map(|axis| body.computed[*axis])
        .chain([contraction.terms])
        .collect();
    let mut limits = Vec::from_iter(
        outer
            .iter()
            .map(|axis| Area::Box.limits(&mut cx.dag, *axis)),
    );
    limits.push([0, 1].map(|side| cx.dag.symbol(Symbol::Origin(contraction.chunk + side))));
    let mut maps: Vec<_> = outer
        .iter()
        .map(|axis| {
            (
                AxisMap::FromOrigin(contraction.origins[*axis]),
                contraction.lengths[*axis],
            )
        })
        .collect();
    let mut read_at: Vec<Id> = outer.iter().map(|axis| old[*axis]).collect();
    let mut write_at = new.clone();
    let terms = AxisMap::FromOrigin(contraction.chunk);
    if let Some(width) = panel {
        let last = body.rank() - 1;
        let (origin, corner) = (
            cx.dag.symbol(Symbol::Origin(contraction.origins[last])),
            cx.dag.var(Var::Corner(last)),
        );
        let panels = (contraction.lengths[last] / width).max(1);
        pairs.push((
            old[last],
            cx.dag.linear(
                Type::I32,
                &[
                    (origin, 1),
                    (new[outer.len() + 1], width),
                    (new[outer.len() + 2], 1),
                ],
                0,
            ),
        ));
        indices.extend(["panel".to_owned(), body.indices[last].clone()]);
        domain.extend([Span::axis(panels as usize), Span::axis(width as usize)]);
        let [start, end] = Area::Box.limits(&mut cx.dag, last);
        let length = cx.dag.binary(BinaryOp::Sub, end, start);
        limits.push([
            cx.dag.int(0),
            cx.dag.binary_with(BinaryOp::FloorDiv, length, width),
        ]);
        limits.push(Span::axis(width as usize).limits(&mut cx.dag));
        maps.extend([
            (AxisMap::From(0), panels),
            (terms, chunk),
            (AxisMap::From(0), width),
        ]);
        write_at.swap(outer.len(), outer.len() + 1);
        let along = cx.dag.binary(BinaryOp::Sub, corner, origin);
        let (which, lane) = (
            cx.dag.binary_with(BinaryOp::FloorDiv, along, width),
            cx.dag.binary(BinaryOp::Sub, old[last], corner),
        );
        read_at.extend([which, contraction.all_terms, lane]);
    } else {
        maps.push((terms, padded_row(chunk, ty.element())));
        read_at.push(contraction.all_terms);
    }

    let source = contraction.layout.new_source();
    let name = cx.names.claim(&format!(
        "{}_packed",
        operand_name(cx, contraction, operand)
    ));
    contraction.layout.add_scratch(
        &mut cx.dag,
        source,
        name.clone(),
        (ty.element(), None),
        maps,
    );
    let store = Store::new(source, write_at, cx.dag.replace_all(&[operand], &pairs)[0]);
    let copying = Body {
        name: name.clone(),
        indices,
        computed: domain.clone(),
        domain,
        outputs: Vec::new(),
        symbolic: None,
        ..body.clone()
    };
    let tiling = Tiling {
        block: vec![1; new.len()],
        along_reduction: false,
        ..contraction.tiling.clone()
    };
    let body_plan = BodyPlan {
        body: &copying,
        tiling: &tiling,
        layout: contraction.layout,
        extras: Extras::default(),
    };
    let code = cover(
        cx,
        &body_plan,
        &whole(&copying),
        std::slice::from_ref(&store),
        Some(std::slice::from_ref(&store)),
    );
    let function = cx.box_function(&format!("{name}_fill"), code);
    contraction
        .packing
        .push(call_on(&function, Cells::Between(limits)).whole());
    cx.dag.read(ty, source, read_at)
}

fn operand_name(cx: &Builder, contraction: &Contraction, operand: Id) -> String {
    let first: Option<Source> = cx.dag.reads(&[operand]).first().map(|read| read.0);
    first.map_or("operand".to_owned(), |source| {
        contraction.layout.memories[&source].name.clone()
    })
}
