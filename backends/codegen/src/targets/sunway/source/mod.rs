//! From modules to a host file and a slave file.

mod dialect;

use minijinja::context;
use minijinja::value::Serde;

use super::{Schedule, lower};
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::ir::{Function, Kind, Module, Parameter};
use crate::print::{self, Names, render};
use crate::targets::mpi::{STEPPER_HEADER, Steppers};
use crate::{Library, add_missing};
use dialect::{Core, Host};

/// How the files for a compute core's compiler end.
pub const SLAVE_FILE: &str = "_slave.c";

const RUNTIME: [(&str, &str); 9] = [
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
    (
        "tune-boxes.h",
        include_str!("../../../runtime/tune-boxes.h"),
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

/// What `tune_copy_share` needs.
const LEAST_LOCAL_BYTES: i64 = 512 + 2048;

/// A kernel for one group.
pub fn library(schedule: &Schedule) -> Library {
    let (pipeline, program) = (
        &schedule.analysis.pipeline,
        &schedule.analysis.pipeline.program,
    );
    let steppers = steppers(&program.name, std::slice::from_ref(schedule));
    let abi = Abi::new(
        pipeline,
        Abi::array_names(program, []),
        Residence::Host,
        vec![steppers.member],
    );
    let arrays = &steppers.modules[0].rings[..program.arrays.len()];
    let values = context! {
        kind => "alone",
        why_not => "there is not enough memory",
        steppers => steppers.preamble,
        option => steppers.option,
        levels => Vec::from_iter(arrays.iter().map(|ring| ring.given)),
        ..abi.context(None)
    };
    let mut files = vec![
        (
            steppers.host_file,
            render(include_str!("alone.c.j2"), values),
        ),
        abi.header(),
    ];
    files.extend(steppers.files);
    add_missing(
        &mut files,
        [("tune-alone.h", include_str!("../runtime/tune-alone.h"))],
    );
    let spares: usize = arrays
        .iter()
        .map(|ring| (ring.slots - ring.given) * ring.bytes)
        .sum();
    Library {
        abi,
        files,
        extra_bytes: steppers.extra_bytes + spares as u64,
    }
}

/// A stepper for each schedule, named after its program, in the two files of the kernel `name`.
pub fn steppers(name: &str, schedules: &[Schedule]) -> Steppers {
    let entry = format!("{name}_cores");
    let mut names = Names::new(lower::RESERVED.split_whitespace().chain([entry.as_str()]));
    let mut modules = Vec::from_iter(
        schedules
            .iter()
            .map(|schedule| lower::module(schedule, &mut names)),
    );
    // They share one type of box.
    let rank = modules.iter().map(|module| module.rank).fold(1, usize::max);
    modules.iter_mut().for_each(|module| module.rank = rank);
    let functions = || {
        modules.iter().flat_map(|module| {
            module
                .functions
                .iter()
                .map(move |function| (module, function))
        })
    };
    let kernels = Vec::from_iter(
        functions()
            .filter(|(_, function)| function.kind != Kind::Helper)
            .map(|(_, function)| function.name.as_str()),
    );
    let define = |(module, function): (&Module, &Function)| {
        let parameters = function.parameters.iter().map(|parameter| match parameter {
            Parameter::Cells(area) => format!("tune_box {area}"),
            Parameter::Integer(name) => format!("long {name}"),
            other => unreachable!("a core's functions take no {other:?}"),
        });
        let parameters =
            Vec::from_iter(parameters.chain(function.parameters.is_empty().then(|| "void".into())));
        let heading = print::heading(&format!("TUNE_APART {}", function.name), &parameters);
        print::definition(
            function,
            &heading,
            &print::body(&mut Core(module), module, &names, function),
        )
    };
    let slave = context! {
        rank,
        entry => entry.as_str(),
        local_bytes => schedules.iter().map(Schedule::local_bytes).fold(LEAST_LOCAL_BYTES, i64::max),
        has_vectors => schedules.iter().any(|schedule| schedule.simd),
        tables => Vec::from_iter(modules.iter().flat_map(|module| print::tables(module, |_| "static const"))),
        functions => Vec::from_iter(functions().map(define)),
        kernels => Vec::from_iter(kernels.iter().map(|kernel| kernel.to_string())),
    };
    let stepper = |(schedule, module): (&Schedule, &Module)| {
        let (program, driver) = (
            &schedule.analysis.pipeline.program,
            print::body(&mut Host(&kernels), module, &names, &module.driver),
        );
        context! { name => program.name.as_str(), arrays => program.arrays.len(), rings => Serde(&module.rings), driver }
    };
    let host = context! { entry => entry.as_str(), steppers => Vec::from_iter(schedules.iter().zip(&modules).map(stepper)) };
    let mut files = vec![(
        format!("{name}{SLAVE_FILE}"),
        render(include_str!("slave.c.j2"), slave),
    )];
    add_missing(&mut files, RUNTIME);
    let stored = modules
        .iter()
        .flat_map(|module| &module.rings)
        .filter(|ring| ring.given == 0);
    Steppers {
        host_file: format!("{name}_host.c"),
        preamble: render(include_str!("steppers.c.j2"), host),
        extra_bytes: stored.map(|ring| ring.bytes as u64).sum(),
        member: Member::new(
            "athread_is_ready",
            MemberType::Int,
            "whether the caller has called athread_init",
        ),
        option: "options && options->athread_is_ready".to_owned(),
        threads: "1".to_owned(),
        files,
        modules,
    }
}
