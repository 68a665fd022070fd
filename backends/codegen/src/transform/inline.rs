//! Inlining of temporaries into their readers.

use std::collections::HashMap;

use spaces::program::Source;

use crate::Refusal;
use crate::expr::Id;
use crate::graph::Pipeline;

/// Inlining may grow a formula to this many operations, or to twice the program's size.
const LARGEST_INLINED: usize = 1500;
/// Inlining may not nest operations deeper than this, since passes recurse on them.
const DEEPEST_INLINED: usize = 400;

/// Replaces each read of a temporary that `is_inlined` by its formula.
pub fn inline(pipeline: &mut Pipeline, is_inlined: impl Fn(usize) -> bool) -> Result<(), Refusal> {
    let limit = LARGEST_INLINED.max(2 * pipeline.dag.len());
    let mut inlined: HashMap<Source, Id> = HashMap::new();
    for mut formula in std::mem::take(&mut pipeline.formulas) {
        let dag = &mut pipeline.dag;
        let start = dag.len();
        let mut too_large = false;
        formula.value = dag.replace_reads(&[formula.value], |dag, _, source, at| {
            too_large |= dag.len() - start > 8 * limit;
            inlined
                .get(&source)
                .filter(|_| !too_large)
                .map(|value| dag.at(*value, at))
        })[0];
        if too_large
            || dag.depth(formula.value) > DEEPEST_INLINED
            || dag.reachable(&[formula.value]).len() > limit
        {
            return Err(refusal!(
                "inlining makes the formula of `{}` too large; keep one of its temporaries in memory",
                formula.name
            ));
        }
        if matches!(formula.target, Source::Temporary(number) if is_inlined(number)) {
            inlined.insert(formula.target, formula.value);
        }
        pipeline.formulas.push(formula);
    }
    Ok(())
}
