//! From a module to its files: the functions in C, the memory that a plan holds, and the exported functions.

mod dialect;
mod row;
mod shuffles;

use std::collections::BTreeSet;

use itertools::Itertools;
use minijinja::value::merge_maps;
use minijinja::{Value, context};
use spaces::program::{DynamicSize, Element, Source};

use super::lower::memory::{CACHE_LINE, Memory, PAGE};
use super::lower::{Form, Kernel};
use super::schedule::Schedule;
use super::shape::optimisations;
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::expr::{Dag, Id, Region};
use crate::graph::Pipeline;
use crate::ir::{Function, Kind, Parameter, Space, Stmt};
use crate::print::{self, c_type, in_one_piece, render, vector_type};
use crate::{Library, add_missing};
use dialect::OpenMp;

/// The headers that every kernel includes.
const RUNTIME: [(&str, &str); 5] = [
    ("tune-threads.h", include_str!("../runtime/tune-threads.h")),
    ("tune-math.h", include_str!("../../../runtime/tune-math.h")),
    (
        "tune-boxes.h",
        include_str!("../../../runtime/tune-boxes.h"),
    ),
    ("tune-tiles.h", include_str!("../runtime/tune-tiles.h")),
    (
        "tune-memory.h",
        include_str!("../../../runtime/tune-memory.h"),
    ),
];
/// Those of them that a loop program needs.
pub const LOOP_RUNTIME: [(&str, &str); 3] = [RUNTIME[0], RUNTIME[1], RUNTIME[4]];
const SIZES: (&str, &str) = ("tune-sizes.h", include_str!("../runtime/tune-sizes.h"));
const COPIES: (&str, &str) = ("tune-copies.h", include_str!("../runtime/tune-copies.h"));

/// What `tune_beside` needs to spare. It matches `TUNE_CACHE_WAY`.
const CACHE_WAY: i64 = 65536;
const LARGEST_STAGGER: i64 = 32 * PAGE;

struct Writer<'a> {
    /// As the caller sees it.
    pipeline: &'a Pipeline,
    /// Its graph, with the sizes as the code names them.
    dag: Dag,
    kernel: &'a Kernel,
    sizes: &'a [DynamicSize],
    form: Form,
}

/// A slot that a plan allocates, with room to move it within its block.
struct OwnSlot {
    ring: usize,
    slack: i64,
}

/// A stepper's files define `NAME_stepper`, in place of the functions of its [`Abi`].
pub fn library(schedule: &Schedule, kernel: &Kernel, form: Form) -> Library {
    let pipeline = schedule.given();
    let (program, module) = (&pipeline.program, &kernel.module);
    let mut dag = pipeline.dag.clone();
    for place in 0..program
        .dynamic
        .as_ref()
        .map_or(0, |dynamic| dynamic.sizes.len())
    {
        dag.rename_size(place, kernel.dag.symbols()[place].0.to_string());
    }
    let writer = Writer {
        dag,
        pipeline,
        kernel,
        form,
        sizes: schedule
            .pipeline()
            .program
            .dynamic
            .as_ref()
            .map_or(&[], |dynamic| &dynamic.sizes),
    };
    let (abi, own) = (writer.abi(), writer.own_slots());
    let copies = |statement: &Stmt| statement.any(|inner| matches!(inner, Stmt::Copy(_)));
    let optional = [
        (SIZES, !writer.sizes.is_empty()),
        (
            COPIES,
            module
                .functions
                .iter()
                .flat_map(|function| &function.body)
                .any(copies),
        ),
    ];
    let optional = Vec::from_iter(
        optional
            .into_iter()
            .filter_map(|(header, is_needed)| is_needed.then_some(header)),
    );
    let blocks = own.iter().map(|slot| match writer.sizes {
        [] => writer.block_bytes(slot).to_string(),
        _ => format!(
            "{} + {}",
            writer.slot_bytes(slot.ring),
            slot.slack.max(PAGE)
        ),
    });
    let values = context! {
        is_stepper => form == Form::Stepper,
        is_strict => schedule.pipeline().is_strict,
        optimisations => optimisations(schedule),
        rank => module.rank,
        origins => kernel.origins,
        headers => Vec::from_iter(optional.iter().map(|header| header.0)),
        tables => print::tables(module, |_| "static const"),
        rings => writer.rings(&own),
        slots => schedule.graph().storage.slots.clone(),
        blocks => Vec::from_iter(blocks),
        scratch_bytes => kernel.scratch_bytes,
        threads => schedule.machine().chosen_threads(schedule.threads),
        ..merge_maps([writer.functions(), writer.measures(), abi.context(writer.step_limit(&abi))])
    };
    let mut files = vec![(
        format!("{}.c", program.name),
        render(include_str!("kernel.c.j2"), values),
    )];
    files.extend((form == Form::Library).then(|| abi.header()));
    add_missing(&mut files, RUNTIME.into_iter().chain(optional));
    let scratch = kernel.scratch_bytes.saturating_mul(schedule.threads);
    Library {
        extra_bytes: own
            .iter()
            .map(|slot| writer.block_bytes(slot))
            .fold(scratch, i64::saturating_add) as u64,
        files,
        abi,
    }
}

impl Writer<'_> {
    fn abi(&self) -> Abi {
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
        let options = [Member::new("threads", MemberType::Int, "")]
            .into_iter()
            .chain(self.sizes.iter().map(size));
        let arrays = self.kernel.module.rings[..self.pipeline.program.arrays.len()].iter();
        Abi::new(
            self.pipeline,
            arrays.map(|ring| ring.name.clone()).collect(),
            Residence::Host,
            options.collect(),
        )
    }

    fn functions(&self) -> Value {
        let Kernel { module, names, .. } = self.kernel;
        let slot_bytes = (self.form == Form::Library).then(|| {
            (0..self.pipeline.program.arrays.len())
                .map(|ring| self.slot_bytes(ring))
                .collect()
        });
        let mut dialect = OpenMp {
            module,
            slot_bytes,
            vector_types: BTreeSet::new(),
            vector_calls: BTreeSet::new(),
        };
        let describe = |function: &Function| {
            let parameters = function.parameters.iter().map(|parameter| match parameter {
                Parameter::Cells(area) => format!("tune_box {area}"),
                Parameter::Integer(name) => format!("long {name}"),
                other => unreachable!("a processor's functions take no {other:?}"),
            });
            context! {
                name => function.name.as_str(),
                is_separate => function.kind == Kind::Separate,
                parameters => Vec::from_iter(parameters),
                body => print::body(&mut dialect, module, names, function),
            }
        };
        let functions = Vec::from_iter(module.functions.iter().map(describe));
        let vector = |&(element, lanes): &(Element, i64)| {
            let divides = matches!(element, Element::I32 | Element::I64);
            context! { name => vector_type(element, lanes), scalar => c_type(element), bits => 8 * element.bytes(), lanes, divides, is_float => element.is_float() }
        };
        context! {
            functions,
            driver => print::body(&mut dialect, module, names, &module.driver),
            vectors => Vec::from_iter(dialect.vector_types.iter().map(vector)),
            vector_calls => Vec::from_iter(dialect.vector_calls.iter().map(|call| call.description())),
        }
    }

    /// Stored temporaries, then the fields' spare slots and their padded ones.
    fn own_slots(&self) -> Vec<OwnSlot> {
        let (rings, padded, arrays) = (
            &self.kernel.module.rings,
            &self.kernel.whole.padded,
            self.pipeline.program.arrays.len(),
        );
        let stored = (arrays..rings.len() - padded.len()).map(|ring| (ring, 0));
        let spares = (0..arrays)
            .filter(|_| self.form == Form::Library)
            .map(|ring| (ring, CACHE_WAY));
        let fields = spares.chain(padded.values().map(|ring| (*ring, LARGEST_STAGGER)));
        stored
            .chain(fields)
            .flat_map(|(ring, slack)| {
                (rings[ring].given..rings[ring].slots).map(move |_| OwnSlot { ring, slack })
            })
            .collect()
    }

    fn block_bytes(&self, slot: &OwnSlot) -> i64 {
        (self.kernel.module.rings[slot.ring].bytes as i64).saturating_add(slot.slack)
    }

    /// Each ring's name, and the pointer to each of its slots.
    fn rings(&self, own: &[OwnSlot]) -> Vec<Value> {
        let describe = |(number, ring): (usize, &crate::ir::Ring)| {
            let name = &ring.name;
            let given = (0..ring.given).map(|level| match level {
                0 => format!("(void *){name}"),
                _ => format!("(char *){name} + {level}L * {}", self.slot_bytes(number)),
            });
            let blocks = own
                .iter()
                .enumerate()
                .filter(|(_, slot)| slot.ring == number)
                .map(|(block, slot)| match slot.slack {
                    0 => format!("plan->blocks[{block}]"),
                    CACHE_WAY => format!("tune_beside({name}, plan->blocks[{block}])"),
                    // So that the same cell of each falls in another set.
                    _ => format!(
                        "plan->blocks[{block}] + {}",
                        block as i64 * (3 * PAGE + 21 * CACHE_LINE) % LARGEST_STAGGER
                    ),
                });
            let pointers: Vec<String> = match self.form == Form::Stepper && ring.given > 0 {
                true => (0..ring.slots)
                    .map(|slot| format!("tune_lists[{number}][{slot}]"))
                    .collect(),
                false => given.chain(blocks).collect(),
            };
            context! { name => name.as_str(), pointers }
        };
        self.kernel
            .module
            .rings
            .iter()
            .enumerate()
            .map(describe)
            .collect()
    }

    /// In C, the bytes of the largest buffer in a ring.
    fn slot_bytes(&self, ring: usize) -> String {
        if self.sizes.is_empty() {
            return self.kernel.module.rings[ring].bytes.to_string();
        }
        let is_tenant = |(source, memory): &(&Source, &Memory)| {
            !matches!(source, Source::Array { age: 1.., .. })
                && matches!(memory.space, Space::Main { ring: own, .. } if own == ring)
        };
        let times = |bytes, length: &Id| {
            format!(
                "tune_times({bytes}, {})",
                in_one_piece(&self.kernel.dag, *length)
            )
        };
        let sizes = self
            .kernel
            .whole
            .memories
            .iter()
            .filter(is_tenant)
            .map(|(_, memory)| {
                let cell =
                    memory.element.bytes() as i64 * memory.plane.map_or(1, |plane| plane.count);
                memory.dynamic.iter().fold(cell.to_string(), times)
            });
        sizes
            .reduce(|a, b| format!("tune_max_i64({a}, {b})"))
            .expect("a ring is made for a buffer")
    }

    /// The sizes that are left to run time, the arrays' extents, and the lengths that some sizes leave empty.
    fn measures(&self) -> Value {
        let Some(measures) = &self.pipeline.measures else {
            return context! { sizes => Vec::<Value>::new() };
        };
        let size = |(size, (symbol, _)): (&DynamicSize, &(crate::expr::Symbol, _))| {
            context! { name => symbol.to_string(), option => size.name.as_str(), tuned => size.tuned, least => size.least, most => size.most }
        };
        let extents = |(array, shape): (&spaces::program::Array, &Vec<Id>)| {
            let passed = array.passed_shape();
            let levels = passed[..passed.len() - shape.len()]
                .iter()
                .map(usize::to_string);
            Vec::from_iter(levels.chain(shape.iter().map(|extent| self.measure(*extent))))
        };
        let (lengths, mut dag) = (
            measures
                .shapes
                .iter()
                .flatten()
                .chain(&measures.lengths)
                .sorted()
                .dedup(),
            self.dag.clone(),
        );
        let doubtful = lengths.filter(|length| Region::of_sizes().range(&mut dag, **length).lo < 1);
        context! {
            sizes => Vec::from_iter(self.sizes.iter().zip(self.kernel.dag.symbols()).map(size)),
            extents => Vec::from_iter(self.pipeline.program.arrays.iter().zip(&measures.shapes).map(extents)),
            doubtful_lengths => Vec::from_iter(doubtful.map(|length| self.measure(*length))),
        }
    }

    /// What `t` may not pass, if that depends on the sizes.
    fn step_limit(&self, abi: &Abi) -> Option<String> {
        let limits = BTreeSet::from_iter(
            self.pipeline
                .measures
                .as_ref()?
                .step_limits
                .iter()
                .map(|limit| self.measure(*limit)),
        );
        (!limits.is_empty()).then(|| {
            limits.iter().fold(abi.step_limit.to_string(), |a, b| {
                format!("tune_min_i64({a}, {b})")
            })
        })
    }

    fn measure(&self, id: Id) -> String {
        in_one_piece(&self.dag, id)
    }
}
