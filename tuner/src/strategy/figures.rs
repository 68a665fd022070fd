//! Turns objectives other than time into costs, whatever their sign and scale.
//!
//! Each figure counts by its rank among the trials so far. Two are blended with weights that change
//! at every proposal, so that a search for the least cost visits the whole Pareto front.

use super::share_below;

/// Breaks ties in favour of a trial that is better in the other figure too.
const TIE_BREAK: f64 = 0.05;
/// The logarithm of the ratio between the worst cost and the best, about that of real timings.
const RANGE: f64 = 2.0;

/// The cost of each trial at a given turn. Lower figures are better, and a failure has none.
pub fn costs(trials: &[Option<[f64; 2]>], turn: usize) -> Vec<Option<f64>> {
    let sorted = [0, 1].map(|objective| {
        let mut figures: Vec<f64> = trials
            .iter()
            .flatten()
            .map(|figures| figures[objective])
            .collect();
        figures.sort_by(f64::total_cmp);
        figures
    });
    // Multiples of the golden ratio cover the weights evenly. Stretching them gives each end its share.
    let weight =
        (1.2 * (turn as f64 * std::f64::consts::GOLDEN_RATIO).fract() - 0.1).clamp(0.0, 1.0);
    let cost = |figures: &[f64; 2]| {
        let [a, b] = [0, 1].map(|objective| share_below(&sorted[objective], figures[objective]));
        let worse = (weight * a).max((1.0 - weight) * b) / weight.max(1.0 - weight);
        (RANGE * (worse + TIE_BREAK * (a + b))).exp()
    };
    trials
        .iter()
        .map(|figures| figures.as_ref().map(cost))
        .collect()
}
