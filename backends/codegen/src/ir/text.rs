//! The text form of a module, which `tune space --ir` prints.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use spaces::program::Source;

use super::*;
use crate::expr::notation::Notation;
use crate::expr::{Node, Var};

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Ring {
            name,
            bytes,
            slots,
            given,
        } in self.rings.iter().filter(|ring| ring.slots > 0)
        {
            writeln!(
                f,
                "ring {name}: {slots} x {bytes} bytes, {given} from the caller"
            )?;
        }
        for function in self.functions.iter().chain([&self.driver]) {
            let mut writer = Writer {
                module: self,
                function,
                names: HashMap::new(),
                variable: String::new(),
                lines: Vec::new(),
                depth: 0,
            };
            writer.function();
            write!(f, "\n{}\n", writer.lines.join("\n"))?;
        }
        Ok(())
    }
}

struct Writer<'a> {
    module: &'a Module,
    function: &'a Function,
    /// Of the values that the statement at hand uses several times.
    names: HashMap<Id, String>,
    /// The variable of the innermost loop, which in a vector loop stands for all the lanes.
    variable: String,
    lines: Vec<String>,
    depth: usize,
}

impl Writer<'_> {
    fn say(&mut self, line: String) {
        self.lines.push("  ".repeat(self.depth) + &line);
    }

    fn function(&mut self) {
        let Function {
            name,
            kind,
            parameters,
            buffers,
            body,
            ..
        } = self.function;
        let parameter = |parameter: &Parameter| match parameter {
            Parameter::Integer(name) => name.clone(),
            Parameter::Constant(name) => format!("const {name}"),
            Parameter::Cells(area) => area.to_string(),
            Parameter::Buffer(buffer) => self.buffer(*buffer),
        };
        let word = if let Kind::Kernel { .. } = kind {
            "kernel"
        } else {
            "function"
        };
        self.say(format!(
            "{word} {name}({}):",
            parameters.iter().map(parameter).join(", ")
        ));
        for Buffer {
            name,
            element,
            shape,
            space,
            ..
        } in buffers.values()
        {
            let place = match *space {
                Space::Main {
                    device,
                    ring,
                    slot,
                    offset,
                } => {
                    let place = format!(
                        "slot {} of {}",
                        self.value(slot),
                        self.module.rings[ring].name
                    );
                    let offset = (offset > 0).then(|| format!("from byte {offset}"));
                    [place]
                        .into_iter()
                        .chain(offset)
                        .chain((device > 0).then(|| format!("on device {device}")))
                        .join(" ")
                }
                Space::Scratch(offset) => format!("scratch from byte {}", self.value(offset)),
                Space::Stream { depth: 0 } => "the caller's stream".into(),
                Space::Stream { depth } => format!("a stream {depth} deep"),
                Space::Constant(_) => "constant memory".into(),
                Space::Private => "private memory".into(),
                Space::Port { .. } => "the caller's memory".into(),
            };
            let line = format!("  {name}: {element}[{}] in {place}", self.values(shape));
            // A field that is updated in place has several sources for one buffer.
            if !self.lines.contains(&line) {
                self.say(line);
            }
        }
        self.block(body);
    }

    fn block(&mut self, block: &Block) {
        self.depth += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.depth -= 1;
    }

    fn statement(&mut self, statement: &Stmt) {
        let line = match statement {
            Stmt::For(header, body) => return self.counted(header, body),
            Stmt::While(condition, _) => format!("while {}:", self.value(*condition)),
            Stmt::If(condition, ..) => format!("if {}:", self.value(*condition)),
            Stmt::Scope(_) => "scope:".into(),
            Stmt::Let(name, value) => format!("let {name} = {}", self.value(*value)),
            Stmt::LetArea(area, cells) => format!("let {area} = {}", self.cells(cells)),
            Stmt::Assign(symbol, value) => format!("{symbol} = {}", self.value(*value)),
            Stmt::Clip(cells) => format!("clip box to {}", self.cells(cells)),
            Stmt::Alloc(buffer, Init::Anything) => format!("alloc {}", self.buffer(*buffer)),
            Stmt::Alloc(buffer, Init::Zeros) => format!("alloc {} = 0", self.buffer(*buffer)),
            Stmt::Alloc(buffer, Init::Word(word)) => {
                format!("alloc {} = {}", self.buffer(*buffer), self.word(word))
            }
            Stmt::Store(stores) => return self.stores(stores),
            Stmt::Move { to, from } => format!("move {} = {}", self.word(to), self.word(from)),
            Stmt::Copy(Transfer {
                cells,
                to,
                from,
                mode,
            }) => {
                let mode = match mode {
                    Mode::AtOnce => String::new(),
                    Mode::Streaming => ", streaming".into(),
                    Mode::Queued(queue) => format!(", among the {}", self.queue(*queue)),
                };
                format!(
                    "copy {} = {} over {}{mode}",
                    self.view(to),
                    self.view(from),
                    self.cells(cells)
                )
            }
            Stmt::Await(queue) => format!("await {}", self.queue(*queue)),
            Stmt::Barrier => "barrier".into(),
            Stmt::Call(call, cover) => self.call(call) + &self.cover(cover),
            Stmt::Tasks(calls) => {
                return calls
                    .iter()
                    .for_each(|call| self.say(format!("task {}", self.call(call))));
            }
            Stmt::Launch(call, grid) => {
                format!("launch {} on {}", self.call(call), self.grid(grid))
            }
            Stmt::Rotate { ring, slots, by } => format!(
                "rotate {slots} slots of {} by {}",
                self.module.rings[*ring].name,
                self.value(*by)
            ),
            Stmt::Prefetch(buffer, cells) => {
                format!("prefetch {}{}", self.buffer(*buffer), self.cells(cells))
            }
            Stmt::Hint(Some(buffer), hint) => format!("hint {}: {hint:?}", self.buffer(*buffer)),
            Stmt::Hint(None, hint) => format!("hint {hint:?}"),
            Stmt::Comment(words) => format!("# {words}"),
        };
        self.say(line);
        for (place, block) in statement
            .blocks()
            .into_iter()
            .enumerate()
            .filter(|(_, block)| !block.is_empty())
        {
            if place > 0 {
                self.say("else:".into());
            }
            self.block(block);
        }
    }

    fn counted(&mut self, header: &Loop, body: &Block) {
        let Loop {
            variable,
            start,
            end,
            step,
            whole_steps,
            kind,
        } = header;
        let mut words = vec![format!(
            "for {variable} in {}..{}",
            self.values(start),
            self.value(*end)
        )];
        words.extend(
            (*step > 1).then(|| format!("by {}{step}", if *whole_steps { "whole " } else { "" })),
        );
        words.extend(match kind {
            LoopKind::Ordered => None,
            LoopKind::Parallel { .. } => Some("parallel".into()),
            LoopKind::Vector(lanes, _) => Some(format!("vector({lanes})")),
            LoopKind::Unrolled(times) => Some(format!(
                "unrolled({})",
                times.map_or("all".into(), |times| times.to_string())
            )),
            LoopKind::Pipelined { interval, .. } => {
                Some(format!("pipelined({})", interval.iter().join("")))
            }
            other => Some(format!("{other:?}").to_lowercase()),
        });
        self.say(words.join(" ") + ":");
        self.variable.clone_from(variable);
        self.block(body);
        if let LoopKind::Vector(_, Some(peeling)) = kind {
            self.say("and at the ends:".into());
            self.block(&vec![Stmt::Store(peeling.ends.clone())]);
        }
    }

    /// Those that happen together are joined by `&`.
    fn stores(&mut self, stores: &[Store]) {
        let dag = &self.function.dag;
        let roots = Vec::from_iter(
            stores
                .iter()
                .flat_map(|store| store.values().chain(store.when)),
        );
        let uses = dag.uses(&roots);
        for id in dag.reachable(&roots) {
            if uses[&id] > 1 && dag.depth(id) > 2 && !matches!(dag.node(id), Node::Counter { .. }) {
                let name = format!("%{}", self.names.len());
                self.say(format!(
                    "{name} = {}",
                    self.notation(|notation| notation.definition(id))
                ));
                self.names.insert(id, name);
            }
        }
        for (place, store) in stores.iter().enumerate() {
            let (cell, values) = (
                self.word(&Word(store.target, store.at.clone())),
                Vec::from_iter(store.values()),
            );
            let when = store
                .when
                .map_or(String::new(), |when| format!(" if {}", self.value(when)));
            self.say(format!(
                "{}{cell} = {}{when}",
                if place > 0 { "& " } else { "" },
                self.values(&values)
            ));
        }
        self.names.clear();
    }

    fn cover(&self, cover: &Cover) -> String {
        match cover {
            Cover::Whole => String::new(),
            Cover::Within(limits) => format!(" within {}", self.cells(limits)),
            Cover::Between(outer, inner) => format!(
                " within {} but not {}",
                self.cells(outer),
                self.cells(inner)
            ),
            Cover::Around { shifts, periods } => format!(
                " back by [{}] around [{}]",
                self.values(shifts),
                self.values(periods)
            ),
            Cover::Blocks {
                limits,
                block,
                rows,
                cells,
                ..
            } => {
                let others = rows
                    .iter()
                    .chain(cells)
                    .map(|other| format!(", else {other}"))
                    .join("");
                format!(
                    " in blocks of {block:?} within {}{others}",
                    self.cells(limits)
                )
            }
        }
    }

    fn grid(&self, grid: &Grid) -> String {
        match grid {
            Grid::Blocks { count, threads } => format!("{count} workers of {threads:?} threads"),
            Grid::Tiles(Tiling {
                depth,
                axes,
                order,
                sharing,
            }) => format!(
                "[{}] tiles of [{}], {depth} deep, in the order {order:?}, {}",
                self.values(axes.iter().map(|axis| &axis.count)),
                axes.iter().map(|axis| axis.size).join(", "),
                format!("{sharing:?}").to_lowercase()
            ),
        }
    }

    fn call(&self, call: &Call) -> String {
        let argument = |argument: &Argument| match argument {
            Argument::Integer(id) => self.value(*id),
            Argument::Cells(cells) => self.cells(cells),
            Argument::Buffer(buffer) => self.buffer(*buffer),
        };
        format!(
            "{}({})",
            call.function,
            call.arguments.iter().map(argument).join(", ")
        )
    }

    fn cells(&self, cells: &Cells) -> String {
        match cells {
            Cells::Area(area) => area.to_string(),
            Cells::Between(limits) => format!(
                "[{}]",
                limits
                    .iter()
                    .map(|limits| limits.map(|id| self.value(id)).join(".."))
                    .join(", ")
            ),
        }
    }

    fn view(&self, View(buffer, axes): &View) -> String {
        let along = |along: &Along| match *along {
            Along::Axis { origin, wraps, .. } => format!(
                "{} {}",
                if wraps { "round" } else { "from" },
                self.value(origin)
            ),
            Along::Fixed(at) => self.value(at),
        };
        format!(
            "{}[{}]",
            self.buffer(*buffer),
            axes.iter().map(along).join(", ")
        )
    }

    fn queue(&self, queue: Queue) -> String {
        match queue {
            Queue::Loads => "loads".into(),
            Queue::OlderLoads(left) => format!("loads, but the latest {left} groups"),
            Queue::Stores(which) => format!("stores[{}]", self.value(which)),
        }
    }

    fn word(&self, Word(buffer, at): &Word) -> String {
        format!("{}[{}]", self.buffer(*buffer), self.values(at))
    }

    fn buffer(&self, source: Source) -> String {
        self.function
            .buffers
            .get(&source)
            .map_or("?".into(), |buffer| buffer.name.clone())
    }

    fn values<'i>(&self, ids: impl IntoIterator<Item = &'i Id>) -> String {
        ids.into_iter().map(|id| self.value(*id)).join(", ")
    }

    fn value(&self, id: Id) -> String {
        self.notation(|notation| notation.of(id))
    }

    fn notation(&self, write: impl FnOnce(Notation) -> String) -> String {
        write(Notation {
            dag: &self.function.dag,
            counters: &self.module.counters,
            buffer: &|source| self.buffer(source),
            name: &|id| match self.function.dag.node(id) {
                Node::Var(Var::Lanes) => Some(self.variable.clone()),
                Node::Var(Var::FirstLane) => Some(format!("first({})", self.variable)),
                _ => self.names.get(&id).cloned(),
            },
        })
    }
}
