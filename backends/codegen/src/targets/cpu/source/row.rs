//! A peeled vector loop: whole steps from an aligned cell, and then the two ends of the row.

use super::shuffles::Shuffles;
use crate::expr::{Node, Var};
use crate::ir::{Block, Loop, Peeling, Store};
use crate::lower::blocks::values;
use crate::print::stores::{self, Manner};
use crate::print::{BufferSet, Printer, address, call, lane_stride, loop_heading};
use crate::targets::cpu::lower::memory::CACHE_LINE;

/// Lanes that lie further apart have cache lines of their own.
const LONGEST_FOLLOWED_STRIDE: i64 = 32;

/// One loop's text.
struct Row<'a> {
    header: &'a Loop,
    peeling: &'a Peeling,
    lo: String,
    hi: String,
}

pub fn print(printer: &mut Printer, header: &Loop, peeling: &Peeling, body: &Block) {
    let [lo, hi] = [header.start.expect("a row has its start"), header.end]
        .map(|limit| printer.operand_of_test(limit));
    let (index, lanes) = (header.variable.as_str(), printer.lanes);
    printer.code.define("long", index, &lo);
    let row = Row {
        header,
        peeling,
        lo,
        hi,
    };
    let main = if body.is_empty() {
        &[]
    } else {
        stores::only_stores(body)
    };
    let start = if main.is_empty() {
        index.to_owned()
    } else {
        row.whole_steps(printer, main)
    };

    // A cell whose old value is read must not be computed twice.
    let written = row.open(printer);
    let mut all = main.iter().chain(&peeling.ends);
    let in_place = all.any(|store| printer.code.reads_any(&printer.dag, store.value, written));
    printer.code.assign(index, "ends.at");
    let manner = if in_place {
        Manner::Between("ends.from", "ends.to")
    } else {
        Manner::Whole
    };
    stores::vectors(printer, &peeling.ends, manner);
    let Row { lo, hi, .. } = row;
    printer.code.close_under(&format!("for (tune_ends ends = {{{lo}, {start}, {index}, {hi}, 0, 0, 0}}; tune_next_end(&ends, {lanes});)"));
}

impl Row<'_> {
    /// Starts the body of a loop along the row, and gives the buffers that it changes.
    fn open(&self, printer: &mut Printer) -> BufferSet {
        let stores = self.peeling.ends.iter();
        let written = stores.fold(0, |all, store| all | printer.code.changed_by(store.target));
        printer.code.open_loop(Var::Lanes, &self.header.variable);
        printer.code.innermost().writes = written;
        written
    }

    /// Prints the main loop, and gives the name of its first cell.
    fn whole_steps(&self, printer: &mut Printer, main: &[Store]) -> String {
        let Self {
            header,
            peeling,
            lo,
            hi,
        } = self;
        let (index, lanes) = (header.variable.as_str(), printer.lanes);
        let cell_bytes = printer.buffer(main[0].target).element.bytes() as i64;
        if peeling.aligns {
            self.open(printer);
            let first = address(printer, main[0].target, &main[0].at);
            // Streaming stores are slow unless they fill whole cache lines.
            let skipped = match peeling.streams && header.step % (2 * lanes) == 0 {
                true => format!(
                    "tune_min_i64(tune_to_aligned({first}, {cell_bytes}, {}), {hi} - {lo})",
                    2 * lanes
                ),
                false => format!("tune_to_aligned({first}, {cell_bytes}, {lanes})"),
            };
            printer.code.statement(&format!("{index} += {skipped}"));
            let aligning = printer.code.close();
            printer.code.innermost().lines.extend(aligning);
        }
        let (start, mut fetches) = (printer.declare("long", index), Vec::new());
        for _ in 0..peeling.prefetches {
            let row = printer.declare(
                "uintptr_t",
                &format!("tune_next_row(self) - {cell_bytes} * {start}"),
            );
            let further = (0..header.step * cell_bytes).step_by(64).map(|line| {
                if line > 0 {
                    format!(" + {line}")
                } else {
                    String::new()
                }
            });
            fetches.extend(further.map(|further| {
                call(
                    "tune_prefetch",
                    [format!("{row} + {cell_bytes} * {index}{further}")],
                )
            }));
        }

        let shuffles = Shuffles::find(printer, &values(main), lanes);
        let needs = shuffles.cells_needed().max(header.step);
        shuffles.start(printer, index, &format!("{index} + {needs} <= {hi}"));
        self.open(printer);
        printer.code.innermost().lines.extend(fetches);
        fetch_ahead(printer, peeling, header.step);
        let rotation = shuffles.advance(printer);
        let manner = if peeling.streams {
            Manner::Streaming
        } else {
            Manner::Whole
        };
        stores::vectors(printer, main, manner);
        rotation
            .iter()
            .for_each(|(older, newer)| printer.code.assign(older, newer));
        printer
            .code
            .close_under(&loop_heading(index, None, hi, header.step, needs));
        start
    }
}

/// Asks for the cache lines that the followed rows will soon reach.
fn fetch_ahead(printer: &mut Printer, peeling: &Peeling, step: i64) {
    for read in &peeling.followed {
        let Node::Read { source, at } = printer.dag.node(*read).clone() else {
            continue;
        };
        let Some(stride @ 1..=LONGEST_FOLLOWED_STRIDE) = lane_stride(printer, source, &at) else {
            continue;
        };
        let (cell, bytes) = (
            address(printer, source, &at),
            step * stride * printer.buffer(source).element.bytes() as i64,
        );
        for line in (0..bytes).step_by(CACHE_LINE as usize) {
            printer.code.line(&call(
                "tune_fetch_ahead",
                [cell.clone(), (peeling.ahead + line).to_string()],
            ));
        }
    }
}
