//! The exported functions of a kernel made of steppers, and the tables that the halo runtime reads.

use spaces::Argument;
use spaces::program::{Program, Role};

use super::scheme::{Cut, Scheme};
use super::{STEPPER_HEADER, Steppers};
use crate::Files;
use crate::check;
use crate::export::{self, Interface, failure, fill_in, step_limit};
use crate::graph::Pipeline;
use crate::graph::window::{Length, Shape};
use crate::ir::{Block, Names};

const RUNTIME: [(&str, &str); 3] = [
    STEPPER_HEADER,
    ("tune-windows.h", include_str!("runtime/tune-windows.h")),
    ("tune-halos.h", include_str!("runtime/tune-halos.h")),
];

/// What the exported functions call, as C.
pub struct Calls<'a> {
    /// An expression in `options` that gives the state, or NULL.
    pub open: &'a str,
    /// Why it may give NULL.
    pub why_not: &'a str,
    /// The names of functions that take the state. The first also takes the arrays, `t` and the steps.
    pub run: &'a str,
    pub close: &'a str,
}

/// The arrays' names as parameters of `NAME_run`.
pub fn parameter_names(program: &Program) -> Vec<String> {
    let mut names = Names::new(["plan", "steps", "arrays", "status"]);
    program
        .arrays
        .iter()
        .map(|array| names.claim(&array.name))
        .collect()
}

/// `NAME_create`, `NAME_run`, `NAME_seek` and `NAME_destroy`.
pub fn exported_functions(interface: &Interface, calls: &Calls) -> Block {
    let (program, name) = (interface.program, &interface.program.name);
    let limit = step_limit(&Pipeline::new(program));
    let mut code = failure::definitions(program);
    code.line(format!(
        "struct {name}_plan {{\n    void *state;\n    long t;\n}};\n"
    ));

    let mut create = Block::of(format!("void *const state = {};", calls.open));
    create.line(format!(
        "{name}_plan *const plan = state ? calloc(1, sizeof *plan) : NULL;"
    ));
    create.line(format!(
        "if (plan) plan->state = state;\n    else if (state) {}(state);",
        calls.close
    ));
    create.line(format!(
        "return plan ? plan : {};",
        failure::no_plan(calls.why_not)
    ));
    code.braced(
        format!("{name}_plan *{name}_create(const {name}_options *options)"),
        create,
    );
    code.blank();

    let pointers: Vec<String> = interface
        .array_names
        .iter()
        .map(|array| format!("(void *){array}"))
        .collect();
    let mut run = Block::of(format!(
        "void *const arrays[] = {{{}}};",
        pointers.join(", ")
    ));
    run.append(failure::refuse_null(interface.array_names));
    let mut advance = format!("{}(plan->state, arrays, 0, 1)", calls.run);
    if program.steps.is_some() {
        run.append(failure::refuse_steps(program, "plan->t", &limit));
        advance = format!(
            "steps > 0 && {}(plan->state, arrays, plan->t, steps)",
            calls.run
        );
    }
    run.line(failure::fail_if(
        &advance,
        3,
        "the exchange with the other ranks failed",
    ));
    if program.steps.is_some() {
        run.line("plan->t += steps;");
    }
    run.line("return 0;");
    code.braced(interface.run_signature(), run);
    code.blank();

    if program.steps.is_some() {
        let mut seek = failure::refuse_null(&[]);
        seek.append(failure::refuse_seek(program, &limit));
        seek.line("plan->t = t;\n    return 0;");
        code.braced(format!("int {name}_seek({name}_plan *plan, long t)"), seek);
        code.blank();
    }
    let mut destroy = Block::of(format!("if (plan) {}(plan->state);", calls.close));
    destroy.line("free(plan);");
    code.braced(format!("void {name}_destroy({name}_plan *plan)"), destroy);
    code
}

/// All the files of a kernel, the one with the exported functions first.
pub(super) fn kernel(
    scheme: &Scheme,
    shapes: &[Shape],
    windows: &[Program],
    steppers: Steppers,
) -> Files {
    let (program, name) = (&scheme.whole.program, &scheme.whole.program.name);
    let ranks: i64 = scheme.grid.iter().product();
    let options = format!(
        "    MPI_Comm comm; /* of {ranks} ranks; the default is MPI_COMM_WORLD */\n{}",
        steppers.option_declaration
    );
    let interface = Interface {
        program,
        array_names: &parameter_names(program),
        includes: "#include <mpi.h>\n",
        options: &options,
        arrays: &format!(
            "Every rank calls it, with its own part of each array, as {name}_box gives it.\n * The parts"
        ),
        handle: None,
    };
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
    let open = format!(
        "tune_open_rank(&tune_the_scheme, options && options->comm ? options->comm : MPI_COMM_WORLD,\n{0:39}{1},\n{0:39}{2})",
        "", steppers.threads, steppers.option
    );
    let calls = Calls {
        open: &open,
        why_not: &format!(
            "it needs MPI to have started, a communicator of {ranks} ranks, and enough memory"
        ),
        run: "tune_run_rank",
        close: "tune_close_rank",
    };
    code.append(exported_functions(&interface, &calls));
    code.blank();
    let signature =
        format!("int {name}_box(const {name}_plan *plan, int array, long *first, long *count)");
    let mut part = Block::of(failure::fail_if(
        "!plan || !first || !count",
        1,
        "an argument is NULL",
    ));
    part.line(failure::fail_if(
        "array < 0 || array >= TUNE_ARRAYS",
        1,
        "no array has this number",
    ));
    part.line("tune_own_part(plan->state, array, first, count);\n    return 0;");
    code.braced(&signature, part);

    let declaration = format!(
        "/* This rank's part of an array: its first subscript and its count along each axis shown above. Arrays are\n   \
         numbered from 0, in the order above. Returns 0 on success. Every other function is collective. */\n{signature};\n\n"
    );
    let destroy = format!("void {name}_destroy(");
    let header = interface
        .header()
        .replace(&destroy, &(declaration + &destroy));
    let mut files = vec![
        (steppers.host_file, code.to_string()),
        (format!("{name}.h"), header),
    ];
    files.extend(steppers.files);
    export::add_missing(
        &mut files,
        RUNTIME.map(|(name, text)| (name.to_owned(), text.to_owned())),
    );
    files
}

/// The usual self-test, with the tuned kernel run on each rank's part.
pub fn self_test(program: &Program, arguments: &[Argument]) -> Files {
    let row = |argument: &Argument| {
        format!(
            "    {{{}, {}}},",
            argument.shape.len(),
            list(argument.shape.iter().chain([&1]))
        )
    };
    let rows: Vec<String> = arguments.iter().map(row).collect();
    let parts = fill_in(include_str!("runtime/selftest-parts.c"), program)
        .replace("@SHAPES@", &rows.join("\n"));
    let mut files = check::self_test(program, arguments);
    let test = &mut files[0].1;
    let place = |function| test.find(function).expect("the template has it");
    test.replace_range(
        place("static void run_tuned(")..place("\nstatic void run_plain("),
        &parts,
    );
    files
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
            "        {{.parts = {parts}, .extent = {}, .has_surplus = {}, .halo = {halo}, .window = {window}, .rim = {rim}}}, /* {} */",
            along.extent,
            u8::from(*has_surplus),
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
        "    }},\n    .shapes = tune_the_shapes,\n    .wraps = {},\n    .overlaps = {},\n    .depth = {},\n}};\n",
        u8::from(scheme.whole.wraps()),
        u8::from(scheme.overlaps),
        scheme.depth
    ));
    code
}

/// A C initialiser.
pub fn list(values: impl IntoIterator<Item: ToString>) -> String {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    format!("{{{}}}", values.join(", "))
}
