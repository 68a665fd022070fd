//! The knobs of a program, and a configuration read as a schedule.

use std::collections::BTreeSet;

use spaces::{Config, Value};

use super::Target;
use super::design::{Factors, Schedule, WIDEST_PORT, WIDEST_WORD, power_above};
use super::fusion_plan::FusionPlan;
use super::stage::{Form, Stage};
use super::tiled::Tiled;
use crate::catalogue::{Allowed, Catalogue, ladder};
use crate::catalogue::{Kind, time_depth};

const MOST_TIME_DEPTH: i64 = 256;
const USUAL_TIME_DEPTH: i64 = 32;
const LANES: [i64; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];
const WIDTHS: [i64; 8] = [32, 64, 128, 256, 512, 1024, 2048, 4096];
/// Four channels of HBM at a port each.
const WIDEST_USUAL_WORD: i64 = 2048;
const MOST_USUAL_LANES: i64 = 64;
const LAYOUTS: [&str; 2] = ["tiles", "rows"];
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
    fn label(self, statement: &str) -> &str {
        if self.is_labelled { statement } else { "" }
    }

    /// Adds the knobs of the stages of some fusion plans, which between them have every usual form.
    pub fn offer(
        catalogue: &mut Catalogue,
        fusion_plans: &[&FusionPlan],
        can_chain: bool,
        target: &Target,
    ) -> Self {
        let widest = widest_word(target).min(WIDEST_USUAL_WORD);
        let stages = || {
            fusion_plans.iter().flat_map(|fusion_plan| {
                fusion_plan
                    .stages
                    .iter()
                    .map(move |stage| (*fusion_plan, stage))
            })
        };
        if let Some(steps) = fusion_plans
            .first()
            .and_then(|first| first.context.program.steps)
        {
            let most = if can_chain {
                USUAL_TIME_DEPTH.min(steps as i64)
            } else {
                1
            };
            catalogue.add_time_depths(ladder(1, most, true), MOST_TIME_DEPTH);
        }
        let windows = stages().filter(|(_, stage)| matches!(stage.form, Form::Window(_)));
        let narrowest = windows
            .map(|(fusion_plan, stage)| {
                fusion_plan.context.element(stage.outputs[0].target).bytes()
            })
            .min();
        if let Some(bytes) = narrowest {
            let most = (widest / (8 * bytes as i64)).min(MOST_USUAL_LANES);
            catalogue.choice("lanes".into(), &ladder(1, most, false), &LANES);
        }
        let tiled = || {
            stages().filter_map(|(fusion_plan, stage)| match &stage.form {
                Form::Tiled(tiled) => Some((fusion_plan, stage, tiled)),
                _ => None,
            })
        };
        let statements: BTreeSet<usize> = tiled().map(|(_, stage, _)| stage.statement).collect();
        let spelling = Self {
            is_labelled: statements.len() > 1,
        };
        if !statements.is_empty() || narrowest.is_some() && widest > WIDEST_PORT {
            catalogue.choice("burst_bits".into(), &BURST_BITS[3..], &BURST_BITS);
        }
        if !statements.is_empty() {
            catalogue.choice("layout".into(), &LAYOUTS, &LAYOUTS);
            catalogue.numbers("buffers".into(), vec![1, 2, 3], 1, 8);
        }
        for (fusion_plan, stage, tiled) in tiled() {
            spelling.offer_stage(catalogue, fusion_plan, stage, tiled, target);
        }
        spelling
    }

    fn offer_stage(
        self,
        catalogue: &mut Catalogue,
        fusion_plan: &FusionPlan,
        stage: &Stage,
        tiled: &Tiled,
        target: &Target,
    ) {
        let statement = &fusion_plan.context.program.statements[stage.statement].name;
        let label = self.label(statement);
        let mut add = |kind: Kind, rest: &str, values: Vec<Value>, allowed| {
            if values.len() > 1 && !catalogue.allowed.contains_key(&kind.knob(label, rest)) {
                let name = catalogue.name(kind, label, rest);
                catalogue.add(name, values, allowed);
            }
        };
        let numbers = |numbers: Vec<i64>| numbers.into_iter().map(Value::from).collect();
        let (rank, reduces) = (stage.rank(), !tiled.totals.is_empty());
        for (variable, (name, span)) in tiled.variables.iter().enumerate() {
            if variable <= rank {
                add(
                    Kind::Tile,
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
                Kind::Unroll,
                name,
                numbers(UNROLLS.into_iter().filter(usual).collect()),
                Allowed::Between(1, MOST_UNROLL),
            );
        }
        let order = |order: Vec<String>| Value::List(order.into_iter().map(Value::from).collect());
        add(
            Kind::Order,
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
                Kind::Load,
                fusion_plan.context.name(operand.source),
                usual,
                Allowed::OneOf(levels),
            );
        }
        let (context, widest) = (&fusion_plan.context, widest_word(target));
        let operands = tiled.operands.iter().map(|operand| operand.source);
        for source in operands.chain([stage.outputs[0].target]) {
            let row = context.cells(source).last().map_or(1, |row| row.len());
            let whole = power_above(row).saturating_mul(8 * context.element(source).bytes() as i64);
            let usual = ladder(WIDTHS[1], whole.min(widest).min(WIDEST_USUAL_WORD), false);
            let allowed = Allowed::OneOf(numbers(WIDTHS.into()));
            add(Kind::Width, context.name(source), numbers(usual), allowed);
        }
        let most = if crate::expr::cells(&stage.domain) > 1.0 {
            target.dies as i64
        } else {
            1
        };
        add(
            Kind::Copies,
            "",
            numbers((1..=most).collect()),
            Allowed::Between(1, MOST_COPIES),
        );
    }

    /// A stage that only an unusual fusion makes tiled has no knobs, and gets modest factors.
    pub fn read(self, config: &Config, fusion_plan: &FusionPlan, target: &Target) -> Schedule {
        let factors = |stage: &Stage| match &stage.form {
            Form::Tiled(tiled) => Some(self.factors(config, fusion_plan, stage, tiled)),
            _ => None,
        };
        Schedule {
            time_depth: time_depth(config),
            lanes: config.int("lanes").unwrap_or(1),
            burst_bits: config.int("burst_bits").unwrap_or(WIDEST_PORT),
            widest: widest_word(target),
            is_tile_order: config.get("layout").and_then(Value::as_text) == Some(LAYOUTS[0]),
            buffers: config.int("buffers").unwrap_or(2),
            factors: fusion_plan.stages.iter().map(factors).collect(),
        }
    }

    fn factors(
        self,
        config: &Config,
        fusion_plan: &FusionPlan,
        stage: &Stage,
        tiled: &Tiled,
    ) -> Factors {
        let statement = &fusion_plan.context.program.statements[stage.statement].name;
        let get = |kind: Kind, rest: &str| config.get(&kind.knob(self.label(statement), rest));
        let each = |kind: Kind, usual: i64| -> Vec<i64> {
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
        if let Some(Value::List(names)) = get(Kind::Order, "") {
            order.sort_by_key(|index| names.iter().position(|name| variable(name) == Some(*index)));
        }
        let level = |operand: &super::tiled::Operand| match get(
            Kind::Load,
            fusion_plan.context.name(operand.source),
        ) {
            Some(name) if name.as_text() == Some(ONCE) => None,
            name => Some(name.and_then(variable).unwrap_or(stage.rank())),
        };
        let width = |source| {
            let knob = get(Kind::Width, fusion_plan.context.name(source));
            knob.and_then(Value::as_int).unwrap_or(WIDEST_PORT)
        };
        Factors {
            widths: Vec::from_iter(tiled.operands.iter().map(|operand| width(operand.source))),
            width: width(stage.outputs[0].target),
            tiles: each(Kind::Tile, 16),
            unrolls: each(Kind::Unroll, 1),
            order,
            levels: tiled.operands.iter().map(level).collect(),
            copies: get(Kind::Copies, "").and_then(Value::as_int).unwrap_or(1),
        }
    }
}

/// Stripes need a bank each.
fn widest_word(target: &Target) -> i64 {
    (WIDEST_PORT << target.banks.count.ilog2()).min(WIDEST_WORD)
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
