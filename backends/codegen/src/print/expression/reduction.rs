//! Reductions. Those over one counter share a loop, so a register block keeps its accumulators side by side.

use spaces::program::Reducer;

use super::text::{Text, helper};
use super::{Block, Id, Node, Printer, Scope, Var};
use crate::expr::BLOCK;
use crate::expr::algebra::combining;
use crate::expr::carries;
use crate::print::Loop;

/// Enough independent chains of additions to hide the adder's latency.
const CHAINS: usize = 4;

struct Accumulator {
    reduction: Id,
    reducer: Reducer,
    term: Id,
    name: String,
    is_vector: bool,
}

/// The terms that one loop takes.
struct Run {
    counter: Id,
    variable: String,
    start: String,
    end: String,
    /// Whether any may be left after the whole vectors.
    has_rest: bool,
}

fn chains(totals: &[Accumulator]) -> i64 {
    CHAINS.div_ceil(totals.len()) as i64
}

impl Printer<'_> {
    pub(super) fn reduction(&mut self, id: Id) -> Text {
        let Node::Reduce { counter, .. } = *self.dag.node(id) else {
            unreachable!("the caller matched a reduction");
        };
        let (number, start, end) = self.dag.counter_parts(counter);
        let variable = self.counter_name(number);
        let limits = self.dag.as_int(start).zip(self.dag.as_int(end));
        let (start, end) = (self.text(start).code, self.text(end));
        let end = if end.is_name() {
            end.code
        } else {
            self.declare(self.subscript_type(), &end.code)
        };
        let mut totals = Vec::new();
        for reduction in self.sharing_a_loop(id, counter) {
            let Node::Reduce { reducer, term, .. } = *self.dag.node(reduction) else {
                continue;
            };
            totals.push(self.accumulator(reduction, reducer, term, self.is_vector(reduction)));
        }

        let terms = limits.map_or(i64::MAX, |(start, end)| end - start);
        let terms = terms.min(self.dag.most_terms(counter));
        let stride = match self.takes_vectors(&totals, number) {
            true => chains(&totals) * self.lanes.count,
            false => 1,
        };
        let additions = terms / stride;
        let levels = |total: &Accumulator| carries(self.dag, total.reduction, additions);
        // gcc warns falsely of a loop that never runs.
        let has_rest = limits.is_none_or(|(start, end)| stride == 1 || (end - start) % stride != 0);
        let run = Run {
            counter,
            variable,
            start,
            end,
            has_rest,
        };
        match totals.iter().map(levels).max().unwrap_or(0) {
            0 => self.take_terms(&totals, run),
            levels => self.add_in_blocks(&totals, run, BLOCK * stride, levels),
        }

        for total in &totals {
            self.bind(total.reduction, &total.name);
        }
        self.text(id)
    }

    fn take_terms(&mut self, totals: &[Accumulator], run: Run) {
        let number = self.dag.counter_parts(run.counter).0;
        let mut header =
            Loop::new(&run.variable, &run.start, &run.end).of_type(self.subscript_type());
        if self.takes_vectors(totals, number) {
            let resume = self.fresh("next");
            self.code().line(format!("long {resume} = {};", run.start));
            self.vectors_of_terms(totals, run.counter, Loop::resuming(&resume, &run.end));
            header.start = Some(resume);
        }
        if run.has_rest {
            self.open(Var::Counter(number), &run.variable);
            self.accumulate(totals);
            let body = self.close();
            self.code().repeat(header, body);
        }
    }

    /// After each block of `length` terms a total moves up a level, and so on for `levels`.
    fn add_in_blocks(&mut self, totals: &[Accumulator], run: Run, length: i64, levels: usize) {
        let mut ladders = Vec::new();
        for total in totals.iter().filter(|total| total.reducer == Reducer::Sum) {
            let above =
                |_| self.accumulator(total.reduction, total.reducer, total.term, total.is_vector);
            let names = (0..levels).map(above).map(|upper| upper.name);
            let names: Vec<String> = [total.name.clone()].into_iter().chain(names).collect();
            let zero = self
                .dag
                .identity(Reducer::Sum, self.dag.ty(total.reduction));
            let zero = self.values(&[zero], total.is_vector).remove(0);
            ladders.push((names, zero));
        }
        let [first, stop, count] = ["block", "stop", "blocks"].map(|stem| self.fresh(stem));
        let header = Loop::new(&first, &run.start, &run.end).by(length);
        self.scopes.push(Scope::default());
        let (index, end) = (self.subscript_type(), &run.end);
        self.code().line(format!(
            "const {index} {stop} = {first} + {length} < {end} ? {first} + {length} : {end};"
        ));
        let block = Run {
            start: first,
            end: stop,
            ..run
        };
        self.take_terms(totals, block);
        let mut body = self.close();
        let carry = |level: usize| {
            let mut code = Block::default();
            for (names, zero) in &ladders {
                code.line(format!("{} += {};", names[level + 1], names[level]));
                code.line(format!("{} = {zero};", names[level]));
            }
            code
        };
        body.append(carry(0));
        if levels > 1 {
            self.code().line(format!("int {count} = 0;"));
            body.line(format!("{count}++;"));
        }
        for level in 1..levels {
            let period = BLOCK.pow(level as u32);
            body.when(&format!("{count} % {period} == 0"), carry(level));
        }
        self.code().repeat(header, body);
        for (names, _) in &ladders {
            self.code()
                .line(format!("{} = {};", names[0], names[1..].join(" + ")));
        }
    }

    /// The reductions over `counter` that are wanted, and can be computed exactly here.
    fn sharing_a_loop(&self, id: Id, counter: Id) -> Vec<Id> {
        let available = |var: &Var| {
            matches!(var, Var::Step | Var::Parameter(_) | Var::Data) || self.name_of(*var).is_some()
        };
        let joins = |other: &Id| {
            matches!(self.dag.node(*other), Node::Reduce { counter: own, .. } if *own == counter)
                && self.dag.vars(*other).iter().all(available)
                && self.home(*other) == self.home(id)
                && !self
                    .scopes
                    .iter()
                    .any(|scope| scope.values.contains_key(other))
        };
        let mut group: Vec<Id> = self
            .uses
            .keys()
            .copied()
            .filter(joins)
            .chain([id])
            .collect();
        group.sort();
        group.dedup();
        group
    }

    fn takes_vectors(&self, totals: &[Accumulator], number: usize) -> bool {
        let terms: Vec<Id> = totals.iter().map(|total| total.term).collect();
        let nested = self
            .dag
            .reductions(&terms)
            .into_iter()
            .any(|inner| self.dag.depends(inner, Var::Counter(number)));
        self.lanes.along_reductions && !nested
    }

    /// Takes whole vectors of terms while they last, and folds their lanes into the totals.
    fn vectors_of_terms(&mut self, totals: &[Accumulator], counter: Id, header: Loop) {
        let chains = chains(totals);
        let lanes = self.dag.var(Var::Lanes);
        let mut partials = Vec::new();
        for total in totals {
            for chain in 0..chains {
                let place = self.dag.offset(lanes, chain * self.lanes.count);
                let term = self.dag.replace(total.term, counter, place);
                partials.push(self.accumulator(total.reduction, total.reducer, term, true));
            }
        }
        self.open(Var::Lanes, &header.variable);
        self.accumulate(&partials);
        let body = self.close();
        let header = header.whole_steps(chains * self.lanes.count);
        self.code().repeat(header, body);

        for (total, partials) in totals.iter().zip(partials.chunks(chains as usize)) {
            let (first, rest) = (&partials[0], &partials[1..]);
            for partial in rest {
                let update = self.update(first, &partial.name);
                self.code().line(update);
            }
            let fold = Block::of(self.update(total, &format!("{}[lane]", first.name)));
            let header = Loop::new("lane", "0", self.lanes.count.to_string());
            self.code().repeat(header, fold);
        }
    }

    fn accumulator(
        &mut self,
        reduction: Id,
        reducer: Reducer,
        term: Id,
        is_vector: bool,
    ) -> Accumulator {
        let ty = self.dag.ty(reduction);
        let identity = self.dag.identity(reducer, ty);
        let (c_type, initial) = if is_vector {
            (self.vector_of(ty.element()), self.spread(identity))
        } else {
            (super::c_type(ty.element()).to_owned(), self.text(identity))
        };
        let name = self.fresh("total");
        self.code()
            .line(format!("{c_type} {name} = {};", initial.code));
        Accumulator {
            reduction,
            reducer,
            term,
            name,
            is_vector,
        }
    }

    /// Each update follows its term at once, which keeps few values alive.
    fn accumulate(&mut self, totals: &[Accumulator]) {
        let terms: Vec<Id> = totals.iter().map(|total| total.term).collect();
        let uses = self.dag.uses(&terms);
        let outer = std::mem::replace(&mut self.uses, uses);
        for total in totals {
            let term = if total.is_vector {
                self.spread(total.term)
            } else {
                self.text(total.term)
            };
            let update = self.update(total, &term.code);
            self.code().line(update);
        }
        self.uses = outer;
    }

    fn update(&mut self, total: &Accumulator, term: &str) -> String {
        let Accumulator { name, reducer, .. } = total;
        let element = self.dag.ty(total.reduction).element();
        let type_name = if total.is_vector {
            self.vector_of(element)
        } else {
            element.to_string()
        };
        match reducer {
            Reducer::Sum => format!("{name} += {term};"),
            _ => format!(
                "{name} = {}({name}, {term});",
                helper(combining(*reducer), type_name)
            ),
        }
    }

    fn counter_name(&mut self, number: usize) -> String {
        let symbols = &mut self.symbols;
        let claim = || symbols.names.claim(&symbols.counters[number]);
        self.counter_names
            .entry(number)
            .or_insert_with(claim)
            .clone()
    }
}
