//! The space files that come with `tune`.

use include_dir::{Dir, File, include_dir};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");

/// A file's name and text.
type Named = (&'static str, &'static str);

fn named(file: &'static File) -> Option<Named> {
    Some((file.path().file_name()?.to_str()?, file.contents_utf8()?))
}

/// The bundled `[program]` files: each one's file name and text.
pub fn examples() -> impl Iterator<Item = Named> {
    EXAMPLES
        .files()
        .filter_map(named)
        .filter(|(name, _)| name.ends_with(".toml"))
}

/// The name of every example, without an ending.
pub fn example_names() -> impl Iterator<Item = &'static str> {
    let with_sources = EXAMPLES.dirs().filter_map(|folder| folder.path().to_str());
    with_sources.chain(examples().map(|(name, _)| name.trim_end_matches(".toml")))
}

/// The files of the example of this name, with or without `.toml`. The space file is first.
pub fn example_files(name: &str) -> Option<Vec<Named>> {
    let stem = example_names().find(|stem| *stem == name.strip_suffix(".toml").unwrap_or(name))?;
    let mut files: Vec<_> = match EXAMPLES.get_dir(stem) {
        Some(folder) => folder.files().filter_map(named).collect(),
        None => vec![named(EXAMPLES.get_file(format!("{stem}.toml"))?)?],
    };
    files.sort_by_key(|(name, _)| !name.ends_with(".toml"));
    Some(files)
}
