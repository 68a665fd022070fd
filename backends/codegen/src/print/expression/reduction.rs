//! Reductions. Those over one counter share a loop, so a register block keeps its accumulators side by side.

use spaces::program::Reducer;

use super::text::{Text, c_type, helper};
use super::{Id, Node, Printer, Var};
use crate::expr::algebra::combining;
use crate::expr::{BLOCK, carries};
use crate::print::loop_heading;
use crate::print::scopes::Scope;

/// Enough independent chains of additions to hide the adder's latency.
const CHAINS: usize = 4;

#[derive(Clone)]
struct Accumulator {
    reduction: Id,
    reducer: Reducer,
    term: Id,
    name: String,
    is_vector: bool,
}

/// The loop that some reductions share.
struct Terms {
    counter: Id,
    variable: String,
    totals: Vec<Accumulator>,
    /// How many vectors of terms a round takes, if it takes any.
    chains: Option<i64>,
    /// Whether any terms may be left after the whole vectors.
    has_rest: bool,
}

pub(super) fn print(printer: &mut Printer, id: Id) -> Text {
    let counter = printer.dag.node(id).operands()[0];
    let (number, start, end) = printer.dag.counter_parts(counter);
    let claim = || printer.names.claim(&printer.counters[number]);
    let variable = printer
        .counter_names
        .entry(number)
        .or_insert_with(claim)
        .clone();
    let length = printer
        .dag
        .as_int(start)
        .zip(printer.dag.as_int(end))
        .map(|(start, end)| end - start);
    let (start, end) = (printer.text(start).code, printer.text(end));
    let end = if end.is_name() {
        end.code
    } else {
        printer.declare(printer.spelling.index, &end.code)
    };
    let mut totals = Vec::new();
    for reduction in sharing_a_loop(printer, id, counter) {
        if let Node::Reduce { reducer, term, .. } = *printer.dag.node(reduction) {
            totals.push(Accumulator::new(
                printer,
                reduction,
                reducer,
                term,
                printer.is_vector(reduction),
            ));
        }
    }

    let dag = &printer.dag;
    let inner = dag.reductions(&Vec::from_iter(totals.iter().map(|total| total.term)));
    let takes_vectors = printer.along_reductions
        && !inner
            .iter()
            .any(|inner| dag.depends(*inner, Var::Counter(number)));
    let chains = takes_vectors.then(|| CHAINS.div_ceil(totals.len()) as i64);
    let stride = chains.map_or(1, |chains| chains * printer.lanes);
    let additions = length.unwrap_or(i64::MAX).min(dag.most_terms(counter)) / stride;
    let levels = totals
        .iter()
        .map(|total| carries(dag, total.reduction, additions))
        .max();
    // gcc warns falsely of a loop that never runs.
    let has_rest = length.is_none_or(|length| stride == 1 || length % stride != 0);
    let terms = Terms {
        counter,
        variable,
        totals,
        chains,
        has_rest,
    };
    match levels.unwrap_or(0) {
        0 => terms.take(printer, &start, &end),
        levels => terms.take_in_blocks(printer, [&start, &end], BLOCK * stride, levels),
    }
    terms
        .totals
        .iter()
        .for_each(|total| printer.bind(total.reduction, &total.name));
    printer.text(id)
}

/// The reductions over `counter` that are wanted, and can be computed exactly here.
fn sharing_a_loop(
    Printer {
        dag, code, uses, ..
    }: &Printer,
    id: Id,
    counter: Id,
) -> Vec<Id> {
    let joins = |other: &Id| {
        matches!(dag.node(*other), Node::Reduce { counter: own, .. } if *own == counter)
            && code.is_available(dag, *other)
            && code.home(dag, *other) == code.home(dag, id)
            && code.holder(*other).is_none()
    };
    let mut group: Vec<Id> = uses.keys().copied().filter(joins).chain([id]).collect();
    group.sort();
    group.dedup();
    group
}

impl Terms {
    fn take(&self, printer: &mut Printer, start: &str, end: &str) {
        let rest = match self.chains {
            Some(chains) => self.take_vectors(printer, chains, start, end),
            None => start.to_owned(),
        };
        if self.has_rest {
            printer.code.open_loop(
                Var::Counter(printer.dag.counter_parts(self.counter).0),
                &self.variable,
            );
            accumulate(printer, &self.totals);
            printer.code.close_under(&loop_heading(
                &self.variable,
                Some((printer.spelling.index, &rest)),
                end,
                1,
                1,
            ));
        }
    }

    /// Takes whole vectors of terms while they last, folds their lanes into the totals, and gives the next term.
    fn take_vectors(&self, printer: &mut Printer, chains: i64, start: &str, end: &str) -> String {
        let (next, lanes, mut partials) = (
            printer.fresh("next"),
            printer.dag.var(Var::Lanes),
            Vec::new(),
        );
        printer.code.define("long", &next, start);
        for total in &self.totals {
            for chain in 0..chains {
                let place = printer.dag.offset(lanes, chain * printer.lanes);
                let term = printer.dag.replace(total.term, self.counter, place);
                partials.push(Accumulator::new(
                    printer,
                    total.reduction,
                    total.reducer,
                    term,
                    true,
                ));
            }
        }
        printer.code.open_loop(Var::Lanes, &next);
        accumulate(printer, &partials);
        let step = chains * printer.lanes;
        printer
            .code
            .close_under(&loop_heading(&next, None, end, step, step));
        if chains > 1 && self.has_rest {
            let firsts = Vec::from_iter(partials.iter().step_by(chains as usize).cloned());
            printer.code.open_loop(Var::Lanes, &next);
            accumulate(printer, &firsts);
            printer.code.close_under(&loop_heading(
                &next,
                None,
                end,
                printer.lanes,
                printer.lanes,
            ));
        }
        for (total, partials) in self.totals.iter().zip(partials.chunks(chains as usize)) {
            partials[1..]
                .iter()
                .for_each(|partial| partials[0].add(printer, &partial.name));
            printer.each_lane(|printer| total.add(printer, &format!("{}[lane]", partials[0].name)));
        }
        next
    }

    /// After each block of `length` terms a total moves up a level, and so on for `levels`.
    fn take_in_blocks(
        &self,
        printer: &mut Printer,
        [start, end]: [&str; 2],
        length: i64,
        levels: usize,
    ) {
        let mut ladders = Vec::new();
        for total in self
            .totals
            .iter()
            .filter(|total| total.reducer == Reducer::Sum)
        {
            let above = |_| {
                Accumulator::new(
                    printer,
                    total.reduction,
                    total.reducer,
                    total.term,
                    total.is_vector,
                )
                .name
            };
            let names: Vec<String> = [total.name.clone()]
                .into_iter()
                .chain((0..levels).map(above))
                .collect();
            let zero = printer
                .dag
                .identity(Reducer::Sum, printer.dag.ty(total.reduction));
            ladders.push((names, printer.values(&[zero], total.is_vector).remove(0)));
        }
        let ([first, count], index) = (
            ["block", "blocks"].map(|stem| printer.fresh(stem)),
            printer.spelling.index,
        );
        if levels > 1 {
            printer.code.define("int", &count, "0");
        }
        printer.code.open(Scope::default());
        let stop = printer.declare(
            index,
            &format!("{first} + {length} < {end} ? {first} + {length} : {end}"),
        );
        self.take(printer, &first, &stop);
        let code = &mut printer.code;
        for level in 0..levels {
            if level == 1 {
                code.statement(&format!("{count}++"));
            }
            code.open(Scope::default());
            for (names, zero) in &ladders {
                code.statement(&format!("{} += {}", names[level + 1], names[level]));
                code.assign(&names[level], zero);
            }
            let carry = code.close();
            match level {
                0 => code.innermost().lines.extend(carry),
                _ => code.braced(
                    &format!("if ({count} % {} == 0)", BLOCK.pow(level as u32)),
                    carry,
                ),
            }
        }
        code.close_under(&loop_heading(&first, Some((index, start)), end, length, 1));
        ladders
            .iter()
            .for_each(|(names, _)| code.assign(&names[0], &names[1..].join(" + ")));
    }
}

/// Each update follows its term at once, which keeps few values alive.
fn accumulate(printer: &mut Printer, totals: &[Accumulator]) {
    let uses = printer
        .dag
        .uses(&Vec::from_iter(totals.iter().map(|total| total.term)));
    let outer = std::mem::replace(&mut printer.uses, uses);
    for total in totals {
        let term = if total.is_vector {
            printer.spread(total.term)
        } else {
            printer.text(total.term)
        };
        total.add(printer, &term.code);
    }
    printer.uses = outer;
}

impl Accumulator {
    fn new(
        printer: &mut Printer,
        reduction: Id,
        reducer: Reducer,
        term: Id,
        is_vector: bool,
    ) -> Self {
        let ty = printer.dag.ty(reduction);
        let identity = printer.dag.identity(reducer, ty);
        let (c_type, initial) = match is_vector {
            true => (printer.vector_of(ty.element()), printer.spread(identity)),
            false => (c_type(ty.element()).to_owned(), printer.text(identity)),
        };
        let name = printer.fresh("total");
        printer.code.define(&c_type, &name, &initial.code);
        Self {
            reduction,
            reducer,
            term,
            name,
            is_vector,
        }
    }

    fn add(&self, printer: &mut Printer, term: &str) {
        let (name, element) = (&self.name, printer.dag.ty(self.reduction).element());
        let type_name = if self.is_vector {
            printer.vector_of(element)
        } else {
            element.to_string()
        };
        match self.reducer {
            Reducer::Sum => printer.code.statement(&format!("{name} += {term}")),
            other => printer.code.assign(
                name,
                &format!("{}({name}, {term})", helper(combining(other), type_name)),
            ),
        }
    }
}
