//! A design as a folder: sources, test bench, scripts for Vitis, and a Makefile.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use codegen::abi::{Residence, USERS_FILE, add_drop_in, fill};
use codegen::targets::hls::{HlsGenerator, HlsLoopGenerator, RUNTIME, Sources, Timeline, Top};
use codegen::{Generator, Library, add_missing};
use serde::{Deserialize, Serialize};
use spaces::program::Program;
use spaces::{Config, Flow, SpaceFile};

use super::vitis::{self, Component, Step};
use super::{Target, library};
use crate::export::{SelfTest, heading, make_words, original_rules, reference_endings};
use crate::program_plan::Packager;
use crate::{Build, Candidate, Export, Files, Refusal};

const MANIFEST: &str = "tune-design.json";
const CONNECTIVITY: &str = "connectivity.cfg";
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
    /// How the kernels of each pass wait for one another.
    pub timelines: Vec<Timeline>,
    /// The model's figures.
    pub estimate: BTreeMap<String, f64>,
}

impl Manifest {
    pub fn of(candidate: &Candidate) -> Self {
        candidate.record(MANIFEST)
    }

    /// The cycles of a run, given those that a tool reports for a die's kernel in a pass. It sees each
    /// kernel alone, with streams that are always ready, so the time that they wait for each other is added.
    pub fn cycles(&self, reported: impl Fn(usize, usize) -> f64) -> f64 {
        let pass = |(pass, (timeline, launches)): (usize, (&Timeline, &f64))| {
            let together = timeline.stretched(|die| reported(die, pass) / timeline.alone(die));
            launches * together.round()
        };
        let passes = self.timelines.iter().zip(&self.launches);
        passes.enumerate().map(pass).sum()
    }

    /// The share of a run that goes to the passes in which a kernel works.
    pub fn part_of_run(&self, kernel: &str) -> f64 {
        let cycles = |pass: usize| self.timelines[pass].stretched(|_| 1.0) * self.launches[pass];
        let whole: f64 = (0..self.launches.len()).map(cycles).sum();
        let own = self.kernels.iter().find(|top| top.name == kernel);
        own.map_or(whole, |top| {
            top.passes.iter().map(|pass| cycles(pass.0)).sum()
        }) / whole
    }

    /// A kernel's cycles in one pass, given their average over the launches of all passes.
    pub fn share_of(&self, average: f64, die: usize, pass: usize) -> f64 {
        let passes = self.timelines.iter().zip(&self.launches);
        let modelled: f64 = passes.map(|(it, launches)| it.alone(die) * launches).sum();
        let launches: f64 = self.launches.iter().sum();
        self.timelines[pass].alone(die) * average * launches / modelled
    }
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
        let references = match program.loops {
            Some(_) => [&reference_endings()[..], &[format!("_tuned{USERS_FILE}")]].concat(),
            None => [
                "_plain.cpp",
                "_plain_kernel.cpp",
                "_perturbed.cpp",
                "_perturbed_kernel.cpp",
            ]
            .map(String::from)
            .into(),
        };
        let endings = ["_test.c", ".cpp"]
            .map(String::from)
            .into_iter()
            .chain(references);
        Self {
            target: target.clone(),
            name: name.clone(),
            source: format!("{name}_kernel.cpp"),
            testbench: endings.map(|ending| format!("{name}{ending}")).collect(),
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

    /// The sources of the self-test, without the design's kernels.
    pub fn testbench(&self) -> &[String] {
        &self.testbench
    }

    pub fn bitstream(&self) -> String {
        format!("{}.xclbin", self.name)
    }

    /// What builds it without `tune`.
    fn scripts(&self, kernels: &[Top], library: &Library) -> Files {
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
        let link = |flow| vitis::link_flags(&any_platform, flow).join(" ");
        let values = [
            ("NAME", self.name.as_str()),
            ("FLAGS", &make_words(&library::FLAGS.map(String::from))),
            ("ORIGINALS", &original_rules(library, "$(CC) -O3 -fPIC")),
            ("PLATFORM", &self.target.platform),
            ("KERNELS", &names.join(" ")),
            ("LINK", &link(Flow::Hardware)),
            ("EMULATION_LINK", &link(Flow::Emulation)),
        ];
        let makefile = fill(include_str!("runtime/Makefile"), &values);
        files.push(("Makefile".into(), makefile));
        files
    }
}

/// A generator of designs.
pub trait Designer: Generator<Code = Sources> {
    /// A variant of its formulas as plain loops, for a test bench.
    fn plain_files(&self, reference: &Program) -> Result<Files, Refusal>;
}

impl Designer for HlsGenerator {
    fn plain_files(&self, reference: &Program) -> Result<Files, Refusal> {
        Ok(self.reference(reference)?.library.files)
    }
}

impl Designer for HlsLoopGenerator {
    fn plain_files(&self, reference: &Program) -> Result<Files, Refusal> {
        Ok(codegen::abi::original(reference).files)
    }
}

pub struct HlsPackager {
    project: Project,
    file: SpaceFile,
    /// Whether the model has a part in the figures.
    is_estimated: bool,
    /// The test bench and the runtime, which no configuration changes.
    common: OnceLock<Result<Files, Refusal>>,
}

impl HlsPackager {
    pub fn new(project: Project, file: SpaceFile, is_estimated: bool) -> Self {
        Self {
            project,
            file,
            is_estimated,
            common: OnceLock::new(),
        }
    }

    fn common(&self, generator: &impl Designer) -> Result<Files, Refusal> {
        let make = || {
            let plain = |reference: &Program| generator.plain_files(reference);
            let mut files = SelfTest::new(&self.file, Residence::Host).files(plain)?;
            add_missing(&mut files, RUNTIME);
            Ok(files)
        };
        self.common.get_or_init(make).clone()
    }
}

impl<G: Designer> Packager<G> for HlsPackager {
    fn candidate(&self, generator: &G, sources: Sources) -> Result<Candidate, Refusal> {
        let Sources {
            mut library,
            connectivity,
            kernels,
            launches,
            timelines,
            metrics,
        } = sources;
        // The test bench calls it.
        add_drop_in(&mut library);
        let manifest = Manifest {
            kernels,
            launches,
            timelines,
            estimate: metrics,
        };
        let (mut candidate, common) = (Candidate::from(library), self.common(generator)?);
        let bench = common
            .iter()
            .map(|file| file.0.clone())
            .filter(|name| name != RUNTIME[0].0);
        candidate.aids = bench
            .chain((!self.is_estimated).then(|| MANIFEST.into()))
            .collect();
        candidate.files.push((CONNECTIVITY.into(), connectivity));
        candidate.files.extend(common);
        candidate
            .files
            .push((MANIFEST.into(), serde_json::json!(manifest).to_string()));
        Ok(candidate)
    }

    fn project(&self, generator: &G, config: &Config) -> Result<Export, Refusal> {
        let Sources {
            mut library,
            connectivity,
            kernels,
            ..
        } = generator.generate(config)?;
        add_drop_in(&mut library);
        let explanation = String::from_iter(
            generator
                .explain(config)?
                .lines()
                .map(|line| format!("// {line}\n")),
        );
        let (heading, part) = (heading(&self.file, config), self.project.target.title());
        for (_, text) in library
            .files
            .iter_mut()
            .filter(|file| file.0 == self.project.source)
        {
            *text = format!("{heading}//\n// For the {part}:\n{explanation}\n{text}");
        }
        let mut more = vec![(CONNECTIVITY.into(), connectivity)];
        more.extend(self.common(generator)?);
        more.extend(self.project.scripts(&kernels, &library));
        let build = Build::Make {
            is_static: false,
            is_loadable: true,
        };
        Ok(Export::of_library(&self.file, config, library, more, build))
    }
}
