//! Stores that happen together, of single cells or of vectors.

use spaces::program::Source;

use super::call;
use super::expression::{Printer, address, c_type};
use crate::expr::{Id, Node};
use crate::ir::{Block, Space, Stmt, Store};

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

pub(super) fn vector_loop_body(printer: &mut Printer, lanes: i64, body: &Block) {
    printer.lanes = lanes;
    vectors(printer, only_stores(body), plain_store);
}

/// What a vector loop holds.
pub fn only_stores(body: &Block) -> &[Store] {
    match &body[..] {
        [Stmt::Store(stores)] => stores,
        _ => unreachable!("a vector loop holds one statement, of stores"),
    }
}

pub fn plain_store(cell: &str, value: &str, vector: &str) -> String {
    call(&format!("tune_store_{vector}"), [cell, value])
}

/// `assign` gets each address, the name of its value, and their type.
pub fn vectors(
    printer: &mut Printer,
    stores: &[Store],
    assign: impl Fn(&str, &str, &str) -> String,
) {
    let (roots, mut lines) = (
        Vec::from_iter(stores.iter().map(|store| store.value)),
        Vec::new(),
    );
    for (store, value) in stores.iter().zip(printer.values(&roots, true)) {
        let (computed, stored) = (
            printer.dag.ty(store.value).element(),
            printer.buffer(store.target).element,
        );
        let (value, vector) = (
            printer.converted(value, computed, stored),
            printer.vector_of(stored),
        );
        let is_name = value.chars().all(|c| c.is_ascii_alphanumeric());
        let value = if is_name {
            value
        } else {
            printer.declare(&vector, &value)
        };
        lines.push(assign(
            &address(printer, store.target, &store.at),
            &value,
            &vector,
        ));
    }
    printer.code.innermost().lines.extend(lines);
}
