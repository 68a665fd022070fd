//! The knobs of a program, and a configuration read as a schedule.

use std::collections::BTreeSet;

use spaces::{Config, Value};

use super::arrangement::Arrangement;
use super::design::{Factors, Schedule};
use super::stage::{Form, Stage};
use super::tiled::Tiled;
use crate::catalogue::{Allowed, Catalogue, ladder};

const MOST_TIME_DEPTH: i64 = 256;
const USUAL_TIME_DEPTH: i64 = 32;
const LANES: [i64; 7] = [1, 2, 4, 8, 16, 32, 64];
const BURST_BITS: [i64; 5] = [32, 64, 128, 256, 512];
const UNROLLS: [i64; 13] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32];
const LONGEST_USUAL_TILE: i64 = 1024;
const LONGEST_TILE: i64 = 1 << 20;
const MOST_UNROLL: i64 = 1024;
const MOST_COPIES: i64 = 16;
/// The value of `load_` that is before every loop.
pub const ONCE: &str = "once";

/// Names the knobs of tiled stages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    /// Whether there are several, so that a knob has to name its statement.
    is_labelled: bool,
}

impl Spelling {
    fn knob(self, kind: &str, statement: &str, rest: &str) -> String {
        let parts = [kind, if self.is_labelled { statement } else { "" }, rest];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    }

    /// Adds the knobs of the stages of some arrangements, which between them have every usual form.
    pub fn offer(
        catalogue: &mut Catalogue,
        arrangements: &[&Arrangement],
        can_chain: bool,
        dies: usize,
    ) -> Self {
        let stages = || {
            arrangements.iter().flat_map(|arrangement| {
                arrangement
                    .stages
                    .iter()
                    .map(move |stage| (*arrangement, stage))
            })
        };
        if let Some(steps) = arrangements
            .first()
            .and_then(|first| first.context.program.steps)
        {
            let most = if can_chain {
                USUAL_TIME_DEPTH.min(steps as i64)
            } else {
                1
            };
            catalogue.numbers(
                "time_depth".into(),
                ladder(1, most, true),
                1,
                MOST_TIME_DEPTH,
            );
        }
        let windows = stages().filter(|(_, stage)| matches!(stage.form, Form::Window(_)));
        let narrowest = windows
            .map(|(arrangement, stage)| {
                arrangement.context.element(stage.outputs[0].target).bytes()
            })
            .min();
        if let Some(bytes) = narrowest {
            catalogue.choice("lanes".into(), &ladder(1, 64 / bytes as i64, false), &LANES);
        }
        let tiled = || {
            stages().filter_map(|(arrangement, stage)| match &stage.form {
                Form::Tiled(tiled) => Some((arrangement, stage, tiled)),
                _ => None,
            })
        };
        let statements: BTreeSet<usize> = tiled().map(|(_, stage, _)| stage.statement).collect();
        let spelling = Self {
            is_labelled: statements.len() > 1,
        };
        if !statements.is_empty() {
            catalogue.choice("burst_bits".into(), &BURST_BITS[2..], &BURST_BITS);
            catalogue.numbers("buffers".into(), vec![1, 2, 3], 1, 8);
        }
        for (arrangement, stage, tiled) in tiled() {
            spelling.offer_stage(catalogue, arrangement, stage, tiled, dies as i64);
        }
        spelling
    }

    fn offer_stage(
        self,
        catalogue: &mut Catalogue,
        arrangement: &Arrangement,
        stage: &Stage,
        tiled: &Tiled,
        dies: i64,
    ) {
        let statement = &arrangement.context.program.statements[stage.statement].name;
        let mut add = |kind: &str, rest: &str, values: Vec<Value>, allowed| {
            let name = self.knob(kind, statement, rest);
            if values.len() > 1 && !catalogue.allowed.contains_key(&name) {
                if self.is_labelled {
                    catalogue
                        .aliases
                        .entry(Self::default().knob(kind, statement, rest))
                        .or_default()
                        .push(name.clone());
                }
                catalogue.add(name, values, allowed);
            }
        };
        let numbers = |numbers: Vec<i64>| numbers.into_iter().map(Value::from).collect();
        let (rank, reduces) = (stage.rank(), !tiled.totals.is_empty());
        for (variable, (name, span)) in tiled.variables.iter().enumerate() {
            if variable <= rank {
                add(
                    "tile",
                    name,
                    numbers(tiles(span.len())),
                    Allowed::Between(1, LONGEST_TILE),
                );
            }
            let usual = |unroll: &i64| {
                *unroll <= span.len()
                    && (reduces || variable + 1 == rank && unroll.count_ones() == 1)
            };
            add(
                "unroll",
                name,
                numbers(UNROLLS.into_iter().filter(usual).collect()),
                Allowed::Between(1, MOST_UNROLL),
            );
        }
        let order = |order: Vec<String>| Value::List(order.into_iter().map(Value::from).collect());
        add(
            "order",
            "",
            orders(&stage.indices).into_iter().map(order).collect(),
            Allowed::Order(stage.indices.clone()),
        );
        for operand in &tiled.operands {
            let loops = tiled.variables.iter().take(rank + 1);
            let levels: Vec<Value> = [ONCE]
                .into_iter()
                .chain(loops.map(|(name, _)| name.as_str()))
                .map(Value::from)
                .collect();
            let followed = |place: &usize| *place == 0 || operand.follows(place - 1);
            let usual = (0..levels.len())
                .filter(followed)
                .map(|place| levels[place].clone())
                .collect();
            add(
                "load",
                arrangement.context.name(operand.source),
                usual,
                Allowed::OneOf(levels),
            );
        }
        let most = if crate::ir::cells(&stage.domain) > 1.0 {
            dies
        } else {
            1
        };
        add(
            "copies",
            "",
            numbers((1..=most).collect()),
            Allowed::Between(1, MOST_COPIES),
        );
    }

    /// A stage that only an unusual fusion makes tiled has no knobs, and gets modest factors.
    pub fn read(self, config: &Config, arrangement: &Arrangement) -> Schedule {
        let factors = |stage: &Stage| match &stage.form {
            Form::Tiled(tiled) => Some(self.factors(config, arrangement, stage, tiled)),
            _ => None,
        };
        Schedule {
            time_depth: config.int("time_depth").unwrap_or(1),
            lanes: config.int("lanes").unwrap_or(1),
            burst_bits: config.int("burst_bits").unwrap_or(512),
            buffers: config.int("buffers").unwrap_or(2),
            factors: arrangement.stages.iter().map(factors).collect(),
        }
    }

    fn factors(
        self,
        config: &Config,
        arrangement: &Arrangement,
        stage: &Stage,
        tiled: &Tiled,
    ) -> Factors {
        let statement = &arrangement.context.program.statements[stage.statement].name;
        let get = |kind: &str, rest: &str| config.get(&self.knob(kind, statement, rest));
        let each = |kind: &str, usual: i64| -> Vec<i64> {
            let number =
                |(name, _): &(String, _)| get(kind, name).and_then(Value::as_int).unwrap_or(usual);
            tiled.variables.iter().map(number).collect()
        };
        let variable = |name: &Value| {
            tiled
                .variables
                .iter()
                .position(|variable| name.as_text() == Some(&variable.0))
        };
        let mut order: Vec<usize> = (0..stage.rank()).collect();
        if let Some(Value::List(names)) = get("order", "") {
            order.sort_by_key(|index| names.iter().position(|name| variable(name) == Some(*index)));
        }
        let level = |operand: &super::tiled::Operand| match get(
            "load",
            arrangement.context.name(operand.source),
        ) {
            Some(name) if name.as_text() == Some(ONCE) => None,
            name => Some(name.and_then(variable).unwrap_or(stage.rank())),
        };
        Factors {
            tiles: each("tile", 16),
            unrolls: each("unroll", 1),
            order,
            levels: tiled.operands.iter().map(level).collect(),
            copies: get("copies", "").and_then(Value::as_int).unwrap_or(1),
        }
    }
}

/// Round lengths, and those that cut an axis into a few nearly equal tiles of whole words.
fn tiles(length: i64) -> Vec<i64> {
    let mut tiles = ladder(4, (length - 1).min(LONGEST_USUAL_TILE), true);
    let even = (1..=6).map(|parts| {
        (length as u64)
            .div_ceil(parts)
            .next_multiple_of(if length > 64 { 8 } else { 1 }) as i64
    });
    tiles.extend(
        even.filter(|tile| *tile <= 8 * LONGEST_USUAL_TILE)
            .chain([1]),
    );
    tiles.sort();
    tiles.dedup();
    tiles
}

/// Every order of up to three indices, and of more only the rotations.
fn orders(indices: &[String]) -> Vec<Vec<String>> {
    let rotated = |by: usize| [&indices[by..], &indices[..by]].concat();
    let mut orders: Vec<Vec<String>> = (0..indices.len()).map(rotated).collect();
    if indices.len() == 3 {
        orders.extend((0..3).map(|by| rotated(by).into_iter().rev().collect()));
    }
    orders
}
