//! `tune kernel`, by which `tunejit` gets a library to call. It never searches, and never writes to the database.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use backends::host::{process, standalone};
use backends::{Problem, fingerprint};
use miette::Diagnostic;
use serde_json::{Value, json};
use spaces::{Config, SpaceFile};

use super::counts::recounted;
use crate::choice::History;
use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::print_json;
use crate::ship;
use crate::task::{self, DEFAULT_BACKEND, Task};

const BUILD_DEADLINE: Duration = Duration::from_secs(600);
/// Holds the length of a library, by which one that has been cut short is known. Loading that would crash.
const LENGTH: &str = "length";

/// Prints how to call the library, or as `refusal` why the function has none.
pub fn kernel(flags: &Common, out: &Path) -> Result<()> {
    let file = match task::load(flags) {
        Err(Error::Space(error)) => return print_json(&json!({"refusal": refusal(&error, flags)})),
        loaded => loaded?,
    };
    if file.program().is_none() {
        return Err(Error::Input("`tune kernel` needs a [program]".into()));
    }
    let task = lay_out(recounted(&file, flags).unwrap_or(file), flags)?;
    let (config, basis) = choose(&task, flags)?;
    let (library, module) = match task.backend {
        DEFAULT_BACKEND => (for_host(&task, &config, out, flags)?, None),
        _ => {
            let (library, module) = for_device(&task, &config, out, flags)?;
            (library, Some(module))
        }
    };
    let array = |it: &spaces::Argument| json!({"element": it.element.name(), "shape": it.shape, "written": it.written});
    print_json(&json!({
        "name": task.file.name,
        "config": config,
        "basis": basis,
        "bytes": length_of(&library),
        "library": library,
        "module": module,
        "arrays": Vec::from_iter(task.file.arguments.iter().map(array)),
        "calling": task.file.calling(),
    }))
}

fn refusal(error: &spaces::Error, flags: &Common) -> Value {
    let space = flags.space.clone().unwrap_or_default();
    let is_in_space = error.to_string().starts_with(&*space.to_string_lossy());
    json!({
        "message": error.message(),
        "help": error.help().map(|help| help.to_string()),
        "exception": error.exception(),
        "position": error.position().filter(|_| !is_in_space),
    })
}

/// A worker would translate the function a second time, and the processor is safe to probe without one.
fn lay_out(file: SpaceFile, flags: &Common) -> Result<Task> {
    let assignment = task::assign(&file, flags)?;
    if assignment.backend != DEFAULT_BACKEND {
        return Ok(Task::here(file, flags)?.0);
    }
    let problem = Problem {
        file,
        options: assignment.options.clone(),
    };
    let device = backends::named(DEFAULT_BACKEND)?.probe(&problem)?;
    Task::on(device, problem.file, &assignment)
}

fn choose(task: &Task, flags: &Common) -> Result<(Config, &'static str)> {
    let history = History::of(task, task.setting_without_data(), flags)?;
    let winner = match history.winner() {
        // There is one only under a tolerance, which no call asks for.
        Err(Error::Failed(_)) => None,
        found => found?,
    };
    let (config, basis) = match winner {
        Some(config) => (config, "winner"),
        None => match history.nearest()? {
            Some(config) => (config, "nearest"),
            None => (task.complete(&Config::default())?, "first guess"),
        },
    };
    history.refuse_if_wrong(&config)?;
    Ok((config, basis))
}

fn for_host(task: &Task, config: &Config, out: &Path, flags: &Common) -> Result<PathBuf> {
    let candidate = task.plan.generate(config)?;
    let program = task.file.program().expect("that was tested");
    let key = fingerprint(&(
        &candidate.files,
        &task.device.facts,
        env!("CARGO_PKG_VERSION"),
    ));
    built(&out.join(key), standalone::LIBRARY, |folder| {
        let (settings, deadline) = (
            task.file.backend(task.backend),
            flags.timeout.unwrap_or(BUILD_DEADLINE),
        );
        Ok(standalone::build(
            program, &settings, &candidate, folder, deadline,
        )?)
    })
}

/// An export's library, and its Python module, which copies the arrays to the device and back.
fn for_device(
    task: &Task,
    config: &Config,
    out: &Path,
    flags: &Common,
) -> Result<(PathBuf, PathBuf)> {
    let (files, name) = (ship::project(task, config)?, &task.file.name);
    let (library, module) = (format!("lib{name}.so"), format!("{name}.py"));
    if files.iter().all(|file| file.0 != module) {
        return Err(Error::Input(format!(
            "Python cannot load a kernel of the {} backend",
            task.backend
        )));
    }
    let home = out.join(fingerprint(&(&files, &task.device.facts)));
    let library = built(&home, &library, |folder| {
        for (name, text) in &files {
            std::fs::write(folder.join(name), text).map_err(|cause| unwritable(folder, cause))?;
        }
        let mut make = Command::new("make");
        match process::run(
            make.arg(&library).current_dir(folder),
            flags.timeout.unwrap_or(BUILD_DEADLINE),
        ) {
            Ok(finished) if finished.succeeded() => Ok(()),
            Ok(finished) => Err(Error::Failed(format!(
                "cannot build the kernel: {}",
                finished.log()
            ))),
            Err(cause) => Err(Error::Input(format!("cannot start `make`: {cause}"))),
        }
    })?;
    Ok((library, home.join(module)))
}

/// The path of a library in `home`. If it is not there, it is built aside and moved, so that processes may race.
fn built(home: &Path, name: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let library = home.join(name);
    let is_whole = || {
        let noted = std::fs::read_to_string(home.join(LENGTH)).ok();
        noted.is_some() && noted == length_of(&library).map(|length| length.to_string())
    };
    if is_whole() {
        return Ok(library);
    }
    let parent = home.parent().expect("it was joined");
    let draft = tempfile::tempdir_in(parent).map_err(|cause| unwritable(parent, cause))?;
    build(draft.path())?;
    let finish = || {
        let made = std::fs::File::open(draft.path().join(name))?;
        made.sync_all()?;
        std::fs::write(
            draft.path().join(LENGTH),
            made.metadata()?.len().to_string(),
        )?;
        if home.exists() && !is_whole() {
            std::fs::remove_dir_all(home)?;
        }
        std::fs::rename(draft.path(), home)
    };
    match finish() {
        Err(cause) if !is_whole() => Err(unwritable(parent, cause)),
        _ => Ok(library),
    }
}

fn length_of(file: &Path) -> Option<u64> {
    Some(file.metadata().ok()?.len())
}

fn unwritable(folder: &Path, cause: std::io::Error) -> Error {
    Error::Failed(format!("cannot write to {}: {cause}", folder.display()))
}
