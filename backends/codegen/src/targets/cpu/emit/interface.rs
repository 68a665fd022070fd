//! What a plan holds, and what the exported functions do with it.

use std::collections::BTreeSet;

use spaces::program::{DynamicSize, Role, Source};

use super::layout::{Memory, PAGE};
use super::padding::{LARGEST_STAGGER, stagger};
use super::{Emitter, Form};
use crate::abi::host::{Host, NO_MEMORY, no_plan, steps};
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::print::{Block, Loop};

/// What `tune_beside` needs to spare. It matches `TUNE_CACHE_WAY`.
const CACHE_WAY: i64 = 65536;

impl Emitter<'_> {
    pub(super) fn abi(&self) -> Abi {
        let size = |DynamicSize {
                        name,
                        tuned,
                        least,
                        most,
                    }: &DynamicSize| {
            Member::new(
                name,
                MemberType::Long,
                format!("from {least} to {most}; tuned at {tuned}"),
            )
        };
        let mut options = vec![Member::new("threads", MemberType::Int, "")];
        options.extend(self.sizes().iter().map(size));
        Abi::new(
            self.pipeline,
            self.allocations.array_names.clone(),
            Residence::Host,
            options,
        )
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

    /// What `t` may not pass, if that depends on the sizes.
    fn step_limit(&self, abi: &Abi) -> Option<String> {
        let limits = &self.pipeline.measures.as_ref()?.step_limits;
        let limits = BTreeSet::from_iter(limits.iter().map(|limit| self.measure(*limit, 0)));
        let least = |a, b| format!("tune_min_i64({a}, {b})");
        (!limits.is_empty()).then(|| limits.iter().fold(abi.step_limit.to_string(), least))
    }

    /// `work` is what every thread does in a run.
    pub(super) fn host(&self, abi: &Abi, work: Block) -> Host {
        let sizes = self.block_texts();
        let blocks = sizes.len() + 2;
        let mut members = Block::of("int threads;");
        if !self.sizes().is_empty() {
            members.line(format!("long sizes[{}];", self.sizes().len()));
        }
        members.comment(
            "Stored temporaries and spare slots, then the threads' scratch and their progress.",
        );
        members.line(format!("char *blocks[{blocks}];"));

        let mut create = self.read_sizes();
        let threads = self
            .schedule
            .machine()
            .chosen_threads(self.schedule.threads);
        create.line(format!("const int threads = {threads};"));
        create.line(no_plan("threads < 0", "the number of threads is negative"));
        create.append(self.allocation(&sizes, no_plan("!plan->blocks[block]", NO_MEMORY)));

        let mut run = self.bind_arrays();
        run.append(self.in_parallel(
            sizes.len(),
            ("plan->t", steps(abi)),
            self.then_restoring(work),
        ));
        Host {
            members,
            create,
            destroy: Block::of(format!(
                "for (int block = 0; block < {blocks}; block++) free(plan->blocks[block]);"
            )),
            run,
            boxes: self.boxes(),
            sizes: self.seeing_sizes("plan->sizes", Block::default()),
            step_limit: self.step_limit(abi),
        }
    }

    /// Each array's extents at the plan's sizes.
    fn boxes(&self) -> Block {
        let mut code = Block::default();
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
            code.when(&format!("tune_array == {place}"), axes);
        }
        code
    }

    /// Fills in a zeroed `plan` for so many `threads`. `check` follows each block's allocation.
    pub(super) fn allocation(&self, sizes: &[String], check: String) -> Block {
        let mut code = Block::of("plan->threads = threads;");
        if !self.sizes().is_empty() {
            code.line("memcpy(plan->sizes, tune_sizes, sizeof tune_sizes);");
        }
        let per_thread = [
            format!("threads * {}L", self.scratch_per_thread()),
            "threads * (long)sizeof(tune_progress)".to_owned(),
        ];
        let sizes: Vec<String> = sizes.iter().cloned().chain(per_thread).collect();
        code.line(format!("const long bytes[] = {{{}}};", sizes.join(", ")));
        let mut allocate = Block::of("plan->blocks[block] = tune_allocate(bytes[block], threads);");
        allocate.line(check);
        code.repeat(Loop::new("block", "0", sizes.len().to_string()), allocate);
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
