//! A design as a folder: sources, test bench, scripts for Vitis, and a Makefile.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spaces::SpaceFile;
use spaces::program::Program;

use super::generator::{Design, Generator, Sources, Top};
use super::vitis::{self, Component, Step};
use super::{Target, library};
use crate::check::self_test;
use crate::export::{make_words, references};
use crate::{Candidate, Files};

const MANIFEST: &str = "tune-design.json";
const RUNTIME: [(&str, &str); 3] = [
    ("tune-hls.h", include_str!("runtime/tune-hls.h")),
    (
        "tune-simulation.h",
        include_str!("runtime/tune-simulation.h"),
    ),
    ("tune-host.h", include_str!("runtime/tune-host.h")),
];
const SCRIPTS: [(&str, &[Step]); 3] = [
    ("run.tcl", &[Step::Simulate, Step::Synthesize]),
    (
        "cosim.tcl",
        &[Step::Simulate, Step::Synthesize, Step::Cosimulate],
    ),
    ("package.tcl", &[Step::Synthesize, Step::Package]),
];

/// What a session needs to know of a candidate.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub kernels: Vec<Top>,
    /// How often a run launches each pass.
    pub launches: Vec<f64>,
    /// The model's figures.
    pub estimate: BTreeMap<String, f64>,
}

impl Manifest {
    pub fn of(candidate: &Candidate) -> Self {
        let file = candidate.files.iter().find(|file| file.0 == MANIFEST);
        file.and_then(|file| serde_json::from_str(&file.1).ok())
            .expect("the plan wrote it")
    }
}

/// The model's figures, as metrics.
pub fn estimate(design: &Design) -> BTreeMap<String, f64> {
    let own = [
        ("cycles", design.cycles()),
        ("offchip_bytes", design.offchip_bytes()),
        ("dies", design.dies.len() as f64),
    ];
    design
        .area()
        .named()
        .chain(own)
        .map(|(name, value)| (name.to_owned(), value.ceil()))
        .collect()
}

/// What all the designs of one problem share.
pub struct Project {
    pub target: Target,
    name: String,
    source: String,
    testbench: Vec<String>,
    flags: Vec<String>,
}

impl Project {
    pub fn new(file: &SpaceFile, program: &Program, target: &Target) -> Self {
        let name = &program.name;
        Self {
            target: target.clone(),
            name: name.clone(),
            source: format!("{name}_kernel.cpp"),
            testbench: [
                "_test.c",
                ".cpp",
                "_plain.cpp",
                "_plain_kernel.cpp",
                "_perturbed.cpp",
                "_perturbed_kernel.cpp",
            ]
            .map(|ending| format!("{name}{ending}"))
            .into(),
            flags: file.backend("hls").flags,
        }
    }

    pub fn component<'a>(&'a self, top: &'a str) -> Component<'a> {
        Component {
            top,
            source: &self.source,
            testbench: &self.testbench,
            flags: &self.flags,
            target: &self.target,
        }
    }

    /// The steps for one of a design's kernels. One C simulation runs them all.
    pub fn steps(steps: &[Step], kernel: usize) -> Vec<Step> {
        steps
            .iter()
            .copied()
            .filter(|step| kernel == 0 || *step != Step::Simulate)
            .collect()
    }

    pub fn bitstream(&self) -> String {
        format!("{}.xclbin", self.name)
    }

    /// The files that no configuration changes.
    pub fn common(&self, file: &SpaceFile, generator: &Generator) -> Result<Files, String> {
        let program = file.program().expect("a design has a program");
        let mut files = self_test(program, &file.arguments);
        for reference in references(program, &self.name) {
            files.extend(code(&reference.name, &generator.reference(&reference)?));
        }
        files.extend(RUNTIME.map(|(name, text)| (name.to_owned(), text.to_owned())));
        Ok(files)
    }

    /// The kernel's source comes first.
    pub fn files(&self, sources: &Sources, common: &Files) -> Files {
        let mut files = code(&self.name, sources);
        files.push(("connectivity.cfg".into(), sources.connectivity.clone()));
        files.extend(common.iter().cloned());
        files
    }

    /// The model has a part in the figures only if they are `estimated`.
    pub fn candidate(
        &self,
        design: &Design,
        sources: Sources,
        common: &Files,
        estimated: bool,
    ) -> Candidate {
        let mut files = self.files(&sources, common);
        let launches = design
            .passes
            .iter()
            .map(|pass| design.launches(pass))
            .collect();
        let manifest = Manifest {
            kernels: sources.kernels,
            launches,
            estimate: estimate(design),
        };
        files.push((MANIFEST.into(), serde_json::json!(manifest).to_string()));
        let bench = common
            .iter()
            .map(|file| file.0.clone())
            .filter(|name| name != RUNTIME[0].0);
        Candidate {
            aids: bench.chain((!estimated).then(|| MANIFEST.into())).collect(),
            files,
            extra_bytes: design.device_bytes() as u64,
        }
    }

    /// What builds it without `tune`.
    pub fn scripts(&self, kernels: &[Top]) -> Files {
        let mut files = Files::new();
        for (name, steps) in SCRIPTS {
            let each = kernels.iter().enumerate().map(|(number, kernel)| {
                self.component(&kernel.name)
                    .tcl(&Self::steps(steps, number))
            });
            files.push((name.into(), each.collect::<Vec<_>>().join("\n") + "exit\n"));
        }
        files.extend(kernels.iter().map(|kernel| {
            (
                format!("{}.cfg", kernel.name),
                self.component(&kernel.name).configuration(),
            )
        }));
        let names: Vec<&str> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let any_platform = Target {
            platform: "$(PLATFORM)".into(),
            ..self.target.clone()
        };
        let makefile = include_str!("runtime/Makefile")
            .replace("@NAME@", &self.name)
            .replace("@FLAGS@", &make_words(&library::FLAGS.map(String::from)))
            .replace("@PLATFORM@", &self.target.platform)
            .replace("@KERNELS@", &names.join(" "))
            .replace("@LINK@", &vitis::link_flags(&any_platform).join(" "));
        files.push(("Makefile".into(), makefile));
        files
    }
}

fn code(name: &str, sources: &Sources) -> Files {
    vec![
        (format!("{name}_kernel.cpp"), sources.kernel.clone()),
        (format!("{name}.h"), sources.header.clone()),
        (format!("{name}.cpp"), sources.host.clone()),
    ]
}
