//! The kernels of several sizes behind the interface of a single one.

use std::collections::BTreeMap;

use spaces::program::Program;

use super::header::header;
use super::host::{Host, no_plan, steps};
use super::{Abi, Member, MemberType};
use crate::Library;
use crate::print::{Block, Names, list};

/// A kernel whose only option is `threads`, and the sizes that it has compiled in.
pub struct Variant<'a> {
    pub abi: &'a Abi,
    pub sizes: &'a BTreeMap<String, i64>,
}

/// `NAME.c` and `NAME.h`. The sizes in the options choose the first variant that has them.
pub fn dispatcher(name: &str, variants: &[Variant]) -> Library {
    let first = &variants[0];
    let varies = |size: &&String| {
        variants
            .iter()
            .any(|other| other.sizes[*size] != first.sizes[*size])
    };
    let mut members = Names::new(["threads"]);
    let sizes = Vec::from_iter(
        first
            .sizes
            .keys()
            .filter(varies)
            .map(|size| (size, members.claim(size))),
    );
    let program = Program {
        name: name.to_owned(),
        ..first.abi.program.clone()
    };
    let suffixed = |variant: &Variant| {
        ["seek", "run", "error"].map(|suffix| format!("{}_{suffix}", variant.abi.name()))
    };
    let called = Vec::from_iter(variants.iter().flat_map(suffixed));
    let mut abi = Abi {
        array_names: Abi::array_names(&program, called.iter().map(String::as_str)),
        has_boxes: true,
        program,
        ..first.abi.clone()
    };
    let about = "chooses the first of the kernels below that has this size";
    abi.options.extend(
        sizes
            .iter()
            .map(|(_, member)| Member::new(member, MemberType::Long, about)),
    );

    let mut code = Block::default();
    code.comment("Passes each call to the kernel that was tuned for the plan's sizes.");
    code.line(format!("#include \"{name}.h\"\n\n#include <stdlib.h>\n"));
    code.extend(
        variants
            .iter()
            .map(|variant| format!("#include \"{}.h\"", variant.abi.name())),
    );
    code.blank();
    let limits = Vec::from_iter(variants.iter().map(|variant| variant.abi.step_limit));
    let has_one_limit = limits.iter().all(|limit| *limit == limits[0]);
    let mut members = Block::of("int variant;");
    members.line("void *inner;");
    let host = Host {
        members,
        create: create(name, variants, &sizes),
        destroy: by_variant(variants, |kernel| {
            Block::of(format!("{kernel}_destroy(plan->inner);"))
        }),
        run: by_variant(variants, |kernel| run(&abi, kernel)),
        boxes: boxes(variants),
        step_limit: (!has_one_limit)
            .then(|| format!("(const long[]){}[plan->variant]", list(limits))),
        ..Host::default()
    };
    code.append(host.functions(&abi));
    let describe = |Variant { abi, sizes }: &Variant| {
        let sizes = Vec::from_iter(sizes.iter().map(|(size, value)| format!("{size}={value}")));
        format!("at {}, as in {}.h", sizes.join(" "), abi.name())
    };
    Library {
        files: vec![
            (format!("{name}.c"), code.to_string()),
            header(&abi, &Vec::from_iter(variants.iter().map(describe))),
        ],
        extra_bytes: 0,
        abi,
    }
}

fn by_variant(variants: &[Variant], work: impl Fn(&str) -> Block) -> Block {
    let mut code = Block::default();
    for (number, variant) in variants.iter().enumerate() {
        code.when(
            &format!("plan->variant == {number}"),
            work(variant.abi.name()),
        );
    }
    code
}

/// `sizes` are those that differ, each with its member of the options.
fn create(name: &str, variants: &[Variant], sizes: &[(&String, String)]) -> Block {
    let mut code = Block::of(format!(
        "const {name}_options wanted = options ? *options : ({name}_options){{0}};"
    ));
    code.line("plan->variant = -1;");
    for (number, variant) in variants.iter().enumerate() {
        let fits = |(size, member): &(&String, String)| {
            format!(
                " && (!wanted.{member} || wanted.{member} == {})",
                variant.sizes[*size]
            )
        };
        let tests = String::from_iter(sizes.iter().map(fits));
        code.line(format!(
            "if (plan->variant < 0{tests}) plan->variant = {number};"
        ));
    }
    code.line(no_plan(
        "plan->variant < 0",
        "no kernel was tuned for these sizes",
    ));
    code.append(by_variant(variants, |kernel| {
        let mut code = Block::of(format!(
            "plan->inner = {kernel}_create(&({kernel}_options){{.threads = wanted.threads}});"
        ));
        code.line(format!(
            "if (!plan->inner) return tune_no_plan(plan, {kernel}_error());"
        ));
        code
    }));
    code
}

fn run(abi: &Abi, kernel: &str) -> Block {
    let (mut code, mut arguments) = (Block::default(), abi.array_names.clone());
    if abi.program.steps.is_some() {
        code.line(format!("{kernel}_seek(plan->inner, plan->t);"));
        arguments.push(steps(abi).to_owned());
    }
    code.line(format!(
        "const int tune_status = {kernel}_run(plan->inner, {});",
        arguments.join(", ")
    ));
    code.line(format!(
        "if (tune_status) return tune_refuse(tune_status, {kernel}_error());"
    ));
    code
}

fn boxes(variants: &[Variant]) -> Block {
    let shapes = |variant: &Variant| {
        Vec::from_iter(
            variant
                .abi
                .program
                .arrays
                .iter()
                .map(|array| array.passed_shape()),
        )
    };
    let first = shapes(&variants[0]);
    let widest = 1 + first.iter().map(Vec::len).max().unwrap_or(0);
    let row = |shape: &Vec<usize>| list([&[shape.len()], &shape[..]].concat());
    let mut code = Block::default();
    code.comment("For each kernel and array: how many axes it has, and their extents.");
    code.line(format!(
        "static const long shapes[][{}][{widest}] = {{",
        first.len()
    ));
    code.extend(
        variants
            .iter()
            .map(|variant| format!("    {},", list(shapes(variant).iter().map(row)))),
    );
    code.line("};");
    code.line("const long *shape = shapes[plan->variant][tune_array];");
    code.line("for (int axis = 0; axis < shape[0]; axis++) tune_first[axis] = 0, tune_count[axis] = shape[1 + axis];");
    code
}
