//! C with OpenMP and the vector extensions of gcc and clang, over `tune-tiles.h`.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Element, Source};

use super::row;
use crate::expr::Symbol;
use crate::ir::{
    Along, Cells, Cover, Grid, Hint, Loop, LoopKind, Mode, Module, Sharing, Space, Stmt, TileAxis,
    Tiling,
};
use crate::print::{Dialect, Printer, VectorCall, brackets, c_type, call, list};

pub struct OpenMp<'a> {
    pub module: &'a Module,
    /// The bytes of one slot of each ring, in C. `None` in a stepper, whose caller holds the slots.
    pub slot_bytes: Option<Vec<String>>,
    /// What the functions so far need defined.
    pub vector_types: BTreeSet<(Element, i64)>,
    pub vector_calls: BTreeSet<VectorCall>,
}

impl Dialect for OpenMp<'_> {
    const HOISTS: bool = true;

    fn symbol(symbol: &Symbol) -> String {
        match symbol {
            Symbol::Origin(place) => format!("self->origin[{place}]"),
            Symbol::Time => "self->first_step".into(),
            Symbol::Step => "self->step".into(),
            Symbol::Steps => "self->steps".into(),
            other => other.to_string(),
        }
    }

    fn pragma(kind: &LoopKind) -> Option<String> {
        (*kind == LoopKind::Independent).then(|| "#pragma omp simd".into())
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        Some(match statement {
            Stmt::For(header, body)
                if let LoopKind::Vector(lanes, Some(peeling)) = &header.kind =>
            {
                printer.lanes = *lanes;
                row::print(printer, header, peeling, body);
                String::new()
            }
            Stmt::Call(own, cover) => {
                let cells = printer.arguments(own).remove(0);
                self.cover(printer, &own.function, cells, cover)
            }
            Stmt::Launch(own, Grid::Tiles(tiling)) => {
                let (nest, steps) = (
                    self.nest(printer, &own.function, tiling),
                    printer.arguments(own),
                );
                let runner = match tiling.sharing {
                    Sharing::Static => "tune_share_tiles",
                    Sharing::Dynamic => "tune_claim_tiles",
                    Sharing::Pipeline => "tune_pipeline_tiles",
                };
                call(runner, ["self", &format!("&{nest}"), &steps[0], &steps[1]])
            }
            Stmt::Rotate { ring, slots, by } => {
                let (own, by) = (&self.module.rings[*ring], printer.value(*by));
                match &self.slot_bytes {
                    Some(bytes) => call(
                        "tune_restore_levels",
                        [
                            format!("arrays.{}", own.name),
                            slots.to_string(),
                            own.given.to_string(),
                            bytes[*ring].clone(),
                            by,
                        ],
                    ),
                    None => format!(
                        "#pragma omp single nowait\n{}",
                        call(
                            "tune_rotate",
                            [format!("tune_lists[{ring}]"), slots.to_string(), by]
                        )
                    ),
                }
            }
            Stmt::Copy(copy) => {
                let buffer = printer.buffer(copy.to.0);
                let [to, from] = [copy.to.0, copy.from.0].map(|side| {
                    let lengths = printer.per_axis(printer.buffer(side).shape.clone(), 1);
                    format!(
                        "\n          {}, (const long[]){lengths}",
                        self.address(printer, side)
                    )
                });
                let Along::Axis { origin, .. } = copy.from.1[0] else {
                    unreachable!("a processor copies between buffers with the box's axes");
                };
                let origin = printer.value(origin);
                let figures = [
                    buffer.shape.len(),
                    buffer.element.bytes(),
                    usize::from(copy.mode == Mode::Streaming),
                ];
                call(
                    "tune_copy",
                    [printer.cells(&copy.cells)]
                        .into_iter()
                        .chain(figures.map(|figure| figure.to_string()))
                        .chain([to, from, origin]),
                )
                .replace(", \n", ",\n")
            }
            Stmt::Prefetch(source, cells) => {
                let (buffer, zero) = (printer.buffer(*source), printer.dag.int(0));
                let whole = printer.cells(&Cells::Between(
                    buffer.shape.iter().map(|length| [zero, *length]).collect(),
                ));
                let [bytes, rank] =
                    [buffer.element.bytes(), buffer.shape.len()].map(|figure| figure.to_string());
                call(
                    "tune_queue_rows",
                    [
                        "self".into(),
                        self.address(printer, *source),
                        bytes,
                        rank,
                        whole,
                        printer.cells(cells),
                    ],
                )
            }
            Stmt::Hint(_, Hint::ForgetPrefetches) => call("tune_forget_rows", ["self"]),
            Stmt::Hint(_, Hint::DrainStores) => call("tune_drain_stores", [""]),
            _ => return None,
        })
    }

    /// Declares a pointer for each buffer. A field that is updated in place has one for two ages.
    fn enter(&mut self, printer: &mut Printer) {
        self.vector_types.append(&mut printer.vector_types);
        self.vector_calls.append(&mut printer.vector_calls);
        let (function, mut written) = (printer.function, BTreeSet::new());
        function.walk(|statement| {
            let stores = match statement {
                Stmt::Store(stores) => &stores[..],
                Stmt::For(
                    Loop {
                        kind: LoopKind::Vector(_, Some(peeling)),
                        ..
                    },
                    _,
                ) => &peeling.ends,
                _ => &[],
            };
            written.extend(
                stores
                    .iter()
                    .map(|store| &function.buffers[&store.target].name),
            );
        });
        let buffers = function.buffers.iter().filter(|(_, buffer)| {
            printer.mentioned.contains(&buffer.name) && !matches!(buffer.space, Space::Constant(_))
        });
        for (name, source) in
            BTreeMap::from_iter(buffers.map(|(source, buffer)| (&buffer.name, *source)))
        {
            let buffer = printer.buffer(source);
            let element = format!(
                "{}{}",
                if written.contains(name) { "" } else { "const " },
                c_type(buffer.element)
            );
            let rows = brackets(
                buffer
                    .shape
                    .iter()
                    .skip(1)
                    .map(|length| printer.inline(*length)),
            );
            let pointer = if rows.is_empty() {
                format!("*{name}")
            } else {
                format!("(*{name}){rows}")
            };
            let address = self.address(printer, source);
            printer
                .code
                .define(&element, &pointer, &format!("(void *){address}"));
        }
    }
}

impl OpenMp<'_> {
    fn address(&self, printer: &mut Printer, source: Source) -> String {
        match printer.buffer(source).space {
            Space::Main {
                ring, slot, offset, ..
            } => {
                let (ring, number) = (&self.module.rings[ring], printer.inline(slot));
                let number = if printer.dag.as_int(slot).is_some() {
                    number
                } else {
                    format!(
                        "{} % {}",
                        if number.contains(' ') {
                            format!("({number})")
                        } else {
                            number
                        },
                        ring.slots
                    )
                };
                let start = format!("self->arrays->{}[{number}]", ring.name);
                if offset == 0 {
                    start
                } else {
                    format!("((char *){start} + {offset})")
                }
            }
            Space::Scratch(offset) => format!("(self->scratch + {})", printer.inline(offset)),
            other => unreachable!("a processor has no {other:?}"),
        }
    }

    fn cover(&self, printer: &mut Printer, function: &str, cells: String, cover: &Cover) -> String {
        let (runner, rest) = match cover {
            Cover::Whole => (function, vec![]),
            Cover::Within(limits) => ("tune_within", vec![printer.cells(limits), function.into()]),
            Cover::Between(outer, inner) => (
                "tune_between",
                vec![printer.cells(outer), printer.cells(inner), function.into()],
            ),
            Cover::Around { shifts, periods } => {
                let [shifts, periods] = [shifts, periods]
                    .map(|values| format!("(const long[]){}", printer.per_axis(values.clone(), 0)));
                (
                    "tune_around",
                    vec![shifts, periods, "0".into(), function.into()],
                )
            }
            Cover::Blocks {
                limits,
                block,
                lanes,
                rows,
                cells,
            } => {
                let [rows, cells] = [rows, cells].map(|other| other.as_deref().unwrap_or("NULL"));
                let (loops, last) = (printer.fresh("loops"), block.len() - 1);
                let fields = format!(
                    "{{{function}, {rows}, {cells}, {last}, {lanes}, {}}}",
                    self.per_axis(block.iter().copied(), 1)
                );
                printer
                    .code
                    .define("static const tune_loops", &loops, &fields);
                (
                    "tune_cover",
                    vec![printer.cells(limits), format!("&{loops}")],
                )
            }
        };
        call(runner, ["self".into(), cells].into_iter().chain(rest))
    }

    /// Defines a `tune_nest`, and gives its name.
    fn nest(
        &self,
        printer: &mut Printer,
        function: &str,
        Tiling {
            depth, axes, order, ..
        }: &Tiling,
    ) -> String {
        let each =
            |value: fn(&TileAxis) -> i64, padding| self.per_axis(axes.iter().map(value), padding);
        let fields = [
            ("run", function.to_owned()),
            ("depth", depth.to_string()),
            (
                "start",
                printer.per_axis(axes.iter().map(|axis| axis.start), 0),
            ),
            ("size", each(|axis| axis.size, 1)),
            ("last_size", each(|axis| axis.last_size, 1)),
            (
                "count",
                printer.per_axis(axes.iter().map(|axis| axis.count), 1),
            ),
            (
                "order",
                list((axes.len()..self.module.rank).chain(order.iter().copied())),
            ),
            ("carries", each(|axis| axis.carries.into(), 0)),
            ("lead", each(|axis| axis.lead, 0)),
        ];
        let fields =
            String::from_iter(fields.map(|(field, value)| format!("    .{field} = {value},\n")));
        let is_fixed = axes
            .iter()
            .flat_map(|axis| [axis.start, axis.count])
            .all(|id| printer.dag.as_int(id).is_some());
        let name = printer.fresh("nest");
        printer.code.define(
            if is_fixed {
                "static const tune_nest"
            } else {
                "const tune_nest"
            },
            &name,
            &format!("{{\n{fields}}}"),
        );
        name
    }

    fn per_axis(&self, values: impl Iterator<Item = i64>, padding: i64) -> String {
        list(
            values
                .chain(std::iter::repeat(padding))
                .take(self.module.rank),
        )
    }
}
