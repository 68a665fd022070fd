//! One nest: the walk through a core's tiles, with its loads, stages and stores.

use std::collections::{BTreeMap, HashMap};

use super::Slave;
use crate::expr::{Dag, Id};
use crate::print::list;
use crate::print::{Block, Names, Printer, Subscripts, Symbols, c_type};
use crate::targets::sunway::Schedule;
use crate::targets::sunway::layout::{Layout, Life};
use crate::targets::sunway::memory::Home;
use crate::targets::sunway::nest::{Link, Nest};
use crate::targets::sunway::tasks::Kind;

pub struct NestWriter<'a> {
    pub(super) slave: &'a mut Slave,
    pub(super) schedule: &'a Schedule<'a>,
    pub(super) nest: &'a Nest,
    pub(super) layout: &'a Layout,
    pub(super) table_names: &'a [String],
    pub(super) dag: Dag,
    /// The functions that read main memory through the cache.
    pub(super) fetchers: BTreeMap<Home, String>,
    /// For the numbers of values in the function now being written.
    locals: Names,
}

/// The calls that each part of the walk makes.
#[derive(Default)]
struct Parts {
    column_loads: Block,
    tile_loads: Vec<String>,
    first_stages: Block,
    stages: Block,
    last_stages: Block,
    stores: Block,
}

impl<'a> NestWriter<'a> {
    pub(super) fn new(
        slave: &'a mut Slave,
        schedule: &'a Schedule,
        nest: &'a Nest,
        layout: &'a Layout,
        table_names: &'a [String],
    ) -> Self {
        Self {
            dag: schedule.fusion_plan.tasks.dag.clone(),
            fetchers: BTreeMap::new(),
            locals: Names::new([]),
            slave,
            schedule,
            nest,
            layout,
            table_names,
        }
    }

    /// Defines the nest's functions, and gives the name of the one that runs it.
    pub(super) fn write(mut self) -> String {
        let name = &self.schedule.fusion_plan.tasks.list[self.nest.main]
            .body
            .name;
        let steps = match self.nest.depth {
            1 => String::new(),
            depth => format!(", {depth} steps at a time"),
        };
        self.slave.definitions.blank();
        self.slave
            .definitions
            .comment(&format!("The tiles of {name}{steps}."));
        for link in self.nest.stages.iter().flat_map(|stage| &stage.links) {
            if let Link::Cached(home) = link {
                self.define_fetcher(*home);
            }
        }
        let parts = self.parts();
        let code = self.walk(parts);
        self.define(&format!("{name}_tiles"), "static void", "void", code)
    }

    fn parts(&mut self) -> Parts {
        let (mut parts, tasks) = (Parts::default(), &self.schedule.fusion_plan.tasks);
        for (place, buffer) in self.nest.buffers.iter().enumerate() {
            let Some(home) = buffer.loaded_from else {
                continue;
            };
            let code = self.load(place, home);
            let function = self.tile_function(&format!("load_{}", buffer.name), code);
            match self.layout.places[place].life {
                Life::Column => parts.column_loads.line(format!("{function}(tile);")),
                _ => parts.tile_loads.push(function),
            }
        }
        for stage in &self.nest.stages {
            let buffer = &self.nest.buffers[stage.buffer];
            let code = self.stage(stage);
            let call = self.tile_function(&format!("compute_{}", buffer.name), code) + "(tile);";
            match (
                &tasks.list[stage.task].kind,
                self.layout.places[stage.buffer].life,
            ) {
                (Kind::Terms { .. }, _) => {
                    let code = self.clear(stage);
                    parts.first_stages.line(
                        self.tile_function(&format!("clear_{}", buffer.name), code) + "(tile);",
                    );
                    parts.stages.line(call);
                }
                (Kind::Finish { .. }, _) => parts.last_stages.line(call),
                (_, Life::Column) => parts.first_stages.line(call),
                _ => parts.stages.line(call),
            }
            if let Some(home) = buffer.stored_to {
                let code = self.store(stage, home);
                parts
                    .stores
                    .line(self.tile_function(&format!("store_{}", buffer.name), code) + "(tile);");
            }
        }
        parts
    }

    fn walk(&self, parts: Parts) -> Block {
        let loads = |tile: &str| {
            let mut code = Block::default();
            parts
                .tile_loads
                .iter()
                .for_each(|function| code.line(format!("{function}({tile});")));
            code
        };
        let mut column = parts.column_loads;
        column.append(loads("tile"));

        let mut tile = Block::of("next = tile;");
        tile.line("more = tune_next_tile(&tiling, &walk, &next);");
        tile.line("tune_await(&tune_self->gets);");
        let prefetches = self.layout.is_double && !parts.tile_loads.is_empty();
        if prefetches {
            tile.when("more", loads("next"));
        }
        tile.line("tune_await(&tune_self->puts[tile.twin]);");
        if !parts.first_stages.is_empty() {
            tile.when("tile.is_first", parts.first_stages);
        }
        tile.append(parts.stages);
        if self.nest.is_chunked {
            let mut last = parts.last_stages;
            last.append(parts.stores);
            tile.when("!more", last);
        } else if self.layout.warm_up > 0 {
            tile.when(
                &format!("tile.lo[{}] >= tile.start", self.layout.stream()),
                parts.stores,
            );
        } else {
            tile.append(parts.stores);
        }
        if !prefetches && !parts.tile_loads.is_empty() {
            tile.when("more", loads("next"));
        }
        column.braced("for (int more = 1; more; tile = next)", tile);
        column.line("tune_await(&tune_self->puts[0]);");
        if self.layout.is_double {
            column.line("tune_await(&tune_self->puts[1]);");
        }

        let mut code = self.tiling();
        code.line("tune_walk walk = tune_share(&tiling);");
        code.line("tune_tile tile = {{0}, {0}, 0, 0, 0}, next;");
        if self.nest.uses_cache() {
            code.line(format!("tune_empty_cache({});", self.cache()));
        }
        code.braced("while (tune_next_column(&tiling, &walk, &tile))", column);
        code
    }

    fn tiling(&self) -> Block {
        let (layout, bounds) = (self.layout, &self.nest.bounds);
        let mut code = Block::of(format!(
            "const tune_tiling tiling = {{.axes = {}, .order = {},",
            bounds.len(),
            list(&layout.order)
        ));
        code.line(format!(
            "    .lo = {}, .hi = {}, .size = {}, .count = {},",
            list(bounds.iter().map(|span| span.lo)),
            list(bounds.iter().map(|span| span.hi + 1)),
            list(&layout.sizes),
            list(&layout.counts)
        ));
        code.line(format!(
            "    .warm_up = {}, .whole_columns = {}, .is_double = {}}};",
            layout.warm_up,
            u8::from(self.nest.is_chunked),
            u8::from(layout.is_double)
        ));
        code
    }

    fn cache(&self) -> String {
        format!("(tune_cache *)(tune_ldm + {})", self.layout.cache)
    }

    fn define_fetcher(&mut self, home: Home) {
        if self.fetchers.contains_key(&home) {
            return;
        }
        let memory = self.schedule.fusion_plan.memories.get(home);
        let (element, axes) = (c_type(memory.element), 0..memory.cells.len());
        let term = |(axis, pitch): (usize, i64)| match memory.cells[axis].lo {
            0 => format!("at{axis} * {pitch}"),
            first => format!("(at{axis} - ({first})) * {pitch}"),
        };
        let offset: Vec<String> = memory.pitches().into_iter().enumerate().map(term).collect();
        let code = Block::of(format!(
            "return *(const {element} *)tune_fetch({}, {}, {}, {});",
            self.cache(),
            self.address(home),
            memory.bytes(),
            offset.join(" + ")
        ));
        let parameters: Vec<String> = axes.map(|axis| format!("long at{axis}")).collect();
        let name = self.define(
            &format!("fetch_{}", memory.name),
            &format!("TUNE_RUNTIME {element}"),
            &parameters.join(", "),
            code,
        );
        self.fetchers.insert(home, name);
    }

    fn tile_function(&mut self, wish: &str, code: Block) -> String {
        self.locals = Names::new([]);
        self.define(wish, "static void", "tune_tile tile", code)
    }

    pub(super) fn define(
        &mut self,
        wish: &str,
        kind: &str,
        parameters: &str,
        code: Block,
    ) -> String {
        let name = self.slave.names.claim(wish);
        self.slave.definitions.blank();
        self.slave
            .definitions
            .braced(format!("{kind} {name}({parameters})"), code);
        name
    }

    /// Integers that depend only on the tile: the code that prepares them, and their values.
    pub(super) fn scalars(&mut self, roots: &[Id]) -> (Block, Vec<String>) {
        let mut texts = Vec::new();
        for root in roots {
            let symbols = Symbols {
                names: Names::new([]),
                indices: Vec::new(),
                counters: Vec::new(),
                buffers: HashMap::new(),
            };
            let mut printer = Printer::of_scalars(&mut self.dag, symbols, Subscripts::PerAxis);
            texts.push((
                printer.values(&[*root], false).remove(0),
                printer.finish().0,
            ));
        }
        // A long one comes with named values, which need a scope of their own.
        let mut code = Block::default();
        let settle = |(text, mut steps): (String, Block)| {
            if steps.is_empty() {
                return text;
            }
            let name = self.locals.claim("bound");
            steps.line(format!("{name} = {text};"));
            code.line(format!("long {name};"));
            code.braced("", steps);
            name
        };
        let texts = texts.into_iter().map(settle).collect();
        (code, texts)
    }
}
