//! From flags that name several spaces, sizes and backends to the flags of each problem.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use spaces::SpaceFile;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::task;
use crate::worker::Assignment;

/// A campaign with more problems than this is a slip of the finger.
const MOST_PROBLEMS: usize = 10_000;

/// Every combination. A size applies to the spaces that have it, and a backend to those with a choice.
pub fn expand(flags: &Common) -> Result<Vec<Common>> {
    let sizes: Vec<Vec<String>> = flags.set.iter().map(|set| alternatives(set)).collect();
    if flags.spaces.len() <= 1
        && flags.backends.len() <= 1
        && sizes.iter().all(|values| values.len() == 1)
    {
        return Ok(vec![flags.clone()]);
    }
    let most = sizes.iter().map(Vec::len).fold(
        flags.spaces.len().max(1) * flags.backends.len().max(1),
        usize::saturating_mul,
    );
    if most > MOST_PROBLEMS {
        return Err(Error::Input(format!(
            "a campaign has at most {MOST_PROBLEMS} problems, and these flags name {most}"
        )));
    }
    flags
        .backends
        .iter()
        .try_for_each(|name| backends::named(name).map(drop))?;
    // C, and a file that cannot be read, are taken to have every size. Its problems will say what is wrong.
    let files: Vec<_> = flags
        .spaces
        .iter()
        .map(|path| Some(path).filter(|path| !SpaceFile::is_source(path)))
        .map(|path| task::read(path?, &[]).ok())
        .collect();
    let mut named = HashMap::new();
    for (path, file) in flags.spaces.iter().zip(&files) {
        let Some(file) = file else { continue };
        if let Some((other, _)) = named
            .insert(&file.name, (path, file.text()))
            .filter(|other| other.1 != file.text())
        {
            return Err(Error::Input(format!(
                "{} and {} are both named `{}`, so one's results would hide the other's; give one another `name`",
                other.display(),
                path.display(),
                file.name
            )));
        }
    }
    let has = |file: &Option<SpaceFile>, name: &str| {
        file.as_ref()
            .is_none_or(|file| file.sizes.contains_key(name))
    };
    let mut names = Vec::new();
    for values in &sizes {
        let name = Assignment::overrides(values)?.swap_remove(0).name;
        if !files.is_empty() && !files.iter().any(|file| has(file, &name)) {
            return Err(Error::Input(format!("--set: no space has a size `{name}`")));
        }
        names.push(name);
    }
    let mut problems = Vec::new();
    for (path, file) in flags.spaces.iter().zip(&files) {
        let own = sizes.iter().zip(&names).filter(|(_, name)| has(file, name));
        let sets = product(own.map(|(values, _)| &values[..]));
        let has_choice = flags.backends.len() == 1 && flags.spaces.len() == 1
            || file
                .as_ref()
                .is_none_or(|file| file.own_backend().is_none());
        let backends =
            product((has_choice && !flags.backends.is_empty()).then_some(&flags.backends[..]));
        for (set, backend) in sets
            .iter()
            .flat_map(|set| backends.iter().map(move |backend| (set, backend)))
        {
            problems.push(Common {
                space: Some(path.clone()),
                set: set.clone(),
                backend: backend.first().cloned(),
                ..flags.clone()
            });
        }
    }
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(label(problem)));
    // With no space at all, the one problem says so.
    Ok(if problems.is_empty() {
        vec![flags.clone()]
    } else {
        problems
    })
}

/// Such as "heat.toml N=256 on cpu".
pub fn label(problem: &Common) -> String {
    if let Some(label) = &problem.label {
        return label.clone();
    }
    let space = problem
        .space
        .as_deref()
        .unwrap_or(Path::new(""))
        .display()
        .to_string();
    let backend = problem
        .backend
        .iter()
        .map(|backend| format!("on {backend}"));
    let words: Vec<_> = [space]
        .into_iter()
        .chain(problem.set.iter().cloned())
        .chain(backend)
        .collect();
    words.join(" ")
}

/// Splits "N=256,512" into "N=256" and "N=512". A comma inside brackets is part of a value.
pub fn alternatives(set: &str) -> Vec<String> {
    let Some((name, values)) = set.split_once('=') else {
        return vec![set.to_owned()];
    };
    let mut depth = 0;
    let is_gap = |letter: char| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter == ',' && depth == 0
    };
    values
        .split(is_gap)
        .map(|value| format!("{name}={value}"))
        .collect()
}

fn product<'a>(lists: impl IntoIterator<Item = &'a [String]>) -> Vec<Vec<String>> {
    lists.into_iter().fold(vec![Vec::new()], |heads, list| {
        let longer = |head: &Vec<String>| {
            Vec::from_iter(
                list.iter()
                    .map(|word| [&head[..], std::slice::from_ref(word)].concat()),
            )
        };
        heads.iter().flat_map(longer).collect()
    })
}
