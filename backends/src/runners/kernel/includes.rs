//! The files that a source includes, under any setting of its macros.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;

/// The endings of files that `#include MACRO` might name.
const HEADERS: [&str; 9] = ["h", "hh", "hpp", "hxx", "cuh", "inc", "inl", "cl", "def"];

/// The `roots`, and all that they include, in C's way or in Fortran's, from their own folders, `folders` and those in `flags`.
/// Conditions are not evaluated, so every branch counts. The system's headers are left out.
pub fn closure(roots: Vec<PathBuf>, folders: &[PathBuf], flags: &[String]) -> Vec<PathBuf> {
    let directive = Regex::new(
        r#"(?m-u)^(?:\xef\xbb\xbf)?[ \t]*(?:#[ \t]*include[ \t]*(?:["<]([^">\n]+)|[A-Za-z_])|(?i:include)[ \t]*['"]([^'"\n]+))"#,
    )
    .expect("it is valid");
    let folders = [folders, &flagged(flags, &["-I", "-iquote", "-isystem"])].concat();
    let mut files = [
        roots,
        flagged(flags, &["-include"])
            .into_iter()
            .filter(|file| file.is_file())
            .collect(),
    ]
    .concat();
    let mut seen: HashSet<_> = files
        .iter()
        .filter_map(|file| file.canonicalize().ok())
        .collect();
    let mut next = 0;
    while let Some(file) = files.get(next).cloned() {
        next += 1;
        let searched = || {
            file.parent()
                .into_iter()
                .chain(folders.iter().map(PathBuf::as_path))
        };
        // A root that cannot be read is reported when it is hashed.
        for found in directive.captures_iter(&std::fs::read(&file).unwrap_or_default()) {
            let named: Vec<_> = match found
                .get(1)
                .or(found.get(2))
                .map(|name| String::from_utf8_lossy(name.as_bytes()))
            {
                Some(name) => searched().map(|folder| folder.join(&*name)).collect(),
                None => searched().flat_map(headers).collect(),
            };
            let is_new = |path: &PathBuf| {
                path.is_file() && path.canonicalize().is_ok_and(|real| seen.insert(real))
            };
            files.extend(named.into_iter().filter(is_new));
        }
    }
    files
}

/// The absolute paths that follow any of some options, in the same argument or the next.
fn flagged(flags: &[String], options: &[&str]) -> Vec<PathBuf> {
    let path = |(place, flag): (usize, &String)| match options
        .iter()
        .find_map(|option| flag.strip_prefix(option))?
    {
        "" => flags.get(place + 1).map(PathBuf::from),
        joined => Some(joined.into()),
    };
    flags
        .iter()
        .enumerate()
        .filter_map(path)
        .filter(|path| path.is_absolute())
        .collect()
}

fn headers(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut headers: Vec<_> = entries
        .filter(|path| {
            path.extension()
                .is_some_and(|ending| HEADERS.iter().any(|known| ending == *known))
        })
        .collect();
    headers.sort();
    headers
}
