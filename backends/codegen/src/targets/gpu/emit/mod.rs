//! From a schedule to the text of its kernels, and the launch plan that launches them.

mod cells;
mod frame;
pub mod host;
mod integers;
mod reduction;
mod rows;
mod section;
mod spelling;
mod staging;
mod tiles;

use std::collections::BTreeSet;

use spaces::program::{Role, Source};

use super::Kernels;
use super::memory::{Global, rings};
use super::profile::{Language, UNIT_REGISTERS};
use super::schedule::{Design, Schedule};
use super::split::{PendingLaunch, Split};
use crate::Refusal;
use crate::integers::round_up;
use crate::print::tables;
use crate::print::{Block, Names};
use crate::targets::gpu::launch_plan::{Kernel, LaunchPlan, Pass};
use frame::Frame;

/// The name and text of the header that every kernel includes.
pub const DEVICE_HEADER: (&str, &str) = ("tune-device.h", include_str!("../runtime/tune-device.h"));
/// No multiprocessor holds more blocks than this on every architecture.
const MOST_RESIDENT: i64 = 16;

/// What the kernels of one source share.
pub struct File {
    names: Names,
    table_names: Vec<String>,
}

struct Emitter<'a> {
    schedule: &'a Schedule<'a>,
    file: File,
    code: Block,
    kernels: Vec<Kernel>,
    tables: BTreeSet<usize>,
    globals: Vec<Global>,
    /// The rings that overlapping tiles write.
    overlapped: BTreeSet<usize>,
}

pub fn kernels(schedule: &Schedule) -> Result<Kernels, Refusal> {
    let (pipeline, profile) = (
        &schedule.generator.analysis.pipeline,
        &schedule.generator.profile,
    );
    let (program, graph) = (&pipeline.program, &schedule.fusion_plan.graph);
    let vector_types = spelling::vector_types();
    let mut names = Names::new(
        spelling::RESERVED
            .split_whitespace()
            .chain(vector_types.iter().map(String::as_str)),
    );
    let table_names = program
        .tables
        .iter()
        .map(|table| names.claim(&format!("{}_table", table.name)))
        .collect();
    let mut emitter = Emitter {
        schedule,
        file: File { names, table_names },
        code: Block::default(),
        kernels: Vec::new(),
        tables: BTreeSet::new(),
        globals: Vec::new(),
        overlapped: BTreeSet::new(),
    };
    let (first, nests) = (
        graph.prologue.len(),
        schedule.fusion_plan.stage_analyses.len(),
    );
    let mut jobs = vec![emitter.jobs(0..first, 1)?];
    for depth in schedule.depths() {
        jobs.push(emitter.jobs(first..nests, depth)?);
    }
    let rings = rings(
        pipeline,
        graph,
        emitter.globals.iter(),
        &emitter.overlapped,
        schedule.depth,
    );
    let split = Split::new(&rings, &jobs, profile.devices);
    let pass = |(depth, jobs): (usize, &Vec<PendingLaunch>)| {
        let turn = |(ring, array): (usize, &spaces::program::Array)| match array.role {
            Role::Field { levels } if rings[ring].slots > 1 => Some((ring, levels.min(depth))),
            _ => None,
        };
        Pass {
            depth: depth as u64,
            actions: split.actions(jobs),
            turns: program.arrays.iter().enumerate().filter_map(turn).collect(),
        }
    };
    let launch_plan = LaunchPlan {
        flags: emitter.flags(),
        devices: profile.devices,
        before: [split.scatter(), split.actions(&jobs[0])].concat(),
        passes: schedule
            .depths()
            .into_iter()
            .zip(&jobs[1..])
            .map(pass)
            .collect(),
        after: split.gather(&jobs[1]),
        kernels: emitter.kernels.clone(),
        rings,
    };
    Ok(Kernels {
        source: emitter.source()?,
        launch_plan,
    })
}

impl Emitter<'_> {
    fn jobs(
        &mut self,
        nests: std::ops::Range<usize>,
        depth: usize,
    ) -> Result<Vec<PendingLaunch>, Refusal> {
        nests.map(|nest| self.kernel(nest, depth)).collect()
    }

    fn kernel(&mut self, nest: usize, depth: usize) -> Result<PendingLaunch, Refusal> {
        let (schedule, design) = (self.schedule, self.schedule.design(nest, depth)?);
        let (lead, geometry) = (schedule.lead_body(nest), design.geometry());
        let program = &schedule.generator.analysis.pipeline.program;
        let steps = if schedule.depth > 1 && nest >= schedule.fusion_plan.graph.prologue.len() {
            format!("_by_{depth}")
        } else {
            String::new()
        };
        let name = self
            .file
            .names
            // Some drivers make a file of each kernel's name.
            .claim(&format!(
                "{:.60}_{:.60}_kernel{steps}",
                program.name, lead.name
            ));
        let dag = match &design {
            Design::Cells(_) => schedule.fusion_plan.graph.dag.clone(),
            Design::Tiles(kernel) => kernel.chain.dag.clone(),
            Design::Rows(kernel) => kernel.chain.dag.clone(),
        };
        let mut frame = Frame::new(schedule, dag, geometry, &lead.indices, &self.file);
        let work = match &design {
            Design::Cells(kernel) => cells::write(&mut frame, kernel),
            Design::Tiles(kernel) => tiles::write(&mut frame, kernel),
            Design::Rows(kernel) => rows::write(&mut frame, kernel),
        };
        let (parameters, body) = frame.finish(work, matches!(design, Design::Cells(_)));
        let heading = frame
            .language
            .kernel_heading(geometry.block(), self.resident(geometry.threads()));
        self.code.blank();
        self.code.comment(&schedule.summary(nest, depth, &design));
        self.code
            .braced(format!("{heading}\n{name}({parameters})"), body);
        self.tables.extend(&frame.tables);
        self.globals.extend(
            frame
                .parameters
                .iter()
                .map(|parameter| parameter.global.clone()),
        );
        if let Design::Tiles(_) | Design::Rows(_) = design {
            let written = frame
                .parameters
                .iter()
                .filter(|parameter| parameter.is_written);
            self.overlapped
                .extend(written.map(|parameter| parameter.global.place.ring));
        }
        self.kernels.push(Kernel {
            name,
            block: geometry.block(),
            shared_bytes: design.shared_bytes() as usize,
        });
        Ok(PendingLaunch::new(
            schedule,
            &design,
            self.kernels.len() - 1,
            frame.places(),
        ))
    }

    /// Asking for room for more blocks is how a cap on registers is put to every version of the compiler.
    fn resident(&self, threads: i64) -> i64 {
        let (cap, threads) = (
            self.schedule.int("registers").filter(|cap| *cap > 0),
            round_up(threads, super::profile::WARP),
        );
        let most = MOST_RESIDENT.min(self.schedule.generator.profile.unit_threads / threads);
        cap.map_or(1, |cap| (UNIT_REGISTERS / (cap * threads)).min(most).max(1))
    }

    fn flags(&self) -> Vec<String> {
        let (profile, is_strict) = (
            &self.schedule.generator.profile,
            self.schedule.generator.analysis.pipeline.is_strict,
        );
        let flags = match profile.language {
            Language::Cuda => [("--fmad=false", is_strict)].to_vec(),
            Language::OpenCl => [
                ("-cl-denorms-are-zero", true),
                (
                    "-cl-fp32-correctly-rounded-divide-sqrt",
                    profile.rounds_divisions,
                ),
            ]
            .to_vec(),
        };
        flags
            .into_iter()
            .filter(|flag| flag.1)
            .map(|flag| flag.0.to_owned())
            .collect()
    }

    fn source(self) -> Result<String, Refusal> {
        let (pipeline, profile) = (
            &self.schedule.generator.analysis.pipeline,
            &self.schedule.generator.profile,
        );
        let mut code = Block::of(format!("#include \"{}\"", DEVICE_HEADER.0));
        if pipeline.is_strict && profile.language == Language::OpenCl {
            code.comment(
                "The program tests or truncates computed floats, so every kernel must round alike.",
            );
            code.line("#pragma OPENCL FP_CONTRACT OFF");
        }
        let (spelling, mut room) = (profile.language.spelling(), profile.constant_bytes);
        for table in self.tables {
            let declared = &pipeline.program.tables[table];
            let bytes = declared.shape.iter().product::<usize>()
                * pipeline.buffers[Source::Table(table)].element.bytes();
            let left = room.checked_sub(bytes.next_multiple_of(8));
            let qualifiers = left.map(|_| spelling.constant).or(spelling.large_constant);
            let qualifiers = qualifiers.ok_or_else(|| {
                refusal!("the list `{}` does not fit in the device's constant memory; pass it in [arrays]", declared.name)
            })?;
            room = left.unwrap_or(room);
            code.blank();
            code.append(tables::definition(
                pipeline,
                table,
                qualifiers,
                &self.file.table_names[table],
            ));
        }
        code.append(self.code);
        Ok(code.to_string())
    }
}
