//! `tune export`.

use std::io;
use std::path::Path;

use backends::Files;
use serde_json::json;
use spaces::Workload;

use crate::cli::{Common, ExportFlags};
use crate::error::{Error, Result};
use crate::output::{print, print_json, replace_file, shell_word};
use crate::task::{self, Task};

/// Says what was exported, and so which files a later export may replace.
const MANIFEST: &str = "tune-export.json";

pub fn export(flags: &Common, own: &ExportFlags) -> Result<()> {
    let (task, _) = Task::here(task::load(flags)?, flags)?;
    let config = task.choose(own.config.as_ref(), flags)?;
    let mut files = task.plan.export(&config).map_err(Error::Input)?;
    if !own.force {
        check_replaceable(&own.out, &files)?;
    }
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    let manifest = json!({
        "name": task.file.name,
        "backend": task.backend,
        "device": task.device.name,
        "sizes": task.file.sizes,
        "config": config,
        "files": names,
    });
    files.insert(0, (MANIFEST.to_owned(), format!("{manifest:#}\n")));
    let folder = own.out.display();
    write(&own.out, &files)
        .map_err(|cause| Error::Input(format!("cannot write to {folder}: {cause}")))?;
    if flags.json {
        return print_json(&manifest);
    }
    let quoted = |path: &Path| shell_word(&path.to_string_lossy());
    let next = match task.file.workload {
        Workload::Program(_) => format!("make -C {} check", quoted(&own.out)),
        Workload::Kernel(_) => format!("include {} before the kernel's source", names[0]),
        Workload::Command(_) => format!("sh {}", quoted(&own.out.join("run.sh"))),
    };
    print(format_args!(
        "{}\n  config  {config}\n  wrote   {} in {folder}\n  next    {next}",
        task.title(),
        names.join(", ")
    ))
}

fn check_replaceable(folder: &Path, files: &Files) -> Result<()> {
    let manifest = std::fs::read(folder.join(MANIFEST)).unwrap_or_default();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let is_ours = |name: &str| {
        manifest["files"]
            .as_array()
            .is_some_and(|ours| ours.contains(&json!(name)))
    };
    match files
        .iter()
        .find(|(name, _)| folder.join(name).exists() && !is_ours(name))
    {
        Some((name, _)) => Err(Error::Input(format!(
            "{} exists, and no export wrote it; choose another --out, or replace it with --force",
            folder.join(name).display()
        ))),
        None => Ok(()),
    }
}

fn write(folder: &Path, files: &Files) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    files.iter().try_for_each(|(name, text)| {
        replace_file(&folder.join(name), |draft| std::fs::write(draft, text))
    })
}
