//! The exported functions of a kernel made of steppers, and the tables that the halo runtime reads.

use spaces::program::{Program, Role};

use super::scheme::{Cut, Scheme};
use super::{STEPPER_HEADER, Steppers};
use crate::abi::host::{Host, Status, array_list, fail_if, no_plan, steps};
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::graph::Pipeline;
use crate::print::{Block, list};
use crate::transform::decompose::{Length, Shape};
use crate::{Library, add_missing};

const RUNTIME: [(&str, &str); 3] = [
    STEPPER_HEADER,
    ("tune-windows.h", include_str!("runtime/tune-windows.h")),
    ("tune-halos.h", include_str!("runtime/tune-halos.h")),
];

/// A plan whose `state` is what the runtime's `tune_open_KIND` gives for `arguments`, unless it fails for `why`.
pub fn stepping_host(abi: &Abi, kind: &str, arguments: &str, why: &str) -> Host {
    let mut create = Block::of(format!("plan->state = tune_open_{kind}({arguments});"));
    create.line(no_plan("!plan->state", why));
    let mut run = Block::of(array_list(abi));
    let advance = format!(
        "tune_run_{kind}(plan->state, arrays, plan->t, {})",
        steps(abi)
    );
    run.line(fail_if(
        &advance,
        Status::Device,
        "the exchange with the other ranks failed",
    ));
    Host {
        members: Block::of("void *state;"),
        destroy: Block::of(format!("if (plan->state) tune_close_{kind}(plan->state);")),
        create,
        run,
        ..Host::default()
    }
}

pub(super) fn library(
    scheme: &Scheme,
    shapes: &[Shape],
    windows: &[Program],
    steppers: Steppers,
) -> Library {
    let (program, name) = (&scheme.whole.program, &scheme.whole.program.name);
    let ranks: i64 = scheme.grid.iter().product();
    let about = format!("of {ranks} ranks; the default is MPI_COMM_WORLD");
    let options = vec![
        Member::new("comm", MemberType::Opaque("MPI_Comm"), about),
        steppers.member,
    ];
    let abi = Abi::new(
        &Pipeline::new(program),
        Abi::array_names(program, []),
        Residence::Ranks,
        options,
    );
    let axes = program
        .arrays
        .iter()
        .map(|array| array.shape.len())
        .max()
        .unwrap_or(1);
    let mut code = Block::of(steppers.preamble);
    code.line(format!(
        "#define TUNE_ARRAYS {}\n#define TUNE_AXES {axes}\n#define TUNE_CUTS {}\n",
        program.arrays.len(),
        scheme.cuts().len()
    ));
    code.line(format!(
        "#include \"{name}.h\"\n#include \"tune-halos.h\"\n"
    ));
    code.append(shape_table(shapes, windows));
    code.append(scheme_table(scheme));
    let arguments = format!(
        "&tune_the_scheme, options && options->comm ? options->comm : MPI_COMM_WORLD,\n{0:33}{1},\n{0:33}{2}",
        "", steppers.threads, steppers.option
    );
    let why =
        format!("it needs MPI to have started, a communicator of {ranks} ranks, and enough memory");
    let host = Host {
        boxes: Block::of("tune_own_part(plan->state, tune_array, tune_first, tune_count);"),
        ..stepping_host(&abi, "rank", &arguments, &why)
    };
    code.append(host.functions(&abi));
    let mut files = vec![(steppers.host_file, code.to_string()), abi.header()];
    files.extend(steppers.files);
    add_missing(&mut files, RUNTIME);
    Library {
        files,
        abi,
        extra_bytes: steppers.extra_bytes,
    }
}

fn shape_table(shapes: &[Shape], windows: &[Program]) -> Block {
    let mut code = Block::of("static const tune_shape tune_the_shapes[] = {");
    for (shape, window) in shapes.iter().zip(windows) {
        let each = |value: fn(&Length) -> i64| list(shape.iter().flatten().map(value));
        let (cells, surplus) = (
            each(|length| length.cells),
            each(|length| length.has_surplus.into()),
        );
        code.line(format!(
            "    {{{cells}, {surplus}, &{}_stepper}},",
            window.name
        ));
    }
    code.line("    {{0}, {0}, NULL},\n};\n");
    code
}

fn scheme_table(scheme: &Scheme) -> Block {
    let cuts = scheme.cuts();
    let mut code = Block::of("static const tune_scheme tune_the_scheme = {\n    .cuts = {");
    for Cut {
        along,
        parts,
        halo,
        has_surplus,
        window,
        rim,
        ..
    } in &cuts
    {
        code.line(format!(
            "        {{.parts = {parts}, .extent = {}, .has_surplus = {}, .wraps = {}, .halo = {halo}, .window = {window}, .rim = {rim}}}, /* {} */",
            along.extent,
            u8::from(*has_surplus),
 u8::from(along.wraps),
            along.index
        ));
    }
    code.line("    },\n    .arrays = {");
    let arrays = scheme.whole.program.arrays.iter().zip(scheme.are_read());
    for (place, (array, is_read)) in arrays.enumerate() {
        let is_assigned = array.role != Role::Input;
        let (levels, time_axis) = match array.role {
            Role::Field { levels } => (levels, -1),
            Role::Recording { time_axis } if !is_read => (1, time_axis as i64),
            _ => (1, -1),
        };
        let sent = match (is_read, is_assigned) {
            (false, _) => "TUNE_NEVER",
            (true, false) => "TUNE_ONCE",
            (true, true) => "TUNE_ALWAYS",
        };
        code.line(format!(
            "        {{.cell_bytes = {}, .rank = {}, .shape = {}, .axis = {}, /* {} */",
            array.element.bytes(),
            array.shape.len(),
            list(
                array
                    .shape
                    .iter()
                    .chain(array.shape.is_empty().then_some(&1))
            ),
            list(
                cuts.iter()
                    .map(|cut| cut.along.axes[place].map_or(-1, |axis| axis as i64))
            ),
            array.name
        ));
        code.line(format!(
            "         .levels = {levels}, .is_assigned = {}, .sent = {sent}, .time_axis = {time_axis}}},",
            u8::from(is_assigned)
        ));
    }
    code.line(format!(
        "    }},\n    .shapes = tune_the_shapes,\n    .overlaps = {},\n    .depth = {},\n}};\n",
        u8::from(scheme.overlaps),
        scheme.depth
    ));
    code
}
