//! The user's functions as a file that compiles alone, and as a text that names them.

use std::ops::Range;

use super::Preprocessed;
use super::skeleton::{among, is_keyword};
use super::syntax::{Layer, Storage};
use super::tokens::At;
use super::unit::{Content, Item, Unit};

const MOST_INDENT: usize = 80;

/// `roots` and all that they use, with everything that it defines `static`.
pub fn text(unit: &Unit, source: &Preprocessed, roots: &[&str]) -> String {
    let items = unit.reached(roots.iter().copied());
    let mut text = String::new();
    for (name, value) in &source.features {
        text += &format!("#ifndef {name}\n#define {name} {value}\n#endif\n");
    }
    let is_foreign = |name: &&String| {
        unit.declaring(name).next().is_none() && !is_keyword(name) && *name != "size_t"
    };
    let foreign = Vec::from_iter(items.iter().flat_map(|item| &item.uses).filter(is_foreign));
    // These two may have come only through a header that is left out.
    let mut headers = vec!["stddef.h", "stdint.h"];
    for header in &source.headers {
        let is_needed = header
            .shared
            .as_ref()
            .is_none_or(|shared| foreign.iter().any(|name| shared.contains(*name)));
        if is_needed && !headers.contains(&header.name.as_str()) {
            headers.push(&header.name);
        }
    }
    let declares_width = |name: &&str| name.ends_with("_t") && name.contains("int");
    if items
        .iter()
        .flat_map(|item| &item.declares)
        .any(|name| declares_width(&name.as_str()))
    {
        headers.remove(1);
    }
    text.extend(headers.iter().map(|name| format!("#include <{name}>\n")));
    for item in items {
        text.push('\n');
        let is_static = defines(unit, item);
        let tokens = &unit.tokens;
        let head = item
            .tokens
            .clone()
            .take_while(|at| !among("[ { =", tokens.text(*at)))
            .count();
        let is_linkage =
            |at: At| at < item.tokens.start + head && among("static extern", tokens.text(at));
        if is_static {
            text += "static ";
        }
        text += &layout(unit, item.tokens.clone(), |at| {
            !(is_static && is_linkage(at))
        });
        text.push('\n');
    }
    text
}

/// Whether it defines or declares a function or a variable that the file defines.
fn defines(unit: &Unit, item: &Item) -> bool {
    let is_definition = |item: &Item| match &item.content {
        Ok(Content::Declaration(declaration)) => {
            let mut declarators = declaration.declarators.iter();
            declaration.storage != Storage::Typedef
                && declarators.any(|it| {
                    it.value.is_some()
                        || declaration.storage != Storage::Extern
                            && !matches!(it.layers.last(), Some(Layer::Function(_)))
                })
        }
        _ => item.function.is_some(),
    };
    match &item.content {
        Ok(Content::Declaration(declaration)) if declaration.storage != Storage::Typedef => {
            declaration
                .declarators
                .iter()
                .any(|it| unit.declaring(&it.name).any(is_definition))
        }
        _ => item.function.is_some(),
    }
}

/// A token as it is compiled: a size or a constant is its value.
pub fn spelling(unit: &Unit, at: At) -> String {
    match unit.numbers.get(&at) {
        Some(value) if value.starts_with('-') => format!("({value})"),
        Some(value) => value.clone(),
        None => unit.tokens.text(at).into(),
    }
}

/// Keeps the user's lines and indentation.
fn layout(unit: &Unit, range: Range<At>, is_kept: impl Fn(At) -> bool) -> String {
    let (mut text, mut line) = (String::new(), None);
    for at in range.filter(|at| is_kept(*at)) {
        let token = &unit.tokens.all[at];
        match line.replace(token.line) {
            None => {}
            Some(last) if last != token.line => {
                text.push('\n');
                text += &" ".repeat(unit.tokens.place(at).column.min(MOST_INDENT) - 1);
            }
            // `0xe+N` is one token to C.
            Some(_) if token.is_spaced || unit.numbers.contains_key(&(at - 1)) => text.push(' '),
            Some(_) => {}
        }
        text += &spelling(unit, at);
    }
    text
}

/// The tokens of `roots` and all that they use. It owes nothing to layout, comments, paths or sizes.
pub fn canonical(unit: &Unit, roots: &[&str]) -> String {
    let item = |item: &Item| {
        // Only `assert` and the like put strings, which are paths, in what can be translated.
        let tokens = item.tokens.clone().map(|at| unit.tokens.text(at));
        Vec::from_iter(tokens.map(|text| if text.ends_with('"') { "\"\"" } else { text })).join(" ")
    };
    Vec::from_iter(unit.reached(roots.iter().copied()).into_iter().map(item)).join("\n")
}
