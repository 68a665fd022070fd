//! Which knobs mattered, and how any two act together.

use maud::{Markup, html};
use rayon::prelude::*;
use serde_json::json;
use spaces::Value;

use super::clip_to;
use super::survey::{ABSENT, Column, Survey};
use crate::output::seconds;

/// A knob with more values than this has neighbouring ones put together.
const MOST_LEVELS: usize = 16;
/// The cells of all heat maps together. Beyond them, the knobs that matter least are left out.
const MOST_CELLS: usize = 120_000;
const LONGEST_LABEL: usize = 40;

/// With no more trials than it has values, any knob explains everything.
const FEWEST_SPARE_TRIALS: usize = 3;

/// A knob that varied.
pub struct Factor {
    name: String,
    labels: Vec<String>,
    /// For each point, its place among the labels.
    levels: Vec<u8>,
    /// The share of the variance in the logarithm of time that it accounts for.
    share: Option<f64>,
    /// The least time at each level.
    least: Vec<f64>,
}

/// The most important first.
pub fn factors(survey: &Survey) -> Vec<Factor> {
    let times: Vec<f64> = survey.points.iter().map(|point| point.seconds).collect();
    let logs: Vec<f64> = times.iter().map(|time| time.ln()).collect();
    let factor = |column: &Column| {
        let (labels, levels) = levels(column);
        let mut least = vec![f64::INFINITY; labels.len()];
        for (&level, time) in levels.iter().zip(&times) {
            least[usize::from(level)] = time.min(least[usize::from(level)]);
        }
        (labels.len() > 1).then(|| Factor {
            name: column.name.clone(),
            share: (logs.len() >= labels.len() + FEWEST_SPARE_TRIALS)
                .then(|| share(&levels, labels.len(), &logs)),
            labels,
            levels,
            least,
        })
    };
    let mut factors: Vec<Factor> = survey.knobs.par_iter().filter_map(factor).collect();
    factors.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    factors
}

fn levels(column: &Column) -> (Vec<String>, Vec<u8>) {
    let read = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| Value::Text(json.into()));
    let mut values: Vec<(Value, u32)> = column
        .values
        .iter()
        .map(|(json, number)| (read(json), *number))
        .collect();
    let size = |value: &Value| value.as_number().unwrap_or(f64::INFINITY);
    values.sort_by(|(a, _), (b, _)| size(a).total_cmp(&size(b)).then(a.cmp(b)));
    let text = |(value, _): &(Value, u32)| {
        clip_to(
            &value
                .as_text()
                .map_or_else(|| value.to_string(), String::from),
            LONGEST_LABEL,
        )
    };
    let (mut labels, mut level_of) = (Vec::new(), vec![0; values.len()]);
    for group in values.chunks(values.len().div_ceil(MOST_LEVELS).max(1)) {
        group
            .iter()
            .for_each(|(_, number)| level_of[*number as usize] = labels.len() as u8);
        labels.push(match group {
            [first, .., last] => format!("{} to {}", text(first), text(last)),
            _ => text(&group[0]),
        });
    }
    let absent = labels.len() as u8;
    labels.extend(column.cells.contains(&ABSENT).then(|| "(none)".to_owned()));
    (
        labels,
        column
            .cells
            .iter()
            .map(|&cell| level_of.get(cell as usize).copied().unwrap_or(absent))
            .collect(),
    )
}

/// Omega squared of a one-way analysis of variance, which does not reward a knob for having many values.
fn share(levels: &[u8], count: usize, logs: &[f64]) -> f64 {
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    let (mut groups, mut total) = (vec![(0.0, 0.0); count], 0.0);
    for (&level, log) in levels.iter().zip(logs) {
        let (members, sum) = &mut groups[usize::from(level)];
        *members += 1.0;
        *sum += log - mean;
        total += (log - mean).powi(2);
    }
    let between: f64 = groups
        .iter()
        .map(|(members, sum)| sum * sum / members)
        .sum();
    let noise = (total - between) / (logs.len() - count).max(1) as f64;
    let share = (between - (count - 1) as f64 * noise) / (total + noise);
    if share.is_finite() {
        share.clamp(0.0, 1.0)
    } else {
        0.0
    }
}

pub fn importance(factors: &[Factor]) -> Markup {
    html! {
        table {
            tr { th { "knob" } th colspan="2" { "variance explained" } th { "fastest at" } th .number { "at worst" } }
            @for factor in factors.iter().take(100) {
                @let by_time = |a: &(&f64, &String), b: &(&f64, &String)| a.0.total_cmp(b.0);
                @let pairs = factor.least.iter().zip(&factor.labels);
                @if let Some(((best, label), (worst, _))) = pairs.clone().min_by(by_time).zip(pairs.max_by(by_time)) {
                    tr {
                        td { code { (clip_to(&factor.name, LONGEST_LABEL)) } }
                        td .number { (factor.share.map_or("too few trials".into(), |share| format!("{:.0}%", 100.0 * share))) }
                        td .track { div .bar style=(format!("width:{:.1}%", 100.0 * factor.share.unwrap_or(0.0))) {} }
                        td { code { (label) } }
                        td .number title=(seconds(*worst)) { (format!("{:.2}×", worst / best)) }
                    }
                }
            }
        }
        p .note {
            "Each knob is taken alone, over the logarithm of the times. A search favours good regions and changes knobs together, "
            "so the shares are a guide and need not add up. “At worst” is the least time with the knob's worst value, over the least of all."
        }
    }
}

/// The page's script draws the pair that the reader chooses.
pub fn heat_map(factors: &[Factor], survey: &Survey) -> Markup {
    let (mut cells, mut levels) = (0, 0);
    let fits = |factor: &&Factor| {
        cells += levels * factor.labels.len();
        levels += factor.labels.len();
        cells <= MOST_CELLS
    };
    let shown: Vec<&Factor> = factors.iter().take_while(fits).collect();
    let fastest = survey
        .points
        .iter()
        .map(|point| point.seconds)
        .fold(f64::INFINITY, f64::min);
    let ratios: Vec<f32> = survey
        .points
        .iter()
        .map(|point| (point.seconds / fastest) as f32)
        .collect();
    let grid = |rows: &Factor, columns: &Factor| {
        let width = columns.labels.len();
        let mut least = vec![f32::INFINITY; rows.labels.len() * width];
        for ((&row, &column), &ratio) in rows.levels.iter().zip(&columns.levels).zip(&ratios) {
            let cell = &mut least[usize::from(row) * width + usize::from(column)];
            if ratio < *cell {
                *cell = ratio;
            }
        }
        Vec::from_iter(least.iter().map(|ratio| {
            if ratio.is_finite() {
                (ratio * 100.0).round() as u64
            } else {
                0
            }
        }))
    };
    // `grids[a][b]`, for b < a, has each cell's least time in hundredths of the fastest, or 0.
    let grids: Vec<Vec<_>> = (0..shown.len())
        .into_par_iter()
        .map(|a| shown[..a].iter().map(|b| grid(shown[a], b)).collect())
        .collect();
    let labels: Vec<_> = shown.iter().map(|factor| &factor.labels).collect();
    html! {
        div .heat data-map=(json!({"labels": labels, "grids": grids})) {
            p {
                @for (side, chosen) in [("Rows ", 0), ("Columns ", 1)] {
                    label { (side) select { @for (place, factor) in shown.iter().enumerate() {
                        option selected[place == chosen] { (clip_to(&factor.name, LONGEST_LABEL)) }
                    } } }
                }
            }
            div .scroll { table {} }
            noscript { p { "The heat map needs JavaScript." } }
        }
        p .note {
            "The least time with both values, over the least of all (" (seconds(fastest)) "). An empty cell has no trial that worked."
            @if shown.len() < factors.len() { " Only the " (shown.len()) " knobs that matter most are offered." }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_all_for_the_cause_and_nothing_for_a_bystander() {
        let logs = [1.0, 1.0, 3.0, 3.0];
        assert_eq!(share(&[0, 0, 1, 1], 2, &logs), 1.0);
        assert_eq!(share(&[0, 1, 0, 1], 2, &logs), 0.0);
        assert_eq!(share(&[0, 1, 0, 1], 2, &[2.0; 4]), 0.0);
    }
}
