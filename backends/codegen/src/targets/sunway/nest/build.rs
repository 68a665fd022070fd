//! Works back from what a nest stores to the stages and buffers that it needs.

use std::collections::BTreeMap;

use spaces::program::{Role, Source};

use super::{Buffer, Link, Nest, NestContext, SHORTEST_CHUNK, SHORTEST_ROW, Stage};
use crate::Refusal;
use crate::analysis::access::AffineMap;
use crate::expr::hull;
use crate::targets::sunway::memory::Home;
use crate::targets::sunway::reads::{Reads, are_near};
use crate::targets::sunway::tasks::{Kind, Task};
use crate::transform::{Version, stored_steps};

/// Reads that would load more than this even for the smallest tiles go through the cache instead.
const MOST_LEAST_BYTES: i64 = 24 << 10;

struct Builder<'a> {
    setting: &'a NestContext<'a>,
    /// The tasks whose results are stored.
    roots: &'a [usize],
    nest: Nest,
    /// The buffers that are still to be given a stage, by level and task.
    wanted: BTreeMap<(usize, usize), usize>,
}

impl Nest {
    /// The error says why the statements cannot share tiles.
    pub fn new(setting: &NestContext, roots: &[usize], depth: usize) -> Result<Self, Refusal> {
        let list = &setting.tasks.list;
        let mut bounds = list[roots[0]].body.domain.clone();
        for root in roots {
            if list[*root].body.rank() != bounds.len() {
                let [a, b] = [roots[0], *root].map(|task| &list[task].body.name);
                return Err(refusal!(
                    "`{a}` and `{b}` cannot share tiles: they do not have the same axes"
                ));
            }
            bounds = hull(&bounds, &list[*root].body.domain);
        }
        let finish = match (roots, &list[roots[0]].kind) {
            ([_], Kind::Whole { finish }) if depth == 1 => *finish,
            _ => None,
        };
        if let Some(Kind::Finish { terms }) = finish.map(|finish| &list[finish].kind) {
            bounds.push(*terms);
        }
        let weight = |root: &&usize| {
            (
                setting.is_array(**root),
                crate::expr::cells(&list[**root].body.domain) as i64,
            )
        };
        let nest = Self {
            main: *roots
                .iter()
                .max_by_key(weight)
                .expect("a nest stores something"),
            is_chunked: finish.is_some(),
            buffers: Vec::new(),
            stages: Vec::new(),
            depth,
            bounds,
        };
        let mut builder = Builder {
            wanted: BTreeMap::new(),
            setting,
            roots,
            nest,
        };
        for root in roots {
            builder.store(finish.unwrap_or(*root));
        }
        builder.build()
    }
}

impl Builder<'_> {
    fn task(&self, task: usize) -> &Task {
        &self.setting.tasks.list[task]
    }

    fn role(&self, source: Source) -> Option<Role> {
        self.setting.pipeline.role(source)
    }

    /// Asks for the tile's own cells of every level of a task that outlives the pass.
    fn store(&mut self, task: usize) {
        let (target, depth) = (self.task(task).body.outputs[0].target, self.nest.depth);
        let axes = self.nest.bounds.len();
        let own: Vec<AffineMap> = (0..self.nest.rank())
            .map(|axis| AffineMap::index(axis, axes))
            .collect();
        for (slot, level) in stored_steps(self.role(target), depth).enumerate() {
            let buffer = self.want(level, task, &own);
            self.nest.buffers[buffer].stored_to =
                Some(self.setting.memories.home(target, slot as i64));
        }
    }

    fn want(&mut self, level: usize, task: usize, maps: &[AffineMap]) -> usize {
        if let Some(&known) = self.wanted.get(&(level, task)) {
            self.widen(known, maps);
            return known;
        }
        let (
            body,
            NestContext {
                memories, tasks, ..
            },
        ) = (&self.task(task).body, self.setting);
        let output = &body.outputs[0];
        let buffer = Buffer {
            name: if self.nest.depth > 1 {
                format!("{}_step{}", body.name, level + 1)
            } else {
                body.name.clone()
            },
            element: memories
                .element(output.target)
                .unwrap_or(tasks.dag.ty(output.value).element()),
            maps: maps.to_vec(),
            cells: body.domain.clone(),
            wraps: vec![false; maps.len()],
            loaded_from: None,
            stored_to: None,
            readers: Vec::new(),
        };
        self.nest.buffers.push(buffer);
        self.wanted
            .insert((level, task), self.nest.buffers.len() - 1);
        self.nest.buffers.len() - 1
    }

    fn widen(&mut self, buffer: usize, maps: &[AffineMap]) {
        for (own, more) in self.nest.buffers[buffer].maps.iter_mut().zip(maps) {
            *own = own.union(more, &self.nest.bounds);
        }
    }

    /// Works back from the last stage, so that all of a buffer's readers are known before its own reads.
    fn build(mut self) -> Result<Nest, Refusal> {
        while let Some(((level, task), buffer)) = self.wanted.pop_last() {
            let mut stage = Stage {
                links: Vec::new(),
                task,
                level,
                buffer,
            };
            let (tasks, is_array) = (self.setting.tasks, self.setting.is_array(task));
            let (task, own) = (&tasks.list[task], &mut self.nest.buffers[buffer]);
            // Past an edge, an array's cell is the one on the other side. A temporary has no edge to go by.
            let can_wrap = |axis: usize| match is_array {
                true => task.body.computed[axis] == task.body.domain[axis],
                false => !task.knows_its_place[axis],
            };
            if (0..task.body.rank()).any(|axis| own.wraps[axis] && !can_wrap(axis))
                || !own.maps.iter().all(AffineMap::is_moderate)
            {
                return Err(refusal!(
                    "`{}` cannot be kept for each tile here; inline or store it",
                    task.body.name
                ));
            }
            if own.stored_to.is_some() {
                own.align();
            }
            // Cells that keep their value need not leave main memory, unless the array moves or is read here.
            let stays = !matches!(
                self.setting.pipeline.role(task.body.outputs[0].target),
                Some(Role::Field { .. })
            );
            let skips_kept = stays && task.is_box && own.readers.is_empty();
            if skips_kept {
                own.cells = task.body.computed.clone();
            }
            for reads in &task.reads {
                let link = if reads.is_kept && skips_kept {
                    Link::Unused
                } else {
                    self.link(&stage, reads)?
                };
                if matches!(link, Link::Cached(_))
                    && !is_array
                    && self.nest.buffers[buffer]
                        .wraps
                        .iter()
                        .zip(&reads.turns_along)
                        .any(|(wraps, turns)| *wraps && *turns)
                {
                    return Err(refusal!(
                        "`{}` cannot be kept for each tile here; inline it",
                        task.body.name
                    ));
                }
                stage.links.push(link);
            }
            self.nest.stages.push(stage);
        }
        self.nest.stages.reverse();
        let loaded = self
            .nest
            .buffers
            .iter_mut()
            .filter(|buffer| buffer.loaded_from.is_some());
        loaded.for_each(Buffer::align);
        self.cache_what_cannot_fit();
        Ok(self.nest)
    }

    fn link(&mut self, stage: &Stage, reads: &Reads) -> Result<Link, Refusal> {
        let (axes, reader) = (self.nest.bounds.len(), &self.nest.buffers[stage.buffer]);
        let producer = self.producer(stage, reads)?;
        let mut indices = reader.maps.clone();
        indices.push(AffineMap::index(axes - 1, axes));
        let maps = reads.maps.as_ref().filter(|_| {
            !reader.wraps_anywhere() || self.turns_along(reads, &reader.wraps, producer.is_some())
        });
        let maps: Option<Vec<AffineMap>> =
            maps.map(|own| own.iter().map(|own| own.after(&indices, axes)).collect());
        let maps = maps.filter(|maps| maps.iter().all(AffineMap::is_moderate));
        let wraps = |(axis, own): (usize, &bool)| *own || reader.wraps.get(axis) == Some(&true);
        let wraps = Vec::from_iter(reads.wraps.iter().enumerate().map(wraps));
        let home = || self.setting.memories.home(reads.source, stage.level as i64);
        let (buffer, maps) = match (producer, maps) {
            (None, None) => return Ok(Link::Cached(home())),
            (None, Some(maps)) => (self.load(home(), &maps), maps),
            (Some((level, task)), Some(maps)) => (self.want(level, task, &maps), maps),
            (Some((_, task)), None) => {
                let [reader, read] = [stage.task, task].map(|task| &self.task(task).body.name);
                return Err(refusal!(
                    "`{reader}` cannot share tiles with `{read}`, which it reads at cells that no tile holds"
                ));
            }
        };
        let read = &mut self.nest.buffers[buffer];
        read.wraps
            .iter_mut()
            .zip(wraps)
            .for_each(|(own, more)| *own |= more);
        read.readers.push((stage.buffer, maps));
        Ok(Link::Local(buffer))
    }

    /// Whether a stage that runs on past the edge of a torus can read on past it too.
    fn turns_along(&self, reads: &Reads, wraps: &[bool], is_computed_here: bool) -> bool {
        let Source::Array { array, .. } = reads.source else {
            let is_fixed = reads.maps.iter().flatten().all(AffineMap::is_fixed);
            return reads.turn_with(wraps) && (is_computed_here || is_fixed);
        };
        // Through a temporary it is not known which array went round, so all must be alike.
        let (shape, program) = (
            &self.setting.pipeline.program.arrays[array].shape,
            &self.setting.pipeline.program,
        );
        let assigned =
            self.roots
                .iter()
                .filter_map(|root| match self.task(*root).body.outputs[0].target {
                    Source::Array { array, .. }
                        if !matches!(program.arrays[array].role, Role::Recording { .. }) =>
                    {
                        Some(&program.arrays[array].shape)
                    }
                    _ => None,
                });
        let mut moving = reads
            .maps
            .iter()
            .flatten()
            .enumerate()
            .filter(|(axis, map)| !map.is_fixed() && wraps.get(*axis) == Some(&true));
        reads.turn_with(wraps)
            && moving.all(|(axis, _)| {
                assigned
                    .clone()
                    .all(|other| other.get(axis) == Some(&shape[axis]))
            })
    }

    /// The level and task that compute what is read, if that happens in this nest.
    fn producer(&self, stage: &Stage, reads: &Reads) -> Result<Option<(usize, usize)>, Refusal> {
        let NestContext {
            tasks, is_local, ..
        } = self.setting;
        let (target, age) = match reads.source {
            Source::Array { array, age } => (Source::Array { array, age: 0 }, age),
            other => (other, 0),
        };
        let Some(&writer) = tasks.writers.get(&target) else {
            return Ok(None);
        };
        let is_here = is_local[writer] || self.roots.contains(&writer);
        match self.role(target) {
            None if self.task(writer).is_invariant => Ok(is_here.then_some((0, writer))),
            role @ (None | Some(Role::Field { .. })) => {
                let made_by = Version::of(reads.source, role, stage.level).made_by;
                Ok(made_by
                    .filter(|_| is_here)
                    .map(|(_, level)| (level, writer)))
            }
            Some(Role::Output) if age == 0 => Ok(is_here.then_some((0, writer))),
            _ if reads.is_kept || self.is_intact(stage, writer, age) => Ok(None),
            _ => Err(refusal!(
                "`{}` would read `{}` while other tiles overwrite it; keep them in separate nests, and store temporaries",
                self.task(stage.task).body.name,
                self.task(writer).body.name
            )),
        }
    }

    /// Whether main memory has the right cells of an array that is overwritten where it lies.
    /// The stage graph has seen to that for statements that run one after another.
    fn is_intact(&self, stage: &Stage, writer: usize, age: usize) -> bool {
        if !self.roots.contains(&writer) {
            return age == 0 || writer > self.roots[0] || !self.setting.is_local[stage.task];
        }
        let is_own = self.task(stage.task).body.outputs[0].target
            == self.task(writer).body.outputs[0].target
            || matches!(self.task(stage.task).kind, Kind::Terms { .. });
        is_own
            && self.nest.depth == 1
            && self.nest.buffers[stage.buffer].readers.len() <= usize::from(self.nest.is_chunked)
    }

    fn load(&mut self, home: Home, maps: &[AffineMap]) -> usize {
        let serves =
            |buffer: &Buffer| buffer.loaded_from == Some(home) && are_near(&buffer.maps, maps);
        if let Some(known) = self.nest.buffers.iter().position(serves) {
            self.widen(known, maps);
            return known;
        }
        let memory = self.setting.memories.get(home);
        self.nest.buffers.push(Buffer {
            name: format!("{}_in", memory.name),
            element: memory.element,
            maps: maps.to_vec(),
            cells: memory.cells.clone(),
            wraps: vec![false; maps.len()],
            loaded_from: Some(home),
            stored_to: None,
            readers: Vec::new(),
        });
        self.nest.buffers.len() - 1
    }

    /// This is what gives every program a configuration that fits.
    fn cache_what_cannot_fit(&mut self) {
        let nest = &mut self.nest;
        if nest.depth > 1
            || nest
                .stages
                .iter()
                .any(|stage| nest.buffers[stage.buffer].wraps_anywhere())
        {
            return;
        }
        let mut least = vec![1; nest.bounds.len()];
        least[nest.rank() - 1] = SHORTEST_ROW;
        least[nest.rank()..].fill(SHORTEST_CHUNK);
        loop {
            let loaded = nest
                .buffers
                .iter()
                .enumerate()
                .filter_map(|(place, buffer)| {
                    Some((
                        buffer.bytes(&buffer.lengths(&least)),
                        place,
                        buffer.loaded_from?,
                    ))
                });
            let total = loaded
                .clone()
                .fold(0, |total: i64, buffer| total.saturating_add(buffer.0));
            let Some((_, largest, home)) = loaded.max().filter(|_| total > MOST_LEAST_BYTES) else {
                return;
            };
            nest.buffers[largest].loaded_from = None;
            let links = nest.stages.iter_mut().flat_map(|stage| &mut stage.links);
            links
                .filter(|link| **link == Link::Local(largest))
                .for_each(|link| *link = Link::Cached(home));
        }
    }
}
