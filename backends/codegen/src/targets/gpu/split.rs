//! Shares every launch among the devices by rows of tiles, and sends each device the rows that it reads.
//!
//! A stencil's devices then exchange halos after each pass, and any other program gets whatever it needs.

use std::ops::Range;

use spaces::program::Boundary;

use super::geometry::{Axis, product};
use super::memory::Global;
use super::rows::RowKernel;
use super::schedule::{Design, Schedule};
use super::stage_analysis::{Operand, Term};
use super::tiles::TileKernel;
use super::unrolled::Input;
use crate::analysis::access::Affine;
use crate::expr::{Dag, Id, Span};
use crate::targets::gpu::launch_plan::{Action, Ring, Slot};

/// One kernel's launch, before it is shared out.
pub struct PendingLaunch {
    kernel: usize,
    places: Vec<Slot>,
    /// The first axis, and the cells along it that are stored. A scalar has none.
    rows: Option<(Axis, Span)>,
    blocks_in_a_row: i64,
    touches: Vec<Touch>,
    /// Whether a read past an edge may take cells from the far side, and whether from the near one.
    wraps: bool,
    turns_back: bool,
}

/// A read or write of a buffer.
struct Touch {
    global: Global,
    /// Its rows, from the job's. `None` for all.
    offsets: Option<Span>,
    /// For a write, the job's rows that make it.
    written_by: Option<Span>,
}

impl PendingLaunch {
    pub fn new(schedule: &Schedule, design: &Design, kernel: usize, places: Vec<Slot>) -> Self {
        let (pipeline, graph) = (
            &schedule.generator.analysis.pipeline,
            &schedule.fusion_plan.graph,
        );
        let (mut touches, axes) = (Vec::new(), &design.geometry().axes);
        let read = |global: Global, offsets| Touch {
            global,
            offsets,
            written_by: None,
        };
        let write = |dag: &Dag, global: Global, at: &[Id], domain: &[Span]| Touch {
            global,
            offsets: at
                .first()
                .and_then(|row| Affine::of(dag, *row).offset_along(0))
                .map(Span::point),
            written_by: Some(domain.first().copied().unwrap_or(Span::ALL)),
        };
        let bounds =
            match design {
                Design::Cells(kernel) => {
                    let (body, dag) = (&kernel.stage.body, &graph.dag);
                    let reaches = kernel
                        .stage
                        .locals
                        .iter()
                        .map(|local| local.reach.first().and_then(|reach| reach.offsets(0)));
                    for (reach, summary) in reaches
                        .chain([Some(Span::point(0))])
                        .zip(&kernel.stage_analysis.bodies)
                    {
                        let rows = |operand: &Operand| {
                            let first = operand
                                .subscripts
                                .first()
                                .filter(|first| first.terms == [(Term::Index(0), 1)]);
                            Some(first?.offsets.plus(reach?))
                        };
                        touches.extend(summary.operands.iter().filter_map(|operand| {
                            Some(read(operand.global.clone()?, rows(operand)))
                        }));
                    }
                    for output in &body.outputs {
                        touches.extend(
                            Global::of(pipeline, graph, output.target)
                                .map(|global| write(dag, global, &output.at, &body.domain)),
                        );
                    }
                    &body.domain
                }
                Design::Tiles(TileKernel { unrolled, .. })
                | Design::Rows(RowKernel { unrolled, .. }) => {
                    let dag = &unrolled.dag;
                    for stage in &unrolled.stages {
                        let roots: Vec<Id> = [stage.value]
                            .into_iter()
                            .chain(stage.fallback.map(|fallback| fallback.1))
                            .collect();
                        for (source, at) in dag.reads(&roots) {
                            let global = Global::of(pipeline, graph, source)
                                .filter(|_| Input::of(dag, source, &at).is_none());
                            let row = at
                                .first()
                                .filter(|_| stage.is_load || !unrolled.wraps.contains(&true));
                            let offset = row.and_then(|row| Affine::of(dag, *row).offset_along(0));
                            touches.extend(global.map(|global| {
                                read(
                                    global,
                                    offset.map(|by| stage.needed[0].plus(Span::point(by))),
                                )
                            }));
                        }
                        touches.extend(stage.store.iter().map(|store| {
                            write(dag, store.global.clone(), &store.at, &store.domain)
                        }));
                    }
                    &unrolled.bounds
                }
            };
        let mut rules = pipeline
            .program
            .arrays
            .iter()
            .flat_map(|array| &array.boundary);
        Self {
            kernel,
            places,
            rows: axes.first().copied().zip(bounds.first().copied()),
            blocks_in_a_row: product(axes.iter().skip(1).map(|axis| axis.tiles)),
            touches,
            wraps: rules.clone().any(|rule| *rule == Boundary::Periodic),
            turns_back: rules.any(|rule| *rule != Boundary::Periodic),
        }
    }

    /// The rows of tiles that a device takes, and the rows of cells that they store.
    fn share(&self, device: usize, devices: usize) -> (Range<i64>, Span) {
        let Some((axis, bounds)) = self.rows else {
            return (0..i64::from(device == 0), Span::point(0));
        };
        // Two devices must not write cells that lie among each other's.
        let interleaves = |touch: &Touch| {
            touch.offsets.is_none() && touch.written_by.is_some_and(|rows| rows.len() > 1)
        };
        let sharers = if self.touches.iter().any(interleaves) {
            1
        } else {
            devices as i64
        };
        let border = |device: usize| {
            super::memory::covering(axis.tiles * (device as i64).min(sharers), sharers)
        };
        let tiles = border(device)..border(device + 1);
        (tiles.clone(), axis.stored(tiles, bounds))
    }

    /// The bytes of a buffer that a device touches.
    fn bytes(&self, touch: &Touch, device: usize, devices: usize) -> Vec<Range<usize>> {
        let (tiles, mut rows) = self.share(device, devices);
        rows = touch
            .written_by
            .map_or(rows, |own| super::subscripts::overlap(rows, own));
        let all = touch
            .global
            .cells
            .first()
            .copied()
            .unwrap_or(Span::point(0));
        let spans = match touch.offsets.map(|offsets| rows.plus(offsets)) {
            _ if tiles.is_empty() || rows.len() == 0 => Vec::new(),
            None => vec![all],
            Some(rows) if touch.written_by.is_some() => vec![rows],
            Some(rows) => {
                // What lies past an edge comes from the far side, or from as far within this one.
                let own = touch.global.rows;
                let (below, above) = (own.lo - rows.lo, rows.hi - own.hi);
                let taken = |far: i64, near: i64| {
                    (far * i64::from(self.wraps)).max(near * i64::from(self.turns_back))
                };
                let (first, last) = (taken(above, below), taken(below, above));
                let ends = [
                    (first > 0).then(|| Span::new(own.lo, own.lo + first)),
                    (last > 0).then(|| Span::new(own.hi - last, own.hi)),
                ];
                ends.into_iter().flatten().chain([rows]).collect()
            }
        };
        let row_bytes = touch.global.bytes() as usize / all.len() as usize;
        let inside = spans
            .into_iter()
            .map(|span| super::subscripts::overlap(span, all))
            .filter(|span| span.len() > 0);
        inside
            .map(|span| {
                (span.lo - all.lo) as usize * row_bytes..(span.hi + 1 - all.lo) as usize * row_bytes
            })
            .collect()
    }
}

pub struct Split<'a> {
    rings: &'a [Ring],
    /// For each device and ring, the bytes that it must have up to date.
    wanted: Vec<Vec<Vec<Range<usize>>>>,
}

impl<'a> Split<'a> {
    pub fn new(rings: &'a [Ring], jobs: &[Vec<PendingLaunch>], devices: usize) -> Self {
        let mut wanted = vec![vec![Vec::new(); rings.len()]; devices];
        for (device, wanted) in wanted.iter_mut().enumerate() {
            for job in jobs.iter().flatten() {
                job.touches.iter().for_each(|touch| {
                    wanted[touch.global.place.ring].extend(job.bytes(touch, device, devices))
                });
            }
            wanted.iter_mut().for_each(merge);
        }
        Self { rings, wanted }
    }

    /// From the caller's arrays, which are on the first device.
    pub fn scatter(&self) -> Vec<Action> {
        let places = self
            .rings
            .iter()
            .enumerate()
            .flat_map(|(ring, own)| (0..own.given).map(move |level| Slot { ring, level }));
        places
            .flat_map(|place| self.sends(place, 0, 0..usize::MAX))
            .collect()
    }

    /// Each job's launches, and then what they have to tell each other.
    pub fn actions(&self, jobs: &[PendingLaunch]) -> Vec<Action> {
        let (mut actions, devices) = (Vec::new(), self.wanted.len());
        for job in jobs {
            for device in 0..devices {
                let tiles = job.share(device, devices).0;
                let blocks = (tiles.start * job.blocks_in_a_row) as usize
                    ..(tiles.end * job.blocks_in_a_row) as usize;
                actions.extend((!blocks.is_empty()).then(|| Action::Launch {
                    device,
                    kernel: job.kernel,
                    blocks,
                    places: job.places.clone(),
                }));
            }
            actions.extend(
                self.writes(job)
                    .into_iter()
                    .flat_map(|(place, device, bytes)| self.sends(place, device, bytes)),
            );
        }
        actions
    }

    /// Back to the caller's arrays. Every device keeps up to date what the jobs of any one pass have it write.
    pub fn gather(&self, pass: &[PendingLaunch]) -> Vec<Action> {
        let mut parts: Vec<_> = pass
            .iter()
            .flat_map(|job| self.writes(job))
            .map(|(place, from, bytes)| (place.ring, from, bytes))
            .collect();
        parts.retain(|part| part.1 > 0);
        parts.sort_by_key(|part| (part.0, part.1, part.2.start));
        parts.dedup();
        let levels = |(ring, from, bytes): (usize, usize, Range<usize>)| {
            (0..self.rings[ring].given).map(move |level| Action::Send {
                place: Slot { ring, level },
                from,
                to: 0,
                bytes: bytes.clone(),
            })
        };
        parts.into_iter().flat_map(levels).collect()
    }

    fn writes(&self, job: &PendingLaunch) -> Vec<(Slot, usize, Range<usize>)> {
        let (mut writes, devices) = (Vec::new(), self.wanted.len());
        for touch in job
            .touches
            .iter()
            .filter(|touch| touch.written_by.is_some())
        {
            for device in 0..devices {
                writes.extend(
                    job.bytes(touch, device, devices)
                        .into_iter()
                        .map(|bytes| (touch.global.place, device, bytes)),
                );
            }
        }
        writes
    }

    /// What the other devices want of some bytes.
    fn sends(&self, place: Slot, from: usize, held: Range<usize>) -> Vec<Action> {
        let others = self.wanted.iter().enumerate().filter(|(to, _)| *to != from);
        let wanted =
            others.flat_map(|(to, wanted)| wanted[place.ring].iter().map(move |bytes| (to, bytes)));
        let common =
            wanted.map(|(to, bytes)| (to, bytes.start.max(held.start)..bytes.end.min(held.end)));
        common
            .filter(|(_, bytes)| !bytes.is_empty())
            .map(|(to, bytes)| Action::Send {
                place,
                from,
                to,
                bytes,
            })
            .collect()
    }
}

fn merge(ranges: &mut Vec<Range<usize>>) {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches {
            last.end.max(next.end)
        } else {
            last.end
        };
        touches
    });
}
