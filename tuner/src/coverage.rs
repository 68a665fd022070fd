//! Storing how much a check showed, and putting it in words.

use results::Coverage;

/// The stored form.
pub fn record_of(coverage: &backends::Coverage) -> Coverage {
    let (checked_steps, steps) = coverage.steps.unzip();
    Coverage {
        full: coverage.is_full(),
        allowance: coverage.allowance,
        steps,
        checked_steps,
        cells: coverage.cells,
        open_cells: coverage.open_cells,
        unchecked: coverage.unchecked.clone(),
        exact_sums: coverage.exact_sums,
    }
}

/// Such as "fully checked to 2.4e-6".
pub fn briefly(coverage: &Coverage) -> String {
    let extent = if coverage.full { "fully" } else { "partly" };
    match coverage.allowance {
        0.0 if coverage.open_cells > 0 => {
            format!("{extent} checked, with {} cells open", coverage.open_cells)
        }
        0.0 => format!("{extent} checked, exact"),
        allowance => format!("{extent} checked to {allowance:.1e}"),
    }
}

/// The same, with all that was left out. `place` says where the candidate ran.
pub fn at_length(coverage: &Coverage, place: &str) -> String {
    let Coverage {
        cells, open_cells, ..
    } = coverage;
    let extent = if coverage.full { "fully" } else { "partly" };
    let mut parts = vec![format!("{extent}, {place}against the reference")];
    parts.extend(match coverage.checked_steps.zip(coverage.steps) {
        Some((checked, all)) if checked < all => Some(format!(
            "on only {checked} of the {all} steps, since more overflow or magnify rounding"
        )),
        _ => None,
    });
    if *open_cells > 0 {
        parts.push(format!(
            "rounding leaves {open_cells} of the {cells} cells open"
        ));
    }
    let others = if *open_cells > 0 {
        "the others"
    } else {
        "cells"
    };
    parts.extend((open_cells < cells).then(|| match coverage.allowance {
        0.0 => format!("{others} match exactly"),
        allowance => format!("{others} may be off by {allowance:.1e} of the largest value"),
    }));
    if !coverage.unchecked.is_empty() {
        let names = coverage.unchecked.join("`, `");
        parts.push(format!("nothing is known of `{names}`"));
    }
    parts.extend(coverage.exact_sums.then(|| "also on exact sums".into()));
    parts.join("; ")
}
