//! Stores that happen together, of single cells or of vectors.

use spaces::program::Source;

use super::call;
use super::expression::{LONGEST_SHUFFLED, Printer, address, c_type, lane_stride, shuffled};
use crate::expr::{Id, Node};
use crate::ir::{Block, Loop, LoopKind, Space, Stmt, Store};

/// So many vectors may wait in registers until all are computed. Of more, each is stored as soon as it safely can be.
const MOST_WAITING: usize = 8;

/// `store_word` spells a store of several cells.
pub(super) fn scalars(
    printer: &mut Printer,
    stores: &[Store],
    store_word: fn(&mut Printer, &Store, &[String]) -> String,
) {
    let eager = stores
        .iter()
        .filter(|store| lazy_read(printer, stores, store).is_none());
    let roots = Vec::from_iter(
        stores
            .iter()
            .filter_map(|store| store.when)
            .chain(eager.flat_map(Store::values)),
    );
    let mut texts = printer.values(&roots, false).into_iter();
    let mut settled = |printer: &mut Printer, place: usize, id: Id, c_type: &str| {
        let text = texts.next().expect("each root has its text");
        let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name && comes_first(printer, stores, place, id) {
            printer.declare(c_type, &text)
        } else {
            text
        }
    };
    let conditions = stores
        .iter()
        .enumerate()
        .map(|(place, store)| store.when.map(|when| settled(printer, place, when, "int")));
    let conditions: Vec<Option<String>> = conditions.collect();
    let mut all_values = Vec::new();
    for (place, store) in stores.iter().enumerate() {
        let element = c_type(printer.buffer(store.target).element);
        all_values.push(match lazy_read(printer, stores, store) {
            Some((source, at)) => vec![printer.cell(source, &at)],
            None => store
                .values()
                .map(|id| settled(printer, place, id, element))
                .collect(),
        });
    }
    let mut lines = Vec::new();
    for ((store, values), condition) in stores.iter().zip(all_values).zip(conditions) {
        lines.push((
            condition,
            match &values[..] {
                [value] => format!("{} = {value};", printer.cell(store.target, &store.at)),
                _ => store_word(printer, store, &values),
            },
        ));
    }
    for group in lines.chunk_by(|a, b| a.0 == b.0) {
        let body = group.iter().map(|(_, line)| line.clone());
        match &group[0].0 {
            None => printer.code.innermost().lines.extend(body),
            Some(condition) => printer
                .code
                .braced(&format!("if ({condition})"), body.collect()),
        }
    }
}

/// A lone read of the caller's memory that is kept only under a condition is made only there.
fn lazy_read(printer: &Printer, stores: &[Store], store: &Store) -> Option<(Source, Vec<Id>)> {
    let is_port = |source: Source| matches!(printer.buffer(source).space, Space::Port { .. });
    match printer.dag.node(store.value) {
        Node::Read { source, at }
            if store.when.is_some()
                && is_port(*source)
                && !stores.iter().any(|any| is_port(any.target)) =>
        {
            Some((*source, at.clone()))
        }
        _ => None,
    }
}

/// Whether a value for the store at `place` has to be computed before the first store: since an earlier
/// one may change what it reads, or since a compiler could not tell that none does.
fn comes_first(printer: &Printer, stores: &[Store], place: usize, id: Id) -> bool {
    let (dag, is_private) = (&printer.dag, |source: Source| {
        printer.buffer(source).space == Space::Private
    });
    let are_apart = |(a, b): (&Id, &Id)| {
        let [a, b] = [a, b].map(|id| dag.linear_parts(*id));
        a.0 == b.0 && a.1 != b.1
    };
    let must_wait = |(source, at): &(Source, Vec<Id>)| match is_private(*source) {
        true => stores[..place]
            .iter()
            .any(|earlier| earlier.target == *source && !earlier.at.iter().zip(at).any(are_apart)),
        false => {
            !is_private(stores[place].target)
                || stores[..place]
                    .iter()
                    .any(|earlier| !is_private(earlier.target))
        }
    };
    stores.len() > 1 && dag.reads(&[id]).iter().any(must_wait)
}

pub(super) fn vector_loop_body(printer: &mut Printer, header: &Loop, body: &Block) {
    let LoopKind::Vector(lanes, _) = header.kind else {
        unreachable!("only a vector loop has lanes");
    };
    let start = header.start.and_then(|start| printer.dag.as_int(start));
    let end = printer.dag.as_int(header.end);
    printer.lanes = lanes;
    printer.first_lane = start.filter(|start| end == Some(start + header.step));
    vectors(printer, only_stores(body), Manner::Whole);
    printer.first_lane = None;
}

/// What a vector loop holds.
pub fn only_stores(body: &Block) -> &[Store] {
    match &body[..] {
        [Stmt::Store(stores)] => stores,
        _ => unreachable!("a vector loop holds one statement, of stores"),
    }
}

/// How vectors are stored.
#[derive(Clone, Copy)]
pub enum Manner<'a> {
    Whole,
    /// Past the caches.
    Streaming,
    /// Only the lanes from one of these up to the other.
    Between(&'a str, &'a str),
}

/// A vector to store.
struct Ready<'a> {
    store: &'a Store,
    /// Its variable, and its type.
    value: String,
    vector: String,
    stride: i64,
}

impl<'a> Ready<'a> {
    fn new(printer: &mut Printer, store: &'a Store, value: String) -> Self {
        let (computed, stored) = (
            printer.dag.ty(store.value).element(),
            printer.buffer(store.target).element,
        );
        let (value, vector) = (
            printer.converted(value, computed, stored),
            printer.vector_of(stored),
        );
        let is_name = value.chars().all(|c| c.is_ascii_alphanumeric());
        Self {
            value: if is_name {
                value
            } else {
                printer.declare(&vector, &value)
            },
            stride: lane_stride(printer, store.target, &store.at)
                .expect("a store's lanes are evenly spaced"),
            store,
            vector,
        }
    }
}

pub fn vectors(printer: &mut Printer, stores: &[Store], manner: Manner) {
    let roots = Vec::from_iter(stores.iter().map(|store| store.value));
    let (mut places, mut all) = (stores.iter().enumerate(), Vec::new());
    printer.each_value(&roots, true, |printer, value| {
        let (place, store) = places.next().expect("each value has its store");
        let ready = Ready::new(printer, store, value);
        let changed = printer.code.changed_by(store.target);
        let is_read = |later: &Id| printer.code.reads_any(&printer.dag, *later, changed);
        if stores.len() > MOST_WAITING && ready.stride == 1 && !roots[place..].iter().any(is_read) {
            let line = single(printer, &ready, manner);
            printer.code.line(&line);
        } else {
            all.push(ready);
        }
    });
    let (mut rest, mut lines) = (&all[..], Vec::new());
    while let [first, ..] = rest {
        let planes = rest.get(..first.stride.max(1) as usize);
        let planes = planes
            .filter(|planes| matches!(manner, Manner::Whole) && fill_their_cells(printer, planes));
        match planes {
            Some(planes) => lines.extend(interleaved(printer, planes)),
            None => lines.push(single(printer, first, manner)),
        }
        rest = &rest[planes.map_or(1, <[_]>::len)..];
    }
    printer.code.innermost().lines.extend(lines);
}

fn single(
    printer: &mut Printer,
    Ready {
        store,
        value,
        vector,
        stride,
    }: &Ready,
    manner: Manner,
) -> String {
    let (cell, lanes) = (
        address(printer, store.target, &store.at),
        printer.lanes.to_string(),
    );
    let scatter = |from: &str, to: &str| {
        call(
            &format!("tune_scatter_{vector}"),
            [&*cell, &stride.to_string(), value, from, to],
        )
    };
    match (manner, stride) {
        (Manner::Whole, 1) => call(&format!("tune_store_{vector}"), [&cell, value]),
        (Manner::Streaming, 1) => call("tune_stream", [vector, &cell, value]),
        (Manner::Between(from, to), 1) => call(
            &format!("tune_store_some_{vector}"),
            [&*cell, value, from, to],
        ),
        (Manner::Between(from, to), _) => scatter(from, to),
        _ => scatter("0", &lanes),
    }
}

/// Whether they are a few planes of one array, in order, that leave no cell between their lanes.
fn fill_their_cells(printer: &Printer, planes: &[Ready]) -> bool {
    let first = planes[0].store;
    let is_next = |(place, Ready { store, .. }): (usize, &Ready)| {
        let (Some((last, outer)), Some((_, expected))) =
            (store.at.split_last(), first.at.split_last())
        else {
            return false;
        };
        printer.buffer(store.target) == printer.buffer(first.target)
            && outer == expected
            && printer.dag.as_int(*last) == Some(place as i64)
    };
    (2..=LONGEST_SHUFFLED).contains(&(planes.len() as i64))
        && planes.iter().enumerate().all(is_next)
}

/// Shuffles planes into the order of their cells, and gives the stores of those vectors.
fn interleaved(printer: &mut Printer, planes: &[Ready]) -> Vec<String> {
    let (Ready { store, vector, .. }, lanes, count) =
        (&planes[0], printer.lanes, planes.len() as i64);
    let first = address(printer, store.target, &store.at);
    let store = |part: i64| {
        let cells =
            (part * lanes..(part + 1) * lanes).map(|cell| ((cell % count) as usize, cell / count));
        let values = planes.iter().map(|plane| plane.value.clone());
        let value = shuffled(
            printer,
            vector,
            &Vec::from_iter(values),
            &Vec::from_iter(cells),
        );
        call(
            &format!("tune_store_{vector}"),
            [format!("{first} + {}", part * lanes), value],
        )
    };
    (0..count).map(store).collect()
}
