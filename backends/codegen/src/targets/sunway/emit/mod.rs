//! From schedules to a host file and a slave file.

mod boxes;
mod host;
mod loops;
mod nest;

use std::collections::BTreeSet;

use super::Schedule;
use crate::abi::host::NO_MEMORY;
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::print::list;
use crate::print::tables;
use crate::print::{Block, Names};
use crate::targets::mpi::{STEPPER_HEADER, Steppers, stepping_host};
use crate::{Files, Library, add_missing};
use nest::NestWriter;

/// How the files for a compute core's compiler end.
pub const SLAVE_FILE: &str = "_slave.c";

const RUNTIME: [(&str, &str); 8] = [
    ("tune-launch.h", include_str!("../runtime/tune-launch.h")),
    ("tune-host.h", include_str!("../runtime/tune-host.h")),
    ("tune-core.h", include_str!("../runtime/tune-core.h")),
    ("tune-dma.h", include_str!("../runtime/tune-dma.h")),
    ("tune-simd.h", include_str!("../runtime/tune-simd.h")),
    ("tune-math.h", include_str!("../../../runtime/tune-math.h")),
    (
        "tune-memory.h",
        include_str!("../../../runtime/tune-memory.h"),
    ),
    STEPPER_HEADER,
];

/// The local memory of kernels that are built with `TUNE_SHARED_LDM`.
pub fn shared_ldm() -> (String, String) {
    let text = format!(
        "/* The local memory that all the kernels of a program take turns with. */\n#include <slave.h>\n\n\
         __thread_local char tune_ldm[{}] __attribute__((aligned(128)));\n",
        super::LOCAL_BYTES
    );
    (format!("tune-ldm{SLAVE_FILE}"), text)
}

/// The identifiers that the slave file itself uses, or that a compiler or a header may have taken.
const RESERVED: &str = "box tile next walk tiling pair launch more t lane linux unix i386 asm typeof NULL \
    floatv4 doublev4 athread_get athread_put athread_get_id stdin stdout stderr";
/// What `tune_copy_share` needs.
const LEAST_LOCAL_BYTES: i64 = 512 + 2048;

/// The parts of the slave file that all its nests share.
struct Slave {
    names: Names,
    /// The most axes that any box has.
    rank: usize,
    definitions: Block,
    /// The function of each nest.
    nests: Vec<String>,
}

/// A kernel for one group.
pub fn library(schedule: &Schedule) -> Library {
    let (program, name) = (
        &schedule.analysis.pipeline.program,
        &schedule.analysis.pipeline.program.name,
    );
    let steppers = steppers(name, std::slice::from_ref(schedule));
    let abi = Abi::new(
        &schedule.analysis.pipeline,
        Abi::array_names(program, []),
        Residence::Host,
        vec![steppers.member],
    );
    let arrays = || {
        schedule
            .fusion_plan
            .memories
            .blocks()
            .take(program.arrays.len())
    };
    let mut code = Block::of(steppers.preamble);
    code.line(format!(
        "#include \"{name}.h\"\n#include \"tune-alone.h\"\n"
    ));
    code.line(format!(
        "static const int tune_levels[] = {};\n",
        list(arrays().map(|array| array.levels))
    ));
    let arguments = format!("&{name}_stepper, tune_levels, {}", steppers.option);
    code.append(stepping_host(&abi, "alone", &arguments, NO_MEMORY).functions(&abi));
    let mut files = vec![(steppers.host_file, code.to_string()), abi.header()];
    files.extend(steppers.files);
    files.push((
        "tune-alone.h".to_owned(),
        include_str!("../runtime/tune-alone.h").to_owned(),
    ));
    let spares: u64 = arrays()
        .map(|array| (array.slots - array.levels) as u64 * array.bytes())
        .sum();
    Library {
        abi,
        files,
        extra_bytes: steppers.extra_bytes + spares,
    }
}

/// A stepper for each schedule, named after its program, in the two files of the kernel `name`.
pub fn steppers(name: &str, schedules: &[Schedule]) -> Steppers {
    let nests = schedules
        .iter()
        .flat_map(|schedule| &schedule.fusion_plan.nests);
    let entry = format!("{name}_cores");
    let mut slave = Slave {
        names: Names::new(RESERVED.split_whitespace().chain([entry.as_str()])),
        rank: nests
            .map(|(_, nest)| boxes::most_axes(nest))
            .max()
            .unwrap_or(1),
        definitions: Block::default(),
        nests: Vec::new(),
    };
    let mut host = Block::of("#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif");
    host.line(format!(
        "#define TUNE_ENTRY {entry}\n#include \"tune-host.h\""
    ));
    for schedule in schedules {
        host.blank();
        host.append(host::stepper(schedule, slave.nests.len()));
        slave.add(schedule);
    }
    let mut files: Files = vec![(
        format!("{name}{SLAVE_FILE}"),
        slave.source(&entry, schedules),
    )];
    add_missing(&mut files, RUNTIME);
    let stored = |schedule: &Schedule| -> u64 {
        let blocks = schedule.fusion_plan.memories.blocks();
        blocks
            .skip(schedule.analysis.pipeline.program.arrays.len())
            .map(|memory| memory.bytes())
            .sum()
    };
    Steppers {
        host_file: format!("{name}_host.c"),
        preamble: host.to_string(),
        extra_bytes: schedules.iter().map(stored).sum(),
        member: Member::new(
            "athread_is_ready",
            MemberType::Int,
            "whether the caller has called athread_init",
        ),
        option: "options && options->athread_is_ready".to_owned(),
        threads: "1".to_owned(),
        files,
    }
}

impl Slave {
    fn add(&mut self, schedule: &Schedule) {
        let (pipeline, nests) = (&schedule.analysis.pipeline, &schedule.fusion_plan.nests);
        let read: BTreeSet<usize> = nests
            .iter()
            .flat_map(|(_, nest)| boxes::tables_read(nest))
            .collect();
        let mut table_names = vec![String::new(); pipeline.program.tables.len()];
        for table in read {
            table_names[table] = self
                .names
                .claim(&format!("{}_table", pipeline.program.tables[table].name));
            self.definitions.blank();
            self.definitions.append(tables::definition(
                pipeline,
                table,
                "static const",
                &table_names[table],
            ));
        }
        for ((_, nest), layout) in nests.iter().zip(&schedule.layouts) {
            let function = NestWriter::new(self, schedule, nest, layout, &table_names).write();
            self.nests.push(function);
        }
    }

    fn source(self, entry: &str, schedules: &[Schedule]) -> String {
        let bytes = schedules
            .iter()
            .map(Schedule::local_bytes)
            .fold(LEAST_LOCAL_BYTES, i64::max);
        let mut code = Block::of(format!(
            "#define TUNE_RANK {}\n#define TUNE_LDM_BYTES {bytes}\n",
            self.rank
        ));
        code.line("#include \"tune-dma.h\"");
        if schedules.iter().any(|schedule| schedule.simd) {
            code.line("#include \"tune-simd.h\"");
        }
        code.append(self.definitions);
        code.blank();
        let mut cases = Block::default();
        for (number, function) in self.nests.iter().enumerate() {
            cases.line(format!("case {number}: {function}(); break;"));
        }
        let mut body = Block::default();
        body.braced("switch (tune_begin(launch))", cases);
        code.braced(format!("void {entry}(tune_launch *launch)"), body);
        code.to_string()
    }
}
