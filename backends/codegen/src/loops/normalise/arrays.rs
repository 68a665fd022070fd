//! Privatisation of work arrays, such as the row that a tridiagonal solver fills anew for each column.

use spaces::affine::{Access, Affine, Context, Effect, Reader, Symbol, System};
use spaces::program::loops::{self, Block, Local, Stmt};
use spaces::program::{BinaryOp, Program, Source};

use super::{Private, function, outer_contexts};
use crate::loops::dependences::{orders, second};
use crate::loops::syntax;

/// A work array that is wanted afterwards is at most this share of what its loop fills.
const LEAST_RATIO: usize = 8;
/// Of the convex parts of a read that no store has been found for yet.
const MOST_PARTS: usize = 32;
/// The first of some symbols that no access has.
const ANY: Symbol = 1 << 30;

/// Gives a loop its own copy of each array of which a round reads only what it has stored. If the array is
/// wanted afterwards, the last round is peeled off and fills it. `wanted` are the locals that are used outside the block.
pub fn privatise(
    program: &mut Program,
    block: &mut Block,
    context: &Context,
    wanted: &[Source],
    private: &mut Private,
) {
    let mut place = 0;
    while place < block.len() {
        let others = [&block[..place], &block[place + 1..]].map(syntax::touched);
        let own = block[place]
            .expressions()
            .into_iter()
            .flat_map(syntax::sources_of);
        let mut wanted = Vec::from_iter(
            others
                .into_iter()
                .flatten()
                .chain(own)
                .chain(wanted.iter().copied()),
        );
        let inner = outer_contexts(program, &block[place], context);
        // Inner loops first would peel once for each loop around them.
        let peeled = privatise_in(program, &mut block[place], &inner, &wanted, private);
        if let Stmt::If {
            then, otherwise, ..
        } = &block[place]
        {
            wanted.extend(&syntax::touched(then) & &syntax::touched(otherwise));
        }
        let is_peeled = peeled.is_some();
        for (body, context) in block[place].blocks_mut().into_iter().zip(&inner) {
            privatise(program, body, context, &wanted, private);
        }
        block.splice(place + 1..place + 1, peeled);
        place += 1 + usize::from(is_peeled);
    }
}

/// Gives the peeled round, if there has to be one.
fn privatise_in(
    program: &mut Program,
    statement: &mut Stmt,
    inner: &[Context],
    wanted: &[Source],
    private: &mut Private,
) -> Option<Stmt> {
    let Stmt::For {
        index,
        start,
        end,
        body,
    } = statement
    else {
        return None;
    };
    if !loops::has_loops(body) {
        return None;
    }
    let accesses = Reader::new(program, &|_| false).accesses(body, &inner[0]);
    let cells = |source| program.declaration(source).2.iter().product::<usize>();
    let moves = |access: &&Access| {
        access
            .at
            .iter()
            .any(|at| at.as_ref().is_none_or(|at| at.has(*index)))
    };
    let stores = accesses
        .iter()
        .filter(|access| access.effect != Effect::Read);
    let filled = stores
        .filter(moves)
        .map(|access| cells(access.source))
        .max()
        .unwrap_or(0);
    let mut work = Vec::from_iter(loops::written(body));
    let is_wanted =
        |source: &Source| matches!(source, Source::Array { .. }) || wanted.contains(source);
    let limits_keep =
        &(&syntax::sources_of(start) | &syntax::sources_of(end)) & &loops::written(body);
    work.retain(|source| {
        let own = Vec::from_iter(accesses.iter().filter(|access| access.source == *source));
        let is_repeated = |access: &&Access| {
            let constraints = access
                .context
                .parts
                .iter()
                .flat_map(|part| &part.constraints);
            let mut added = constraints.filter(|one| !inner[0].parts[0].constraints.contains(one));
            access.effect == Effect::Read
                || access.context.is_exact && !added.any(|one| one.has(*index))
        };
        !own.iter().any(|access| access.at.is_empty())
            && (!is_wanted(source)
                || cells(*source) * LEAST_RATIO <= filled
                    && limits_keep.is_empty()
                    && !own.iter().any(moves)
                    && own.iter().all(is_repeated))
            && is_covered(&own, program.declaration(*source).2, &inner[0].parts[0])
    });
    let peeled = work.iter().any(is_wanted).then(|| {
        let last = syntax::binary(BinaryOp::Sub, end.clone(), syntax::int(1));
        let mut round = syntax::duplicate(body, &mut function(program).indices);
        syntax::substitute(&mut round, *index, &last);
        let condition = syntax::binary(BinaryOp::Lt, start.clone(), std::mem::replace(end, last));
        Stmt::If {
            condition,
            then: round,
            otherwise: Vec::new(),
            place: program.function().indices[*index].place.clone(),
        }
    });
    for old in work {
        let (name, element, shape) = program.declaration(old);
        let local = Local {
            name: name.to_owned(),
            element,
            shape: shape.to_vec(),
        };
        let locals = &mut function(program).locals;
        let new = Source::Temporary(locals.len());
        locals.push(local);
        syntax::rename(body, old, new);
        // One that an outer loop has to itself may belong to this one, which frees the loops between.
        private.remove(&old);
        private.insert(new, *index);
    }
    peeled
}

/// Whether each cell that some accesses read has been stored by one of them before. `outer` binds the symbols that they share.
fn is_covered(accesses: &[&Access], shape: &[usize], outer: &System) -> bool {
    let mut reads = accesses
        .iter()
        .enumerate()
        .filter(|(_, read)| read.effect != Effect::Write);
    reads.all(|(place, read)| {
        // A subscript that is not affine may be any.
        let (mut read, mut left) = ((*read).clone(), read.context.parts.clone());
        for (axis, subscript) in read
            .at
            .iter_mut()
            .enumerate()
            .filter(|(_, subscript)| subscript.is_none())
        {
            let any = subscript.insert(Affine::of(ANY + axis)).clone();
            left = left
                .iter()
                .map(|part| part.and([-any.clone() + (shape[axis] as i64 - 1), any.clone()]))
                .collect();
        }
        for (other, store) in accesses.iter().enumerate() {
            for covered in cover(store, &read, other < place, outer) {
                left = left
                    .iter()
                    .flat_map(|part| part.without(&covered))
                    .collect();
                if left.len() > MOST_PARTS {
                    return false;
                }
            }
        }
        left.is_empty()
    })
}

/// Instances of a read whose cell a store has surely filled.
fn cover(store: &Access, read: &Access, is_earlier: bool, outer: &System) -> Vec<System> {
    let (own, shared) = (&store.context.indices, outer.symbols());
    let moved = |affine: &Affine| {
        affine.renamed(|symbol| {
            if own.contains(&symbol) {
                second(symbol)
            } else {
                symbol
            }
        })
    };
    let pairs = store.at.iter().zip(&read.at);
    let meetings: Option<Vec<Affine>> = pairs
        .map(|(store, read)| Some(moved(store.as_ref()?) - read.clone()?))
        .collect();
    let is_plain = |part: &System| {
        part.symbols()
            .iter()
            .all(|symbol| own.contains(symbol) || shared.contains(symbol))
    };
    let is_sure = store.effect == Effect::Write
        && store.context.is_exact
        && store.context.parts.iter().all(is_plain);
    let Some(meetings) = meetings.filter(|_| is_sure) else {
        return Vec::new();
    };
    let common = own
        .iter()
        .zip(&read.context.indices)
        .take_while(|(a, b)| a == b);
    let distances =
        Vec::from_iter(common.map(|(index, _)| Affine::of(*index) - Affine::of(second(*index))));
    let mut found = Vec::new();
    for part in &store.context.parts {
        let system = meetings
            .iter()
            .fold(part.map(moved), |system, one| system.and_zero(one.clone()));
        let ordered = orders(&system, &distances, is_earlier).into_iter();
        found.extend(ordered.filter_map(|system| {
            own.iter()
                .try_fold(system, |system, index| eliminated(&system, second(*index)))
        }));
    }
    found
}

/// Without a symbol, where that adds no point.
fn eliminated(system: &System, symbol: Symbol) -> Option<System> {
    let is_unit = system
        .constraints
        .iter()
        .all(|one| one.coefficient(symbol).abs() <= 1);
    is_unit.then(|| system.projected(|other| other != symbol))
}
