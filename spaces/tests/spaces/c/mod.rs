//! The C front end.

mod compiled;
pub mod contract;
mod files;
mod fuzz;
mod meaning;
mod random;
mod refusals;
mod shape;

use std::path::Path;

use tempfile::TempDir;
use tune_spaces::{Error, HostArray, SpaceFile, evaluate_loops};

const CONSTRUCTS: &str = include_str!("constructs.c");
const SIZES: &str = "[sizes]\nn = 11\nm = 5\n";

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn write(folder: &Path, name: &str, text: &str) {
    std::fs::write(folder.join(name), text).unwrap();
}

/// Reads `source` with `n = 11` and `m = 5`. `rest` follows its name in `[program]`.
fn load(source: &str, rest: &str) -> Result<SpaceFile, Error> {
    let folder = TempDir::new().unwrap();
    write(folder.path(), "user.c", source);
    let text = format!("{SIZES}[program]\nsource = 'user.c'\n{rest}\n");
    let file = SpaceFile::parse(&folder.path().join("test.toml"), &text, &[])?;
    contract::check(file.program().unwrap());
    Ok(file)
}

fn inputs(file: &SpaceFile) -> Vec<HostArray> {
    file.arguments.iter().map(|it| it.data().unwrap()).collect()
}

fn run(file: &SpaceFile, mut arrays: Vec<HostArray>) -> Result<Vec<HostArray>, Error> {
    evaluate_loops(file.program().unwrap(), &mut arrays, 1_000_000).map(|()| arrays)
}

/// The names of the functions in `constructs.c` that are to be tried.
fn constructs() -> Vec<&'static str> {
    let words = CONSTRUCTS.split(['(', ' ']);
    words.filter(|word| word.starts_with("try_")).collect()
}
