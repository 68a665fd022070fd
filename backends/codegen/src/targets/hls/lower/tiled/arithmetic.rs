//! The two loops that work on a tile: one adds terms to the totals, and one makes the results.

use spaces::program::{BinaryOp, Source, Type};

use super::Task;
use crate::expr::{Id, Span, Var};
use crate::ir::{Block, Buffer, Hint, Init, Loop, Space, Stmt, Store, Word};
use crate::lower::nest;
use crate::targets::hls::lower::{pipelined, unrolled};
use crate::targets::hls::tiled::{FIRST_TOTAL, Subscript, Total};
use crate::transform::tree;

/// Some loops, and the number of an iteration among all of theirs.
struct Counting {
    loops: Vec<Loop>,
    number: Id,
    trips: i64,
}

/// The loops that visit some variables within a tile.
struct Visit {
    groups: Counting,
    lanes: Counting,
    /// Gives each variable its value.
    places: Block,
}

impl Task<'_, '_> {
    /// Splits each of some variables into groups of lanes.
    fn visit(&mut self, variables: impl Iterator<Item = (usize, i64)>) -> Visit {
        let [groups, lanes] = [(); 2].map(|()| Counting {
            loops: Vec::new(),
            number: self.cx.dag().int(0),
            trips: 1,
        });
        let mut visit = Visit {
            groups,
            lanes,
            places: Block::new(),
        };
        for (variable, lanes) in variables {
            let (index, groups, mut terms) = (
                &self.indices[variable],
                self.tiling.cuts[variable].tile / lanes,
                Vec::new(),
            );
            for (counting, suffix, trips, stride) in [
                (&mut visit.groups, "_group", groups, lanes),
                (&mut visit.lanes, "_lane", lanes, 1),
            ] {
                if trips > 1 {
                    let (name, dag) = (self.cx.local(index, suffix), self.cx.dag());
                    let own = dag.named(&name);
                    counting.loops.push(Loop::counted(dag, &name, trips));
                    (counting.number, counting.trips) = (
                        dag.sum(&[(counting.number, trips), (own, 1)], 0),
                        counting.trips * trips,
                    );
                    terms.push((own, stride));
                }
            }
            visit
                .places
                .push(Stmt::Let(index.clone(), self.cx.dag().sum(&terms, 0)));
        }
        visit
    }

    /// Adds one tile's terms to the totals. Other cells, and other ways, take their turns between
    /// two additions to the same total, so the adder's latency is hidden.
    pub(super) fn accumulate(&mut self) -> Stmt {
        let (tiled, tiling, rank) = (self.tiled, self.tiling, self.stage.rank());
        let terms = self.masked_terms();
        let terms = self.within_tile(&terms);
        let lanes = |variable: usize| (variable, tiling.cuts[variable].unroll);
        let (cells, steps) = (
            self.visit((0..rank).map(lanes)),
            self.visit((rank..tiling.cuts.len()).map(lanes)),
        );
        let (mut cell, mut keeping, mut adding) = (cells.places, Vec::new(), Vec::new());
        for ((total, &totals), term) in tiled.totals.iter().zip(&self.totals).zip(terms) {
            let (name, dag) = (
                self.cx.local(&self.buffers.0[&totals].name, "_terms"),
                self.cx.dag(),
            );
            let kept = self.buffers.add(Buffer::new(
                dag,
                name,
                total.ty.element(),
                [steps.lanes.trips],
                Space::Private,
            ));
            cell.extend([
                Stmt::Alloc(kept, Init::Anything),
                Stmt::Hint(Some(kept), Hint::Registers),
            ]);
            keeping.push(Store::new(kept, vec![steps.lanes.number], term));
            // Vitis keeps the order of floating-point sums, so a balanced tree has to be written as one.
            let each = Vec::from_iter(
                dag.counts(0..steps.lanes.trips)
                    .into_iter()
                    .map(|lane| dag.read(total.ty, kept, vec![lane])),
            );
            let (part, at) = (
                tree(dag, total.reducer, &each),
                [vec![dag.named("way")], dag.indices(rank)].concat(),
            );
            let (so_far, is_first) = (dag.read(total.ty, totals, at.clone()), dag.named("first"));
            let more = dag.combine(total.reducer, so_far, part);
            adding.push(Store::new(totals, at, dag.select(is_first, part, more)));
        }
        cell.extend(unrolled(
            steps.lanes.loops,
            [steps.places, vec![Stmt::Store(keeping)]].concat(),
        ));
        cell.push(Stmt::Store(adding));
        let mut body = [self.turn(&steps.groups), unrolled(cells.lanes.loops, cell)].concat();
        let loops = [steps.groups.loops, cells.groups.loops].concat();
        if tiled.terms_path.looping == 0.0 {
            let distance = Hint::Distance(Some(tiling.points() * tiling.ways));
            body.splice(
                ..0,
                self.totals
                    .iter()
                    .map(|total| Stmt::Hint(Some(*total), distance)),
            );
            body = pipelined(
                loops,
                Some(tiling.accumulation(tiled, self.cx.target).interval as i64),
                body,
            );
        } else {
            body = nest(loops, body);
        }
        self.separate(
            format!("accumulate_{}", self.stage.name),
            self.function(tiling.loops.len(), true, false, body),
        )
    }

    /// The start of an iteration: which way of the totals it adds to, and whether that is still empty.
    fn turn(&mut self, groups: &Counting) -> Block {
        let (tiling, dag) = (self.tiling, self.cx.dag());
        let step = dag.bounded(
            crate::expr::Symbol::named("step"),
            Span::axis(groups.trips as usize),
        );
        let mut tests = vec![dag.binary_with(BinaryOp::Lt, step, tiling.ways)];
        if let Some(variable) = tiling.loops.get(tiling.outer) {
            let tile = dag.named(&self.tiles[*variable]);
            tests.push(dag.binary_with(BinaryOp::Eq, tile, 0));
        }
        let values = [
            ("step", groups.number),
            (
                "way",
                if tiling.ways > 1 {
                    dag.binary_with(BinaryOp::Mod, step, tiling.ways)
                } else {
                    dag.int(0)
                },
            ),
            ("first", dag.all(&tests)),
        ];
        values
            .map(|(name, value)| Stmt::Let(name.into(), value))
            .into()
    }

    /// Terms in the padding add nothing.
    fn masked_terms(&mut self) -> Vec<Id> {
        let dag = &mut self.cx.context.graph.dag;
        let mut tests = Vec::new();
        for (variable, (_, span)) in self
            .tiled
            .variables
            .iter()
            .enumerate()
            .skip(self.stage.rank())
        {
            let index = dag.var(Var::Index(variable));
            tests.push(dag.binary_with(BinaryOp::Le, index, span.hi));
        }
        let counts = dag.all(&tests);
        let mask = |total: &Total| {
            let nothing = dag.identity(total.reducer, total.ty);
            dag.select(counts, total.term, nothing)
        };
        self.tiled.totals.iter().map(mask).collect()
    }

    /// Makes one tile's results from the totals, and sends them on a word at a time.
    pub(super) fn finish(&mut self) -> Stmt {
        let (tiled, tiling, rank) = (self.tiled, self.tiling, self.stage.rank());
        let results = self.within_tile(&tiled.results);
        let visit = self.visit(
            (0..rank)
                .map(|variable| (variable, if variable + 1 == rank { tiling.word } else { 1 })),
        );
        let (mut body, mut stores, mut sending) = (Block::new(), Vec::new(), Block::new());
        for ((output, streams), value) in self.stage.outputs.iter().zip(&self.outputs).zip(results)
        {
            let name = self
                .cx
                .local(self.cx.design.context().name(output.target), "_word");
            let result = self
                .buffers
                .add(self.cx.word(&name, output.target, tiling.word));
            body.push(Stmt::Alloc(result, Init::Anything));
            stores.push(Store::new(result, vec![visit.lanes.number], value));
            sending.extend(streams.iter().map(|stream| Stmt::Move {
                to: Word(*stream, Vec::new()),
                from: Word(result, Vec::new()),
            }));
        }
        body.extend(
            unrolled(
                visit.lanes.loops,
                [visit.places, vec![Stmt::Store(stores)]].concat(),
            )
            .into_iter()
            .chain(sending),
        );
        let body = match tiled.results_path.looping {
            0.0 => pipelined(
                visit.groups.loops,
                Some(tiling.finishing(tiled, self.cx.target).interval as i64),
                body,
            ),
            _ => nest(visit.groups.loops, body),
        };
        self.separate(
            format!("finish_{}", self.stage.name),
            self.function(tiling.outer, false, true, body),
        )
    }

    /// The same values with each index counted from its tile's start, and each read from its buffer's.
    fn within_tile(&mut self, roots: &[Id]) -> Vec<Id> {
        let (tiled, tiling, rank) = (self.tiled, self.tiling, self.stage.rank());
        let padded: Vec<Span> = tiling.cuts.iter().map(|cut| cut.padded()).collect();
        let roots = self.cx.context.specialise(&padded, roots);
        let dag = &mut self.cx.context.graph.dag;
        let indices = dag.indices(padded.len());
        let tiles: Vec<Id> = self.tiles.iter().map(|tile| dag.named(tile)).collect();
        let mut pairs = Vec::new();
        for (variable, cut) in tiling.cuts.iter().enumerate() {
            let stride = if cut.trips > 1 { cut.tile } else { 0 };
            pairs.push((
                indices[variable],
                dag.linear(
                    Type::I32,
                    &[(indices[variable], 1), (tiles[variable], stride)],
                    cut.first,
                ),
            ));
        }
        let roots = dag.replace_all(&roots, &pairs);
        dag.replace_reads(&roots, |dag, read, source, at| match source {
            Source::Temporary(number @ FIRST_TOTAL..) => {
                let way = |way: i64| {
                    let at = [&[dag.int(way)], &indices[..rank]].concat();
                    dag.read(dag.ty(read), source, at)
                };
                let ways: Vec<Id> = (0..tiling.ways).map(way).collect();
                Some(tree(dag, tiled.totals[number - FIRST_TOTAL].reducer, &ways))
            }
            Source::Temporary(number) => {
                let (operand, buffer) = (&tiled.operands[number], &tiling.buffers[number]);
                let local = |(axis, place): (usize, &Id)| {
                    let divisor = match operand.subscripts[axis] {
                        Subscript::Linear { divisor, .. } => divisor,
                        _ => 1,
                    };
                    let moves = buffer.strides[axis]
                        .iter()
                        .map(|&(variable, stride)| (tiles[variable], -stride * divisor));
                    let terms: Vec<_> = moves.chain([(*place, 1)]).collect();
                    let sum = dag.linear(dag.ty(*place), &terms, -buffer.cells[axis].lo * divisor);
                    dag.binary_with(BinaryOp::FloorDiv, sum, divisor)
                };
                let at: Vec<Id> = at.iter().enumerate().map(local).collect();
                Some(dag.with_operands(read, &at))
            }
            _ => None,
        })
    }
}
