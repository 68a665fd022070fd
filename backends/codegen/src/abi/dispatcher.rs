//! The kernels of several sizes behind the interface of a single one.

use std::collections::BTreeMap;

use minijinja::context;
use spaces::program::Program;

use super::header::header;
use super::{Abi, Member, MemberType};
use crate::Library;
use crate::print::{Names, list, render};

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

    let limits = Vec::from_iter(variants.iter().map(|variant| variant.abi.step_limit));
    let step_limit = limits
        .iter()
        .any(|limit| *limit != limits[0])
        .then(|| format!("(const long[]){}[plan->variant]", list(&limits)));
    let kernel = |variant: &Variant| {
        let shapes = variant
            .abi
            .program
            .arrays
            .iter()
            .map(|array| array.passed_shape());
        context! {
            name => variant.abi.name(),
            sizes => Vec::from_iter(sizes.iter().map(|(size, member)| context! { member => member.as_str(), value => variant.sizes[*size] })),
            shapes => list(shapes.map(|shape| list([&[shape.len()], &shape[..]].concat()))),
        }
    };
    let most_axes = abi
        .program
        .arrays
        .iter()
        .map(|array| array.passed_shape().len())
        .max();
    let drop_in = abi
        .has_drop_in
        .then(|| super::drop_in::choices(&abi.program, variants));
    let values = context! { drop_in, kernels => Vec::from_iter(variants.iter().map(kernel)), most_axes => most_axes.unwrap_or(0), ..abi.context(step_limit) };
    let describe = |Variant { abi, sizes }: &Variant| {
        let sizes = Vec::from_iter(sizes.iter().map(|(size, value)| format!("{size}={value}")));
        format!("at {}, as in {}.h", sizes.join(" "), abi.name())
    };
    Library {
        files: vec![
            (
                format!("{name}.c"),
                render(include_str!("templates/dispatcher.c.j2"), values),
            ),
            header(&abi, variants.iter().map(describe).collect()),
        ],
        extra_bytes: 0,
        abi,
    }
}
