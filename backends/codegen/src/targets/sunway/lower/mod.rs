//! From a schedule to a module: a kernel for each nest, and the order in which the host core launches them.

mod boxes;
mod loops;
mod nest;

use super::fusion_plan::Turn;
use super::{CORES, Schedule};
use crate::expr::Dag;
use crate::ir::{Block, Call, Grid, Module, Ring, Stmt};
use crate::lower;
use crate::print::Names;
use nest::NestBuilder;

/// The identifiers that the slave file itself uses, or that a compiler or a header may have taken.
pub const RESERVED: &str = "box tile twin start pair launch t lane linux unix i386 asm typeof NULL \
    floatv4 doublev4 athread_get athread_put athread_get_id stdin stdout stderr";

/// Its functions get their names from `names`, which the other modules of its file share.
pub fn module(schedule: &Schedule, names: &mut Names) -> Module {
    let (pipeline, plan) = (&schedule.analysis.pipeline, &schedule.fusion_plan);
    let table_names = Vec::from_iter(
        pipeline
            .program
            .tables
            .iter()
            .map(|table| names.claim(&format!("{}_table", table.name))),
    );
    let (mut functions, mut launches) = (Vec::new(), Vec::new());
    for ((turn, nest), layout) in plan.nests.iter().zip(&schedule.layouts) {
        let dag = plan.tasks.dag.clone();
        let kernel = NestBuilder {
            schedule,
            nest,
            layout,
            table_names: &table_names,
            names,
            functions: &mut functions,
            dag,
        }
        .kernel();
        launches.push((
            *turn,
            Stmt::Launch(
                Call::new(&kernel, []),
                Grid::Blocks {
                    count: CORES as usize,
                    threads: [1; 3],
                },
            ),
        ));
    }
    let launches = |wanted: Turn| {
        Block::from_iter(
            launches
                .iter()
                .filter(|launch| launch.0 == wanted)
                .map(|launch| launch.1.clone()),
        )
    };
    let (dag, mut passes) = (&mut Dag::default(), Vec::new());
    for (turn, depth) in [(Turn::Deep, plan.depth), (Turn::Single, 1)] {
        let fields = plan
            .memories
            .blocks()
            .enumerate()
            .filter(|(_, memory)| memory.slots > 1);
        let turns = fields.map(|(ring, field)| Stmt::Rotate {
            ring,
            slots: field.levels + field.levels.min(depth),
            by: dag.int(field.levels.min(depth) as i64),
        });
        passes.extend(
            Some(launches(turn))
                .filter(|pass| !pass.is_empty())
                .map(|pass| (depth as i64, pass.into_iter().chain(turns).collect())),
        );
    }
    let body = [
        vec![Stmt::If(
            dag.named(lower::IS_FIRST),
            launches(Turn::Prologue),
            Block::new(),
        )],
        lower::steps(dag, passes),
    ]
    .concat();
    let rings = plan.memories.blocks().enumerate().map(|(number, memory)| {
        let given = if number < pipeline.program.arrays.len() {
            memory.levels
        } else {
            0
        };
        Ring {
            name: memory.name.clone(),
            bytes: memory.bytes() as usize,
            slots: memory.slots,
            given,
        }
    });
    // A store may add an axis.
    let axes = plan.nests.iter().flat_map(|(_, nest)| {
        nest.buffers
            .iter()
            .map(|buffer| buffer.maps.len())
            .chain([nest.rank() + 1])
    });
    lower::module(
        pipeline,
        &plan.tasks.counters,
        rings.collect(),
        axes.fold(1, usize::max),
        functions,
        lower::driver(dag, Default::default(), body),
    )
}
