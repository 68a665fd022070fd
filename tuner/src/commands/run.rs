//! `tune run`.

use std::path::{Path, PathBuf};

use results::Evidence;
use serde_json::json;
use spaces::SpaceFile;

use crate::choice::History;
use crate::cli::{Common, RunFlags};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::output::{holds_something_else, print, print_json, seconds};
use crate::stats::median;
use crate::task::{self, Task};
use crate::worker::Execution;

pub fn run(flags: &Common, own: &RunFlags) -> Result<()> {
    let file = task::load(flags)?;
    file.check_finished()?;
    let (inputs, outputs) = (
        locate(&file, "--input", &own.input)?,
        locate(&file, "--output", &own.output)?,
    );
    check_files(&file, &inputs, &outputs)?;
    check_first_step(&file, own.first_step)?;
    let (task, mut worker) = Task::here(file, flags)?;
    let history = History::of(&task, task.setting()?, flags)?;
    let config = history.choose(own.config.as_ref(), flags)?;
    // Running a wrong kernel by name is how it gets mended.
    if own.config.is_none() {
        history.refuse_if_wrong(&config)?;
    }
    let candidate = task.plan.generate(&config)?;
    interrupt::listen();
    let outcome = worker.execute(Execution {
        candidate,
        inputs,
        outputs,
        first_step: own.first_step,
    })?;
    let measurement =
        outcome.map_err(|failure| Error::Failed(format!("{config} failed: {failure}")))?;
    let time = median(&measurement.samples);
    let evidence = task.setting()?.evidence;
    if !flags.json {
        let basis = if evidence == Evidence::Measured {
            String::new()
        } else {
            format!(" ({evidence})")
        };
        return print(format_args!(
            "{}{basis} for one run of {config}",
            seconds(time)
        ));
    }
    let mut document = json!({
        "name": task.file.name,
        "backend": task.backend,
        "device": task.device.name,
        "sizes": task.file.sizes,
        "config": config,
        "evidence": evidence,
    "seconds": time,
    });
    for (metric, value) in &measurement.metrics {
        document[metric] = json!(value);
    }
    print_json(&document)
}

/// Turns arrays' names into their places.
fn locate(
    file: &SpaceFile,
    flag: &str,
    pairs: &[(String, PathBuf)],
) -> Result<Vec<(usize, PathBuf)>> {
    let names = || file.arguments.iter().map(|argument| argument.name.as_str());
    let locate = |(name, path): &(String, PathBuf)| match names().position(|known| known == name) {
        Some(place) => Ok((place, task::absolute(path)?)),
        None => Err(Error::Input(format!(
            "{flag}: there is no array `{name}`; {}",
            spaces::suggest(name, names())
        ))),
    };
    pairs.iter().map(locate).collect()
}

/// Finds now what would otherwise lose the result of a long run.
fn check_files(
    file: &SpaceFile,
    inputs: &[(usize, PathBuf)],
    outputs: &[(usize, PathBuf)],
) -> Result<()> {
    for (seen, (place, _)) in inputs.iter().enumerate() {
        if inputs[..seen].iter().any(|(other, _)| other == place) {
            return Err(Error::Input(format!(
                "--input names `{}` twice",
                file.arguments[*place].name
            )));
        }
    }
    for (seen, (_, path)) in outputs.iter().enumerate() {
        let trouble = if outputs[..seen].iter().any(|(_, other)| other == path) {
            "it is named twice"
        } else if path.is_dir() {
            "it is a folder"
        } else if holds_something_else(path, b"\x93NUMPY") {
            "it exists, and is no .npy file"
        } else if !path.parent().is_some_and(Path::is_dir) {
            "its folder does not exist"
        } else {
            continue;
        };
        return Err(Error::Input(format!(
            "--output: cannot write {}: {trouble}",
            path.display()
        )));
    }
    Ok(())
}

fn check_first_step(file: &SpaceFile, first_step: u64) -> Result<()> {
    let Some((steps, limit)) = file
        .program()
        .and_then(|program| Some((program.steps?, program.step_limit)))
    else {
        return if first_step == 0 {
            Ok(())
        } else {
            Err(Error::Input(
                "--first-step needs a program with steps".into(),
            ))
        };
    };
    let (limit, reason) = limit.map_or((i32::MAX as u64, "`t` has 32 bits"), |limit| {
        (limit, "an array that `t` indexes ends there")
    });
    if first_step.saturating_add(steps) > limit {
        return Err(Error::Input(format!(
            "--first-step {first_step} and {steps} steps go past t = {limit}, and {reason}"
        )));
    }
    Ok(())
}
