//! Mutated C is translated or refused, and never causes a panic.

use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tune_spaces::SpaceFile;

use super::{CONSTRUCTS, constructs, contract, inputs, load, run, setting};

const MUTANTS: u64 = 2000;
/// Larger arrays are translated but not run.
const MOST_CELLS: usize = 1 << 16;
const STRANGERS: &str = "0 -1 2147483647 4294967296 9223372036854775807 0x8000000000000000 1e999 1.0L ' \" \\ é # goto static const void \
    struct union enum typedef extern sizeof case default else ... -> . [ ] ( ) { } ; , ? : * & ++ -- << >>= % / unsigned long";

fn pieces(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || "_.".contains(c);
    let mut pieces = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let is_alike = |c: char| {
            if is_word(first) {
                is_word(c)
            } else {
                [first, c].iter().all(|it| "+-*/%<>=!&|^".contains(*it))
            }
        };
        let (piece, after) = rest.split_at(
            rest.find(|c| !is_alike(c))
                .unwrap_or(rest.len())
                .max(first.len_utf8()),
        );
        pieces.push(piece);
        rest = after.trim_start();
    }
    pieces
}

fn mutate(pieces: &mut Vec<&str>, random: &mut Xoshiro256PlusPlus) {
    let at = random.random_range(0..pieces.len());
    let end = (at + random.random_range(1..12)).min(pieces.len());
    let class = |piece: &str| {
        (
            piece.starts_with(char::is_alphabetic),
            piece.starts_with(char::is_numeric),
            "()[]{};,".contains(piece),
        )
    };
    let strangers = Vec::from_iter(STRANGERS.split_whitespace());
    match random.random_range(0..10) {
        0 => drop(pieces.drain(at..end.min(at + pieces.len() - 1))),
        1 => {
            let (run, to) = (
                pieces[at..end].to_vec(),
                random.random_range(0..pieces.len()),
            );
            pieces.splice(to..to, run);
        }
        2 => pieces.insert(at, strangers.choose(random).unwrap()),
        // A piece of the same class mostly leaves C that can be read, and so gets further.
        kind => {
            let from = if kind < 5 { &strangers } else { &*pieces };
            let alike = Vec::from_iter(
                from.iter()
                    .copied()
                    .filter(|it| class(it) == class(pieces[at]) && !class(it).2),
            );
            pieces[at] = alike.choose(random).copied().unwrap_or(pieces[at]);
        }
    }
}

#[test]
fn mutants_are_translated_or_refused() {
    let files = Vec::from_iter(
        constructs()
            .iter()
            .map(|entry| load(CONSTRUCTS, &format!("entry = '{entry}'")).unwrap()),
    );
    let (first, count) = (
        setting("TUNE_TEST_SEED", 0),
        MUTANTS * setting("TUNE_TEST_SCALE", 1),
    );
    let mut translated = 0;
    for seed in first..first + count {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let file = files.choose(&mut random).unwrap();
        let original = &file.program().unwrap().function().original.text;
        let text = String::from_iter(
            original
                .split_inclusive('\n')
                .filter(|line| !line.starts_with('#')),
        );
        let mut pieces = pieces(&text);
        (0..random.random_range(1..4)).for_each(|_| mutate(&mut pieces, &mut random));
        // It goes in as a stored problem's C does, which spares running the preprocessor.
        let (mutant, mut stored) = (
            pieces.join(" ").replace("; ", ";\n"),
            serde_json::json!(file.preprocessed()),
        );
        stored["text"] = format!("# 1 \"user.c\"\n{mutant}").into();
        stored["files"] =
            serde_json::json!({"user.c": if seed % 2 == 0 { &mutant } else { &text }});
        let stored = serde_json::from_value(stored).unwrap();
        let outcome = std::panic::catch_unwind(|| {
            match SpaceFile::parse_with(Path::new("test.toml"), file.text(), &[], Some(&stored)) {
                Err(error) => error.to_string().is_empty(),
                Ok(file) => {
                    let program = file.program().unwrap();
                    contract::check(program);
                    let shapes = program
                        .arrays
                        .iter()
                        .map(|it| &it.shape)
                        .chain(program.function().locals.iter().map(|it| &it.shape));
                    shapes.map(|it| it.iter().product::<usize>()).sum::<usize>() <= MOST_CELLS
                        && run(&file, inputs(&file)).is_ok()
                }
            }
        });
        translated += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{mutant}")));
    }
    assert!(translated > count / 10, "only {translated} mutants ran");
}
