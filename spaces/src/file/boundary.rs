//! `boundary`: one rule, a list with a rule for each axis, or a table that gives either to some arrays.

use super::document::{Data, Item};
use crate::error::Result;
use crate::program::{Array, Boundary};
use crate::{Error, suggest};

const RULES: [(&str, Boundary); 5] = [
    ("fixed", Boundary::Fixed),
    ("periodic", Boundary::Periodic),
    ("clamp", Boundary::Clamp),
    ("mirror", Boundary::Mirror),
    ("zero", Boundary::Zero),
];

/// Gives the arrays their rules. Whatever the item does not cover stays fixed.
pub fn apply(item: &Item, arrays: &mut [Array]) -> Result<()> {
    let Data::Table(entries) = &item.data else {
        return cover(item, arrays);
    };
    for (key, rules) in entries {
        let Some(place) = arrays.iter().position(|array| array.name == key.text) else {
            let hint = suggest(&key.text, arrays.iter().map(|array| array.name.as_str()));
            let message = format!(
                "`{}` is not in [arrays], and only arrays have edges",
                key.text.escape_debug()
            );
            let help = format!(
                "{hint}\nfor a rule along each axis, write a list: [\"zero\", \"periodic\"]"
            );
            return Err(Error::at(&key.span, message).with_help(help));
        };
        cover(rules, &mut arrays[place..=place])?;
    }
    Ok(())
}

fn cover(item: &Item, arrays: &mut [Array]) -> Result<()> {
    let Data::List(items) = &item.data else {
        let rule = rule(item)?;
        arrays
            .iter_mut()
            .for_each(|array| array.boundary.fill(rule));
        return Ok(());
    };
    let rules = items.iter().map(rule).collect::<Result<Vec<_>>>()?;
    let rank = rules.len();
    if rank == 0 || arrays.iter().all(|array| array.shape.len() != rank) {
        let message = match arrays {
            [only] => format!(
                "`{}` has rank {}, and this list has rules for rank {rank}",
                only.name,
                only.shape.len()
            ),
            _ if rank == 0 => "this list has no rule".to_owned(),
            _ => format!("this list has rules for rank {rank}, which no array has"),
        };
        return Err(item
            .error(message)
            .with_help("give one rule for each axis in [arrays]; the `t` of a field is none"));
    }
    for array in arrays.iter_mut().filter(|array| array.shape.len() == rank) {
        array.boundary.clone_from(&rules);
    }
    Ok(())
}

fn rule(item: &Item) -> Result<Boundary> {
    let example = "write a rule such as \"clamp\", or one for each axis: [\"clamp\", \"periodic\"]";
    let given = item
        .text()
        .map_err(|error| error.with_help(example))?
        .trim();
    let known = RULES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(given));
    known.map(|known| known.1).ok_or_else(|| {
        let help = match given.contains(',') {
            true => example.to_owned(),
            false => suggest(given, RULES.map(|known| known.0)),
        };
        item.error(format!("unknown boundary `{given}`"))
            .with_help(help)
    })
}

/// The rules as a canonical text, however `item` gave them. Stored keys hold it, so it never changes.
pub fn spell(item: Option<&Item>, arrays: &[Array]) -> String {
    let name = |rule: &Boundary| {
        RULES
            .iter()
            .find(|known| known.1 == *rule)
            .map_or("", |known| known.0)
    };
    let mut all = Vec::from_iter(
        arrays
            .iter()
            .flat_map(|array| array.boundary.iter().copied()),
    );
    all.dedup();
    match all[..] {
        [] => name(&item.and_then(|item| rule(item).ok()).unwrap_or_default()).to_owned(),
        [only] => name(&only).to_owned(),
        _ => {
            let own = |array: &Array| {
                format!(
                    "[{}]",
                    Vec::from_iter(array.boundary.iter().map(name)).join(", ")
                )
            };
            Vec::from_iter(arrays.iter().map(own)).join(" ")
        }
    }
}
