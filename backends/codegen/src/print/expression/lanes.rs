//! Where the lanes of a vector lie in memory, and loads of those that are not side by side.

use itertools::Itertools;
use spaces::program::{BinaryOp, Source, Type};

use super::{Dag, Id, Node, Printer, Var, address};
use crate::expr::Span;
use crate::integers::round_up;

/// The most vectors that are shuffled into one. Beyond that, lanes move one by one.
pub const LONGEST_SHUFFLED: i64 = 4;

/// How many cells lie from each lane to the next, if that is a constant.
pub fn lane_stride(printer: &Printer, source: Source, at: &[Id]) -> Option<i64> {
    let mut stride = 0;
    for (axis, subscript) in at.iter().enumerate() {
        let (mut terms, _) = printer.dag.linear_parts(*subscript);
        terms.retain(|term| printer.is_vector(term.0));
        match terms[..] {
            [] => {}
            [(x, factor)] if *printer.dag.node(x) == Node::Var(Var::Lanes) => {
                let mut later = printer.buffer(source).shape[axis + 1..].iter();
                stride += later.try_fold(factor, |cells, length| {
                    cells.checked_mul(printer.dag.as_int(*length)?)
                })?;
            }
            _ => return None,
        }
    }
    Some(stride)
}

/// A read as shuffles of whole vectors, if its lanes lie at known places that a few vectors cover.
/// The result has the buffer's own element.
pub(super) fn shuffled_load(printer: &mut Printer, source: Source, at: &[Id]) -> Option<String> {
    let Places {
        base,
        offsets,
        within,
    } = places(printer, source, at)?;
    let (mut starts, is_dense) = (Vec::new(), within.len() <= LONGEST_SHUFFLED * printer.lanes);
    for offset in offsets.iter().sorted() {
        if starts
            .last()
            .is_none_or(|start| *offset >= start + printer.lanes)
        {
            // Reads of neighbouring cells then share their loads.
            let start = offset
                - (offset - within.lo)
                    % if is_dense {
                        printer.lanes
                    } else {
                        granule(printer, source, &base)
                    };
            starts.push(start.min(within.hi + 1 - printer.lanes));
        }
    }
    if starts.len() as i64 > (printer.lanes / 2).clamp(2, LONGEST_SHUFFLED) {
        return None;
    }
    let vector = printer.vector_of(printer.buffer(source).element);
    let first = address(printer, source, &base);
    let load = |start: &i64| match start {
        0 => format!("tune_load_{vector}({first})"),
        1.. => format!("tune_load_{vector}({first} + {start})"),
        _ => format!("tune_load_{vector}({first} - {})", -start),
    };
    let holder = |offset: &i64| {
        let which = starts.partition_point(|start| start <= offset) - 1;
        (which, offset - starts[which])
    };
    if let [only] = &starts[..]
        && offsets.iter().copied().eq(*only..only + printer.lanes)
    {
        return Some(load(only));
    }
    let (loads, picks) = (
        starts.iter().map(load).collect_vec(),
        offsets.iter().map(holder).collect_vec(),
    );
    Some(shuffled(printer, &vector, &loads, &picks))
}

/// Declares a vector whose lanes are picked from others, each as which of those and which of its lanes.
pub fn shuffled(
    printer: &mut Printer,
    vector: &str,
    sources: &[String],
    picks: &[(usize, i64)],
) -> String {
    // For each lane, the lane of the vector so far that has its value, if any does yet.
    let (mut gathered, mut holders) = (
        sources[0].clone(),
        picks.iter().map(|pick| pick.1).collect_vec(),
    );
    for (which, next) in sources
        .iter()
        .enumerate()
        .skip(usize::from(sources.len() > 1))
    {
        let lane = |(pick, holder): (&(usize, i64), &i64)| {
            if pick.0 == which {
                printer.lanes + pick.1
            } else {
                *holder
            }
        };
        let lanes = picks.iter().zip(&holders).map(lane).join(", ");
        let shuffle = format!("tune_shuffle(tune_{vector}_mask, {gathered}, {next}, {lanes})");
        (gathered, holders) = (
            printer.declare(vector, &shuffle),
            Vec::from_iter(0..printer.lanes),
        );
    }
    gathered
}

fn places(printer: &mut Printer, source: Source, at: &[Id]) -> Option<Places> {
    let (shape, mut offsets, mut base) = (
        &printer.buffer(source).shape,
        vec![0; printer.lanes as usize],
        at.to_vec(),
    );
    for (axis, subscript) in at
        .iter()
        .enumerate()
        .filter(|(axis, x)| printer.is_vector(**x) || axis + 1 == at.len())
        .collect_vec()
    {
        let each = (0..printer.lanes).map(|lane| {
            let own = in_lane(printer, *subscript, lane);
            printer.dag.linear_parts(own)
        });
        let (terms, constants): (Vec<_>, Vec<_>) = each.unzip();
        let terms = terms
            .into_iter()
            .all_equal_value()
            .ok()
            .filter(|_| printer.dag.ty(*subscript) == Type::I32)?;
        let stride: i64 = shape[axis + 1..]
            .iter()
            .map(|length| printer.dag.as_int(*length))
            .product::<Option<_>>()?;
        base[axis] = printer.dag.sum(&terms, 0);
        for (offset, constant) in offsets.iter_mut().zip(constants) {
            *offset += constant.checked_mul(stride)?;
        }
    }
    let (least, most) = offsets.iter().copied().minmax().into_option()?;
    let granule = granule(printer, source, &base);
    let mut within = Span::new(
        least - least.rem_euclid(granule),
        round_up(most + 1, granule) - 1,
    );
    if within.len() < printer.lanes {
        // A load has to reach beyond the lanes' own cells, which is safe within a row whose start is known.
        let row = Span::new(0, printer.dag.as_int(*shape.last()?)? - 1);
        if printer.dag.as_int(*base.last()?) != Some(0)
            || row.len() < printer.lanes
            || !row.covers(within)
        {
            return None;
        }
        within.lo = within.lo.min(row.len() - printer.lanes);
        within.hi = within.lo + printer.lanes - 1;
    }
    Some(Places {
        base,
        offsets,
        within,
    })
}

/// The cells from `base` on come in groups of this many, of which all are in the buffer if any is.
fn granule(printer: &Printer, source: Source, base: &[Id]) -> i64 {
    let row = printer
        .buffer(source)
        .shape
        .last()
        .and_then(|row| printer.dag.as_int(*row));
    let Some((row, (terms, 0))) = row.zip(base.last().map(|last| printer.dag.linear_parts(*last)))
    else {
        return 1;
    };
    match terms.is_empty() && row <= LONGEST_SHUFFLED {
        true => row,
        false if row % 2 == 0 && terms.iter().all(|term| term.1 % 2 == 0) => 2,
        false => 1,
    }
}

/// A subscript in one lane, with all that is known of the first lane's place worked in.
fn in_lane(printer: &mut Printer, subscript: Id, lane: i64) -> Id {
    let (dag, is_even) = (&mut printer.dag, printer.function.vectors.start_evenly);
    let [lanes, first] = [Var::Lanes, Var::FirstLane].map(|var| dag.var(var));
    let own = match printer.first_lane {
        Some(first) => dag.int(first + lane),
        None if is_even => {
            let half = dag.binary_with(BinaryOp::FloorDiv, first, 2);
            dag.sum(&[(half, 2)], lane)
        }
        None => dag.offset(first, lane),
    };
    dag.rewrite(&[subscript], |dag, old, new| {
        if old == lanes {
            own
        } else {
            halved(dag, new).unwrap_or(new)
        }
    })[0]
}

/// The half or the parity of a sum whose terms are all even.
fn halved(dag: &mut Dag, id: Id) -> Option<Id> {
    let Node::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::Mod), sum, divisor) = *dag.node(id)
    else {
        return None;
    };
    let (terms, constant) = dag.linear_parts(sum);
    if dag.as_int(divisor) != Some(2)
        || dag.depends(sum, Var::Data)
        || terms.iter().any(|term| term.1 % 2 != 0)
    {
        return None;
    }
    let halves = terms
        .iter()
        .map(|(term, factor)| (*term, factor / 2))
        .collect_vec();
    Some(match op {
        BinaryOp::Mod => dag.typed_int(dag.ty(id), constant.rem_euclid(2)),
        _ => dag.linear(dag.ty(id), &halves, constant.div_euclid(2)),
    })
}

/// The cells of a vector's lanes.
struct Places {
    base: Vec<Id>,
    /// From `base`, in memory.
    offsets: Vec<i64>,
    /// The offsets that loads may touch, at least a vector of them.
    within: Span,
}
