//! Statistics of timings. Noise multiplies a time, so intervals and tests work on logarithms.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

pub fn median(samples: &[f64]) -> f64 {
    Data::new(samples.to_vec()).median()
}

/// Taken relative to the first sample, so that equal samples give exactly their value.
pub fn geometric_mean(samples: &[f64]) -> f64 {
    let unit = samples.first().unwrap_or(&1.0);
    unit * samples.iter().map(|sample| sample / unit).geometric_mean()
}

/// The confidence interval of the geometric mean, given two samples or more.
pub fn interval(samples: &[f64], confidence: f64) -> Option<(f64, f64)> {
    let logs: Vec<f64> = samples.iter().map(|sample| sample.ln()).collect();
    let count = logs.len() as f64;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0)
        .ok()?
        .inverse_cdf(0.5 + confidence / 2.0);
    let (mean, reach) = (
        geometric_mean(samples),
        (quantile * logs.iter().std_dev() / count.sqrt()).exp(),
    );
    Some((mean / reach, mean * reach))
}

/// Whether one series is surely slower than another. Samples are paired by round, so that
/// whatever slowed a whole round cancels.
pub fn is_slower(these: &[f64], those: &[f64], confidence: f64) -> bool {
    ratio(these, those, confidence).is_some_and(|(low, _)| low > 1.0)
}

/// Whether two series surely differ by less than some factor.
pub fn is_within(these: &[f64], those: &[f64], factor: f64, confidence: f64) -> bool {
    ratio(these, those, confidence).is_some_and(|(low, high)| 1.0 / factor < low && high < factor)
}

/// The confidence interval of one series over another, paired by round.
pub fn ratio(these: &[f64], those: &[f64], confidence: f64) -> Option<(f64, f64)> {
    let ratios: Vec<f64> = these
        .iter()
        .zip(those)
        .map(|(this, that)| this / that)
        .collect();
    interval(&ratios, confidence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_matches_the_t_table() {
        let samples = [-1.0_f64, 0.0, 1.0].map(f64::exp);
        let (low, high) = interval(&samples, 0.95).unwrap();
        assert!(
            (high.ln() - 4.303 / 3.0_f64.sqrt()).abs() < 1e-3 && (low * high - 1.0).abs() < 1e-9
        );
        assert_eq!(interval(&[1.0], 0.95), None);
    }

    #[test]
    fn pairing_sees_through_drift() {
        assert!(is_slower(
            &[1.02, 2.05, 3.06, 4.09],
            &[1.0, 2.0, 3.0, 4.0],
            0.95
        ));
        assert!(!is_slower(
            &[1.1, 1.9, 3.2, 3.9],
            &[1.0, 2.0, 3.0, 4.0],
            0.95
        ));
    }
}
