//! The C front end: from the user's function to a loop program.

mod lower;
mod original;
mod parse;
mod preprocess;
mod skeleton;
mod syntax;
mod tokens;
mod types;
mod unit;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use preprocess::Preprocessed;
pub(crate) use preprocess::Sources;

use crate::error::Result;
use crate::formula::Constants;
use crate::lowering::on_deep_stack;
use crate::program::{Array, Program, first_escape};
use crate::syntax::Word;
use unit::Unit;

/// What the space file says about the function.
pub(crate) struct Request<'a> {
    pub entry: Option<Word>,
    /// The functions that `[inputs]` names.
    pub fillers: Vec<Word>,
    pub constants: &'a Constants,
    /// As in [`Sources`].
    pub numbers: &'a BTreeMap<String, String>,
    /// The entries of `[arrays]`.
    pub declared: Vec<(Word, Array)>,
}

pub(crate) struct Translation {
    /// Named after the entry.
    pub program: Program,
    /// What the user calls each array, which generated code may not be able to.
    pub spellings: Vec<String>,
    /// The arrays of `bool`.
    pub truths: Vec<usize>,
    /// The entry, the fillers and all that they use, whatever their layout and sizes.
    pub canonical: String,
}

pub(crate) fn translate(source: &Preprocessed, request: &Request) -> Result<Translation> {
    on_deep_stack(|| translate_here(source, request))
}

fn translate_here(source: &Preprocessed, request: &Request) -> Result<Translation> {
    let unit = Unit::parse(source, request.numbers);
    let named = |name: &Word| {
        unit.function(&name.text)
            .unwrap_or_else(|| Err(unit.no_function(&name.text).or_at(&name.span)))
    };
    let mut roots = Vec::from_iter(request.fillers.iter().map(|it| it.text.as_str()));
    let fillers: Vec<_> = request.fillers.iter().map(named).collect::<Result<_>>()?;
    let entry = match &request.entry {
        Some(name) => named(name)?,
        None => named(&Word {
            text: unit.obvious_entry(&roots)?.into(),
            span: 0..0,
        })?,
    };
    roots.push(&entry.declarator().name);
    unit.check_numbers(&roots, request.numbers)?;
    let mut translation = lower::translate(&unit, entry, &fillers, request)?;
    if let Some((place, cause)) = first_escape(&translation.program) {
        return Err(unit.tokens.error_at(&place, cause));
    }
    translation.canonical = format!(
        "entry {}\n{}",
        entry.declarator().name,
        original::canonical(&unit, &roots)
    );
    if let Some(loops) = &mut translation.program.loops {
        Arc::make_mut(loops).original.text = original::text(&unit, source, &roots);
    }
    Ok(translation)
}
