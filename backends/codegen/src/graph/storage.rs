//! Live ranges: how many copies of each array there must be, and which temporaries can share memory.

use std::collections::BTreeMap;

use spaces::program::{Role, Source};

use crate::analysis::access::{Affine, Term};
use crate::expr::{Dag, Id, Node, Var, cells};
use crate::graph::{Buffers, Nest, Pipeline, Stage};

/// The memory that outlives a tile.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// For each array, how many levels exist at once. The caller brings all of them, or all but one.
    /// At step `s` of a run, age `a` of a field with `levels` is in slot `(s + levels - a) % slots`.
    pub slots: Vec<usize>,
    /// The bytes of each block of memory for stored temporaries.
    pub blocks: Vec<u64>,
    /// Which block holds each stored temporary.
    pub homes: BTreeMap<usize, usize>,
}

impl Storage {
    /// Gives a field a spare slot only if its oldest level is still wanted once the new one is written.
    pub(crate) fn for_fields(pipeline: &Pipeline, stages: &[Stage]) -> Self {
        let roles: Vec<Role> = pipeline
            .program
            .arrays
            .iter()
            .map(|array| array.role)
            .collect();
        let reads = reads_by_stage(&pipeline.dag, stages);
        let slots = |(array, role)| match role {
            Role::Field { levels } => {
                levels
                    + usize::from(is_read_too_late(
                        &pipeline.dag,
                        stages,
                        &reads,
                        array,
                        levels,
                    ))
            }
            _ => 1,
        };
        Self {
            slots: roles.into_iter().enumerate().map(slots).collect(),
            ..Self::default()
        }
    }

    /// Lets a temporary take the memory of one whose last reader has finished.
    pub(crate) fn place_temporaries<'a>(
        &mut self,
        buffers: &Buffers,
        prologue: &'a [Nest],
        nests: impl Iterator<Item = &'a Nest>,
    ) {
        let all: Vec<&Nest> = prologue.iter().chain(nests).collect();
        let mut busy_until: Vec<usize> = Vec::new();
        for (now, nest) in all.iter().enumerate() {
            for output in nest.stages.iter().flat_map(|stage| &stage.body.outputs) {
                let Source::Temporary(number) = output.target else {
                    continue;
                };
                let reads_it = |nest: &&Nest| {
                    nest.accesses
                        .iter()
                        .any(|access| access.source == output.target)
                };
                let last = all.iter().rposition(reads_it).unwrap_or(now);
                let every_step = now < prologue.len() && last >= prologue.len();
                let temporary = buffers.temporary(number);
                let bytes = (cells(&temporary.cells) * temporary.element.bytes() as f64) as u64;
                let free = (0..busy_until.len()).filter(|block| busy_until[*block] < now);
                let block = free
                    .min_by_key(|block| self.blocks[*block].abs_diff(bytes))
                    .unwrap_or_else(|| {
                        busy_until.push(0);
                        self.blocks.push(0);
                        self.blocks.len() - 1
                    });
                busy_until[block] = if every_step { usize::MAX } else { last };
                self.blocks[block] = self.blocks[block].max(bytes);
                self.homes.insert(number, block);
            }
        }
    }
}

/// An array with one copy whose old cells would be read after they are overwritten, if there is one.
pub(crate) fn overwritten_too_early(pipeline: &Pipeline, stages: &[Stage]) -> Option<usize> {
    let (arrays, reads) = (
        pipeline.program.arrays.iter().enumerate(),
        reads_by_stage(&pipeline.dag, stages),
    );
    let single =
        arrays.filter(|(_, array)| matches!(array.role, Role::Output | Role::Recording { .. }));
    single
        .map(|(array, _)| array)
        .find(|array| is_read_too_late(&pipeline.dag, stages, &reads, *array, 1))
}

/// Of one source.
struct Read {
    stage: usize,
    /// Whether a temporary that the stage keeps per tile makes it.
    is_in_local: bool,
    at: Vec<Id>,
}

type Reads = BTreeMap<Source, Vec<Read>>;

fn reads_by_stage(dag: &Dag, stages: &[Stage]) -> Reads {
    let mut reads = Reads::new();
    for (stage, own) in stages.iter().enumerate() {
        for (place, body) in own.bodies().enumerate() {
            for (source, at) in body.reads(dag) {
                reads.entry(source).or_default().push(Read {
                    stage,
                    is_in_local: place < own.locals.len(),
                    at,
                });
            }
        }
    }
    reads
}

fn is_read_too_late(dag: &Dag, stages: &[Stage], reads: &Reads, array: usize, age: usize) -> bool {
    let Some(writer) = stages.iter().position(|stage| stage.body.writes(array)) else {
        return false;
    };
    let outputs = &stages[writer].body.outputs;
    let written = outputs
        .iter()
        .find(|output| output.target == Source::Array { array, age: 0 });
    let written = written.map(|output| output.at.clone()).unwrap_or_default();
    let clashes = |Read {
                       stage,
                       is_in_local,
                       at,
                   }: &Read| {
        let is_own_cell = *stage == writer && !is_in_local && *at == written;
        *stage >= writer && !is_own_cell && !in_another_row(dag, at, &written)
    };
    reads
        .get(&Source::Array { array, age })
        .is_some_and(|reads| reads.iter().any(clashes))
}

/// Whether a read of a recording is of an earlier or later step's row than the one being filled.
fn in_another_row(dag: &Dag, read: &[Id], written: &[Id]) -> bool {
    let steps_from_now = |id: Id| {
        let Affine {
            terms,
            constant,
            rule,
        } = Affine::of(dag, id);
        let is_t =
            matches!(terms[..], [(Term::Other(t), 1)] if *dag.node(t) == Node::Var(Var::Step));
        (is_t && rule.is_none()).then_some(constant)
    };
    read.iter().zip(written).any(|(read, written)| {
        steps_from_now(*written) == Some(0)
            && steps_from_now(*read).is_some_and(|offset| offset != 0)
    })
}
