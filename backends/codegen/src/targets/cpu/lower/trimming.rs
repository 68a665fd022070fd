//! A window's halo shrinks with every step of a pass, and so does what its stages have to compute.

use spaces::program::{Source, Type};

use super::{BOX, Builder, call_on};
use crate::expr::{Area, Node, Symbol, Var};
use crate::graph::{Nest, Output, Stage};
use crate::ir::{Block, Cells, Stmt};
use crate::transform::decompose::Trim;

/// Gives a function that calls a stage's own for those cells of a box that the later steps need.
pub fn trimmed(cx: &mut Builder, nest: &Nest, stage: &Stage, function: &str) -> String {
    // Other stages may read its results, up to a step's reach away.
    let is_alone = nest.stages.len() == 1 && cx.graph.epilogue.is_empty();
    let rank = nest.bounds.len();
    let mut limits = Vec::from_iter((0..rank).map(|axis| Area::Box.limits(&mut cx.dag, axis)));
    let mut code = Block::new();
    for trim in cx.trims.iter().filter(|trim| trim.reach > 0) {
        // Rows stay whole, since their loops may count on it.
        let axis = axis_of(cx, stage, trim).filter(|axis| rank == 1 || axis + 1 < rank);
        let Some(axis) = axis else { continue };
        let (homes, dag) = (&cx.schedule.variant.homes, &mut cx.dag);
        let [step, steps] = [Symbol::Step, Symbol::Steps].map(|symbol| dag.symbol(symbol));
        for (side, (scalar, outward)) in trim.limits.into_iter().zip([-1, 1]).enumerate() {
            let array = homes.partition_point(|home| home.array < scalar);
            let name = format!("tune_{}{axis}", ["first", "end"][side]);
            let (limit, by) = (dag.named(&name), outward * trim.reach);
            let given = dag.read(Type::I32, Source::Array { array, age: 0 }, Vec::new());
            code.push(Stmt::Let(name, given));
            let terms = [(limit, 1), (steps, by), (step, -by)];
            let further = side as i64 * trim.surplus - if is_alone { by } else { 0 };
            limits[axis][side] = dag.sum(&terms, further);
        }
    }
    if code.is_empty() {
        return function.to_owned();
    }
    code.extend([
        Stmt::Clip(Cells::Between(limits)),
        call_on(function, BOX).whole(),
    ]);
    cx.box_function(&format!("{}_needed", stage.body.name), code)
}

/// The stage's axis along which all its results are cut. A temporary may be read from further
/// away than a step reaches, so there is none if it writes one.
fn axis_of(cx: &Builder, stage: &Stage, trim: &Trim) -> Option<usize> {
    let axis = |output: &Output| {
        let Source::Array { array, .. } = output.target else {
            return None;
        };
        let home = &cx.schedule.variant.homes[array];
        let cut = (*trim.axes.get(home.array)?)?;
        let own = match home.plane {
            Some(plane) if plane.axis == cut => return None,
            Some(plane) if plane.axis < cut => cut - 1,
            _ => cut,
        };
        match *cx.dag.node(output.at[own]) {
            Node::Var(Var::Index(axis)) => Some(axis),
            _ => None,
        }
    };
    let mut axes = stage.body.outputs.iter().map(axis);
    let first = axes.next()??;
    axes.all(|other| other == Some(first)).then_some(first)
}
