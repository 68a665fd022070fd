//! One function: loops over a box of cells, in register blocks and vectors.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Element, Source};

use super::block::{self, Store};
use super::layout::Layout;
use super::shuffles::Shuffles;
use crate::expr::{Dag, Id, Region, Regrouping, Traversal, Var, regroup_in_chains, weights};
use crate::print::{Block, Lanes, Loop, Names, Printer, Symbols, VectorCall};

pub const DECLARE_T: &str = "const long t = self->first_step + self->step;";

/// How the last axis, or the innermost reduction, uses vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    None,
    /// Scalar code, marked for the compiler to vectorise.
    Compiler,
    AlongRows(i64),
    AlongReductions(i64),
}

/// What one function does.
#[derive(Clone, Debug)]
pub struct Loops {
    pub indices: Vec<String>,
    /// For one cell.
    pub stores: Vec<Store>,
    /// The same for the cells that the main loop leaves at the ends of a row.
    pub end_stores: Vec<Store>,
    /// Copies along each axis. The box must be a whole number of them, but for the last axis.
    pub block: Vec<i64>,
    pub vectors: Vectors,
    pub reassociate: bool,
    pub narrow_integers: bool,
    /// Whether the main loop starts where its stores are aligned.
    pub align: bool,
    pub shuffle: bool,
    pub stream_stores: bool,
    /// How many queued rows each inner loop fetches.
    pub prefetch: usize,
}

/// A function's body and what it needs defined.
pub struct Printed {
    pub code: Block,
    pub vector_types: BTreeSet<(Element, i64)>,
    pub vector_calls: BTreeSet<VectorCall>,
    pub sources: BTreeSet<Source>,
}

/// The surroundings that a function is written in.
pub struct Surroundings<'a> {
    pub layout: &'a Layout,
    pub names: &'a Names,
    pub counters: &'a [String],
    pub registers: usize,
}

impl Loops {
    pub fn print(
        &self,
        dag: &mut Dag,
        region: &mut Region,
        surroundings: &Surroundings,
    ) -> Printed {
        let by_weights = self.by_weights(dag, surroundings.registers);
        let traversal = by_weights
            .as_ref()
            .unwrap_or(const { &Traversal::IN_MEMORY });
        let [main, ends] = [true, false].map(|is_main| {
            self.register_block(dag, region, surroundings.layout, traversal, is_main)
        });
        let all = [main.as_slice(), &ends].concat();
        let written: BTreeSet<Source> = all.iter().map(|store| store.target).collect();
        let read: BTreeSet<Source> = dag
            .reads(&block::values(&all))
            .into_iter()
            .map(|read| read.0)
            .collect();
        let memory = |source: &Source| &surroundings.layout.memories[source];
        let in_place = read.iter().any(|source| {
            written
                .iter()
                .any(|target| memory(target).name == memory(source).name)
        });

        let mut names = surroundings.names.clone();
        let indices = self
            .indices
            .iter()
            .map(|index| names.claim(index))
            .collect();
        let buffer = |source: &Source| (*source, memory(source).buffer());
        let buffers = read.union(&written).map(buffer).collect();
        let (count, along_reductions) = match self.vectors {
            Vectors::AlongReductions(count) => (count, true),
            _ => (self.lanes(), false),
        };
        let lanes = Lanes {
            count,
            along_reductions,
            registers: surroundings.registers,
        };
        let mut printer = Printer::new(
            dag,
            Symbols {
                names,
                indices,
                counters: surroundings.counters.to_vec(),
                buffers,
            },
            lanes,
        );
        by_weights
            .into_iter()
            .for_each(|traversal| printer.load_weights_in_turn(traversal));
        if self.narrow_integers && self.vectors == Vectors::Compiler {
            printer.narrow_integers();
        }
        // The library's vector functions round otherwise than its scalar ones.
        printer.vector_calls = self.reassociate.then(BTreeSet::new);
        for source in read
            .union(&written)
            .filter(|source| !memory(source).dynamic.is_empty())
        {
            printer.vary_lengths(
                *source,
                Vec::from_iter(memory(source).dynamic.iter().map(|length| length.0)),
            );
        }
        // Fields that are updated in place have one pointer for two ages, and it must not be `const`.
        let mut pointers = BTreeMap::new();
        for (source, is_written) in read
            .iter()
            .map(|source| (source, false))
            .chain(written.iter().map(|source| (source, true)))
        {
            pointers.insert(&memory(source).name, memory(source).declaration(is_written));
        }

        if block::values(&all)
            .iter()
            .chain(all.iter().flat_map(|store| &store.at))
            .any(|id| printer.dag.depends(*id, Var::Step))
        {
            printer.code().line(DECLARE_T);
        }
        Writer {
            loops: self,
            printer: &mut printer,
            main: &main,
            ends: &ends,
            in_place,
        }
        .axis(0);
        pointers.retain(|name, _| printer.mentions(name));
        let mut code = Block::default();
        pointers
            .into_values()
            .flatten()
            .for_each(|pointer| code.line(pointer));
        let vector_calls = printer.vector_calls.take().unwrap_or_default();
        let (loops, vector_types) = printer.finish();
        code.append(loops);
        Printed {
            code,
            vector_types,
            vector_calls,
            sources: read,
        }
    }

    /// The same for a single row, without what pays only in the interior.
    pub fn one_row(&self) -> Self {
        let mut loops = Self {
            shuffle: false,
            stream_stores: false,
            prefetch: 0,
            ..self.clone()
        };
        loops
            .block
            .iter_mut()
            .rev()
            .skip(1)
            .for_each(|copies| *copies = 1);
        loops
    }

    pub fn lanes(&self) -> i64 {
        if let Vectors::AlongRows(lanes) = self.vectors {
            lanes
        } else {
            1
        }
    }

    /// The order of the work, if there are too many weights to keep them all in registers.
    fn by_weights(&self, dag: &Dag, registers: usize) -> Option<Traversal> {
        let (values, along_row) = (
            block::values(&self.stores),
            Var::Index(self.indices.len().checked_sub(1)?),
        );
        let is_crowded = self.lanes() > 1
            && self.reassociate
            && dag.reductions(&values).is_empty()
            && 2 * weights(dag, &values, along_row) > registers;
        is_crowded.then(|| Traversal::by_weights(&self.block, self.lanes()))
    }

    /// The stores of one round of the main loop, or of the loop over the ends, ready to print.
    fn register_block(
        &self,
        dag: &mut Dag,
        region: &mut Region,
        layout: &Layout,
        traversal: &Traversal,
        is_main: bool,
    ) -> Vec<Store> {
        let (rank, lanes) = (self.indices.len(), self.lanes());
        let mut copies = self.block.clone();
        if let Some(last) = copies.last_mut().filter(|_| !is_main) {
            *last = 1;
        }
        let stores = block::unrolled(
            dag,
            region,
            if is_main {
                &self.stores
            } else {
                &self.end_stores
            },
            &copies,
            lanes,
        );
        let shuffle_reach = if is_main && self.shuffle { lanes } else { 0 };
        let values = regroup_in_chains(
            dag,
            &block::values(&stores),
            Regrouping {
                rank,
                reassociate: self.reassociate,
                shuffle_reach,
            },
            traversal,
        );
        let mut stores = block::with_values(&stores, layout.apply(dag, &values));
        for store in &mut stores {
            store.at = layout.subscripts(dag, store.target, &store.at);
        }
        let mut pairs = Vec::new();
        for axis in 0..rank {
            let (corner, index) = (dag.var(Var::Corner(axis)), dag.var(Var::Index(axis)));
            if axis + 1 == rank && lanes > 1 {
                pairs.extend([
                    (corner, dag.var(Var::FirstLane)),
                    (index, dag.var(Var::Lanes)),
                ]);
            } else {
                pairs.push((corner, index));
            }
        }
        block::replace(dag, &stores, &pairs)
    }
}

struct Writer<'a, 'dag> {
    loops: &'a Loops,
    printer: &'a mut Printer<'dag>,
    main: &'a [Store],
    ends: &'a [Store],
    /// Whether a cell's old value is read, so that it must not be computed twice.
    in_place: bool,
}

impl Writer<'_, '_> {
    fn axis(&mut self, axis: usize) {
        let rank = self.loops.indices.len();
        if rank == 0 {
            return self.scalar_stores(self.main);
        }
        let index = self.printer.index_name(axis);
        let (lo, hi) = (format!("box.lo[{axis}]"), format!("box.hi[{axis}]"));
        if axis + 1 < rank {
            self.printer.open(Var::Index(axis), &index);
            self.axis(axis + 1);
            let body = self.printer.close();
            self.printer
                .code()
                .repeat(Loop::new(&index, lo, hi).by(self.loops.block[axis]), body);
        } else if self.loops.lanes() > 1 {
            self.vector_row(&index, &lo, &hi, self.loops.block[axis]);
        } else {
            self.scalar_row(axis, &index, &lo, &hi);
        }
    }

    fn scalar_row(&mut self, axis: usize, index: &str, lo: &str, hi: &str) {
        let copies = self.loops.block[axis];
        let mut rounds = vec![(self.main, Loop::new(index, lo, hi).whole_steps(copies))];
        if copies > 1 {
            rounds.push((
                self.ends,
                Loop::new(index, format!("{hi} - ({hi} - {lo}) % {copies}"), hi),
            ));
        }
        for (stores, header) in rounds {
            self.printer.open(Var::Index(axis), index);
            self.scalar_stores(stores);
            let body = self.printer.close();
            if self.loops.vectors == Vectors::Compiler && copies == 1 {
                self.printer.code().line("#pragma omp simd");
            }
            self.printer.code().repeat(header, body);
        }
    }

    fn scalar_stores(&mut self, stores: &[Store]) {
        let mut values = self.printer.values(&block::values(stores), false);
        if stores.len() > 1 {
            // Every old value is read before any is overwritten.
            for (store, value) in stores.iter().zip(&mut values) {
                *value = self.printer.declare(
                    crate::print::c_type(self.printer.element(store.target)),
                    value,
                );
            }
        }
        for (store, value) in stores.iter().zip(values) {
            let cell = self.printer.cell(store.target, &store.at);
            self.printer.code().line(format!("{cell} = {value};"));
        }
    }

    fn vector_row(&mut self, index: &str, lo: &str, hi: &str, copies: i64) {
        let lanes = self.loops.lanes();
        let cell_bytes = self.printer.element(self.main[0].target).bytes();
        self.printer.code().line(format!("long {index} = {lo};"));
        if self.loops.align {
            self.printer.open(Var::Lanes, index);
            let first = self.printer.address(self.main[0].target, &self.main[0].at);
            let mut aligning = self.printer.close();
            // Streaming stores are slow unless they fill whole cache lines.
            let whole_lines = self.loops.stream_stores && copies % 2 == 0;
            let (cells, limit) = (
                if whole_lines { 2 * lanes } else { lanes },
                format!("{hi} - {lo}"),
            );
            let skipped = format!("tune_to_aligned({first}, {cell_bytes}, {cells})");
            let skipped = if whole_lines {
                format!("tune_min_i64({skipped}, {limit})")
            } else {
                skipped
            };
            aligning.line(format!("{index} += {skipped};"));
            self.printer.code().append(aligning);
        }
        let start = self.printer.declare("long", index);
        let mut fetches = Block::default();
        for _ in 0..self.loops.prefetch {
            let row = self.printer.declare(
                "uintptr_t",
                &format!("tune_next_row(self) - {cell_bytes} * {start}"),
            );
            for line in (0..copies * lanes * cell_bytes as i64).step_by(64) {
                let further = if line > 0 {
                    format!(" + {line}")
                } else {
                    String::new()
                };
                fetches.line(format!(
                    "tune_prefetch({row} + {cell_bytes} * {index}{further});"
                ));
            }
        }

        let shuffles = Shuffles::find(self.printer, &block::values(self.main), lanes);
        let needs = shuffles.cells_needed().max(copies * lanes);
        shuffles.start(self.printer, index, &format!("{index} + {needs} <= {hi}"));
        self.printer.open(Var::Lanes, index);
        self.printer.code().append(fetches);
        let rotation = shuffles.advance(self.printer);
        let streaming = self.loops.stream_stores;
        self.vector_stores(self.main, |cell, value, vector| match streaming {
            true => format!("tune_stream({vector}, {cell}, {value});"),
            false => format!("tune_store_{vector}({cell}, {value});"),
        });
        let mut body = self.printer.close();
        body.append(rotation);
        self.printer.code().repeat(
            Loop {
                needs,
                ..Loop::resuming(index, hi).by(copies * lanes)
            },
            body,
        );

        self.printer.open(Var::Lanes, index);
        self.printer.code().line(format!("{index} = ends.at;"));
        let in_place = self.in_place;
        self.vector_stores(self.ends, |cell, value, vector| match in_place {
            true => format!("tune_store_some_{vector}({cell}, {value}, ends.from, ends.to);"),
            false => format!("tune_store_{vector}({cell}, {value});"),
        });
        let body = self.printer.close();
        let ends = format!("tune_ends ends = {{{lo}, {start}, {index}, {hi}, 0, 0, 0}}");
        self.printer.code().braced(
            format!("for ({ends}; tune_next_end(&ends, {lanes});)"),
            body,
        );
    }

    /// `assign` gets the address, the name of its value, and their type.
    fn vector_stores(&mut self, stores: &[Store], assign: impl Fn(&str, &str, &str) -> String) {
        let mut assignments = Block::default();
        for (store, value) in stores
            .iter()
            .zip(self.printer.values(&block::values(stores), true))
        {
            let (computed, stored) = (
                self.printer.dag.ty(store.value).element(),
                self.printer.element(store.target),
            );
            let (value, vector) = (
                self.printer.converted(value, computed, stored),
                self.printer.vector_of(stored),
            );
            let is_name = value.chars().all(|c| c.is_ascii_alphanumeric());
            let value = if is_name {
                value
            } else {
                self.printer.declare(&vector, &value)
            };
            assignments.line(assign(
                &self.printer.address(store.target, &store.at),
                &value,
                &vector,
            ));
        }
        self.printer.code().append(assignments);
    }
}

/// Whether a store's cells lie side by side along the last of `rank` axes.
pub fn is_contiguous(dag: &mut Dag, at: &[Id], rank: usize) -> bool {
    let (Some(last), Some((inner, outer))) = (rank.checked_sub(1), at.split_last()) else {
        return false;
    };
    let index = dag.var(Var::Index(last));
    dag.linear_parts(*inner).0.contains(&(index, 1))
        && !outer.iter().any(|x| dag.depends(*x, Var::Index(last)))
}
