//! The text of small sums and tests of named integers.

use crate::expr::Span;

/// One digit of a number that is never negative, in a mixed base.
pub fn digit(number: &str, below: i64, base: Option<i64>) -> String {
    let above = if below > 1 {
        format!("{number} / {below}")
    } else {
        number.to_owned()
    };
    base.map_or(above.clone(), |base| format!("{above} % {base}"))
}

/// `start + count * step`, without what is idle.
pub fn affine(count: Option<String>, step: i64, start: &str) -> String {
    let scaled = count.map(|count| {
        if step == 1 {
            count
        } else {
            format!("{count} * {step}")
        }
    });
    match scaled {
        Some(scaled) if start == "0" => scaled,
        Some(scaled) => format!("{start} + {scaled}"),
        None => start.to_owned(),
    }
}

/// The C test that integers, which lie in `known`, lie in `wanted`. `None` if they always do.
pub fn test(names: &[String], known: &[Span], wanted: &[Span]) -> Option<String> {
    let sides = names
        .iter()
        .zip(known.iter().zip(wanted))
        .flat_map(|(name, (known, wanted))| {
            let above = (known.lo < wanted.lo).then(|| format!("{name} >= {}", wanted.lo));
            [
                above,
                (known.hi > wanted.hi).then(|| format!("{name} <= {}", wanted.hi)),
            ]
        });
    sides.flatten().reduce(|a, b| format!("{a} && {b}"))
}

pub fn plus(text: &str, by: i64) -> String {
    match by {
        0 => text.to_owned(),
        1.. => format!("{text} + {by}"),
        _ => format!("{text} - {}", -by),
    }
}
