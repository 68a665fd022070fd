//! Mutated Python is translated or refused, and never causes a panic or leaves an array.

use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use regex::Regex;
use serde_json::json;
use tune_spaces::{SpaceFile, evaluate_loops};

use crate::c::{contract, setting};

const MUTANTS: u64 = 1500;
/// Larger arrays are translated but not run.
const MOST_CELLS: usize = 1 << 16;
const STRANGERS: &str = "0 1 -1 2147483647 1073741823 4294967296 9223372036854775807 0xFFFFFFFFFFFFFFFF 1e999 0.0 1j None ... True () [] {} \
    'a' é a v x n idx none z mask u64 np.newaxis float int len range + - * / // % ** << >> & | ^ @ < == , : = +=";
const ARRAYS: &str = "a b: f64[5, 6]; m: f64[6, 4]; t: f64[3, 4, 5]; q spd: f64[5, 5]; v w nans: f64[6]; long: f64[200]; s: f32[5, 6]; \
    z: c128[5, 6]; mask: bool[5, 6]; c: c64[6]; i32: i32[5, 6]; u8: u8[5, 6]; i64 idx bad: i64[6]; u64: u64[6]; none: f64[0, 3]; x: f64[]";

/// Each case's text, with the heading of its function in place.
fn originals(parameters: &str) -> Vec<String> {
    let lines = include_str!("functions.txt")
        .lines()
        .skip(1)
        .flat_map(|line| line.split(", np.").take(1).chain([line]));
    let paragraphs = [include_str!("statements.txt"), include_str!("refusals.txt")]
        .into_iter()
        .flat_map(|it| it.split("\n\n"));
    let function = |text: String| {
        let (module, body) = text.split_once("# ---\n").unwrap_or(("", &text));
        format!(
            "{module}def f({parameters}):\n    {}\n",
            body.replace('\n', "\n    ")
        )
    };
    lines
        .map(|it| format!("return {it}"))
        .chain(paragraphs.map(String::from))
        .map(function)
        .collect()
}

#[test]
fn mutants_are_translated_or_refused() {
    let declared = ARRAYS.split("; ").filter_map(|it| it.split_once(": "));
    let declared = Vec::from_iter(
        declared.flat_map(|(names, ty)| names.split_whitespace().map(move |name| (name, ty))),
    );
    let arrays = String::from_iter(
        declared
            .iter()
            .map(|(name, ty)| format!("{name} = '{ty}'\n")),
    );
    let space = format!(
        "[sizes]\nn = 7\nsteps = 101\n[arrays]\n{arrays}[inputs]\nidx = {{ min = -6, max = 5 }}\n[program]\nsource = 'f.py'\nentry = 'f'\njit = true"
    );
    let originals = originals(
        &(String::from_iter(declared.iter().map(|it| format!("{}, ", it.0))) + "n, steps"),
    );
    let token = Regex::new(r"\s+|\w+|[-+*/%<>=!&|^@]+|.").unwrap();
    let split = |text| Vec::from_iter(token.find_iter(text).map(|it| it.as_str()));
    let (everything, strangers) = (
        Vec::from_iter(originals.iter().flat_map(|it| split(it))),
        Vec::from_iter(STRANGERS.split_whitespace()),
    );
    let class = |piece: &str| {
        (
            piece.starts_with(char::is_whitespace),
            piece.starts_with(char::is_alphanumeric),
            "()[]{}.,:".contains(piece),
        )
    };
    let (first, count) = (
        setting("TUNE_TEST_SEED", 0),
        MUTANTS * setting("TUNE_TEST_SCALE", 1),
    );
    let mut translated = 0;
    for seed in first..first + count {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let original = originals.choose(&mut random).unwrap();
        let (heading, body) =
            original.split_at(original.find("steps):").unwrap() + "steps):".len());
        let mut pieces = split(body);
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..pieces.len());
            let from = [&strangers, &everything, &pieces][random.random_range(0..3)];
            // A piece of the same class mostly leaves Python that can be read, and so gets further.
            let is_alike =
                |it: &&&str| class(it) == class(pieces[at]) && !class(it).2 || seed % 10 == 0;
            pieces[at] = from
                .sample(&mut random, 20)
                .find(is_alike)
                .copied()
                .unwrap_or(pieces[at]);
        }
        let mutant = format!(
            "import itertools, math\nimport numpy as np\n{heading}{}",
            pieces.concat()
        );
        let stored = json!({"text": "", "files": {"f.py": mutant}, "features": [], "headers": [], "tested": {}});
        let stored = serde_json::from_value(stored).unwrap();
        let outcome = std::panic::catch_unwind(|| {
            let Ok(file) = SpaceFile::parse_with(Path::new("f.toml"), &space, &[], Some(&stored))
            else {
                return false;
            };
            let program = file.program().unwrap();
            contract::check(program);
            let shapes = program
                .arrays
                .iter()
                .map(|it| &it.shape)
                .chain(program.function().locals.iter().map(|it| &it.shape));
            if shapes.map(|it| it.iter().product::<usize>()).sum::<usize>() <= MOST_CELLS {
                let mut arrays = Vec::from_iter(file.arguments.iter().map(|it| it.data().unwrap()));
                let escape = evaluate_loops(program, &mut arrays, 200_000)
                    .err()
                    .filter(|it| it.message().contains("outside"));
                assert!(escape.is_none(), "{escape:?}");
            }
            true
        });
        translated += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{mutant}")));
    }
    assert!(
        translated > count / 10,
        "only {translated} mutants were translated"
    );
}

#[test]
fn nesting_past_the_limits_is_refused() {
    let long = 1_000_000;
    for value in [
        "(".repeat(long),
        "-".repeat(long) + "x",
        "x+".repeat(long) + "x",
        "x".to_owned() + &".T".repeat(long),
        "lambda:".repeat(long / 2) + "x",
    ] {
        let source = format!("def f(x):\n    return {value}\n");
        assert!(super::load("[arrays]\nx = 'f64[]'\n[program]\nsource = 'f.py'", &source).is_err());
    }
}
