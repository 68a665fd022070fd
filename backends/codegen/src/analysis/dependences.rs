//! Dependences between the stages of a nest, and the skew that lets tiles honour them.
//!
//! At step `s` of a pass, a stage computes cell `x` in the tile that holds `x + s * per_step + lag`.
//! With every dependence pointing backwards along every axis, a tile needs only those before it.

use spaces::program::{BinaryOp, Boundary, Role, Source};

use crate::analysis::{Footprint, SymbolicBounds};
use crate::expr::{Id, Node, Span};
use crate::graph::{Body, Pipeline, Stage, Storage};

/// A stage that must trail by more than this reads too far away for tiling along that axis to pay.
const LONGEST_SKEW: i64 = 96;

/// How far stages trail along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skew {
    pub per_step: i64,
    /// For each stage.
    pub lags: Vec<i64>,
    /// Whether any cell depends on another along this axis.
    pub carries: bool,
}

/// One read of a whole buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Its place in the nest.
    pub stage: usize,
    pub source: Source,
    /// For each axis, where it reads relative to the stage's cell. `None` if its subscripts do not
    /// follow the cell's, and empty if the buffer has another rank.
    pub offsets: Vec<Option<Span>>,
}

/// `later` must trail `earlier`, as it was `steps` steps before, by `distance` cells.
struct Dependence {
    earlier: usize,
    later: usize,
    steps: i64,
    distance: i64,
}

/// What the stages read from memory that outlives a tile.
pub(crate) fn accesses(pipeline: &mut Pipeline, stages: &[Stage]) -> Vec<Access> {
    let mut found: Vec<Access> = Vec::new();
    for (place, stage) in stages.iter().enumerate() {
        let own: Vec<Footprint> = (0..stage.body.rank()).map(Footprint::identity).collect();
        // A cell that is kept takes its value from the field's last level.
        let kept = stage
            .body
            .outputs
            .iter()
            .filter_map(|output| match output.target {
                Source::Array { array, .. }
                    if matches!(pipeline.role(output.target), Some(Role::Field { .. })) =>
                {
                    Some(Source::Array { array, age: 1 })
                }
                _ => None,
            });
        found.extend(kept.map(|source| Access {
            stage: place,
            source,
            offsets: vec![Some(Span::point(0)); own.len()],
        }));
        let locals = stage.locals.iter().map(|local| (&local.body, &local.reach));
        for (body, reach) in locals.chain([(&stage.body, &own)]) {
            for (source, at) in body.reads(&pipeline.dag) {
                if stage
                    .locals
                    .iter()
                    .flat_map(|local| &local.body.outputs)
                    .any(|output| output.target == source)
                {
                    continue;
                }
                let axes = at
                    .iter()
                    .enumerate()
                    .filter(|_| at.len() == stage.body.rank());
                let offsets = axes
                    .map(|(axis, x)| offsets(pipeline, &stage.body, (body, reach), axis, *x))
                    .collect();
                found.push(Access {
                    stage: place,
                    source,
                    offsets,
                });
            }
        }
    }
    found
}

/// Where `subscript`, in a body that `reach` ties to the stage, lies relative to the stage's cell.
fn offsets(
    pipeline: &mut Pipeline,
    stage: &Body,
    (body, reach): (&Body, &[Footprint]),
    axis: usize,
    subscript: Id,
) -> Option<Span> {
    let domain = stage.domain[axis];
    let (index, edge) = match *pipeline.dag.node(subscript) {
        Node::Edge {
            rule,
            index,
            extent,
            actual,
        } => (index, Some((rule, extent, actual))),
        _ => (subscript, None),
    };
    let mut region = pipeline.region(&body.computed);
    let own = Footprint::of(&mut pipeline.dag, &mut region, index);
    let offsets = match (own.axis, domain.single()) {
        (Some(followed), _) => own.after(reach[followed])?.offsets(axis)?,
        (None, Some(cell)) => own.slack.plus(Span::point(-cell)),
        (None, None) => return None,
    };
    match edge {
        Some((Boundary::Clamp | Boundary::Mirror, extent, actual)) => {
            let past_the_end = match actual.zip(stage.symbolic.as_ref()) {
                Some((actual, symbolic)) => {
                    let past = pipeline
                        .dag
                        .binary(BinaryOp::Sub, symbolic.domain[axis].1, actual);
                    region.range(&mut pipeline.dag, past).hi
                }
                None => domain.hi - extent,
            };
            let overhang = (-domain.lo).max(past_the_end + 1).max(0);
            let far = offsets.magnitude().saturating_add(2 * overhang);
            Some(Span::new(-far, far))
        }
        _ => Some(offsets),
    }
}

/// The least skew along each axis. With `repeats`, a tile carries several steps.
pub(crate) fn skews(
    pipeline: &Pipeline,
    storage: &Storage,
    stages: &[Stage],
    accesses: &[Access],
    (bounds, symbolic): (&[Span], Option<&SymbolicBounds>),
    repeats: bool,
) -> Vec<Option<Skew>> {
    let along = |axis: usize| {
        let periodic = pipeline.wraps(bounds.len(), axis);
        let mut dependences = Vec::new();
        for access in accesses {
            let Some((writer, age, slots)) = written_by(storage, stages, access.source) else {
                continue;
            };
            // Read after write, then write after read.
            let orders = [
                (writer, access.stage, age),
                (access.stage, writer, slots - age),
            ];
            let recorded = matches!(pipeline.role(access.source), Some(Role::Recording { .. }));
            for (after_write, (earlier, later, steps)) in [true, false].into_iter().zip(orders) {
                if steps > 0 && !repeats {
                    continue;
                }
                let offsets = access
                    .offsets
                    .get(axis)
                    .copied()
                    .flatten()
                    .filter(|_| !recorded)?;
                let distance = match (periodic, after_write) {
                    (true, _) => offsets.magnitude(),
                    (false, true) => offsets.hi,
                    (false, false) => -offsets.lo,
                };
                let written = &stages[writer].body;
                let ends = |symbolic: Option<&SymbolicBounds>| {
                    symbolic.map(|symbolic| symbolic.domain[axis])
                };
                let fills_the_nest = written.domain[axis] == bounds[axis]
                    && ends(written.symbolic.as_ref()) == ends(symbolic);
                if periodic && distance > 0 && (!fills_the_nest || bounds[axis].lo != 0) {
                    return None;
                }
                dependences.push((
                    Dependence {
                        earlier,
                        later,
                        steps,
                        distance,
                    },
                    offsets != Span::point(0),
                ));
            }
        }
        let carries = dependences.iter().any(|dependence| dependence.1);
        let dependences: Vec<_> = dependences
            .into_iter()
            .map(|dependence| dependence.0)
            .collect();
        let fitting = |per_step| {
            lags(&dependences, stages.len(), per_step).map(|lags| Skew {
                per_step,
                lags,
                carries,
            })
        };
        (0..=LONGEST_SKEW).find_map(fitting)
    };
    (0..bounds.len()).map(along).collect()
}

/// The stage that writes `source`, how many steps before the read, and after how many it is overwritten.
fn written_by(storage: &Storage, stages: &[Stage], source: Source) -> Option<(usize, i64, i64)> {
    let (target, age, slots) = match source {
        Source::Array { array, age } => {
            (Source::Array { array, age: 0 }, age, storage.slots[array])
        }
        other => (other, 0, 1),
    };
    let writer = stages.iter().position(|stage| {
        stage
            .body
            .outputs
            .iter()
            .any(|output| output.target == target)
    })?;
    Some((writer, age as i64, slots as i64))
}

/// The least lags that honour every dependence, if `per_step` allows any.
fn lags(dependences: &[Dependence], stages: usize, per_step: i64) -> Option<Vec<i64>> {
    let mut lags = vec![0; stages];
    for _ in 0..=stages {
        let mut settled = true;
        for Dependence {
            earlier,
            later,
            steps,
            distance,
        } in dependences
        {
            let least = distance.saturating_add(lags[*earlier] - steps * per_step);
            if least > LONGEST_SKEW {
                return None;
            }
            settled &= lags[*later] >= least;
            lags[*later] = lags[*later].max(least);
        }
        if settled {
            return Some(lags);
        }
    }
    None
}
