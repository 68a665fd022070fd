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
            return Err(Error::at(&key.span, message).with_help(hint));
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
    if arrays.iter().all(|array| array.shape.len() != rank) {
        let message = match arrays {
            [only] => format!(
                "`{}` has rank {}, and this list has rules for rank {rank}",
                only.name,
                only.shape.len()
            ),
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
    let given = item.text()?.trim();
    let known = RULES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(given));
    known.map(|known| known.1).ok_or_else(|| {
        item.error(format!("unknown boundary `{given}`"))
            .with_help(suggest(given, RULES.map(|known| known.0)))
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
