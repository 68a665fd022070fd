//! Breaks a write-after-read dependence with a copy.

use spaces::program::Source;

use crate::expr::{Dag, Id};
use crate::graph::Pipeline;

/// Copies an array before anything assigns it, and sends all reads of its old cells to the copy.
pub fn snapshot(pipeline: &mut Pipeline, array: usize) {
    let declared = pipeline.program.arrays[array].clone();
    let (old, ty) = (Source::Array { array, age: 1 }, declared.element.promoted());
    let at = pipeline.dag.indices(declared.shape.len());
    let value = pipeline.dag.read(ty, old, at);
    let writer = pipeline
        .formulas
        .iter()
        .position(|formula| formula.target == Source::Array { array, age: 0 });
    let writer = writer.expect("only an assigned array can be overwritten too early");
    let names = (0..declared.shape.len())
        .map(|axis| format!("axis{axis}"))
        .collect();
    let copy = pipeline.insert(writer, "before", names, value);
    pipeline.formulas[..=writer].rotate_right(1);
    for formula in &mut pipeline.formulas[1..] {
        let redirect = |dag: &mut Dag, _, source, at: &[Id]| {
            (source == old).then(|| dag.read(ty, copy, at.to_vec()))
        };
        formula.value = pipeline.dag.replace_reads(&[formula.value], redirect)[0];
    }
}
