//! From a module to C++ for Vitis HLS, the host code that launches it, and the linker's connections.

mod dialect;
mod host;

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{Value, context};
use serde::{Deserialize, Serialize};

use super::design::{Design, Pass, Timeline};
use super::{Target, lower};
use crate::Library;
use crate::abi::Abi;
use crate::graph::Pipeline;
use crate::ir::{Function, Module};
use crate::print::{self, Names, c_type, render, vector_type};
use dialect::Vitis;
pub use dialect::heading;
pub use host::abi;

/// The headers that every design includes. Only the first is synthesised.
pub const RUNTIME: [(&str, &str); 3] = [
    ("tune-hls.h", include_str!("../runtime/tune-hls.h")),
    (
        "tune-simulation.h",
        include_str!("../runtime/tune-simulation.h"),
    ),
    ("tune-host.h", include_str!("../runtime/tune-host.h")),
];

/// A design as source.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The host's source, the header, and what Vitis synthesises.
    pub library: Library,
    pub connectivity: String,
    /// One for each die.
    pub kernels: Vec<Top>,
    /// How often a run launches each pass.
    pub launches: Vec<f64>,
    /// How the kernels of each pass wait for one another.
    pub timelines: Vec<Timeline>,
    /// The model's figures.
    pub metrics: BTreeMap<String, f64>,
}

/// A function that Vitis synthesises.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Top {
    pub name: String,
    /// The passes that it has a part in, each with the function that has a report of its own.
    pub passes: Vec<(usize, String)>,
}

pub fn sources(pipeline: &Pipeline, design: &Design, target: &Target) -> Sources {
    let lowering = lower::design(pipeline, design, target);
    let (module, (abi, host)) = (&lowering.module, host::source(pipeline, design, &lowering));
    // The last function is the host's too.
    let synthesised = &module.functions[lowering.copiers..module.functions.len() - 1];
    let timeline = |pass: &Pass| pass.timeline(&design.fusion_plan, target, |_| 1.0);
    Sources {
        library: library(
            abi,
            host,
            module,
            &lowering.names,
            synthesised,
            design.device_bytes() as u64,
        ),
        connectivity: host::connectivity(design, target, &lowering.wiring),
        launches: design
            .passes
            .iter()
            .map(|pass| design.launches(pass))
            .collect(),
        timelines: design.passes.iter().map(timeline).collect(),
        metrics: design.metrics(),
        kernels: lowering
            .wiring
            .kernels
            .into_iter()
            .map(|kernel| kernel.0)
            .collect(),
    }
}

/// `host` has what the template of the host's source needs.
pub fn library(
    abi: Abi,
    host: Value,
    module: &Module,
    names: &Names,
    synthesised: &[Function],
    extra_bytes: u64,
) -> Library {
    let functions = synthesised
        .iter()
        .map(|function| Vitis::new(module).define(names, function));
    let values = context! { words => words(module), tables => print::tables(module, |_| "static const"), functions => Vec::from_iter(functions) };
    let (name, host) = (abi.name(), context! { ..host, ..abi.context(None) });
    let files = vec![
        (
            format!("{name}.cpp"),
            render(include_str!("host.cpp.j2"), host),
        ),
        abi.header(),
        (
            format!("{name}_kernel.cpp"),
            render(include_str!("kernels.cpp.j2"), values),
        ),
    ];
    Library {
        files,
        abi,
        extra_bytes,
    }
}

/// The types of word that a module uses.
fn words(module: &Module) -> Vec<Value> {
    let all = module.functions.iter().flat_map(|function| {
        function
            .buffers
            .values()
            .filter_map(|buffer| Some((buffer.element, buffer.word(&function.dag)?)))
    });
    BTreeSet::from_iter(all).into_iter().map(|(element, cells)| context! { name => vector_type(element, cells), cell => c_type(element), cells }).collect()
}
