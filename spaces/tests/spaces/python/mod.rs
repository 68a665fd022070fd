//! The Python front end, against NumPy itself. `oracle.py` chooses the functions and judges the answers.

mod fuzz;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};
use tune_spaces::{Error, HostArray, SpaceFile, evaluate_loops};

use crate::c::{contract, setting};

const PROGRAMS: u64 = 300;
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spaces/python");
const MOST_STEPS: u64 = 100_000_000;

#[derive(Deserialize)]
struct Question {
    space: String,
    source: String,
    /// The bytes of each argument.
    cells: BTreeMap<String, Vec<u8>>,
}

/// Of a space file whose source is `f.py`.
fn load(space: &str, source: &str) -> Result<SpaceFile, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f.py"), source).unwrap();
    SpaceFile::parse(&folder.path().join("f.toml"), space, &[])
}

fn answer(question: &Question) -> Value {
    let file = match load(&question.space, &question.source) {
        Ok(file) => file,
        Err(error) => {
            return json!({"error": error.message(), "exception": error.exception(), "line": error.position().map(|it| it.0)});
        }
    };
    let (program, calling) = (file.program().unwrap(), file.calling().unwrap());
    contract::check(program);
    let mut arrays = Vec::from_iter(file.arguments.iter().map(|it| it.data().unwrap()));
    for passed in &calling.parameters {
        let cells = &question.cells[&passed.name];
        arrays[passed.array].bytes_mut()[..cells.len()].copy_from_slice(cells);
    }
    if let Err(escape) = evaluate_loops(program, &mut arrays, MOST_STEPS) {
        return json!({"escape": escape.to_string()});
    }
    let locals = program
        .function()
        .locals
        .iter()
        .filter(|it| !it.shape.is_empty());
    json!({
        "calling": calling,
        "cells": Vec::from_iter(arrays.iter().map(HostArray::bytes)),
        "listing": program.listing(),
        "temporaries": locals.count(),
        "is_steered": program.is_steered(),
    })
}

/// Has the oracle ask its questions.
fn consult(arguments: &[&str]) {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/venv/bin/python");
    let python = if own.exists() {
        &own
    } else {
        Path::new("python3")
    };
    let found = Command::new(python)
        .args(["-c", "from numpy import concat"])
        .output();
    if !found.is_ok_and(|it| it.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "NumPy 2 is missing");
        return eprintln!("skipped: NumPy 2 is missing; `scripts/setup` installs it");
    }
    let mut oracle = Command::new(python);
    oracle
        .current_dir(HERE)
        .args(["-B", "oracle.py"])
        .args(arguments);
    let mut oracle = oracle
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answers = oracle.stdin.take().unwrap();
    for line in BufReader::new(oracle.stdout.take().unwrap()).lines() {
        let question: Question = serde_json::from_str(&line.unwrap()).unwrap();
        let answer = std::panic::catch_unwind(|| answer(&question))
            .unwrap_or(json!({"escape": "it panics"}));
        answers.write_all(format!("{answer}\n").as_bytes()).unwrap();
    }
    assert!(oracle.wait().unwrap().success());
}

#[test]
fn numpys_functions_give_numpys_values_and_types() {
    consult(&["cases", "functions.txt"]);
}

#[test]
fn empty_arrays_other_types_and_nans_give_numpys_answers() {
    consult(&["varied", "functions.txt"]);
}

#[test]
fn statements_mean_what_they_do_in_python() {
    consult(&["cases", "statements.txt"]);
}

#[test]
fn what_cannot_be_translated_is_refused_at_its_line() {
    consult(&["cases", "refusals.txt"]);
}

#[test]
fn random_programs_give_numpys_values_and_types() {
    let (first, count) = (
        setting("TUNE_TEST_SEED", 0),
        PROGRAMS * setting("TUNE_TEST_SCALE", 1),
    );
    consult(&["random", &first.to_string(), &count.to_string()]);
}
