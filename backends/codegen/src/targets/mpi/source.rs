//! The exported functions of a kernel made of steppers, and the tables that the halo runtime reads.

use minijinja::{Value, context};
use spaces::program::{Program, Role};

use super::scheme::{Cut, Scheme};
use super::{STEPPER_HEADER, Steppers};
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::graph::Pipeline;
use crate::print::{list, render};
use crate::transform::decompose::{Length, Shape};
use crate::{Library, add_missing};

const RUNTIME: [(&str, &str); 3] = [
    STEPPER_HEADER,
    ("tune-windows.h", include_str!("runtime/tune-windows.h")),
    ("tune-halos.h", include_str!("runtime/tune-halos.h")),
];

pub(super) fn library(
    scheme: &Scheme,
    shapes: &[Shape],
    windows: &[Program],
    steppers: Steppers,
) -> Library {
    let program = &scheme.whole.program;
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
    let shape = |(shape, window): (&Shape, &Program)| {
        let each = |value: fn(&Length) -> i64| list(shape.iter().flatten().map(value));
        context! { name => window.name.as_str(), cells => each(|length| length.cells), has_surplus => each(|length| length.has_surplus.into()) }
    };
    let cut = |Cut {
                   along,
                   parts,
                   halo,
                   has_surplus,
                   window,
                   rim,
                   ..
               }: Cut| {
        context! { index => along.index.as_str(), extent => along.extent, wraps => along.wraps, parts, halo, has_surplus, window, rim }
    };
    let values = context! {
        kind => "rank",
        why_not => format!("it needs MPI to have started, a communicator of {ranks} ranks, and enough memory"),
        steppers => steppers.preamble,
        threads => steppers.threads,
        option => steppers.option,
        shapes => Vec::from_iter(shapes.iter().zip(windows).map(shape)),
        cuts => Vec::from_iter(scheme.cuts().into_iter().map(cut)),
        arrays => arrays(scheme),
        overlaps => scheme.overlaps,
        has_halo => scheme.has_halo,
        depth => scheme.depth,
        ..abi.context(None)
    };
    let mut files = vec![
        (
            steppers.host_file,
            render(include_str!("ranks.c.j2"), values),
        ),
        abi.header(),
    ];
    files.extend(steppers.files);
    add_missing(&mut files, RUNTIME);
    Library {
        files,
        abi,
        extra_bytes: steppers.extra_bytes,
    }
}

/// The fields of each `tune_array`.
fn arrays(scheme: &Scheme) -> Vec<Value> {
    let (cuts, arrays) = (
        scheme.cuts(),
        scheme.whole.program.arrays.iter().zip(scheme.are_read()),
    );
    let describe = |(place, (array, is_read)): (usize, (&spaces::program::Array, bool))| {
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
        let axes = Vec::from_iter(
            cuts.iter()
                .map(|cut| cut.along.axes[place].map_or(-1, |axis| axis as i64)),
        );
        context! { name => array.name.as_str(), cell_bytes => array.element.bytes(), rank => array.shape.len(), shape => array.shape.clone(), axes, levels, is_assigned, sent, time_axis }
    };
    arrays.enumerate().map(describe).collect()
}
