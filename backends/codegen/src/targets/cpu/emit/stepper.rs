//! A kernel as a `tune_stepper`: the same loops as `NAME_run` has, on slots that the caller holds.

use super::Emitter;
use crate::print::Block;
use crate::print::list;

impl Emitter<'_> {
    /// `work` is what every thread does in a pass.
    pub(super) fn stepper_functions(&self, work: Block) -> Block {
        let stored = self.allocations.blocks.len();
        let mut code = Block::of("typedef struct {\n    int threads;");
        code.line("    /* Stored temporaries, then the threads' scratch and their progress. */");
        code.line(format!(
            "    char *blocks[{}];\n}} tune_state;\n",
            stored + 2
        ));

        let mut close = Block::of(format!(
            "for (int block = 0; block < {}; block++) free(((tune_state *)plan)->blocks[block]);",
            stored + 2
        ));
        close.line("free(plan);");
        code.braced("static void tune_close_stepper(void *plan)", close);
        code.blank();

        let mut open = Block::of("tune_state *plan = calloc(1, sizeof *plan);");
        open.line("if (!plan) return NULL;");
        let check = "if (!plan->blocks[block]) return tune_close_stepper(plan), NULL;";
        open.append(self.allocation(&self.block_texts(), check.to_owned()));
        open.line("return plan;");
        code.braced("static void *tune_open_stepper(int threads)", open);
        code.blank();
        code.braced(
            "static void tune_advance_stepper(void *tune_memory, void **const *tune_lists, long t, long steps, int tune_is_first)",
            self.advance(work),
        );
        code.blank();
        code.line(format!(
            "static const int tune_slots[] = {};",
            list(&self.graph.storage.slots)
        ));
        code.line(format!(
            "const tune_stepper {}_stepper = {{tune_slots, tune_open_stepper, tune_close_stepper, tune_advance_stepper}};",
            self.pipeline.program.name
        ));
        code
    }

    fn advance(&self, work: Block) -> Block {
        let mut code = Block::of("const tune_state *plan = tune_memory;");
        code.line("(void)tune_is_first;");
        let slots = self.graph.storage.slots.iter().enumerate();
        let pointers = |(array, slots): (usize, &usize)| {
            (0..*slots)
                .map(|slot| format!("tune_lists[{array}][{slot}]"))
                .collect()
        };
        code.append(self.arrays_value(slots.clone().map(pointers).collect()));
        code.append(self.in_parallel(self.allocations.blocks.len(), ("t", "steps"), work));
        for (array, slots) in slots.filter(|(_, slots)| **slots > 1) {
            code.line(format!("tune_rotate(tune_lists[{array}], {slots}, steps);"));
        }
        code
    }
}
