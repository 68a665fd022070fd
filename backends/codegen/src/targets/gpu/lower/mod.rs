//! From a schedule to its kernels, and the plan of their launches.

mod cells;
mod driver;
mod frame;
mod reduction;
mod rows;
mod section;
mod staging;
mod tiles;

use std::collections::BTreeSet;

use spaces::program::Role;

use super::memory::{Global, rings};
use super::profile::UNIT_REGISTERS;
use super::schedule::{Design, Schedule};
use super::source::reserved_names;
use super::split::{PendingLaunch, Split};
use crate::Refusal;
use crate::integers::round_up;
use crate::ir::{Function, Kind, Module};
use crate::lower;
use crate::print::Names;
use crate::targets::gpu::launch_plan::{Kernel, LaunchPlan, Pass, Slot};
pub use driver::driver;
use frame::Frame;

/// No multiprocessor holds more blocks than this on every architecture.
const MOST_RESIDENT: i64 = 16;

/// A module, and what its source and its runner need besides.
pub struct Lowering {
    pub module: Module,
    pub launch_plan: LaunchPlan,
    pub names: Names,
    /// The slots that each kernel is passed.
    pub places: Vec<Vec<Slot>>,
}

struct Builder<'a> {
    schedule: &'a Schedule<'a>,
    names: Names,
    table_names: Vec<String>,
    functions: Vec<Function>,
    /// The same as the host knows them, and the slots that each is passed.
    kernels: Vec<Kernel>,
    places: Vec<Vec<Slot>>,
    globals: Vec<Global>,
    /// The rings that overlapping tiles write.
    overlapped: BTreeSet<usize>,
}

pub fn kernels(schedule: &Schedule) -> Result<Lowering, Refusal> {
    let (pipeline, profile) = (
        &schedule.generator.analysis.pipeline,
        &schedule.generator.profile,
    );
    let (program, graph) = (&pipeline.program, &schedule.fusion_plan.graph);
    let mut names = reserved_names();
    let table_names = program
        .tables
        .iter()
        .map(|table| names.claim(&format!("{}_table", table.name)))
        .collect();
    let mut builder = Builder {
        schedule,
        names,
        table_names,
        functions: Vec::new(),
        kernels: Vec::new(),
        places: Vec::new(),
        globals: Vec::new(),
        overlapped: BTreeSet::new(),
    };
    let (first, nests) = (
        graph.prologue.len(),
        schedule.fusion_plan.stage_analyses.len(),
    );
    let mut jobs = vec![builder.jobs(0..first, 1)?];
    for depth in schedule.depths() {
        jobs.push(builder.jobs(first..nests, depth)?);
    }
    let rings = rings(
        pipeline,
        graph,
        builder.globals.iter(),
        &builder.overlapped,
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
        flags: profile.flags(pipeline.is_strict),
        devices: profile.devices,
        before: [split.scatter(), split.actions(&jobs[0])].concat(),
        passes: schedule
            .depths()
            .into_iter()
            .zip(&jobs[1..])
            .map(pass)
            .collect(),
        after: split.gather(&jobs[1]),
        kernels: builder.kernels.clone(),
        rings,
    };
    let module = lower::module(
        pipeline,
        &graph.counters,
        launch_plan.rings.clone(),
        1,
        builder.functions,
        driver(&launch_plan),
    );
    Ok(Lowering {
        module,
        launch_plan,
        names: builder.names,
        places: builder.places,
    })
}

impl Builder<'_> {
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
            .names
            // Some drivers make a file of each kernel's name.
            .claim(&format!(
                "{:.60}_{:.60}_kernel{steps}",
                program.name, lead.name
            ));
        let dag = match &design {
            Design::Cells(_) => schedule.fusion_plan.graph.dag.clone(),
            Design::Tiles(kernel) => kernel.unrolled.dag.clone(),
            Design::Rows(kernel) => kernel.unrolled.dag.clone(),
        };
        let mut frame = Frame::new(
            schedule,
            dag,
            geometry,
            &lead.indices,
            self.names.clone(),
            &self.table_names,
        );
        let work = match &design {
            Design::Cells(kernel) => cells::lower(&mut frame, kernel),
            Design::Tiles(kernel) => tiles::lower(&mut frame, kernel),
            Design::Rows(kernel) => rows::lower(&mut frame, kernel),
        };
        self.functions.push(Function {
            name: name.clone(),
            about: schedule.summary(nest, depth, &design),
            kind: Kind::Kernel {
                threads: geometry.block(),
                resident: self.resident(geometry.threads()),
            },
            ..frame.finish(work, matches!(design, Design::Cells(_)))
        });
        let places = Vec::from_iter(
            frame
                .parameters
                .iter()
                .map(|parameter| parameter.global.place),
        );
        self.places.push(places.clone());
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
            places,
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
}
