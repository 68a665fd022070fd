//! The host core's part of a kernel: its memory, and the order in which it launches the nests.

use crate::print::Block;
use crate::print::list;
use crate::targets::sunway::Schedule;
use crate::targets::sunway::fusion_plan::Turn;

/// Defines `NAME_stepper`, whose nests have the numbers from `first` on.
pub fn stepper(schedule: &Schedule, first: usize) -> Block {
    let (program, memories) = (
        &schedule.analysis.pipeline.program,
        &schedule.fusion_plan.memories,
    );
    let (name, arrays) = (&program.name, program.arrays.len());
    let names: Vec<&str> = memories
        .blocks()
        .map(|memory| memory.name.as_str())
        .collect();
    let mut code = Block::default();
    code.comment(&format!("In main memory: {}.", names.join(", ")));
    code.line(format!(
        "static const int {name}_slots[] = {};",
        list(memories.blocks().take(arrays).map(|array| array.slots))
    ));
    code.line(format!(
        "static const long {name}_sizes[] = {};",
        list(memories.blocks().map(|memory| memory.bytes()))
    ));
    code.line(format!(
        "static const tune_needs {name}_memory = {{{arrays}, {}, {name}_slots, {name}_sizes}};\n",
        names.len() - arrays
    ));
    code.braced(
        format!("static void *{name}_open(int athread_is_ready)"),
        Block::of(format!(
            "return tune_open_group(&{name}_memory, athread_is_ready);"
        )),
    );
    code.blank();

    let mut advance = Block::of("(void)is_first;");
    let prologue = launches(schedule, first, Turn::Prologue);
    if !prologue.is_empty() {
        advance.when("is_first", prologue);
    }
    for (turn, depth) in [(Turn::Deep, schedule.fusion_plan.depth), (Turn::Single, 1)] {
        let mut pass = launches(schedule, first, turn);
        if pass.is_empty() {
            continue;
        }
        for (place, field) in memories
            .blocks()
            .enumerate()
            .filter(|(_, memory)| memory.slots > 1)
        {
            let made = field.levels.min(depth);
            pass.line(format!(
                "tune_rotate(lists[{place}], {}, {made}); /* {} */",
                field.levels + made,
                field.name
            ));
        }
        advance.braced(
            format!("for (; steps >= {depth}; steps -= {depth}, t += {depth})"),
            pass,
        );
    }
    code.braced(format!("static void {name}_advance(void *group, void **const *lists, long t, long steps, int is_first)"), advance);
    code.blank();
    code.line(format!("static const tune_stepper {name}_stepper = {{{name}_slots, {name}_open, tune_close_group, {name}_advance}};"));
    code
}

fn launches(schedule: &Schedule, first: usize, turn: Turn) -> Block {
    let (fusion_plan, mut code) = (&schedule.fusion_plan, Block::default());
    for (number, (_, nest)) in (first..)
        .zip(&fusion_plan.nests)
        .filter(|(_, nest)| nest.0 == turn)
    {
        let name = &fusion_plan.tasks.list[nest.main].body.name;
        code.line(format!(
            "tune_run_nest(group, lists, {number}, t); /* {name} */"
        ));
    }
    code
}
