//! The dependence test against brute force, on affine programs at small sizes.

use std::collections::{BTreeMap, BTreeSet};

use codegen::Generator;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Function;
use crate::harness::QUICK;
use crate::property::setting;

const PROGRAMS: u64 = 150;
/// Subscripts stay within this of the arrays' middle.
const REACH: i64 = 200;

/// A constant, and a factor for each loop around.
struct Affine(i64, Vec<i64>);

enum Statement {
    For {
        line: usize,
        limits: [Affine; 2],
        step: i64,
        body: Vec<Statement>,
    },
    /// Where the first is a multiple of the number, or with 0, is at least 0.
    If(Affine, i64, Box<Statement>),
    /// The cell that is stored to, and then those that are read.
    Store(Vec<(char, [Affine; 2])>),
}

impl Affine {
    fn draw(rng: &mut StdRng, depth: usize) -> Self {
        Self(
            rng.random_range(-3..=3),
            (0..depth)
                .map(|_| *[0, 0, 0, 0, 1, 1, 1, -1, 2, 3].choose(rng).unwrap())
                .collect(),
        )
    }

    fn at(&self, indices: &[i64]) -> i64 {
        self.0
            + self
                .1
                .iter()
                .zip(indices)
                .map(|(factor, index)| factor * index)
                .sum::<i64>()
    }

    fn text(&self, offset: i64) -> String {
        self.1
            .iter()
            .enumerate()
            .fold((self.0 + offset).to_string(), |text, (depth, factor)| {
                format!("{text} + {factor} * i{depth}")
            })
    }
}

/// Adds its text, a line for each loop and store.
fn draw(rng: &mut StdRng, depth: usize, lines: &mut Vec<String>) -> Statement {
    if depth == 0 || depth < 3 && rng.random_bool(0.6) {
        let mut limits = [
            Affine(rng.random_range(0..2), vec![0; depth]),
            Affine(rng.random_range(12..15), vec![0; depth]),
        ];
        if depth > 0 && rng.random_bool(0.4) {
            limits[rng.random_range(0..2)] = Affine(
                rng.random_range(0..2),
                (0..depth)
                    .map(|outer| i64::from(outer + 1 == depth))
                    .collect(),
            );
        }
        let step = *[1, 1, 1, 2].choose(rng).unwrap();
        lines.push(format!(
            "for (int i{depth} = {}; i{depth} < {}; i{depth} += {step}) {{",
            limits[0].text(0),
            limits[1].text(0)
        ));
        let (line, body) = (
            lines.len(),
            (0..rng.random_range(1..=2))
                .map(|_| draw(rng, depth + 1, lines))
                .collect(),
        );
        lines.push("}".into());
        return Statement::For {
            line,
            limits,
            step,
            body,
        };
    }
    if rng.random_bool(0.25) {
        let (test, divisor) = (Affine::draw(rng, depth), *[0, 2, 3].choose(rng).unwrap());
        lines.push(match divisor {
            0 => format!("if ({} >= 0)", test.text(0)),
            _ => format!("if (({}) % {divisor} == 0)", test.text(6 * REACH)),
        });
        return Statement::If(test, divisor, draw(rng, depth, lines).into());
    }
    let cells = Vec::from_iter((0..rng.random_range(2..=3)).map(|_| {
        (
            *['a', 'b', 'c'].choose(rng).unwrap(),
            [(); 2].map(|()| Affine::draw(rng, depth)),
        )
    }));
    let texts = Vec::from_iter(cells.iter().map(|(array, [row, column])| {
        format!("{array}[{}][{}]", row.text(REACH), column.text(REACH))
    }));
    lines.push(format!("{} = sqrt({});", texts[0], texts[1..].join(" + ")));
    Statement::Store(cells)
}

type Cell = (char, [i64; 2]);

/// Gives the cells that a statement reads and stores to, and notes for each loop whether two of its rounds conflict.
fn run(
    statement: &Statement,
    indices: &[i64],
    ordered: &mut BTreeMap<usize, bool>,
) -> [BTreeSet<Cell>; 2] {
    let [mut read, mut stored] = [BTreeSet::new(), BTreeSet::new()];
    match statement {
        Statement::Store(cells) => {
            let mut cells = cells
                .iter()
                .map(|(array, at)| (*array, [at[0].at(indices), at[1].at(indices)]));
            stored.extend(cells.next());
            read.extend(cells);
        }
        Statement::If(test, divisor, body) => {
            if if *divisor == 0 {
                test.at(indices) >= 0
            } else {
                test.at(indices) % divisor == 0
            } {
                return run(body, indices, ordered);
            }
        }
        Statement::For {
            line,
            limits,
            step,
            body,
        } => {
            for index in (limits[0].at(indices)..limits[1].at(indices)).step_by(*step as usize) {
                let round = Vec::from_iter(
                    body.iter()
                        .map(|inner| run(inner, &[indices, &[index]].concat(), ordered)),
                );
                let conflicts = |[reads, stores]: &[BTreeSet<Cell>; 2]| {
                    !(reads.is_disjoint(&stored)
                        && stores.is_disjoint(&stored)
                        && stores.is_disjoint(&read))
                };
                *ordered.entry(*line).or_default() |= round.iter().any(conflicts);
                for [reads, stores] in round {
                    read.extend(reads);
                    stored.extend(stores);
                }
            }
        }
    }
    [read, stored]
}

#[test]
fn a_loop_is_called_parallel_exactly_if_no_two_rounds_conflict() {
    let (first, mut counts) = (setting("TUNE_TEST_SEED", 0), [0, 0]);
    for seed in first..first + PROGRAMS * setting("TUNE_TEST_SCALE", 1) {
        let side = 2 * REACH;
        let mut lines = vec![
            "#include <math.h>".to_owned(),
            format!(
                "void f(float a[{side}][{side}], float b[{side}][{side}], float c[{side}][{side}]) {{"
            ),
        ];
        let (root, mut ordered) = (
            draw(&mut StdRng::seed_from_u64(seed), 0, &mut lines),
            BTreeMap::new(),
        );
        if run(&root, &[], &mut ordered)[1].is_empty() {
            continue;
        }
        let source = lines.join("\n") + "\n}\n";
        let generator = Function::new(&source, "", QUICK).generator;
        let explanation = generator.explain(&generator.guesses()[0]).unwrap();
        for (line, is_ordered) in ordered {
            let said = explanation.lines().find(|said| {
                said.contains(&format!("f.c:{line}:")) && said.trim().starts_with("for ")
            });
            // A loop that does nothing may have been dropped.
            let said = said.unwrap_or_default();
            assert_eq!(
                said.contains(": ordered"),
                is_ordered,
                "TUNE_TEST_SEED={seed}\n{source}\n{said}"
            );
            counts[usize::from(is_ordered)] += 1;
        }
    }
    assert!(
        counts.iter().all(|count| *count > PROGRAMS / 4),
        "{counts:?}"
    );
}
