//! `tune init`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use spaces::SpaceFile;

use crate::cli::{Common, InitFlags};
use crate::error::{Error, Result};
use crate::output::{diagnose, print, print_json, shell_word};
use crate::task::absolute;

/// The space file comes first.
type Files = Vec<(PathBuf, String)>;

pub fn init(flags: &Common, own: &InitFlags) -> Result<()> {
    let files = match (&own.from, &own.example) {
        (Some(problem), _) => converted(problem, own.out.as_deref())?,
        (None, Some(name)) => example(name, own.out.as_deref().unwrap_or(Path::new("")))?,
        (None, None) => return list(flags),
    };
    if let Some((taken, _)) = files
        .iter()
        .find(|(path, _)| path.symlink_metadata().is_ok())
    {
        return Err(Error::Input(format!(
            "{} exists, and nothing was written; choose another place with --out",
            taken.display()
        )));
    }
    for (path, text) in &files {
        std::fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()))
            .map_err(|cause| Error::Input(format!("cannot write {}: {cause}", path.display())))?;
    }
    let names: Vec<_> = files
        .iter()
        .map(|(path, _)| path.display().to_string())
        .collect();
    match flags.json {
        true => print_json(&json!({"space": names[0], "files": names})),
        false => print(format_args!(
            "wrote {}\nnext: tune --space {}",
            names.join(", "),
            shell_word(&names[0])
        )),
    }
}

fn list(flags: &Common) -> Result<()> {
    let names: Vec<_> = spaces::example_names().collect();
    match flags.json {
        true => print_json(&json!({"examples": names})),
        false => print(format_args!(
            "`tune init NAME` writes one of these examples here:\n  {}",
            names.join("\n  ")
        )),
    }
}

fn example(name: &str, folder: &Path) -> Result<Files> {
    let files = spaces::example_files(name).ok_or_else(|| {
        let hint = match name.ends_with(".json") {
            true => "a T1 file goes after --from".into(),
            false => spaces::suggest(name, spaces::example_names()),
        };
        Error::Input(format!("there is no example `{name}`; {hint}"))
    })?;
    Ok(files
        .into_iter()
        .map(|(name, text)| (folder.join(name), text.into()))
        .collect())
}

fn converted(problem: &Path, out: Option<&Path>) -> Result<Files> {
    let text = std::fs::read_to_string(problem)
        .map_err(|cause| Error::Input(format!("cannot read {}: {cause}", problem.display())))?;
    let name = Path::new(problem.file_name().unwrap_or_default()).with_extension("toml");
    let target = match out {
        Some(file) if file.extension().is_some_and(|ending| ending == "toml") => file.to_owned(),
        Some(folder) => folder.join(name),
        None => name,
    };
    let (from, to) = (
        absolute(problem)?.with_file_name(""),
        absolute(&target)?.with_file_name(""),
    );
    let text = spaces::convert_t1(problem, &text, from.strip_prefix(&to).unwrap_or(&from))?;
    let file = SpaceFile::parse(&target, &text, &[])?;
    for left in file.kernel().iter().flat_map(|kernel| &kernel.todo) {
        diagnose(format_args!(
            "note: left under `todo` for you to mend: {left}"
        ));
    }
    Ok(vec![(target, text)])
}
