//! C for the compute cores, over `tune-dma.h`, and for the host core, over `tune-host.h`.

use spaces::program::Source;

use crate::expr::Symbol;
use crate::ir::{Along, Buffer, Cover, Function, Hint, Mode, Module, Queue, Space, Stmt, Transfer};
use crate::print::{Access, Dialect, Printer, brackets, c_type, call, list};

pub struct Core<'a>(pub &'a Module);

impl Core<'_> {
    /// Of a buffer in main memory. The host hands over a pointer for each slot of each ring.
    fn far(&self, function: &Function, buffer: &Buffer) -> String {
        match buffer.space {
            Space::Main { ring, slot, .. } => {
                let before: usize = self.0.rings[..ring].iter().map(|ring| ring.slots).sum();
                format!(
                    "tune_memory[{}]",
                    before as i64 + function.dag.linear_parts(slot).1
                )
            }
            _ => format!("(char *){}", buffer.name),
        }
    }

    /// The fields of a `tune_pair`.
    fn pair(
        &self,
        printer: &mut Printer,
        (near, near_axes): (Source, &[Along]),
        (far, far_axes): (Source, &[Along]),
    ) -> String {
        let (own, other) = (printer.buffer(near), printer.buffer(far));
        let (cell, extents, mut lengths) = (
            own.element.bytes() as i64,
            other.lengths(&printer.dag),
            own.lengths(&printer.dag),
        );
        let wraps = |along: &Along| matches!(along, Along::Axis { wraps: true, .. });
        // Along an axis that the far side lacks, the box has one cell.
        let mut axes =
            Vec::from_iter((0..lengths.len()).map(|axis| (format!("box.lo[{axis}]"), 1, 0)));
        let mut address = self.far(printer.function, other);
        for (place, along) in far_axes.iter().enumerate() {
            let pitch = cell * extents[place + 1..].iter().product::<i64>();
            match *along {
                Along::Axis { axis, origin, .. } => {
                    axes[axis] = (printer.value(origin), extents[place], pitch)
                }
                Along::Fixed(at) => address += &format!(" + ({}) * {pitch}L", printer.value(at)),
            }
        }
        if axes.last().is_none_or(|row| row.2 != cell) {
            // Its cells are not side by side in main memory, so each is a row of its own.
            axes.push(("0".into(), 1, cell));
            lengths.push(1);
        }
        let origins = list(
            near_axes
                .iter()
                .map(|(Along::Axis { origin: id, .. } | Along::Fixed(id))| printer.value(*id)),
        );
        format!(
            "{{.rank = {}, .cell_bytes = {cell}, .wraps = {}, .ring = {},\n    .far = {address}, .first = {}, .extent = {}, .pitch = {},\n    \
             .near = {}, .origin = {origins}, .length = {}}}",
            lengths.len(),
            u8::from(far_axes.iter().any(wraps)),
            near_axes
                .iter()
                .position(wraps)
                .map_or(-1, |axis| axis as i64),
            list(axes.iter().map(|axis| &axis.0)),
            list(axes.iter().map(|axis| axis.1)),
            list(axes.iter().map(|axis| axis.2)),
            local(printer, own).expect("one side is local"),
            list(&lengths)
        )
    }
}

/// Where a buffer is in local memory, if it is there.
fn local(printer: &mut Printer, buffer: &Buffer) -> Option<String> {
    let Space::Scratch(offset) = buffer.space else {
        return None;
    };
    Some(format!("tune_ldm + {}", printer.inline(offset)))
}

fn queue(printer: &mut Printer, queue: Queue) -> String {
    match queue {
        Queue::Loads | Queue::OlderLoads(_) => "&tune_self->gets".into(),
        Queue::Stores(twin) => format!("&tune_self->puts[{}]", printer.value(twin)),
    }
}

impl Dialect for Core<'_> {
    const HOISTS: bool = true;

    fn symbol(symbol: &Symbol) -> String {
        match symbol {
            Symbol::Time => "tune_self->t".into(),
            Symbol::Worker => "athread_get_id(-1)".into(),
            other => other.to_string(),
        }
    }

    fn access(&self, function: &Function, buffer: &Buffer) -> Access {
        let cells: i64 = buffer.lengths(&function.dag).iter().product();
        match buffer.space {
            Space::Scratch(_) => Access::PerAxis,
            _ => Access::Call(format!(
                "tune_fetch_{}({}, {cells}, ",
                buffer.element,
                self.far(function, buffer)
            )),
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        Some(match statement {
            Stmt::Copy(Transfer {
                cells,
                to,
                from,
                mode: Mode::Queued(own),
            }) => {
                let (way, near, far) = if *own == Queue::Loads {
                    ("TUNE_GET", to, from)
                } else {
                    ("TUNE_PUT", from, to)
                };
                let fields = self.pair(printer, (near.0, &near.1), (far.0, &far.1));
                printer.code.define("const tune_pair", "pair", &fields);
                call(
                    "tune_move",
                    [&queue(printer, *own), way, "&pair", &printer.cells(cells)],
                )
            }
            Stmt::Await(own) => call("tune_await", [queue(printer, *own)]),
            Stmt::Call(own, Cover::Between(outer, inner)) => {
                let rest = [
                    printer.cells(outer),
                    printer.cells(inner),
                    own.function.clone(),
                ];
                call(
                    "tune_between",
                    printer.arguments(own).into_iter().chain(rest),
                )
            }
            Stmt::Hint(_, Hint::Cache(offset)) => call("tune_empty_cache", [offset]),
            _ => return None,
        })
    }

    fn enter(&mut self, printer: &mut Printer) {
        for buffer in printer.function.buffers.values() {
            if let Some(address) =
                local(printer, buffer).filter(|_| printer.mentioned.contains(&buffer.name))
            {
                let pointer = format!(
                    "(*const {}){}",
                    buffer.name,
                    brackets(&buffer.lengths(&printer.dag)[1..])
                );
                printer.code.define(
                    c_type(buffer.element),
                    &pointer,
                    &format!("(void *)({address})"),
                );
            }
        }
    }
}

/// With the kernels of the whole file, which the cores know by their numbers.
pub struct Host<'a>(pub &'a [&'a str]);

impl Dialect for Host<'_> {
    fn symbol(symbol: &Symbol) -> String {
        if *symbol == Symbol::Time {
            "group->t".into()
        } else {
            symbol.to_string()
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        Some(match statement {
            Stmt::Launch(own, _) => {
                let number = self.0.iter().position(|kernel| *kernel == own.function)?;
                call(
                    "tune_run_nest",
                    [
                        "group",
                        "lists",
                        &format!("{number} /* {} */", own.function),
                    ],
                )
            }
            Stmt::Rotate { ring, slots, by } => call(
                "tune_rotate",
                [
                    format!("lists[{ring}]"),
                    slots.to_string(),
                    printer.value(*by),
                ],
            ),
            _ => return None,
        })
    }
}
