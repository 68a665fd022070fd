//! A configuration in the user's terms.

use itertools::Itertools;
use spaces::program::{Array, Program, Role, Source};

use super::CpuGenerator;
use super::cost::{NestTally, Tally, runs_of_nests};
use super::schedule::{Pack, Schedule};
use super::single_step::SingleStep;
use super::tiles::Tiles;
use crate::expr::cells;
use crate::graph::{Body, Nest, Stage};
use crate::transform::short_axes::{Home, Plane};

pub(super) fn describe(generator: &CpuGenerator, schedule: &Schedule) -> String {
    let (total, program) = (Tally::of(schedule), &schedule.pipeline().program);
    let mut lines = describe_layout(schedule);
    let graph = schedule.graph();
    for (place, (nest, depth, _)) in runs_of_nests(schedule).enumerate() {
        let when = match program.steps {
            Some(_) if place < graph.prologue.len() => ", once before the first step".to_owned(),
            Some(_) if place >= graph.prologue.len() + graph.nests.len() => {
                ", once after the last step".to_owned()
            }
            Some(_) if depth > 1 => format!(", {depth} steps in each pass"),
            Some(_) => ", at every step".to_owned(),
            None => String::new(),
        };
        lines.push(format!("Loop nest {}{when}", place + 1));
        lines.extend(
            describe_nest(&total.nests[place], schedule, nest, depth)
                .into_iter()
                .map(|line| format!("  {line}")),
        );
    }
    lines.push("What lives where".to_owned());
    lines.extend(
        describe_storage(program, schedule)
            .into_iter()
            .map(|line| format!("  {line}")),
    );
    let plain = Tally::of(&generator.plain_schedule());
    lines.push("Estimated for one run, by a model and not by measurement".to_owned());
    lines.push(format!(
        "  bytes moved through memory: {} (the plain loops: {})",
        bytes(total.memory_bytes()),
        bytes(plain.memory_bytes())
    ));
    let least = Tally::of(&Schedule::plain(
        generator,
        generator.given.least_fused.clone(),
    ))
    .operations();
    lines.push(format!(
        "  work: {:.2} times that of computing every value once",
        total.operations() / least.max(1.0)
    ));
    lines.join("\n") + "\n"
}

/// What becomes of each array's short axis.
fn describe_layout(schedule: &Schedule) -> Vec<String> {
    let (given, own) = (
        &schedule.given().program.arrays,
        &schedule.pipeline().program.arrays,
    );
    let describe = |(array, home): (&Array, &Home)| {
        let Array { name, shape, .. } = &given[home.array];
        match home.plane {
            Some(Plane {
                axis,
                count,
                index: 0,
            }) => {
                let at = (0..shape.len())
                    .map(|own| if own == axis { "k" } else { ":" })
                    .join(", ");
                Some(format!(
                    "{name} is split into {count} planes: {name}[{at}] is called {name}k below"
                ))
            }
            None if array.shape != *shape => Some(format!(
                "{name} has its last two axes merged into rows of {} cells, which tiles count",
                array.shape.last()?
            )),
            _ => None,
        }
    };
    own.iter()
        .zip(&schedule.variant.homes)
        .filter_map(describe)
        .collect()
}

fn describe_nest(
    estimate: &NestTally,
    schedule: &Schedule,
    nest: &Nest,
    depth: i64,
) -> Vec<String> {
    let tiles = Tiles::of(schedule, nest, depth);
    let indices = &nest.stages[0].body.indices;
    let mut lines = Vec::new();
    for axis in tiles
        .order
        .iter()
        .filter(|axis| tiles.axes[**axis].count > 1)
    {
        let tile = &tiles.axes[*axis];
        let skew = if tile.trail > 0 {
            format!(", skewed by up to {}", tile.trail)
        } else {
            String::new()
        };
        lines.push(format!(
            "for each of {} tiles of {} along {}{skew}",
            tile.count, tile.size, indices[*axis]
        ));
    }
    let sharing = if tiles.is_pipelined() {
        "take columns of tiles, each trailing the one before"
    } else {
        "take independent tiles"
    };
    lines.push(format!("{} thread(s) {sharing}", schedule.threads));
    let lengths: Vec<i64> = tiles.axes.iter().map(|axis| axis.size).collect();
    for stage in &nest.stages {
        lines.extend(describe_stage(schedule, stage, &lengths));
    }
    let repeated = estimate.operations / estimate.useful_operations.max(1.0) - 1.0;
    lines.push(format!(
        "each thread works in about {}; overlapping tiles repeat {:.0}% of the work",
        bytes(estimate.working_set()),
        100.0 * repeated.max(0.0)
    ));
    lines
}

fn describe_stage(schedule: &Schedule, stage: &Stage, lengths: &[i64]) -> Vec<String> {
    let strip = schedule.strip(stage, lengths);
    let mut lines = Vec::new();
    for local in &stage.locals {
        let shape: Vec<i64> = local
            .reach
            .iter()
            .map(|reach| reach.length(lengths))
            .collect();
        let place = match strip.zip(local.history) {
            Some((rows, history)) => {
                format!("sliding {rows} row(s) at a time and keeping {history} more")
            }
            None => "for the whole tile".to_owned(),
        };
        lines.push(format!(
            "compute {} over {}, {place}{}",
            local.body.name,
            product(&shape),
            describe_loops(schedule, &local.body)
        ));
    }
    let outputs: Vec<&str> = stage
        .body
        .outputs
        .iter()
        .map(|output| schedule.graph().buffers[output.target].name.as_str())
        .collect();
    let when = if stage.last_step_only {
        " at the last step only"
    } else {
        ""
    };
    lines.push(format!(
        "compute {}{when}{}",
        outputs.join(" and "),
        describe_loops(schedule, &stage.body)
    ));
    lines
}

fn describe_loops(schedule: &Schedule, body: &Body) -> String {
    let (tiling, terms) = (
        schedule.tiling(body),
        schedule.fusion_plan.profile(body).terms,
    );
    let mut parts = Vec::new();
    if tiling.block.iter().any(|copies| *copies > 1) {
        parts.push(format!("register blocks of {}", product(&tiling.block)));
    }
    if !tiling.scalar {
        let along = if tiling.along_reduction && terms > 1.0 {
            "of terms"
        } else {
            "of cells"
        };
        parts.push(format!("{}-bit vectors {along}", 8 * schedule.vector_bytes));
    }
    if tiling.is_folded {
        parts.push("each folded over two cells of the first axis".to_owned());
    }
    if terms > 1.0 && (tiling.chunk as f64) < terms {
        parts.push(format!("{} terms at a time", tiling.chunk));
    }
    if terms > 1.0 && tiling.pack != Pack::None {
        parts.push("shared operands packed".to_owned());
    }
    if parts.is_empty() {
        String::new()
    } else {
        format!(": {}", parts.join(", "))
    }
}

fn describe_storage(program: &Program, schedule: &Schedule) -> Vec<String> {
    let graph = schedule.graph();
    let mut lines = Vec::new();
    let is_in_place = SingleStep::of(schedule).is_some();
    let (arrays, padded) = (&program.arrays, schedule.padded_fields());
    for (place, (array, slots)) in arrays.iter().zip(&graph.storage.slots).enumerate() {
        if let Role::Field { levels } = array.role {
            let size =
                bytes((array.shape.iter().product::<usize>() * array.element.bytes()) as f64);
            let place = if padded.contains(&place) {
                format!(
                    "{slots} padded level(s) of about {size}, copied in by the first pass and out by the last"
                )
            } else if *slots > levels {
                let alone = if is_in_place {
                    "; a run of one step is in place"
                } else {
                    ""
                };
                format!("the caller's array and a spare level of {size}, in turn{alone}")
            } else {
                "updated in place".to_owned()
            };
            lines.push(format!("{}: {place}", array.name));
        }
    }
    for (number, temporary) in graph.buffers.temporaries() {
        let size = bytes(cells(&temporary.cells) * temporary.element.bytes() as f64);
        let place = match graph.storage.homes.get(&number) {
            Some(block) => format!("stored whole, {size} in buffer {}", block + 1),
            None => "in each thread's scratch".to_owned(),
        };
        lines.push(format!("{}: {place}", temporary.name));
    }
    let statements = program.statements.iter().enumerate();
    let inlined = statements.filter(|(number, statement)| {
        statement.array.is_none() && graph.buffers.get(Source::Temporary(*number)).is_none()
    });
    lines
        .extend(inlined.map(|(_, statement)| format!("{}: inlined, in registers", statement.name)));
    if lines.is_empty() {
        lines.push("everything is in the caller's arrays".to_owned());
    }
    lines
}

fn product(lengths: &[i64]) -> String {
    if lengths.is_empty() {
        return "one cell".to_owned();
    }
    lengths
        .iter()
        .map(i64::to_string)
        .collect::<Vec<_>>()
        .join(" x ")
}

fn bytes(count: f64) -> String {
    crate::human_bytes(count as u64)
}
