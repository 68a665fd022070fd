//! The exported functions, and the header that declares them.

use std::collections::BTreeSet;

use spaces::program::{DynamicSize, Role, Source};

use super::layout::{Memory, PAGE};
use super::padding::{LARGEST_STAGGER, stagger};
use super::{Emitter, Form};
use crate::export::{Interface, failure, step_limit};
use crate::ir::{Block, Loop};

/// What `tune_beside` needs to spare. It matches `TUNE_CACHE_WAY`.
const CACHE_WAY: i64 = 65536;

/// The sizes have any name here, so ours have a prefix.
fn box_signature(name: &str) -> String {
    format!(
        "int {name}_box(const {name}_plan *plan, int tune_array, long *tune_first, long *tune_count)"
    )
}

impl Emitter<'_> {
    /// The members of `NAME_options`.
    pub(super) fn options(&self) -> String {
        let member = |DynamicSize {
                          name,
                          tuned,
                          least,
                          most,
                      }: &DynamicSize| {
            format!("\n    long {name}; /* from {least} to {most}; tuned at {tuned} */")
        };
        format!(
            "    int threads;{}",
            String::from_iter(self.sizes().iter().map(member))
        )
    }

    pub(super) fn interface<'a>(&'a self, options: &'a str) -> Interface<'a> {
        Interface {
            program: &self.pipeline.program,
            array_names: &self.allocations.array_names,
            includes: "",
            options,
            arrays: "The arrays",
            handle: None,
        }
    }

    /// The pointers that every thread reads during a run.
    pub(super) fn arrays_struct(&self) -> Block {
        let mut code = Block::default();
        code.comment(
            "Each array's slots: a field moves through its own, one further with each step.",
        );
        code.line("struct tune_arrays {");
        for (name, slots) in self
            .allocations
            .array_names
            .iter()
            .zip(&self.graph.storage.slots)
        {
            code.line(
                match self
                    .fields()
                    .find(|field| field.name == name && field.is_padded)
                {
                    Some(field) => format!(
                        "    void *{name}[{}]; /* padded, and then the caller's levels */",
                        slots + field.levels
                    ),
                    None => format!("    void *{name}[{slots}];"),
                },
            );
        }
        if !self.allocations.blocks.is_empty() {
            code.line(format!(
                "    char *stored[{}];",
                self.allocations.blocks.len()
            ));
        }
        if !self.sizes().is_empty() {
            code.line("    const long *tune_sizes;");
        }
        code.line("};");
        code
    }

    /// The sizes of the blocks that a plan allocates whatever its threads: stored temporaries, then spare slots.
    pub(super) fn block_sizes(&self) -> Vec<i64> {
        let fields = self.fields().filter(|_| self.form == Form::Library);
        let own = fields.flat_map(|field| {
            vec![field.memory.bytes().saturating_add(field.slack()); field.own_slots()]
        });
        self.allocations.blocks.iter().copied().chain(own).collect()
    }

    /// The same in C.
    pub(super) fn block_texts(&self) -> Vec<String> {
        if self.sizes().is_empty() {
            return self.block_sizes().iter().map(i64::to_string).collect();
        }
        let stored = (0..self.allocations.blocks.len()).map(|block| {
            let tenants = self
                .graph
                .storage
                .homes
                .iter()
                .filter(|home| *home.1 == block);
            let sizes = tenants.map(|home| self.whole.memories[&Source::Temporary(*home.0)].size());
            let largest = sizes.reduce(|a, b| format!("tune_max_i64({a}, {b})"));
            format!(
                "{} + {PAGE}",
                largest.expect("a block is made for a temporary")
            )
        });
        let spare = self.fields().filter(|field| field.slots > field.levels);
        stored
            .chain(spare.map(|field| format!("{} + {CACHE_WAY}", field.memory.size())))
            .collect()
    }

    /// What `t` may not pass, in C.
    fn last_step(&self) -> String {
        let limits = self
            .pipeline
            .measures
            .iter()
            .flat_map(|measures| &measures.step_limits);
        let limits = BTreeSet::from_iter(limits.map(|limit| self.measure(*limit, 0)));
        limits.iter().fold(step_limit(self.pipeline), |a, b| {
            format!("tune_min_i64({a}, {b})")
        })
    }

    /// `work` is what every thread does in a run.
    pub(super) fn exported_functions(&self, work: Block) -> Block {
        let name = &self.pipeline.program.name;
        let sizes = self.block_texts();
        let mut code = failure::definitions(&self.pipeline.program);
        code.line(format!("struct {name}_plan {{"));
        code.line("    int threads;\n    long t;");
        if !self.sizes().is_empty() {
            code.line(format!("    long sizes[{}];", self.sizes().len()));
        }
        code.line("    /* Stored temporaries and spare slots, then the threads' scratch and their progress. */");
        code.line(format!("    char *blocks[{}];\n}};\n", sizes.len() + 2));

        let mut destroy = Block::of("if (!plan) return;");
        destroy.line(format!(
            "for (int block = 0; block < {}; block++) free(plan->blocks[block]);",
            sizes.len() + 2
        ));
        destroy.line("free(plan);");
        code.braced(format!("void {name}_destroy({name}_plan *plan)"), destroy);
        code.blank();
        code.braced(
            format!("{name}_plan *{name}_create(const {name}_options *options)"),
            self.create(&sizes),
        );
        code.blank();
        if self.pipeline.program.steps.is_some() {
            let mut seek = failure::refuse_null(&[]);
            seek.append(self.seeing_sizes(
                "plan->sizes",
                failure::refuse_seek(&self.pipeline.program, &self.last_step()),
            ));
            seek.line("plan->t = t;");
            seek.line("return 0;");
            code.braced(format!("int {name}_seek({name}_plan *plan, long t)"), seek);
            code.blank();
        }
        if !self.sizes().is_empty() {
            code.braced(box_signature(name), self.boxes());
            code.blank();
        }
        code.braced(
            self.interface("").run_signature(),
            self.run(sizes.len(), work),
        );
        code
    }

    /// Each array's extents at the plan's sizes.
    fn boxes(&self) -> Block {
        let mut code = failure::refuse_null(&[]);
        code.append(self.seeing_sizes("plan->sizes", Block::default()));
        for (place, array) in self.pipeline.program.arrays.iter().enumerate() {
            let shapes = self
                .pipeline
                .measures
                .iter()
                .flat_map(|measures| &measures.shapes[place]);
            let passed = array.passed_shape();
            let levels = passed[..passed.len() - array.shape.len()]
                .iter()
                .map(usize::to_string);
            let mut axes = Block::default();
            for (axis, extent) in levels
                .chain(shapes.map(|extent| self.measure(*extent, 0)))
                .enumerate()
            {
                axes.line(format!(
                    "tune_first[{axis}] = 0, tune_count[{axis}] = {extent};"
                ));
            }
            axes.line("return 0;");
            code.when(&format!("tune_array == {place}"), axes);
        }
        code.line("return tune_refuse(1, \"no array has this number\");");
        code
    }

    fn create(&self, sizes: &[String]) -> Block {
        let name = &self.pipeline.program.name;
        let mut code = self.read_sizes();
        code.line(format!(
            "const int threads = options && options->threads ? options->threads : {};",
            self.schedule.machine().usual_threads(self.schedule.threads)
        ));
        let [negative, no_memory] = [
            "the number of threads is negative",
            "there is not enough memory",
        ]
        .map(failure::no_plan);
        code.line(format!("if (threads < 0) return {negative};"));
        code.line(format!("{name}_plan *plan = calloc(1, sizeof *plan);"));
        code.append(self.allocation(sizes, &format!("{name}_destroy"), &no_memory));
        code
    }

    /// Fills in and returns a zeroed `plan` for so many `threads`, or else returns `none`.
    pub(super) fn allocation(&self, sizes: &[String], destroy: &str, none: &str) -> Block {
        let mut code = Block::of(format!("if (!plan) return {none};"));
        code.line("plan->threads = threads;");
        if !self.sizes().is_empty() {
            code.line("memcpy(plan->sizes, tune_sizes, sizeof tune_sizes);");
        }
        let per_thread = [
            format!("threads * {}L", self.scratch_per_thread()),
            "threads * (long)sizeof(tune_progress)".to_owned(),
        ];
        let sizes: Vec<String> = sizes.iter().cloned().chain(per_thread).collect();
        code.line(format!("const long bytes[] = {{{}}};", sizes.join(", ")));
        let mut failure = Block::of(format!("{destroy}(plan);"));
        failure.line(format!("return {none};"));
        let mut allocate = Block::of("plan->blocks[block] = tune_allocate(bytes[block], threads);");
        allocate.when("!plan->blocks[block]", failure);
        code.repeat(Loop::new("block", "0", sizes.len().to_string()), allocate);
        code.line("return plan;");
        code
    }

    fn run(&self, scratch_block: usize, work: Block) -> Block {
        let stepped = self.pipeline.program.steps.is_some();
        let mut code = failure::refuse_null(&self.allocations.array_names);
        code.append(self.seeing_sizes("plan->sizes", Block::default()));
        if stepped {
            code.append(failure::refuse_steps(
                &self.pipeline.program,
                "plan->t",
                &self.last_step(),
            ));
            code.line("if (steps == 0) return 0;");
        }
        code.append(self.bind_arrays());
        code.append(self.in_parallel(
            scratch_block,
            ("plan->t", if stepped { "steps" } else { "1" }),
            self.then_restoring(work),
        ));
        if stepped {
            code.line("plan->t += steps;");
        }
        code.line("return 0;");
        code
    }

    /// Has every thread of `plan` do `work` on `arrays`.
    pub(super) fn in_parallel(
        &self,
        scratch_block: usize,
        (t, steps): (&str, &str),
        work: Block,
    ) -> Block {
        let mut code = Block::of(format!(
            "tune_progress *progress = (tune_progress *)plan->blocks[{}];",
            scratch_block + 1
        ));
        code.line("memset(progress, 0, plan->threads * sizeof *progress);");

        let mut thread = Block::of("const unsigned long mode = tune_flush_denormals();");
        thread.line("tune_thread thread, *self = &thread;");
        thread.line(format!(
            "tune_begin(self, &arrays, progress, {t}, {steps});"
        ));
        thread.line(format!(
            "self->scratch = plan->blocks[{scratch_block}] + omp_get_thread_num() * {}L;",
            self.scratch_per_thread()
        ));
        thread.append(work);
        thread.line("tune_restore_denormals(mode);");
        code.line("#pragma omp parallel num_threads(plan->threads)");
        code.braced("", thread);
        code
    }

    fn then_restoring(&self, mut work: Block) -> Block {
        for Field {
            name,
            slots,
            levels,
            memory,
            ..
        } in self
            .fields()
            .filter(|field| field.slots > 1 && !field.is_padded)
        {
            work.line(format!(
                "tune_restore_levels(arrays.{name}, {slots}, {levels}, {}, steps);",
                memory.size()
            ));
        }
        work
    }

    fn bind_arrays(&self) -> Block {
        let mut lists = Vec::new();
        let mut spare_block = self.allocations.blocks.len();
        let mut fields = self.fields().peekable();
        for name in &self.allocations.array_names {
            let mut slots = vec![format!("(void *){name}")];
            if let Some(field) = fields.next_if(|field| field.name == name) {
                slots.extend(
                    (1..field.levels)
                        .map(|level| format!("(char *){name} + {level}L * {}", field.level_size)),
                );
                let blocks = spare_block..spare_block + field.own_slots();
                spare_block = blocks.end;
                if field.is_padded {
                    slots.splice(
                        ..0,
                        blocks.map(|block| format!("plan->blocks[{block}] + {}", stagger(block))),
                    );
                } else {
                    slots.extend(
                        blocks.map(|block| format!("tune_beside({name}, plan->blocks[{block}])")),
                    );
                }
            }
            lists.push(slots);
        }
        self.arrays_value(lists)
    }

    /// Defines `arrays`, given the pointers to each array's slots.
    pub(super) fn arrays_value(&self, lists: Vec<Vec<String>>) -> Block {
        let mut code = Block::of("const tune_arrays arrays = {");
        for (name, slots) in self.allocations.array_names.iter().zip(lists) {
            code.line(format!("    .{name} = {{{}}},", slots.join(", ")));
        }
        let stored: Vec<String> = (0..self.allocations.blocks.len())
            .map(|block| format!("plan->blocks[{block}]"))
            .collect();
        if !stored.is_empty() {
            code.line(format!("    .stored = {{{}}},", stored.join(", ")));
        }
        if !self.sizes().is_empty() {
            code.line("    .tune_sizes = plan->sizes,");
        }
        code.line("};");
        code
    }

    fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let arrays = self
            .pipeline
            .program
            .arrays
            .iter()
            .zip(&self.allocations.array_names)
            .zip(&self.graph.storage.slots);
        arrays
            .enumerate()
            .filter_map(|(place, ((array, name), slots))| match array.role {
                Role::Field { levels }
                    if let Some(memory) = self.whole.memories.get(&Source::Array {
                        array: place,
                        age: 0,
                    }) =>
                {
                    Some(Field {
                        name,
                        slots: *slots,
                        levels,
                        memory,
                        is_padded: self.padded.contains(&place),
                        level_size: match self.padded.contains(&place) {
                            true => (array.shape.iter().product::<usize>() * array.element.bytes())
                                .to_string(),
                            false => memory.size(),
                        },
                    })
                }
                _ => None,
            })
    }
}

struct Field<'a> {
    name: &'a String,
    slots: usize,
    levels: usize,
    /// Of one slot.
    memory: &'a Memory,
    is_padded: bool,
    /// The bytes of one of the caller's levels, in C.
    level_size: String,
}

impl Field<'_> {
    /// How many slots the plan allocates.
    fn own_slots(&self) -> usize {
        self.slots - if self.is_padded { 0 } else { self.levels }
    }

    /// The room to move one within its block.
    fn slack(&self) -> i64 {
        if self.is_padded {
            LARGEST_STAGGER
        } else {
            CACHE_WAY
        }
    }
}
