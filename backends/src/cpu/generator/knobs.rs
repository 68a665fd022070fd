//! The knobs of one program, with default values that follow from its sizes and the machine.

use std::collections::BTreeMap;

use spaces::program::Source;
use spaces::{Knob, Value};

use super::family::Family;
use super::{Generator, Refusal};
use crate::graph::{Choices, Fusion};

/// With more operations than this in a run, fewer threads than cores cannot win.
const WORK_FOR_ALL_THREADS: f64 = 2e8;
/// The most cells or vectors in a register block. More cannot stay in registers, and builds slowly.
pub const LARGEST_BLOCK: i64 = 32;

/// The values of `fuse_<name>` for a temporary, and for an array.
pub const TEMPORARY_FUSIONS: [(&str, Fusion); 3] = [
    ("inline", Fusion::Cell),
    ("tile", Fusion::Tile),
    ("store", Fusion::Apart),
];
pub const ARRAY_FUSIONS: [(&str, Fusion); 3] = [
    ("cell", Fusion::Cell),
    ("tile", Fusion::Tile),
    ("separate", Fusion::Apart),
];
pub const PACKS: [&str; 3] = ["none", "panels", "all"];
pub const DIRECTIONS: [&str; 2] = ["cells", "terms"];

/// What a knob may be set to, beyond its default values.
#[derive(Clone, Debug)]
pub enum Allowed {
    Between(i64, i64),
    OneOf(Vec<Value>),
    /// The family's indices in any order.
    Order(Vec<String>),
}

/// The knobs, in the order that they are shown.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub knobs: Vec<Knob>,
    pub allowed: BTreeMap<String, Allowed>,
    /// A short form, and the knobs that it sets.
    pub aliases: BTreeMap<String, Vec<String>>,
}

impl Catalogue {
    pub fn check(&self, knob: &str, value: &Value) -> Result<(), Refusal> {
        let wanted = match (self.allowed.get(knob), value) {
            (None, _) => return Err(Refusal(format!("`{knob}` is not a knob of this program"))),
            (Some(Allowed::Between(least, most)), _) => match value.as_int() {
                Some(number) if (*least..=*most).contains(&number) => return Ok(()),
                _ => format!("a whole number from {least} to {most}"),
            },
            (Some(Allowed::OneOf(values)), _) if values.contains(value) => return Ok(()),
            (Some(Allowed::OneOf(values)), _) => format!(
                "one of {}",
                values
                    .iter()
                    .map(Value::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            (Some(Allowed::Order(indices)), Value::List(order))
                if order.len() == indices.len()
                    && indices
                        .iter()
                        .all(|index| order.contains(&index.as_str().into())) =>
            {
                return Ok(());
            }
            (Some(Allowed::Order(indices)), _) => {
                format!("a list of {} in any order", indices.join(", "))
            }
        };
        Err(Refusal(format!(
            "`{knob}` cannot be {value}: it takes {wanted}"
        )))
    }

    fn add(&mut self, name: String, values: Vec<Value>, allowed: Allowed) {
        // Labels and indices may hold underscores, so two knobs can come out alike. They then move together.
        if self.allowed.insert(name.clone(), allowed).is_none() {
            self.knobs.push(Knob::new(name, values));
        }
    }

    fn numbers(&mut self, name: String, mut values: Vec<i64>, least: i64, most: i64) {
        values.sort();
        values.dedup();
        self.add(
            name,
            values.into_iter().map(Value::from).collect(),
            Allowed::Between(least, most),
        );
    }

    fn choice<V: Into<Value> + Clone>(&mut self, name: String, offered: &[V], allowed: &[V]) {
        let values = |list: &[V]| list.iter().cloned().map(Into::into).collect();
        self.add(name, values(offered), Allowed::OneOf(values(allowed)));
    }

    /// The name of a family's knob, noting its short form.
    fn name(&mut self, family: &Family, kind: &str, index: &str) -> String {
        let name = family.knob(kind, index);
        if !family.label.is_empty() {
            let short = Family {
                label: String::new(),
                ..family.clone()
            }
            .knob(kind, index);
            self.aliases.entry(short).or_default().push(name.clone());
        }
        name
    }
}

impl Generator {
    pub(super) fn make_catalogue(&self) -> Catalogue {
        let mut catalogue = Catalogue::default();
        let fusions = self.legal_fusions();
        let time_blocks = self.can_time_block();
        if let Some(steps) = self.pipeline.program.steps {
            let deepest = if self.families.iter().any(|family| family.indices.len() > 2) {
                32
            } else {
                64
            };
            let mut depths = ladder(1, deepest.min(steps as i64), true);
            depths.retain(|depth| *depth == 1 || time_blocks && *depth <= deepest);
            catalogue.numbers("time_depth".to_owned(), depths, 1, 1024);
        }
        for (number, statement) in self.pipeline.program.statements.iter().enumerate() {
            let spellings = if statement.array.is_some() {
                ARRAY_FUSIONS
            } else {
                TEMPORARY_FUSIONS
            };
            let offered: Vec<&str> = spellings
                .iter()
                .filter(|spelling| fusions[number].contains(&spelling.1))
                .map(|spelling| spelling.0)
                .collect();
            if !offered.is_empty() {
                catalogue.choice(
                    format!("fuse_{}", statement.name),
                    &offered,
                    &spellings.map(|spelling| spelling.0),
                );
            }
        }
        for family in &self.families {
            self.add_family(&mut catalogue, family, time_blocks);
        }
        let is_temporary =
            |number: &usize| self.pipeline.program.statements[*number].array.is_none();
        let slides = (0..fusions.len())
            .filter(is_temporary)
            .any(|number| fusions[number].contains(&Fusion::Tile));
        let stencils = self
            .families
            .iter()
            .any(|family| family.reduction.is_none());
        if slides && stencils {
            catalogue.numbers("slide".to_owned(), vec![0, 1, 2, 4, 8, 16], 0, 1 << 20);
        }
        if self.can_hoist() {
            catalogue.choice("hoist".to_owned(), &[false, true], &[false, true]);
        }
        let widest = 8 * self.machine.vector_bytes as i64;
        let widths: Vec<i64> = [0, widest / 2, widest]
            .into_iter()
            .filter(|bits| *bits == 0 || *bits == widest || *bits >= 256)
            .collect();
        catalogue.choice("vector_bits".to_owned(), &widths, &[0, 128, 256, 512]);
        if stencils {
            catalogue.choice("shuffle".to_owned(), &[false, true], &[false, true]);
            catalogue.numbers("prefetch".to_owned(), vec![0, 1, 2, 4], 0, 8);
            catalogue.choice("stream_stores".to_owned(), &[false, true], &[false, true]);
        }
        catalogue.numbers("threads".to_owned(), self.thread_counts(), 1, 4096);
        catalogue
            .aliases
            .retain(|short, _| !catalogue.allowed.contains_key(short));
        catalogue
    }

    fn add_family(&self, catalogue: &mut Catalogue, family: &Family, time_blocks: bool) {
        let rank = family.indices.len();
        let lanes = self.machine.vector_bytes as i64 / family.value_bytes;
        for (axis, (index, span)) in family.indices.iter().zip(&family.bounds).enumerate() {
            let extent = span.len();
            let (shortest, longest) = match (axis + 1 == rank, rank) {
                (true, 1) if family.reduction.is_some() => (8, 1 << 16),
                // A tile of a single row must still be many vectors long, and at most fill the cache.
                (true, 1) => (128, self.machine.l2_bytes as i64 / family.value_bytes),
                (true, _) => (
                    if extent >= 512 { 128 } else { 2 * lanes.max(8) },
                    self.machine.l1_bytes as i64 / family.value_bytes,
                ),
                (false, _) if family.reduction.is_some() => (8, 768),
                (false, _) => (
                    if axis == 0 { 1 } else { 4 },
                    if rank == 2 { 512 } else { 128 },
                ),
            };
            let mut sizes = ladder(
                shortest,
                longest.min(extent),
                axis + 1 < rank && (axis > 0 || family.reduction.is_some()),
            );
            sizes.push(extent);
            let name = catalogue.name(family, "tile", index);
            catalogue.numbers(name, sizes, 1, i32::MAX.into());
        }
        if let Some(reduction) = &family.reduction {
            let name = catalogue.name(family, "tile", &reduction.variable);
            let mut chunks = ladder(
                if reduction.shares_operands { 32 } else { 4 },
                reduction.terms.min(4096),
                false,
            );
            chunks.push(reduction.terms);
            catalogue.numbers(name, chunks, 1, i32::MAX.into());
        }
        for (axis, (index, span)) in family.indices.iter().zip(&family.bounds).enumerate() {
            let copies: &[i64] = match (family.has_inner_loops, axis + 1 == rank) {
                (true, true) => &[1, 2, 3, 4],
                (true, false) => &[1, 2, 4, 6, 8],
                (false, true) => {
                    if rank == 1 {
                        &[1, 2, 4]
                    } else {
                        &[1, 2]
                    }
                }
                (false, false) => {
                    if rank == 2 {
                        &[1, 2, 3, 4, 8]
                    } else {
                        &[1, 2, 4]
                    }
                }
            };
            let name = catalogue.name(family, "unroll", index);
            catalogue.numbers(
                name,
                copies
                    .iter()
                    .copied()
                    .filter(|copies| *copies <= span.len())
                    .collect(),
                1,
                LARGEST_BLOCK,
            );
        }
        if rank > 1 {
            // Each axis takes a turn as the innermost tile loop. Without skew, the last one does best.
            let innermost = (0..rank).filter(|axis| *axis == 0 || *axis + 1 == rank || time_blocks);
            let order = |inner| {
                (0..rank)
                    .filter(|axis| *axis != inner)
                    .chain([inner])
                    .map(|axis| family.indices[axis].as_str().into())
                    .collect()
            };
            let name = catalogue.name(family, "order", "");
            catalogue.add(
                name,
                innermost.map(|inner| Value::List(order(inner))).collect(),
                Allowed::Order(family.indices.clone()),
            );
        }
        let Some(reduction) = &family.reduction else {
            return;
        };
        if reduction.shares_operands {
            let name = catalogue.name(family, "pack", "");
            catalogue.choice(name, &PACKS, &PACKS);
        }
        if rank > 0 {
            let name = catalogue.name(family, "vectorize", "");
            catalogue.choice(name, &DIRECTIONS, &DIRECTIONS);
        }
        let threads = self.machine.threads as i64;
        if reduction.has_constant_limits && !reduction.shares_operands && rank < 3 {
            let name = catalogue.name(family, "parts", "");
            catalogue.numbers(name, vec![1, threads.max(2), 4 * threads], 1, 4096);
        }
    }

    /// For each statement, the choices that are legal beside at least one way of placing the others.
    /// Empty where there is nothing to choose.
    fn legal_fusions(&self) -> Vec<Vec<Fusion>> {
        let formulas = &self.pipeline.formulas;
        let first_array = formulas
            .iter()
            .position(|formula| matches!(formula.target, Source::Array { .. }));
        let inlined = self.with_temporaries(Fusion::Cell);
        // If all the arrays can share tiles at once, any one can, and a long pipeline is spared trying each.
        let mut together = self.unfused.clone();
        for number in (0..formulas.len())
            .filter(|number| matches!(formulas[*number].target, Source::Array { .. }))
        {
            together.fusion[number] = Fusion::Tile;
        }
        let all_share_tiles = self.pipeline.arrange(&together).is_ok();
        let legal = |number: usize| {
            let formula = &formulas[number];
            let is_temporary = matches!(formula.target, Source::Temporary(_));
            if Some(number) == first_array {
                return Vec::new();
            }
            if is_temporary && !self.pipeline.can_store(formula) {
                return vec![Fusion::Cell];
            }
            let mut fusions = vec![Fusion::Apart];
            for fusion in [Fusion::Tile, Fusion::Cell] {
                let works = |others: &Choices| {
                    let mut choices = others.clone();
                    choices.fusion[number] = fusion;
                    self.arrangement(&choices).is_ok()
                };
                let reduces = self.membership[number]
                    .is_some_and(|family| self.families[family].reduction.is_some());
                let is_legal = match is_temporary {
                    // Alone, only a reduction can be too costly to fuse.
                    true => !reduces || works(&self.unfused),
                    false => {
                        fusion == Fusion::Tile && all_share_tiles
                            || works(&self.unfused)
                            || inlined != self.unfused && works(&inlined)
                    }
                };
                if is_legal {
                    fusions.push(fusion);
                }
            }
            fusions
        };
        (0..formulas.len()).map(legal).collect()
    }

    fn can_time_block(&self) -> bool {
        let works = |fusion| {
            self.arrangement(&Choices {
                time_blocked: true,
                ..self.with_temporaries(fusion)
            })
            .is_ok()
        };
        self.pipeline.program.steps.is_some()
            && [Fusion::Cell, Fusion::Tile, Fusion::Apart]
                .into_iter()
                .any(works)
    }

    fn can_hoist(&self) -> bool {
        let stages = |hoist| {
            let arrangement = self.arrangement(&Choices {
                hoist,
                ..self.with_temporaries(Fusion::Cell)
            });
            arrangement.map_or(0, |arrangement| arrangement.graph.prologue.len())
        };
        self.pipeline.program.steps.is_some() && stages(true) > stages(false)
    }

    fn thread_counts(&self) -> Vec<i64> {
        let all = self.machine.threads as i64;
        let mut counts = vec![all];
        if self.least_work < WORK_FOR_ALL_THREADS {
            counts.extend(ladder(1, all, false));
        } else if all >= 8 {
            // Two threads of one core, or too many for the memory, can be slower than half as many.
            counts.push(all / 2);
        }
        counts
    }
}

/// The powers of two from `least` to `most`, and with `between` the numbers half way up too.
fn ladder(least: i64, most: i64, between: bool) -> Vec<i64> {
    let powers = (0..31).map(|exponent| 1 << exponent);
    let rungs = powers.flat_map(|power: i64| {
        [
            Some(power),
            (between && power > 1).then_some(power + power / 2),
        ]
    });
    rungs
        .flatten()
        .filter(|rung| (least..=most.max(1)).contains(rung))
        .collect()
}
