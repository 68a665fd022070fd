//! Lowers a program that has passed its checks once more, with some sizes as variables.

use std::collections::BTreeMap;

use super::audit::{Claim, Site};
use super::lower::Lowering;
use super::region::Linear;
use super::typing::{self, integer};
use super::widths::Lowered;
use super::{Draft, names_any};
use crate::Error;
use crate::error::Result;
use crate::program::{BinaryOp, Dynamic, DynamicSize, Expr, Program, Role, Var};
use crate::syntax::Node;

/// The names whose values are left to run time.
#[derive(Default)]
pub struct Unknowns {
    pub sizes: Vec<DynamicSize>,
    /// The sizes and constants that follow from those.
    pub derived: BTreeMap<String, Derived>,
}

pub enum Derived {
    Size(Node),
    Constant(Node),
    List,
}

impl Unknowns {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let sizes = self.sizes.iter().map(|size| &size.name);
        sizes.chain(self.derived.keys()).map(String::as_str)
    }
}

/// `tuned` is the same program at the tuned sizes, and `extents` has each array's as written.
pub fn lower_dynamic(draft: Draft, tuned: &Program, extents: &[Vec<Node>]) -> Result<Lowered> {
    let mut lowered = draft.lower()?;
    let Lowered { program, sites, .. } = &mut lowered;
    let mut dynamic = Dynamic {
        sizes: draft.unknowns.sizes.clone(),
        shapes: Vec::new(),
        step_limits: Vec::new(),
        lengths: Vec::new(),
    };
    for (nodes, array) in extents.iter().zip(&tuned.arrays) {
        let mut shape = Vec::new();
        for (node, tuned) in nodes.iter().zip(&array.shape) {
            let extent = match names_any(node, draft.constants, draft.unknowns.names())? {
                true => Lowering::alone(&draft, &mut program.clone(), node)?,
                false => integer(*tuned as i64),
            };
            if extent.ty.is_float() || dynamic.spell(&extent).is_none() {
                return Err(
                    Error::at(&node.span, "this extent cannot be left to run time")
                        .with_help("write it with integers and `+ - * // % ** min max`"),
                );
            }
            shape.push(extent);
        }
        if let Role::Recording { time_axis } = array.role {
            dynamic.step_limits.push(shape[time_axis].clone());
        }
        dynamic.shapes.push(shape);
    }
    for site in sites.iter().flatten() {
        note_claim(&mut dynamic, tuned, site)?;
    }
    for exponent in program.dynamic_exponents() {
        let one = integer(1);
        dynamic
            .lengths
            .push(typing::binary(BinaryOp::Add, exponent.clone(), one)?);
    }
    program.dynamic = Some(dynamic);
    Ok(lowered)
}

/// Turns what the audit proved at the tuned sizes into tests at run time, where it depends on them.
fn note_claim(dynamic: &mut Dynamic, tuned: &Program, site: &Site) -> Result<()> {
    let less = |a: &Expr, b: Expr| typing::binary(BinaryOp::Sub, a.clone(), b);
    match &site.claim {
        Claim::NotEmpty { start, end } if site.frames.is_empty() => {
            let length = less(end, start.clone())?;
            dynamic
                .lengths
                .extend(Some(length).filter(Expr::follows_sizes));
        }
        Claim::Timeline {
            name,
            axis,
            subscript,
            extent,
        } => {
            let array = tuned.arrays.iter().position(|array| array.name == *name);
            let rows = &dynamic.shapes[array.expect("a timeline is an array's")][*axis];
            if !rows.follows_sizes() {
                return Ok(());
            }
            let Some(ahead) = Linear::of(subscript).offset_from(Var::Step) else {
                return Err(Error::at(
                    &site.span,
                    format!(
                        "the length of `{name}` cannot be left to run time, since this subscript is not `t` plus a constant"
                    ),
                ));
            };
            // Otherwise a condition or the boundary rule covers the read, and it sets no limit.
            if tuned.step_limit == u64::try_from(*extent as i128 - ahead).ok() {
                let limit = less(rows, integer(ahead as i64))?;
                dynamic.step_limits.push(limit);
            }
        }
        _ => {}
    }
    Ok(())
}
