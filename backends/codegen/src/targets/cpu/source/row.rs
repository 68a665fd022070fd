//! A peeled vector loop: whole steps from an aligned cell, and then the two ends of the row.

use super::shuffles::Shuffles;
use crate::expr::Var;
use crate::ir::{Loop, Peeling, Store};
use crate::lower::blocks::values;
use crate::print::{Printer, address, call, loop_heading, stores};

pub fn print(printer: &mut Printer, header: &Loop, peeling: &Peeling, main: &[Store]) {
    let (index, lanes) = (header.variable.as_str(), printer.lanes);
    let [lo, hi] = [header.start.expect("a row has its start"), header.end]
        .map(|limit| printer.operand_of_test(limit));
    let cell_bytes = printer.buffer(main[0].target).element.bytes() as i64;
    let written = main
        .iter()
        .fold(0, |all, store| all | printer.code.changed_by(store.target));
    let open = |printer: &mut Printer| {
        printer.code.open_loop(Var::Lanes, index);
        printer.code.innermost().writes = written;
    };
    printer.code.define("long", index, &lo);
    if peeling.aligns {
        open(printer);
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
    open(printer);
    printer.code.innermost().lines.extend(fetches);
    let rotation = shuffles.advance(printer);
    stores::vectors(printer, main, |cell, value, vector| match peeling.streams {
        true => call("tune_stream", [vector, cell, value]),
        false => stores::plain_store(cell, value, vector),
    });
    rotation
        .iter()
        .for_each(|(older, newer)| printer.code.assign(older, newer));
    printer
        .code
        .close_under(&loop_heading(index, None, &hi, header.step, needs));

    // A cell whose old value is read must not be computed twice.
    let in_place = main
        .iter()
        .chain(&peeling.ends)
        .any(|store| printer.code.reads_any(&printer.dag, store.value, written));
    open(printer);
    printer.code.assign(index, "ends.at");
    stores::vectors(
        printer,
        &peeling.ends,
        |cell, value, vector| match in_place {
            true => call(
                &format!("tune_store_some_{vector}"),
                [cell, value, "ends.from", "ends.to"],
            ),
            false => stores::plain_store(cell, value, vector),
        },
    );
    printer.code.close_under(&format!("for (tune_ends ends = {{{lo}, {start}, {index}, {hi}, 0, 0, 0}}; tune_next_end(&ends, {lanes});)"));
}
