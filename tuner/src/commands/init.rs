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

const STARTER: &str = include_str!("starter.toml");
/// Follows an example that leaves the search to its defaults.
const HINTS: &str = "
# `tune space --space FILE` shows the knobs. To choose their values, and to bound the search:
#
# [params]
# threads = [1, 2]
#
# [search]
# budget = 100
# time = \"10m\"
";

/// The space file comes first.
type Files = Vec<(PathBuf, String)>;

pub fn init(flags: &Common, own: &InitFlags) -> Result<()> {
    if own.list {
        return list(flags);
    }
    let folder = own.out.as_deref().unwrap_or(Path::new(""));
    let files = match (&own.from, &own.example) {
        (Some(problem), _) => converted(problem, own.out.as_deref())?,
        (None, Some(name)) => example(name, folder)?,
        (None, None) => vec![(
            target(own.out.as_deref(), "space.toml".into()),
            STARTER.into(),
        )],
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
    let takes_hints = |text: &str| {
        text.contains("\n[program]") && !text.contains("\n[params") && !text.contains("\n[search]")
    };
    let commented = |text: &str| format!("{text}{}", if takes_hints(text) { HINTS } else { "" });
    Ok(files
        .into_iter()
        .map(|(name, text)| (folder.join(name), commented(text)))
        .collect())
}

/// `--out` names the file itself, or its folder.
fn target(out: Option<&Path>, name: PathBuf) -> PathBuf {
    match out {
        Some(file) if file.extension().is_some_and(|ending| ending == "toml") => file.to_owned(),
        Some(folder) => folder.join(name),
        None => name,
    }
}

fn converted(problem: &Path, out: Option<&Path>) -> Result<Files> {
    let text = spaces::read_text(problem, u64::MAX)
        .map_err(|cause| Error::Input(format!("cannot read {}: {cause}", problem.display())))?;
    let name = Path::new(problem.file_name().unwrap_or_default()).with_extension("toml");
    let target = target(out, name);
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
