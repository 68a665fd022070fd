//! Results on stdout, everything else on stderr, and how figures are written.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Result};

/// Prints a result.
pub fn print(text: impl Display) -> Result<()> {
    printed(writeln!(io::stdout().lock(), "{text}"))
}

/// A reader that has gone, as `head` does, is no error.
pub fn printed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot print: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(document: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(document).expect("results are plain data"))
}

/// Tells the user something beside the results, if anyone is still listening.
pub fn diagnose(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Has a file written under another name and then renamed, so that a failure spares the old one.
pub fn replace_file(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    // A link, a pipe or a device is written through, not replaced.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write(path);
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    write(draft.path())?;
    draft.persist(path)?;
    Ok(())
}

/// Aligns columns. The last is not padded.
pub fn table(rows: impl IntoIterator<Item: IntoIterator<Item = String>>) -> String {
    let rows: Vec<Vec<String>> = rows
        .into_iter()
        .map(|row| row.into_iter().collect())
        .collect();
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let pad = |(cell, width): (&String, &usize)| {
        format!("{cell}{}  ", " ".repeat(width - cell.chars().count()))
    };
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(pad)
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A table whose first row is its heading.
pub fn markdown(rows: &[Vec<String>]) -> String {
    let escape = |cell: &String| {
        let mut text = String::new();
        let letters: Vec<char> = cell.chars().collect();
        for (place, &letter) in letters.iter().enumerate() {
            let is_word = |place: usize| {
                letters
                    .get(place)
                    .is_some_and(|letter| letter.is_alphanumeric())
            };
            // Inside a word, an underscore is no emphasis.
            let is_markup = "\\`*[]<>|&~$!".contains(letter)
                || letter == '_' && !(is_word(place.wrapping_sub(1)) && is_word(place + 1));
            text.extend(is_markup.then_some('\\'));
            text.push(letter);
        }
        text
    };
    let line =
        |row: &Vec<String>| format!("| {} |", Vec::from_iter(row.iter().map(escape)).join(" | "));
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    if let Some(heading) = rows.first() {
        lines.insert(1, format!("|{}", "---|".repeat(heading.len())));
    }
    lines.join("\n")
}

/// Text that can neither break a line nor command a terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as "41.2 ms".
pub fn seconds(seconds: f64) -> String {
    scaled(
        seconds,
        &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
    )
}

/// Such as "13.0 G", to go before a unit.
pub fn rate(per_second: f64) -> String {
    scaled(
        per_second,
        &[
            (1e12, " T"),
            (1e9, " G"),
            (1e6, " M"),
            (1e3, " k"),
            (1.0, " "),
        ],
    )
}

/// Three digits, in the first unit that the value reaches.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units
        .iter()
        .find(|(size, _)| value >= *size)
        .unwrap_or(&units[units.len() - 1]);
    let number = value / size;
    let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
    format!("{number:.decimals$}{unit}")
}

/// Such as "N=256 T=32".
pub fn assignments<'a, V: Display + 'a>(
    pairs: impl IntoIterator<Item = (&'a String, &'a V)>,
) -> String {
    pairs
        .into_iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Such as "1 trial" or "2 trials".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text as one word of a command that the user may paste into a shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into)
}

/// Whether there is a file that starts otherwise than those that would replace it.
pub fn holds_something_else(path: &Path, start: &[u8]) -> bool {
    let differs = || {
        let mut found = Vec::new();
        std::fs::File::open(path)?
            .take(start.len() as u64)
            .read_to_end(&mut found)?;
        io::Result::Ok(!start.starts_with(&found))
    };
    path.is_file() && differs().unwrap_or(true)
}
