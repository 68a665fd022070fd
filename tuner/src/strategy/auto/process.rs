//! Gaussian-process regression, with a weight for each axis learnt from the data.
//!
//! Scores are logarithms of speed, 0 for the best, so variances are in those units.

use super::cholesky::{Cholesky, dot};

/// The variance of the scores' overall level.
const LEVEL_VARIANCE: f64 = 0.25;
/// The variance of the factors by which advice is right, shared among the advisers.
const TRUST_VARIANCE: f64 = 0.3;
/// The score at which trusting an adviser more or less changes nothing.
const MIDDLING: f64 = -0.5;
/// What [`Kernel`] starts from.
const SIGNAL: f64 = 0.15;
const NOISE: f64 = 0.0003;
/// How far a fit may stray, as deviations of the logarithm of a weight and of a variance.
const WEIGHT_SPREAD: f64 = 1.5;
const VARIANCE_SPREAD: f64 = 1.5;
const FITTING_STEPS: usize = 10;
/// The parts of the correlation, each with its share and the pace at which it falls. The slow one
/// carries what a knob does everywhere, and the quick one what knobs do together.
const SCALES: [(f32, f32); 2] = [(0.7, 0.15), (0.3, 1.0)];

/// A configuration as the model sees it.
#[derive(Clone, Debug)]
pub struct Site {
    /// Sites that are close in these tend to have close scores.
    pub coordinates: Vec<f32>,
    /// The score that each adviser predicts. The model learns how far to trust each.
    pub advice: Vec<f64>,
    /// The score to expect before any trial, but for a constant.
    pub expected: f64,
    /// The same for the logarithm of the time that its trial takes.
    pub effort: f64,
}

/// How scores vary together.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// How fast the correlation falls along each axis.
    weights: Vec<f64>,
    /// The variance of the scores.
    signal: f64,
    /// The variance of what no neighbour explains.
    noise: f64,
}

impl Kernel {
    pub fn new(weights: Vec<f64>) -> Self {
        Self {
            weights,
            signal: SIGNAL,
            noise: NOISE,
        }
    }

    /// From 1 for equal sites down to 0, by the detail that no trend explains.
    pub fn closeness(&self, a: &Site, b: &Site) -> f64 {
        let gaps = a
            .coordinates
            .iter()
            .zip(&b.coordinates)
            .map(|(a, b)| f64::from(gap(*a, *b)));
        (-3.0
            * gaps
                .zip(&self.weights)
                .map(|(gap, weight)| gap * weight)
                .sum::<f64>())
        .exp()
    }

    /// The most probable kernel for these scores, with this one as the centre of the prior.
    pub fn fitted(self, sites: &[impl AsRef<Site>], scores: &[f64]) -> Self {
        let axes = self.weights.len();
        let centre: Vec<f64> = self
            .weights
            .iter()
            .chain([&self.signal, &self.noise])
            .map(|x| x.ln())
            .collect();
        let (mut logs, mut steps) = (centre.clone(), vec![0.0_f64; centre.len()]);
        // Resilient propagation: only the gradient's sign is used, so no rate needs choosing.
        (0..FITTING_STEPS).fold(self, |kernel, _| {
            let gradient = Process::new(kernel, sites, scores).gradient();
            for (n, (log, step)) in logs.iter_mut().zip(&mut steps).enumerate() {
                let spread = if n < axes {
                    WEIGHT_SPREAD
                } else {
                    VARIANCE_SPREAD
                };
                let slope = gradient[n] - (*log - centre[n]) / (spread * spread);
                let size = match *step * slope {
                    0.0 => 0.4,
                    0.0.. => (step.abs() * 1.2).min(1.0),
                    _ => step.abs() * 0.5,
                };
                *step = size.copysign(slope);
                *log += *step;
            }
            Self {
                weights: logs[..axes].iter().map(|log| log.exp()).collect(),
                signal: logs[axes].exp(),
                noise: logs[axes + 1].exp(),
            }
        })
    }
}

/// A model conditioned on scores.
pub struct Process {
    kernel: Kernel,
    /// For each axis, the coordinate of each site.
    coordinates: Vec<Vec<f32>>,
    /// For each adviser, how far its advice at each site is from middling.
    advice: Vec<Vec<f64>>,
    /// Of each site's score, before any is known.
    variances: Vec<f64>,
    /// Of the sites' covariances.
    factor: Cholesky,
    /// How much better the scores are than expected, on average.
    level: f64,
    /// What each site adds to a prediction, for each unit of covariance.
    pulls: Vec<f64>,
    /// How much more the scores vary than the kernel expects.
    surprise: f64,
}

/// What a model expects at a site.
pub struct Forecast {
    pub mean: f64,
    /// With each of the model's sites.
    covariances: Vec<f64>,
    /// Before any score is known.
    variance: f64,
}

/// The squared difference, up to 1.
fn gap(a: f32, b: f32) -> f32 {
    let square = (a - b) * (a - b);
    if square < 1.0 { square } else { 1.0 }
}

/// The correlation at a weighted distance, and its slope. Each part is a rational quadratic kernel.
fn correlation(distance: f32) -> (f32, f32) {
    SCALES
        .iter()
        .fold((0.0, 0.0), |(sum, slope), (share, pace)| {
            let root = 1.0 / (1.0 + 0.25 * pace * distance);
            let part = share * (root * root) * (root * root);
            (sum + part, slope - pace * root * part)
        })
}

impl Process {
    pub fn new(kernel: Kernel, sites: &[impl AsRef<Site>], scores: &[f64]) -> Self {
        let mut residuals: Vec<f64> = sites
            .iter()
            .zip(scores)
            .map(|(site, score)| score - site.as_ref().expected)
            .collect();
        let level = residuals.iter().sum::<f64>() / residuals.len().max(1) as f64;
        residuals.iter_mut().for_each(|residual| *residual -= level);
        let mut process = Self {
            coordinates: vec![Vec::new(); kernel.weights.len()],
            advice: vec![Vec::new(); sites.first().map_or(0, |site| site.as_ref().advice.len())],
            kernel,
            variances: Vec::new(),
            factor: Cholesky::default(),
            level,
            pulls: Vec::new(),
            surprise: 1.0,
        };
        sites.iter().for_each(|site| process.add(site.as_ref()));
        process.pulls = process.pulls_for(residuals.clone());
        // Two imaginary trials of no surprise keep this sane while there are few.
        process.surprise = (dot(&process.pulls, &residuals) + 2.0) / (sites.len() as f64 + 2.0);
        process
    }

    /// Adds a site whose score is taken to be as predicted. Means stay, and uncertainty near it shrinks.
    pub fn add(&mut self, site: &Site) {
        let Forecast {
            covariances,
            variance,
            ..
        } = self.forecast(site);
        self.factor
            .push(covariances, variance + self.kernel.noise, self.kernel.noise);
        self.variances.push(variance + self.kernel.noise);
        self.coordinates
            .iter_mut()
            .zip(&site.coordinates)
            .for_each(|(axis, x)| axis.push(*x));
        self.advice
            .iter_mut()
            .zip(&site.advice)
            .for_each(|(adviser, score)| adviser.push(score - MIDDLING));
        self.pulls.push(0.0);
    }

    /// The weighted distances from given coordinates to the first `count` sites.
    fn distances(&self, from: impl Iterator<Item = f32>, count: usize) -> Vec<f32> {
        let mut distances = vec![0.0; count];
        for ((axis, weight), own) in self.coordinates.iter().zip(&self.kernel.weights).zip(from) {
            let weight = *weight as f32;
            distances
                .iter_mut()
                .zip(axis)
                .for_each(|(distance, x)| *distance += weight * gap(*x, own));
        }
        distances
    }

    pub fn forecast(&self, site: &Site) -> Forecast {
        let covariance = |distance: f32| {
            LEVEL_VARIANCE + self.kernel.signal * f64::from(correlation(distance).0)
        };
        let mut covariances: Vec<f64> = self
            .distances(site.coordinates.iter().copied(), self.pulls.len())
            .into_iter()
            .map(covariance)
            .collect();
        let mut variance = covariance(0.0);
        for (adviser, own) in self.advice.iter().zip(&site.advice) {
            let scaled = TRUST_VARIANCE / self.advice.len() as f64 * (own - MIDDLING);
            covariances
                .iter_mut()
                .zip(adviser)
                .for_each(|(covariance, other)| *covariance += scaled * other);
            variance += scaled * (own - MIDDLING);
        }
        Forecast {
            mean: self.level + site.expected + dot(&covariances, &self.pulls),
            covariances,
            variance,
        }
    }

    /// The standard deviation of a forecast. Its cost grows with the square of the sites.
    pub fn deviation(&self, mut forecast: Forecast) -> f64 {
        self.factor.whiten(&mut forecast.covariances);
        self.spread(forecast.variance - dot(&forecast.covariances, &forecast.covariances))
    }

    /// A quick upper bound on the deviation: what would remain if only the most telling site were known.
    pub fn deviation_bound(&self, forecast: &Forecast) -> f64 {
        let explained = forecast
            .covariances
            .iter()
            .zip(&self.variances)
            .map(|(covariance, variance)| covariance * covariance / variance);
        self.spread(forecast.variance - explained.fold(0.0, f64::max))
    }

    fn spread(&self, variance: f64) -> f64 {
        (self.surprise.max(f64::MIN_POSITIVE) * (variance.max(0.0) + self.kernel.noise)).sqrt()
    }

    /// Pulls that make [`Forecast::regress`] predict other values at the same sites.
    pub fn pulls_for(&self, values: Vec<f64>) -> Vec<f64> {
        self.factor.solve(values)
    }

    /// Of the log likelihood, by the logarithms of the weights, the signal and the noise.
    fn gradient(&self) -> Vec<f64> {
        let Kernel {
            weights,
            signal,
            noise,
        } = &self.kernel;
        let mut gradient = vec![0.0; weights.len() + 2];
        for (i, inverse) in self.factor.inverse().iter().enumerate() {
            let distances = self.distances(self.coordinates.iter().map(|axis| axis[i]), i);
            let by_covariance = |j: usize| self.pulls[i] * self.pulls[j] - inverse[j];
            let slopes = distances.iter().enumerate().map(|(j, distance)| {
                let (factor, (correlation, slope)) =
                    ((by_covariance(j) * signal) as f32, correlation(*distance));
                (factor * correlation, factor * slope)
            });
            let (by_signal, by_distance): (Vec<f32>, Vec<f32>) = slopes.unzip();
            for ((slope, weight), axis) in gradient.iter_mut().zip(weights).zip(&self.coordinates) {
                *slope += weight
                    * f64::from(
                        by_distance
                            .iter()
                            .zip(axis)
                            .map(|(slope, x)| slope * gap(*x, axis[i]))
                            .sum::<f32>(),
                    );
            }
            gradient[weights.len()] +=
                f64::from(by_signal.iter().sum::<f32>()) + 0.5 * by_covariance(i) * signal;
            gradient[weights.len() + 1] += 0.5 * by_covariance(i) * noise;
        }
        gradient
    }
}

impl Forecast {
    /// Predicts the values behind [`Process::pulls_for`].
    pub fn regress(&self, pulls: &[f64]) -> f64 {
        dot(&self.covariances, pulls)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_fit_finds_the_axis_that_matters_and_predicts_between_sites() {
        let site = |x: f32, y: f32| {
            Rc::new(Site {
                coordinates: vec![x, y],
                advice: Vec::new(),
                expected: 0.0,
                effort: 0.0,
            })
        };
        let truth = |x: f32| f64::from(4.0 * x).sin();
        let sites: Vec<_> = (0..30)
            .map(|n| site(n as f32 / 29.0, (n * 7 % 30) as f32 / 29.0))
            .collect();
        let scores: Vec<_> = sites
            .iter()
            .map(|site| truth(site.coordinates[0]))
            .collect();
        let kernel = Kernel::new(vec![1.0, 1.0]).fitted(&sites, &scores);
        assert!(kernel.weights[0] > 10.0 * kernel.weights[1], "{kernel:?}");
        let process = Process::new(kernel, &sites, &scores);
        let forecast = process.forecast(&site(0.31, 0.9));
        assert!((forecast.mean - truth(0.31)).abs() < 0.02);
        assert!(process.deviation_bound(&forecast) >= process.deviation(forecast));
    }
}
